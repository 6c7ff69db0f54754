//! Starts a command in a new tmux session or in place, and records all of its output.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use nix::{sys::stat::Mode, unistd::mkfifo};

use super::routing::Route;
use super::supervisor::{Streams, SupervisorRequest, restore_default_signal_actions, run_and_record};
use crate::agents::conventions::{list_session_variables, remove_session_variables};
use crate::config::ArchiveConfig;
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::event_log::event::{Created, Event, EventKind, OwnEvent};
use crate::lifecycle::last_screen::replay_last_screen;
use crate::lifecycle::liveness::normalize_tmux_name;
use crate::lifecycle::pane_signals::PaneSignals;
use crate::platform::process_types::{Exit, Liveness, ProcessId};
use crate::platform::screen::Screen;
use crate::platform::{fs, process, tmux};
use crate::storage::host_dir::HostDir;
use crate::util::json::to_compact_json;
use crate::util::random_id::create_random_id;
use crate::util::text::quote_shell_word;

/// The parameters of a recorded session to start.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The tmux session's name. Defaults to the directory's name and the start of the session id.
    pub name: Option<String>,
    pub cwd: PathBuf,
    pub command: Vec<OsString>,
    /// The session that this one continues, and its conversation unless a new one begins.
    pub resumes: Option<(String, Option<String>)>,
}

/// A session that has been started.
#[derive(Debug)]
pub struct Launched {
    pub id: String,
    pub name: String,
    /// tmux's `session_id`, which cannot be confused with a name.
    target: String,
    supervisor: Option<ProcessId>,
    launched_at: f64,
    host_dir: HostDir,
}

impl Launch {
    /// Starts the tmux session. Its supervisor runs the command only after `pipe-pane` is set up and `created` is
    /// logged.
    pub fn start(self, config: &ArchiveConfig) -> Result<Launched> {
        let route = Route::for_command(config, &self.command);
        let host_dir = route.host_dir.clone();
        let launched_at = fs::now();
        let id = create_random_id();
        let directory = self.cwd.file_name().unwrap_or_default().to_string_lossy();
        let name =
            normalize_tmux_name(&self.name.clone().unwrap_or_else(|| format!("{directory}-{}", &id[..4])));
        // The request holds the caller's environment, so it goes through a FIFO and is never on disk or visible
        // to `ps`.
        let fifo_directory = tempfile::tempdir().with_path(&std::env::temp_dir())?;
        let fifo = fifo_directory.path().join("orders");
        mkfifo(&fifo, Mode::S_IRUSR | Mode::S_IWUSR).map_err(io::Error::from).with_path(&fifo)?;
        let output = self.create_tmux_session(&id, &fifo)?;
        let [created, target, pid] = output.trim_end().split('|').collect::<Vec<_>>()[..] else {
            return Err(ArchiveError::Tmux("did not name the new session".into()));
        };
        let supervisor = pid.parse().ok().and_then(process::identify_process);
        let finish_launch = || {
            let name = rename_tmux_session(target, &name)?;
            let launched = Launched { id, name, target: target.into(), supervisor, launched_at, host_dir };
            self.record_and_send_request(&route, &launched, created.parse().ok(), &fifo).map(|()| launched)
        };
        finish_launch()
            .inspect_err(|_| drop(tmux::run_command(["kill-session", "-t", target], tmux::TIMEOUT)))
    }

    /// Creates a detached session that runs the supervisor. Returns `CREATION_TIME|TMUX_SESSION_ID|PANE_PID`.
    ///
    /// `destroy-unattached` and `exit-unattached` act as soon as a client exits, so the client that creates the
    /// session turns them off. tmux rewrites special characters in names, so the session starts with a temporary
    /// name.
    fn create_tmux_session(&self, id: &str, fifo: &Path) -> Result<String> {
        let temporary_name = format!("xa-archive-{id}");
        let cwd = tmux::escape_argument(&self.cwd.to_string_lossy());
        let target = format!("={temporary_name}:");
        let format = "#{session_created}|#{session_id}|#{pane_pid}";
        let mut arguments = ["new-session", "-d", "-P", "-F", format, "-s", &temporary_name, "-c", &cwd]
            .map(OsString::from)
            .to_vec();
        if let Some((columns, rows)) = terminal_size::terminal_size() {
            arguments.extend(["-x", &columns.0.to_string(), "-y", &rows.0.to_string()].map(OsString::from));
        }
        arguments.extend([super::program::get_current_executable()?.into(), "supervise".into(), fifo.into()]);
        arguments.extend([";", "set-option", "-t", &target, "destroy-unattached", "off"].map(OsString::from));
        arguments.extend([";", "set-option", "-s", "exit-unattached", "off"].map(OsString::from));
        // A server that this client starts passes this process's environment to every later window.
        tmux::run_command_without_env(&list_session_variables(), arguments, tmux::TIMEOUT)
    }

    /// Pipes the pane's output to its log, and appends the `created` event.
    fn start_recording(&self, launched: &Launched, tmux_created_ts: Option<i64>) -> Result<()> {
        let pane_log = launched.host_dir.get_pane_path(&launched.id).expect("hex digits are a plain name");
        fs::open_to_append(&pane_log).with_path(&pane_log)?;
        // tmux passes this command through strftime as well.
        let pipe =
            tmux::escape_argument(&format!("exec cat >> {}", quote_shell_word(&pane_log.to_string_lossy())))
                .replace('%', "%%");
        tmux::run_command(["pipe-pane", "-t", &launched.target, &pipe], tmux::TIMEOUT)?;
        let name = Some(launched.name.clone());
        let created = Created { name, tmux_created_ts, ..self.build_created_event(&launched.id, &pane_log) };
        launched.host_dir.get_event_log().append_created(created).map(drop)
    }

    fn build_created_event(&self, id: &str, pane_log: &Path) -> Created {
        let (resumed_from, resumed_claude_session_id) = self.resumes.clone().unzip();
        Created {
            id: id.into(),
            name: self.name.clone(),
            cwd: Some(self.cwd.to_string_lossy().into()),
            claude_bin: self.command.first().cloned().unwrap_or_default().to_string_lossy().into(),
            tmux_created_ts: None,
            pane_log: Some(pane_log.to_string_lossy().into()),
            resumed_from,
            resumed_claude_session_id: resumed_claude_session_id.flatten(),
        }
    }

    fn build_request(&self, route: &Route, id: &str) -> SupervisorRequest {
        SupervisorRequest {
            session: id.into(),
            host: route.host_dir.host.clone(),
            agent: route.agent,
            agent_directory: route.directory.clone().into(),
            claude_dir: route.config.claude_dir.clone().into(),
            state_dir: route.config.state_dir.clone().into(),
            cwd: self.cwd.clone().into(),
            command: self.command.clone(),
            environment: std::env::vars_os().collect(),
        }
    }

    /// Runs the command as a child of this process, with its streams passed through and recorded. Returns how it
    /// exited, any error with which its output could not be written, and the configuration for the ingest
    /// that should follow.
    pub(crate) fn run_in_place(
        &self,
        config: &ArchiveConfig,
    ) -> Result<(Exit, Option<io::Error>, ArchiveConfig)> {
        let (route, id) = (Route::for_command(config, &self.command), create_random_id());
        let request = self.build_request(&route, &id);
        let pane_log = route.host_dir.get_pane_path(&id).expect("hex digits are a plain name");
        let log = fs::open_to_append(&pane_log).with_path(&pane_log)?;
        // With only the first of these events, a reconcile would find no tmux session and log an ending.
        let created = Event::now(EventKind::Created(self.build_created_event(&id, &pane_log)));
        let supervised = Event::now(request.build_supervised_event(true));
        route.host_dir.get_event_log().append_durably(&[created, supervised])?;
        let (exit, output_error) = run_and_record(&request, Streams::Relayed(log));
        restore_default_signal_actions();
        Ok((exit, output_error, route.config))
    }

    /// Starts recording, then sends the command to the supervisor through `fifo`.
    fn record_and_send_request(
        self,
        route: &Route,
        launched: &Launched,
        tmux_created_ts: Option<i64>,
        fifo: &Path,
    ) -> Result<()> {
        let config = &route.config;
        // A conversation can be resumed from a backup, which cannot record the new session.
        if self.resumes.is_none() || !config.is_read_only() {
            self.start_recording(launched, tmux_created_ts)?;
        }
        let request = self.build_request(route, &launched.id);
        open_fifo_for_writing(fifo)
            .and_then(|mut pipe| pipe.write_all(to_compact_json(&request).as_bytes()))
            .with_path(fifo)
    }

    /// Replaces this process with the command, for when there is no tmux. Returns only on failure.
    pub fn exec_here(&self) -> io::Error {
        let Some((program, arguments)) = self.command.split_first() else {
            return io::Error::other("no command");
        };
        remove_session_variables(Command::new(program).args(arguments).current_dir(&self.cwd)).exec()
    }
}

impl Launched {
    /// Attaches the user's terminal to the session and returns the command's exit status. Returns `None` if the
    /// user detaches or is already in tmux. With no terminal it only waits.
    pub fn attach(&self) -> Result<Option<i32>> {
        let outer_server = std::env::var("TMUX").ok().filter(|server| !server.is_empty());
        if outer_server.is_some() && !is_destroy_unattached_enabled() {
            // When the session ends, tmux should switch to another session and not detach.
            let keep_attached = ["set-option", "-t", &self.target, "detach-on-destroy", "off", ";"];
            if tmux::run_command(
                keep_attached.iter().chain(&["switch-client", "-t", &self.target]),
                tmux::TIMEOUT,
            )
            .is_ok()
            {
                return Ok(None);
            }
        } else if io::IsTerminal::is_terminal(&io::stdin()) {
            let mut client = tmux::build_command();
            // tmux attaches inside one of its own panes only without this variable: `SOCKET,PID,SESSION`.
            if let Some(socket) = outer_server.as_ref().and_then(|server| server.rsplitn(3, ',').last()) {
                client.env_remove("TMUX").args(["-S", socket]);
            }
            let status = remove_session_variables(&mut client)
                .args(["attach-session", "-t", &self.target])
                .stderr(std::process::Stdio::null())
                .status();
            if status.with_path("tmux".as_ref())?.success() {
                return Ok(self.find_exit_status());
            }
        }
        while self
            .supervisor
            .as_ref()
            .is_some_and(|process| process::check_liveness(process) == Liveness::Alive)
        {
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(self.find_exit_status().or(Some(1)))
    }

    /// Replays the last screen if the CLI drew no interface: an error, or a headless run's answer.
    pub fn read_final_screen(&self) -> Option<Screen> {
        // The pipe's last bytes arrive just after the pane has closed.
        std::thread::sleep(Duration::from_millis(50));
        let pane = self.host_dir.read_pane(&self.id).ok()??;
        (!PaneSignals::from_log(&pane).interactive).then(|| replay_last_screen(&pane, None))
    }

    /// Finds the exit status in the session's `exited` event.
    fn find_exit_status(&self) -> Option<i32> {
        self.host_dir.get_event_log().find_map_since(self.launched_at, |event| {
            match event.as_own_event()? {
                OwnEvent::Exited { session, exit } if *session == self.id => exit.get_shell_status(),
                _ => None,
            }
        })
    }
}

/// Renames the session `target`, and returns `name` as tmux stored it.
fn rename_tmux_session(target: &str, name: &str) -> Result<String> {
    let rename = ["rename-session", "-t", target, "--", &tmux::escape_argument(name), ";"];
    let print_name = ["display-message", "-p", "-t", target, "#{session_name}"];
    match tmux::run_command(rename.iter().chain(&print_name), tmux::TIMEOUT) {
        Err(ArchiveError::Tmux(message)) if message.contains("duplicate session") => {
            Err(ArchiveError::Tmux(format!("already has a session named {name}")))
        }
        output => Ok(output?.trim_end_matches('\n').into()),
    }
}

/// Whether switching away from the current tmux session would destroy it, and with it the user's shells.
fn is_destroy_unattached_enabled() -> bool {
    tmux::run_command(["display-message", "-p", "#{destroy-unattached}"], tmux::TIMEOUT)
        .is_ok_and(|value| !matches!(value.trim(), "" | "0" | "off"))
}

/// Opens `fifo` once the supervisor reads it, with a timeout. A blocking open would hang if the supervisor never
/// started.
fn open_fifo_for_writing(fifo: &Path) -> io::Result<File> {
    let deadline = Instant::now() + 2 * tmux::TIMEOUT;
    loop {
        match File::options().write(true).custom_flags(libc::O_NONBLOCK).open(fifo) {
            Ok(pipe) => {
                rustix::fs::fcntl_setfl(&pipe, rustix::fs::OFlags::empty())?;
                return Ok(pipe);
            }
            Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(1)),
            Err(_) => return Err(io::Error::other("the supervisor did not start in its pane")),
        }
    }
}
