//! The tmux server of a scratch home.

use std::path::PathBuf;

use super::*;

impl Home {
    pub fn run_tmux(&self, arguments: &[&str]) -> String {
        run_command_ok(self.build_command_with_fakes("tmux", &["-u", "-f", "/dev/null"]).args(arguments))
            .trim_end()
            .into()
    }

    pub fn get_tmux_socket_dir(&self) -> PathBuf {
        self.path().join(format!("tmux-{}", rustix::process::getuid().as_raw()))
    }

    /// Starts a server that keeps running without sessions, since an exiting server refuses clients.
    pub fn start_tmux(&self) {
        self.run_tmux(&["start-server", ";", "set-option", "-s", "exit-empty", "off"]);
    }

    /// Starts and logs a tmux session as Python xa does, and returns its tmux session id.
    pub fn spawn_tmux_session(&self, id: &str, name: &str, command: &str) -> String {
        self.start_tmux();
        let format = "#{session_id} #{session_created}";
        let answer = self.run_tmux(&["new-session", "-dP", "-F", format, "-s", name, command]);
        let (target, started) = answer.split_once(' ').unwrap();
        write_file(&self.get_pane_path(id), TUI_START);
        self.append_events(&[build_created_event(id, name, started.parse::<f64>().unwrap() - T0)]);
        target.into()
    }
}
