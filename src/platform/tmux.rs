//! Runs tmux commands, on the socket that the environment selects.

use std::ffi::OsStr;
use std::io::{ErrorKind, Read};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use serde::Deserialize;
use wait_timeout::ChildExt;

use super::process_types::Exit;
use crate::error::{ArchiveError::Tmux, Result};
use crate::util::text::truncate_to_line;

pub const TIMEOUT: Duration = Duration::from_secs(5);
/// For a query whose answer is only displayed.
const DISPLAY_TIMEOUT: Duration = Duration::from_secs(1);

/// Lists tmux's sessions. Returns an empty list if no server is running, and an error for any other failure.
pub fn live_sessions() -> Result<Vec<TmuxSession>> {
    // The name comes last, since it may hold the separator.
    const FORMAT: &str =
        "#{session_created}|#{pane_dead}|#{pane_dead_status}|#{pane_dead_signal}|#{session_name}";
    let output = match run_command(["list-panes", "-a", "-F", FORMAT], TIMEOUT) {
        Err(Tmux(message)) if is_no_sessions_error(&message) => return Ok(Vec::new()),
        result => result?,
    };
    let mut sessions: Vec<TmuxSession> = Vec::new();
    for line in output.lines() {
        let pane = parse_pane(line)
            .ok_or_else(|| Tmux(format!("gave an answer we cannot read: {}", truncate_to_line(line, 80))))?;
        match sessions.last_mut().filter(|session| session.name == pane.name) {
            Some(session) if pane.dead.is_none() => session.dead = None,
            Some(_) => {}
            None => sessions.push(pane),
        }
    }
    Ok(sessions)
}

/// A pane that tmux lists.
pub struct TmuxPane {
    /// Its `tmux -t` target.
    pub target: String,
    pub pid: i32,
    /// The working directory of its foreground process.
    pub cwd: String,
}

/// Lists the panes of all sessions. Returns an empty list if tmux cannot be queried.
pub fn list_panes() -> Vec<TmuxPane> {
    const FORMAT: &str = "#{pane_pid}:#{session_name}:#{window_id}.#{pane_id}:#{pane_current_path}";
    if !may_have_server() {
        return Vec::new();
    }
    let parse_line = |line: &str| {
        let [pid, name, pane, cwd] = line.splitn(4, ':').collect::<Vec<_>>()[..] else { return None };
        Some(TmuxPane { target: format!("{name}:{pane}"), pid: pid.parse().ok()?, cwd: cwd.into() })
    };
    let output = run_command(["list-panes", "-a", "-F", FORMAT], DISPLAY_TIMEOUT).unwrap_or_default();
    output.lines().filter_map(parse_line).collect()
}

/// Whether this process is inside tmux, or the default socket exists. Running tmux takes milliseconds.
fn may_have_server() -> bool {
    let socket = format!("tmux-{}/default", rustix::process::getuid().as_raw());
    let directory = std::env::var_os("TMUX_TMPDIR").filter(|directory| !directory.is_empty());
    std::env::var_os("TMUX").is_some()
        || std::path::Path::new(&directory.unwrap_or("/tmp".into())).join(socket).exists()
}

impl TmuxPane {
    /// Returns the text of the pane's screen, after `history_line_count` lines of scrollback.
    pub fn capture_text(&self, history_line_count: usize) -> Option<String> {
        let (_, pane_id) = self.target.rsplit_once('.')?;
        let start = format!("-{history_line_count}");
        run_command(["capture-pane", "-p", "-t", pane_id, "-S", &start], DISPLAY_TIMEOUT).ok()
    }
}

/// Whether tmux's error `message` means that it has no server or no sessions.
fn is_no_sessions_error(message: &str) -> bool {
    message.contains("no server running")
        || message.contains("no current target")
        || message.contains("error connecting") && message.contains("No such file or directory")
}

/// Parses one `line` of the `list-panes` output that [`live_sessions`] requests.
fn parse_pane(line: &str) -> Option<TmuxSession> {
    let [created, dead, status, signal, name] = line.splitn(5, '|').collect::<Vec<_>>()[..] else {
        return None;
    };
    let exit = Exit { status: status.parse().ok(), signal: parse_signal(signal), ..Exit::default() };
    Some(TmuxSession {
        name: name.into(),
        created: created.parse().ok()?,
        dead: (dead == "1").then_some(exit),
    })
}

/// Parses a signal as tmux prints it: a number, or a name such as `kill` where libc has `sys_signame`
/// (macOS).
fn parse_signal(text: &str) -> Option<i32> {
    if let Ok(number) = text.parse() {
        return Some(number);
    }
    let name = format!("SIG{}", text.to_ascii_uppercase().trim_prefix("SIG"));
    Some(name.parse::<nix::sys::signal::Signal>().ok()? as i32)
}

/// Whether a directory of `PATH` has a file named `tmux`.
pub fn is_installed() -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|directory| directory.join("tmux").is_file())
}

/// Builds a `tmux` command that prints UTF-8 in any locale.
pub fn build_command() -> Command {
    let mut command = Command::new("tmux");
    command.arg("-u");
    command
}

/// Runs tmux with `arguments` and returns its stdout. Fails if it takes longer than `timeout`.
pub fn run_command(
    arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    timeout: Duration,
) -> Result<String> {
    run_command_without_env(&[], arguments, timeout)
}

/// Like [`run_command`], but removes `variables` from tmux's environment.
pub fn run_command_without_env(
    variables: &[&str],
    arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
    timeout: Duration,
) -> Result<String> {
    let mut command = build_command();
    for variable in variables {
        command.env_remove(variable);
    }
    command.args(arguments);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // A server whose last session has just ended accepts a client, then exits without replying.
    for delay_ms in [5, 20, 100, 400] {
        match run_once(&mut command, timeout) {
            Err(Tmux(message)) if message.contains("server exited") => {
                thread::sleep(Duration::from_millis(delay_ms))
            }
            result => return result,
        }
    }
    run_once(&mut command, timeout)
}

/// Runs `command` without retrying and returns its stdout. Kills it after `timeout`.
fn run_once(command: &mut Command, timeout: Duration) -> Result<String> {
    let mut child = command.spawn().map_err(|error| match error.kind() {
        ErrorKind::NotFound => Tmux("is not installed, or not on PATH".into()),
        _ => Tmux(format!("could not be run: {error}")),
    })?;
    let stdout = read_in_background(child.stdout.take());
    let stderr = read_in_background(child.stderr.take());
    match child.wait_timeout(timeout).map_err(|error| Tmux(format!("could not be read: {error}")))? {
        Some(status) if status.success() => Ok(stdout()),
        Some(status) => Err(Tmux(format!("failed ({status}): {}", truncate_to_line(&stderr(), 600)))),
        None => {
            let _ = child.kill().and_then(|()| child.wait());
            Err(Tmux(format!("did not answer within {} s", timeout.as_secs_f32())))
        }
    }
}

/// Reads `pipe` on another thread, so that long output cannot block tmux. The returned closure waits for the
/// text.
fn read_in_background(pipe: Option<impl Read + Send + 'static>) -> impl FnOnce() -> String {
    let reader = thread::spawn(|| {
        let mut bytes = Vec::new();
        pipe?.read_to_end(&mut bytes).ok().map(|_| String::from_utf8_lossy_owned(bytes))
    });
    || reader.join().ok().flatten().unwrap_or_default()
}

/// Escapes `text` for a tmux argument, in which `#` starts a format and a trailing `;` ends the command.
pub fn escape_argument(text: &str) -> String {
    let text = text.replace('#', "##");
    match text.strip_suffix(';') {
        Some(rest) => format!("{rest}\\;"),
        None => text,
    }
}

/// A session that tmux lists.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct TmuxSession {
    pub name: String,
    pub created: i64,
    /// Set when every pane is dead, and kept only by `remain-on-exit`.
    #[serde(default)]
    pub dead: Option<Exit>,
}
