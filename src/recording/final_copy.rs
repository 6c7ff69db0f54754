//! Copies a transcript before its last hook returns. If the CLI is a container's last process, the detached
//! ingest is killed when it exits.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use wait_timeout::ChildExt;

use super::background::{build_ingest_command, spawn_command};
use super::routing::Route;
use crate::agents::hook_call::HookCall;
use crate::agents::locator::Locator;
use crate::error::{IoResultExt, Result};
use crate::model::file_kind::FileKind;
use crate::platform::fs;
use crate::storage::disk_budget::DiskBudget;
use crate::util::relative_path::{RelPath, is_safe_file_name};

/// Leaves time to copy the transcript to the inbox within the hook's one-second timeout.
const INGEST_TIMEOUT: Duration = Duration::from_millis(700);

/// Mirrors the conversation of `call`. If that fails or times out, copies its transcript to the inbox for the
/// next ingest.
pub(super) fn save_transcript(route: &Route, call: &HookCall) -> Result<()> {
    let (config, conversation) = (&route.config, &call.conversation);
    if !is_safe_file_name(conversation) {
        return Ok(());
    }
    let mut command = build_ingest_command(config)?;
    command.arg(format!("--conversation={conversation}")).stdin(Stdio::null());
    if matches!(spawn_command(&mut command)?.wait_timeout(INGEST_TIMEOUT), Ok(Some(status)) if status.success())
    {
        return Ok(());
    }
    let Some(path) = find_transcript(route, call) else { return Ok(()) };
    let (transcript, inbox) = (path.resolve_in_agent_dir(&route.directory), route.host_dir.get_inbox_dir());
    let target = path.resolve_under(&inbox);
    let copy = || {
        DiskBudget::new(&config.state_dir, [].into_iter()).allocate(transcript.metadata()?.len(), 0)?;
        let mut staged = fs::create_staged_file(&inbox.join(conversation))?;
        io::copy(&mut fs::open(&transcript)?, staged.as_file_mut())?;
        fs::create_dir(fs::get_parent_dir(&target))?;
        fs::commit_staged_file(staged, &target)
    };
    copy().with_path(&target)
}

/// Returns the mirror path of the conversation's transcript, if the transcript exists.
fn find_transcript(route: &Route, call: &HookCall) -> Option<RelPath> {
    // An agent can move a transcript away from the path that it reports.
    let located_path = Locator::new([(route.agent, route.directory.as_path())])
        .find_transcript(&call.conversation, None)
        .map(|(_, path)| path);
    let path = route.get_mirror_path(located_path.as_ref().or(call.transcript.as_ref())?)?;
    let is_transcript = matches!(path.classify(), FileKind::Transcript { .. });
    if is_transcript && path.resolve_in_agent_dir(&route.directory).is_file() { Some(path) } else { None }
}
