//! A hook's output would enter the model's context and its exit status can block the session, so
//! nothing here prints or fails.

use std::ffi::OsString;
use std::process::ExitCode;

use crate::agents::registry::Agent;
use crate::archive::Archive;
use crate::config::ArchiveConfig;
use crate::error::ArchiveError;
use crate::recording::{Turn, log_failure};
use crate::storage::mirror::MirrorReport;
use crate::storage::queue::IngestQueue;
use anyhow::Result;

use crate::cli::args::GlobalOptions;
use crate::cli::context::{Context, ExitRequest};

/// Handles the hook call on stdin. Logs any error or panic, and always exits with status 0.
pub fn run(globals: &GlobalOptions, agent: Option<Agent>) -> ExitCode {
    let Ok(config) = globals.resolve_config() else {
        return ExitCode::SUCCESS;
    };
    let panic_config = config.clone();
    std::panic::set_hook(Box::new(move |panic| {
        log_failure(&panic_config, &panic.to_string());
        std::process::exit(0);
    }));
    if let Err(error) = crate::recording::handle_hook(&config, agent, std::io::stdin()) {
        log_failure(&config, &error.to_string());
    }
    ExitCode::SUCCESS
}

/// Logs that the hook's `arguments` could not be parsed, and returns status 0.
pub fn log_argument_error(arguments: &[OsString], error: &clap::Error) -> ExitCode {
    let state_dir = arguments.iter().skip_while(|word| *word != "--state-dir").nth(1).map(Into::into);
    if let Ok(config) = ArchiveConfig::from_env(None, state_dir) {
        log_failure(&config, &format!("hook: {}", error.to_string().lines().next().unwrap_or("")));
    }
    ExitCode::SUCCESS
}

/// Runs the ingest that hooks have queued, after process `after_pid` exits. Does nothing if another ingest is
/// already waiting. After `setup --sync`, the start or end of a session is followed by a push.
pub fn ingest_in_background(context: &Context, after_pid: Option<i32>) -> Result<()> {
    let mut should_push = false;
    let result = run_and_log_failures(&context.config, || {
        let Some(pending_lock) = Turn::wait(&context.config, after_pid)? else {
            return Ok(MirrorReport::default());
        };
        let on_locked = || {
            drop(pending_lock);
            should_push =
                after_pid.is_some() || IngestQueue::new(&context.config.state_dir).has_full_ingest_request();
        };
        Ok(open_archive(&context.config)?.run_queued_ingest(on_locked)?.mirror)
    });
    if should_push && let Err(error) = super::sync::push_in_background(&context.config) {
        log_failure(&context.config, &format!("sync: {error}"));
    }
    result
}

/// Mirrors the files of `conversation`. The last hook of a conversation waits for this.
pub fn mirror_in_background(context: &Context, conversation: &str) -> Result<()> {
    run_and_log_failures(&context.config, || {
        match open_archive(&context.config)?.mirror_ended_conversation(conversation) {
            // A session with no prompt has no transcript.
            Err(ArchiveError::NotFound(_)) => Ok(MirrorReport::default()),
            result => result,
        }
    })
}

/// Takes the snapshot that a hook's `request` describes.
pub fn take_snapshot(context: &Context, request: &str) -> Result<()> {
    let result = crate::recording::run_snapshot_worker(&context.config, request);
    Ok(result.inspect_err(|error| log_failure(&context.config, &format!("snapshot: {error}")))?)
}

fn open_archive(config: &ArchiveConfig) -> crate::error::Result<Archive> {
    let mut archive = Archive::open(config.clone())?;
    archive.register_hook_environment()?;
    Ok(archive)
}

/// Runs `operation`, and writes its error and each file that it failed to archive to the hook error log.
fn run_and_log_failures(
    config: &ArchiveConfig,
    operation: impl FnOnce() -> crate::error::Result<MirrorReport>,
) -> Result<()> {
    let report = operation().inspect_err(|error| log_failure(config, &error.to_string()))?;
    for failure in &report.failed {
        log_failure(config, &format!("could not archive {}: {}", failure.path, failure.cause));
    }
    ExitRequest::failure_if(!report.failed.is_empty())
}
