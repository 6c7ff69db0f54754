//! Installs and removes the hooks that record sessions, and the status line.

mod status_line;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::agents::hook_file::HookFile;
use crate::agents::registry::Agent;
use crate::agents::traits::HookIntegration;
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::ingest::indexer::IndexUpdater;
use crate::platform::fs;
use crate::storage::heartbeat::HookHeartbeat;
use crate::storage::state_dir::StateDir;
use crate::util::text::quote_shell_word;
use crate::views::Reader;
use crate::workspace::pending::{are_snapshots_enabled, set_snapshots_enabled};

/// What `setup` did to an agent's settings, or would do.
#[derive(Clone, Debug)]
pub struct SetupReport {
    pub agent: Agent,
    pub settings: PathBuf,
    pub changed: bool,
    /// Whether the status line was installed, updated or removed.
    pub status_line_changed: bool,
    /// The file's new content.
    pub text: String,
    /// How many removed hooks left a placeholder, so that the agent goes on trusting the user's later ones.
    pub placeholder_count: usize,
    /// Why the installed hooks do not run at present.
    pub blocker: Option<String>,
    /// The reports for the other agents on this machine.
    pub others: Vec<SetupReport>,
}

/// An agent's hook file, edited but not yet saved.
struct PendingEdit {
    agent: Agent,
    file: HookFile,
    changed: bool,
    status_line_changed: bool,
    blocker: Option<String>,
}

/// Installs hooks that run `binary` for each installed agent that supports hooks. `None` removes them, and the
/// status line.
pub fn configure_hooks(reader: &mut Reader, binary: Option<&Path>, dry_run: bool) -> Result<SetupReport> {
    let takes_snapshots = are_snapshots_enabled(reader.state.path());
    configure_agents(reader, binary, false, takes_snapshots, dry_run)
}

/// Like [`configure_hooks`]. `selects_status_line` adds the status line to an installation, and limits a removal to it.
pub fn configure_agents(
    reader: &mut Reader,
    binary: Option<&Path>,
    selects_status_line: bool,
    takes_snapshots: bool,
    dry_run: bool,
) -> Result<SetupReport> {
    let keeps_hooks = selects_status_line && binary.is_none();
    // Every file is edited before any is saved, so that a malformed one changes nothing.
    let mut edits = Vec::new();
    for (agent, directory) in reader.state.list_present_directories() {
        let Some(hooks) = agent.hooks() else { continue };
        let build_subcommand = |subcommand| {
            binary
                .map(|binary| build_command(&reader.state, binary, subcommand, agent, &directory))
                .transpose()
        };
        let mut edit = if keeps_hooks {
            let file = hooks.spec().load(&directory)?;
            PendingEdit { agent, file, changed: false, status_line_changed: false, blocker: None }
        } else {
            let command = build_subcommand("hook")?.map(|command| format!("{command} --agent {agent}"));
            edit_hook_file(agent, hooks, &directory, command.as_deref(), takes_snapshots, dry_run)?
        };
        if let Some(spec) = &hooks.spec().status_line
            && (selects_status_line || status_line::is_installed(&edit.file, spec.key))
        {
            let command = build_subcommand("status --line")?;
            edit.status_line_changed =
                status_line::set_status_line(&mut edit.file, spec.key, command.as_deref())?;
        }
        edits.push(edit);
    }
    if !dry_run && binary.is_some() {
        reader.state.require_no_nested_directories()?;
        IndexUpdater::acquire(reader, false)?.add_hosts_for_configured_directories()?;
        set_snapshots_enabled(reader.state.path(), takes_snapshots)?;
    }
    let mut reports = Vec::new();
    for edit in edits {
        if !dry_run {
            save_edit(&reader.state, &edit, binary.is_some() || keeps_hooks)?;
        }
        let PendingEdit { agent, file, changed, status_line_changed, blocker } = edit;
        reports.push(SetupReport {
            agent,
            changed,
            status_line_changed,
            blocker,
            text: file.to_text(),
            placeholder_count: file.placeholder_count,
            settings: file.path,
            others: Vec::new(),
        });
    }
    let mut reports = reports.into_iter();
    let Some(first) = reports.next() else { return Err(ArchiveError::NoAgentWithHooks) };
    Ok(SetupReport { others: reports.collect(), ..first })
}

/// Sets `command` as the hook in the agent's `directory`, or with `None` removes it. Saves nothing but the
/// removal of a retired hook.
fn edit_hook_file(
    agent: Agent,
    hooks: &dyn HookIntegration,
    directory: &Path,
    command: Option<&str>,
    takes_snapshots: bool,
    dry_run: bool,
) -> Result<PendingEdit> {
    let spec = hooks.spec();
    let mut file = spec.load(directory)?;
    // A retired hook is harmful, so it is removed even if the installation fails.
    let had_retired_hook = spec.remove_retired_hooks(&mut file)?;
    if had_retired_hook && !dry_run {
        file.save()?;
    }
    let mut blocker = None;
    if command.is_some() {
        if let Some(obstacle) = hooks.find_install_obstacle(&file, directory) {
            return Err(ArchiveError::HooksBlocked(obstacle));
        }
        blocker = hooks.find_blocking_setting(&file, None);
    }
    let (events, unused_events): (Vec<&str>, Vec<&str>) =
        spec.events.iter().partition(|event| takes_snapshots || **event != spec.turn_start_event);
    let mut changed = file.set_hook(&events, command, spec.timeout)? || had_retired_hook;
    if unused_events.iter().any(|event| file.find_hook(event).is_some()) {
        changed |= file.set_hook(&unused_events, None, spec.timeout)?;
    }
    Ok(PendingEdit { agent, file, changed, status_line_changed: false, blocker })
}

/// Saves the hook file if it changed, and resets or removes the agent's hook heartbeat.
fn save_edit(state: &StateDir, edit: &PendingEdit, has_hooks: bool) -> Result<()> {
    let host_dir = state.get_agent_host_dir(edit.agent);
    // What the old hooks did is no evidence for the new ones.
    if edit.changed && has_hooks {
        HookHeartbeat { ts: fs::now(), hook_ran: false }.save(&host_dir, edit.agent)?;
    }
    if edit.changed || edit.status_line_changed {
        edit.file.save()?;
    }
    if !has_hooks && let Some(host_dir) = state.find_recording_host(edit.agent) {
        HookHeartbeat::remove(&host_dir, edit.agent)?;
    }
    Ok(())
}

fn quote_argument(argument: &OsStr) -> Result<String> {
    match argument.to_str() {
        Some(text) => Ok(quote_shell_word(text)),
        None => Err(ArchiveError::NonUtf8Path(argument.into())),
    }
}

fn quote_absolute_path(path: &Path) -> Result<String> {
    quote_argument(std::path::absolute(path).with_path(path)?.as_os_str())
}

/// Builds the shell command with which `agent` runs `subcommand`. Every path is explicit and absolute, because an
/// IDE's hooks lack the shell's environment.
fn build_command(
    state: &StateDir,
    binary: &Path,
    subcommand: &str,
    agent: Agent,
    directory: &Path,
) -> Result<String> {
    let mut directories = vec![(agent, directory.to_owned())];
    if agent != Agent::default() {
        // An agent stops trusting a command that changes, so these paths must not depend on how `setup` was run.
        let default_directory =
            state.get_local_directory(Agent::default()).unwrap_or(&state.config.claude_dir);
        directories = vec![
            (Agent::default(), fs::resolve_path(default_directory)),
            (agent, fs::resolve_path(directory)),
        ];
    }
    let mut command = format!(
        "{} {subcommand} --state-dir {}",
        quote_absolute_path(binary)?,
        quote_absolute_path(state.path())?
    );
    for (agent, directory) in directories {
        let [option, value] =
            agent.build_directory_arguments(&std::path::absolute(&directory).with_path(&directory)?);
        command += &format!(" {} {}", option.display(), quote_argument(&value)?);
    }
    Ok(command)
}
