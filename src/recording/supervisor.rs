//! The parent of a CLI that `run` starts, in a tmux pane or in place. It forwards signals to the CLI, records how
//! it exited, and then exits in the same way.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use nix::sys::resource::{Resource, UsageWho, getrusage, setrlimit};
use nix::unistd::alarm;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, waitpid};
use serde::{Deserialize, Serialize};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::RUN_VARIABLE;
use super::background::request_ingest_after;
use super::snapshots::{close_run_turns, open_run_turn};
use crate::agents::conventions::remove_session_variables;
use crate::agents::registry::Agent;
use crate::config::ArchiveConfig;
use crate::error::{IoResultExt, Result};
use crate::event_log::event::OwnEvent;
use crate::platform::process_types::{Exit, OomKills, Size};
use crate::platform::relay::{Relay, is_foreground};
use crate::platform::terminal_signal::TerminalOwner;
use crate::platform::{os, process};
use crate::storage::host_dir::HostDir;

/// Variables that describe the new pane, not the terminal that `run` was typed in.
const PANE_VARIABLES: [&str; 5] = ["TMUX", "TMUX_PANE", "TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION"];

const FORWARDED_SIGNALS: [i32; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGCONT];

/// What `run` sends to the supervisor: the command, its environment, and where to record it.
#[derive(Serialize, Deserialize)]
pub(super) struct SupervisorRequest {
    pub session: String,
    pub host: String,
    pub agent: Agent,
    pub agent_directory: OsString,
    pub claude_dir: OsString,
    pub state_dir: OsString,
    pub cwd: OsString,
    pub command: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
}

impl SupervisorRequest {
    pub fn build_config(&self) -> ArchiveConfig {
        let mut config = ArchiveConfig::new(&self.claude_dir, &self.state_dir);
        config.set_directory(self.agent, self.agent_directory.clone().into());
        config
    }

    /// Builds the event which records that this process supervises the session.
    pub fn build_supervised_event(&self, no_tmux: bool) -> OwnEvent {
        let process = process::identify_process(std::process::id() as i32);
        OwnEvent::Supervised { session: self.session.clone(), process, size: get_terminal_size(), no_tmux }
    }

    pub fn build_command(&self) -> Command {
        let mut words = self.command.iter().cloned();
        let is_pane_variable = |name: &OsString| PANE_VARIABLES.iter().any(|pane| name == pane);
        let caller_variables = self.environment.iter().filter(|(name, _)| !is_pane_variable(name)).cloned();
        let mut command = Command::new(words.next().unwrap_or_default());
        command
            .args(words)
            .current_dir(&self.cwd)
            .env_clear()
            .envs(caller_variables.chain(std::env::vars_os().filter(|(name, _)| is_pane_variable(name))))
            .env("PWD", &self.cwd)
            .env(RUN_VARIABLE, format!("{}:{}:{}", self.session, std::process::id(), self.host));
        remove_session_variables(&mut command);
        command
    }

    fn append_event(&self, event: OwnEvent) {
        self.log_if_error(HostDir::new(self.state_dir.as_ref(), &self.host).get_event_log().append(event));
    }

    /// Recording must never keep the user's session from starting, or change how it ends.
    pub fn log_if_error<T>(&self, result: Result<T>) -> Option<T> {
        result.inspect_err(|error| super::log_failure(&self.build_config(), &error.to_string())).ok()
    }
}

/// The last two samples of the kernel's OOM kill counters, older first. An OOM kill hours before the exit is
/// unrelated to it.
static RECENT_OOM_KILLS: Mutex<[OomKills; 2]> = Mutex::new([OomKills { cgroup: None, system: None }; 2]);

/// Reads a request from `fifo`, runs its command, and returns the exit status.
pub fn supervise(fifo: &Path) -> Result<i32> {
    // The alarm terminates this process if `run` exits before it sends the request.
    alarm::set(30);
    let request: SupervisorRequest =
        std::fs::read(fifo).and_then(|json| Ok(serde_json::from_slice(&json)?)).with_path(fifo)?;
    alarm::cancel();
    request.append_event(request.build_supervised_event(false));
    let (exit, _) = run_and_record(&request, Streams::Pane);
    request.log_if_error(request_ingest_after(&request.build_config(), std::process::id() as i32));
    Ok(propagate_exit(&exit))
}

/// What the standard streams of the CLI are connected to.
pub(super) enum Streams {
    /// This process's own, which are a tmux pane.
    Pane,
    /// A [`Relay`], which copies the output to this log.
    Relayed(File),
}

/// Runs the command of `request` between two snapshots, and logs how it exited. Also returns the error with which
/// its output could not be relayed.
pub(super) fn run_and_record(request: &SupervisorRequest, streams: Streams) -> (Exit, Option<io::Error>) {
    let (config, session) = (request.build_config(), &request.session);
    request.log_if_error(open_run_turn(&config, &request.host, session, &request.cwd.to_string_lossy()));
    start_oom_kill_sampler();
    let (mut exit, relay) = run_child(request.build_command(), streams).unwrap_or_else(|error| {
        let program = request.command.first().cloned().unwrap_or_default();
        let _ = writeln!(io::stderr(), "{}: {error}", program.display());
        let status = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
        (Exit { status: Some(status), ..Exit::default() }, None)
    });
    exit.size = get_terminal_size();
    exit.oom_before = RECENT_OOM_KILLS.lock().map_or(OomKills::default(), |recent| recent[0]);
    exit.oom_after = os::read_oom_kills();
    request.append_event(OwnEvent::Exited { session: session.clone(), exit: exit.clone() });
    let output_error = relay.and_then(|mut relay| relay.finish_output());
    request.log_if_error(close_run_turns(&config, session, exit.get_fatal_signal().is_some()));
    (exit, output_error)
}

/// Terminates this process with the signal of `exit`. If there is none, returns its status.
pub fn propagate_exit(exit: &Exit) -> i32 {
    // The first process of a container cannot signal itself.
    if let Some(signal) = exit.signal.filter(|_| std::process::id() != 1) {
        let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    exit.get_shell_status().unwrap_or(1)
}

/// Spawns `command`, and forwards signals to it until it exits. The relay may still have output to pass on.
fn run_child(mut command: Command, streams: Streams) -> io::Result<(Exit, Option<Relay>)> {
    // Under `nohup`, the child must inherit an ignored signal, which a handler would reset.
    let forwarded = FORWARDED_SIGNALS.into_iter().filter(|signal| !is_signal_ignored(*signal));
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(forwarded.chain([SIGCHLD, SIGWINCH]))?;
    let had_terminal = io::stdin().is_terminal();
    let (relay, terminal) = match streams {
        Streams::Pane => (None, TerminalOwner(std::os::unix::process::parent_id() as i32)),
        Streams::Relayed(log) => (Some(Relay::connect(&mut command, log)?), TerminalOwner::UNKNOWN),
    };
    let has_own_group = relay.as_ref().is_some_and(Relay::is_interactive);
    let shares_keyboard =
        relay.is_none() || !has_own_group && File::open("/dev/tty").is_ok_and(is_foreground);
    let child = Pid::from_child(&command.spawn()?);
    drop(command);
    let mut hangup_senders = Vec::new();
    for signal in signals.forever() {
        // SAFETY: the kernel filled in this structure.
        let sender = unsafe { signal.si_pid() };
        if signal.si_signo == SIGHUP {
            hangup_senders.push(sender);
        }
        match (signal.si_signo, &relay) {
            (SIGCHLD, _) if let Some(exit) = reap_child(child, relay.as_ref()) => {
                let is_terminal_usable = !had_terminal || rustix::termios::tcgetattr(io::stdin()).is_ok();
                let terminal_lost = terminal.has_hung_up(is_terminal_usable, &hangup_senders);
                return Ok((Exit { terminal_lost, ..exit }, relay));
            }
            (SIGCHLD, _) | (SIGWINCH, None) => {}
            // The terminal has sent it to the child too.
            (SIGINT | SIGQUIT, _) if shares_keyboard && terminal.is_from_keyboard(sender) => {}
            (signal_number, _) => {
                let Some(signal) = Signal::from_named_raw(signal_number) else { continue };
                if let (SIGWINCH | SIGCONT, Some(relay)) = (signal_number, &relay) {
                    relay.update_sizes();
                }
                let is_for_group = has_own_group && signal_number == SIGCONT;
                let _ = if is_for_group {
                    kill_process_group(child, signal)
                } else {
                    kill_process(child, signal)
                };
            }
        }
    }
    Err(io::Error::other("signals stopped arriving"))
}

/// Lets the forwarded signals terminate this process again. Their handlers would otherwise discard them.
pub(super) fn restore_default_signal_actions() {
    for signal in FORWARDED_SIGNALS.into_iter().filter(|signal| !is_signal_ignored(*signal)) {
        // SAFETY: the default action runs no code in this process.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

fn is_signal_ignored(signal: i32) -> bool {
    let mut action = std::mem::MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action, `sigaction` only fills in `action`, for which zeros are valid too.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Returns how `child` exited, or `None` if it has not. If it has stopped on a terminal of its own, this process
/// stops too.
fn reap_child(child: Pid, relay: Option<&Relay>) -> Option<Exit> {
    let (_, status) = waitpid(Some(child), WaitOptions::NOHANG | WaitOptions::UNTRACED).ok()??;
    if status.stopped() {
        // tmux and a shell continue a process that has stopped, and they observe only this process.
        if relay.is_none_or(Relay::is_interactive) {
            relay.inspect(|relay| relay.leave_raw_mode());
            let _ = signal_hook::low_level::raise(libc::SIGSTOP);
            relay.inspect(|relay| relay.enter_raw_mode());
        }
        return None;
    }
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).ok();
    Some(Exit {
        status: status.exit_status(),
        signal: status.terminating_signal(),
        peak_memory: usage.map(|usage| usage.max_rss() as u64 * os::RSS_UNIT_BYTES),
        ..Exit::default()
    })
}

/// Starts a thread that updates `RECENT_OOM_KILLS` every five seconds.
fn start_oom_kill_sampler() {
    *RECENT_OOM_KILLS.lock().unwrap_or_else(PoisonError::into_inner) = [os::read_oom_kills(); 2];
    std::thread::spawn(|| {
        loop {
            // Freeing a large process's memory takes the kernel a while after it counts the kill.
            std::thread::sleep(Duration::from_secs(5));
            let latest = os::read_oom_kills();
            if let Ok(mut recent) = RECENT_OOM_KILLS.lock() {
                *recent = [recent[1], latest];
            }
        }
    });
}

fn get_terminal_size() -> Option<Size> {
    terminal_size::terminal_size().map(|(columns, rows)| Size { columns: columns.0, rows: rows.0 })
}
