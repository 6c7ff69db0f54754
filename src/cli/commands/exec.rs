//! Runs the `--exec` command on other threads, so that a slow command does not block the watcher.

use std::io::{self, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::operations::notifications::Announcement;
use crate::operations::notifications::NotificationKind;
use crate::output::terminal::{sanitize_line, to_json_line};
use crate::util::text::truncate_to_line;
use crate::views::postmortem::Postmortem;
use serde_json::json;

use crate::cli::context::warn;

/// Commands run sequentially, in order, but the next one starts if one takes longer than this.
const TIMEOUT: Duration = Duration::from_secs(1);
const MAX_CONCURRENT_COMMANDS: usize = 64;

/// One run of the command.
struct Job {
    announcement: Announcement,
    postmortem: Postmortem,
    queued_at: Instant,
}

pub struct CommandRunner(Sender<Job>);

impl CommandRunner {
    pub fn new(command: &str) -> Self {
        let (sender, jobs) = mpsc::channel::<Job>();
        let command = command.to_owned();
        thread::spawn(move || {
            let mut running: Vec<(JoinHandle<()>, Instant)> = Vec::new();
            for job in jobs {
                loop {
                    running.retain(|(thread, _)| !thread.is_finished());
                    if job.may_start(running.iter().map(|(_, started)| *started)) {
                        break;
                    }
                    thread::sleep(Duration::from_millis(5));
                }
                let command = command.clone();
                running.push((thread::spawn(move || job.run(&command)), Instant::now()));
            }
        });
        Self(sender)
    }

    pub fn enqueue(&self, announcement: Announcement, postmortem: Postmortem) {
        let _ = self.0.send(Job { announcement, postmortem, queued_at: Instant::now() });
    }
}

impl Job {
    /// Whether this job may start, given the start times of the `running` jobs. Endings wait in order, since
    /// many may be pending after a restart. A live session's notification is delayed by at most [`TIMEOUT`].
    fn may_start(&self, mut running: impl ExactSizeIterator<Item = Instant>) -> bool {
        let is_overdue =
            self.announcement.kind != NotificationKind::Ended && self.queued_at.elapsed() > TIMEOUT;
        running.len() < MAX_CONCURRENT_COMMANDS
            && running.next().is_none_or(|oldest| is_overdue || oldest.elapsed() > TIMEOUT)
    }

    /// Runs `command`, then marks the notification as done. If the watcher is killed in between, the
    /// notification is repeated and never lost.
    fn run(self, command: &str) {
        let id = &self.postmortem.session.record.id;
        match self.execute_command(command) {
            Ok(status) if status.success() => {}
            Ok(status) => warn(&format!("the command for session {id} ended with {status}")),
            Err(error) => return warn(&format!("the command for session {id} could not be run: {error}")),
        }
        if let Err(error) = self.announcement.mark_done() {
            warn(&error.to_string());
        }
    }

    /// Runs `command` in a shell with the `XA_*` variables set and the postmortem as JSON on stdin, and waits
    /// for it.
    fn execute_command(&self, command: &str) -> io::Result<ExitStatus> {
        let postmortem = &self.postmortem;
        let event = self.announcement.kind.as_str();
        let row = &postmortem.session;
        let activity = row.activity.as_ref();
        let name = truncate_to_line(row.heading().or(row.project.as_deref()).unwrap_or(&row.record.id), 60);
        let subject = activity.and_then(|activity| activity.describe_operation());
        let subject =
            subject.map_or(String::new(), |subject| format!(" ({})", truncate_to_line(&subject, 120)));
        let variables = [
            ("XA_EVENT", event),
            ("XA_SESSION", &row.record.id),
            ("XA_SUMMARY", &format!("{name}: {}{subject}", postmortem.ending)),
            ("XA_TMUX", activity.and_then(|activity| activity.tmux.as_deref()).unwrap_or("")),
            ("XA_RETRY", postmortem.retry.as_str()),
        ];
        let mut child = Command::new("sh")
            .args(["-c", command])
            .envs(variables.map(|(name, value)| (name, sanitize_line(value).into_owned())))
            .stdin(Stdio::piped())
            .spawn()?;
        let mut input = json!(postmortem);
        input["event"] = event.into();
        // A command need not read its input.
        let _ =
            child.stdin.take().expect("stdin is piped").write_all((to_json_line(&input) + "\n").as_bytes());
        child.wait()
    }
}
