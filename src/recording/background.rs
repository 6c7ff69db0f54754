//! The detached ingest that follows a hook. At most one runs and one waits, however many are requested.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::agents::hook_call::{HookCall, HookEvent};
use crate::agents::registry::Agent;
use crate::config::ArchiveConfig;
use crate::error::{IoResultExt, Result};
use crate::platform::{fs, os};
use crate::storage::host_dir::QUEUE_LOCK;
use crate::storage::queue::{IngestQueue, IngestRequest, TRANSCRIPT_WRITE_DELAY};

const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

/// Queues the work for `call`, and ensures that a detached ingest will process it. `exiting_pid` is the CLI's pid
/// if it is about to exit.
pub(super) fn request_ingest(
    config: &ArchiveConfig,
    call: &HookCall,
    exiting_pid: Option<i32>,
) -> Result<()> {
    if let Some(pid) = exiting_pid {
        return request_ingest_after(config, pid);
    }
    let request = match &call.event {
        // The agent deletes expired transcripts after a start, and an end calls for a full comparison.
        Some(HookEvent::Started { source }) if source != "compact" => IngestRequest::FullIngest,
        Some(HookEvent::Ended { .. }) => IngestRequest::FullIngest,
        _ => IngestRequest::Turn(&call.conversation),
    };
    let queue_result = IngestQueue::new(&config.state_dir).add_request(request);
    let lock_file = PendingIngestLock::open_file(config)?;
    // If the lock is held, the pending ingest will read the request that was just queued.
    if lock_file.try_lock().is_ok() {
        // The child inherits the lock with the descriptor, so no other hook starts a second ingest meanwhile.
        spawn_command(build_ingest_command(config)?.stdin(lock_file))?;
    }
    queue_result
}

/// Starts a detached full ingest that first waits for process `pid` to exit.
pub(super) fn request_ingest_after(config: &ArchiveConfig, pid: i32) -> Result<()> {
    spawn_command(
        build_ingest_command(config)?.arg(pid.to_string()).stdin(PendingIngestLock::open_file(config)?),
    )
    .map(drop)
}

pub(super) fn build_ingest_command(config: &ArchiveConfig) -> Result<Command> {
    build_detached_command(config, "background-ingest")
}

/// Builds the command for the hidden `subcommand`, with its output discarded and in a new process session.
pub(super) fn build_detached_command(config: &ArchiveConfig, subcommand: &str) -> Result<Command> {
    let mut command = Command::new(super::program::get_current_executable()?);
    command.arg(subcommand).arg("--state-dir").arg(&config.state_dir);
    for agent in Agent::ALL {
        // The session's environment may name a directory that is not archived.
        if agent.profile().name_below_variable.is_none() {
            command.env_remove(agent.profile().directory_variable);
        }
        if let Some(directory) = config.get_directory(agent) {
            command.args(agent.build_directory_arguments(directory));
        }
    }
    command.current_dir("/").stdout(Stdio::null()).stderr(Stdio::null());
    // SAFETY: `setsid` is one system call, which is safe between fork and exec.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    Ok(command)
}

pub(super) fn spawn_command(command: &mut Command) -> Result<Child> {
    command.spawn().with_path(command.get_program().as_ref())
}

/// Exclusive lock on `queue.lock`, which limits pending background ingests to one. Drop it when that ingest
/// starts.
pub struct PendingIngestLock(File);

impl PendingIngestLock {
    /// Waits for process `after_pid` to exit, locks the file on stdin, and waits for writes to finish. Returns
    /// `None` if another ingest holds the lock.
    pub fn wait(config: &ArchiveConfig, after_pid: Option<i32>) -> Result<Option<Self>> {
        // Run at a lower priority than the user's session.
        let _ = rustix::process::nice(10);
        let deadline = Instant::now() + EXIT_TIMEOUT;
        while after_pid.and_then(os::read_process_info).is_some() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(50));
        }
        if after_pid.is_some()
            && let Err(error) = IngestQueue::new(&config.state_dir).add_request(IngestRequest::FullIngest)
        {
            log_failure(config, &error.to_string());
        }
        let lock_file =
            File::from(std::io::stdin().as_fd().try_clone_to_owned().with_path("stdin".as_ref())?);
        if lock_file.try_lock().is_err() {
            return Ok(None);
        }
        std::thread::sleep(TRANSCRIPT_WRITE_DELAY);
        Ok(Some(Self(lock_file)))
    }

    /// Opens `queue.lock` without locking it.
    fn open_file(config: &ArchiveConfig) -> Result<File> {
        let path = config.state_dir.join(QUEUE_LOCK);
        fs::open_to_append(&path).with_path(&path)
    }
}

impl Drop for PendingIngestLock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// Appends `cause` to the failure log that `check` reports.
pub fn log_failure(config: &ArchiveConfig, cause: &str) {
    crate::event_log::writer::log_failure(&config.state_dir, cause);
}
