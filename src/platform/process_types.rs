//! The data that is recorded about a process.

use serde::{Deserialize, Serialize};

use crate::util::vocabulary;

/// Identifies one process, even if its PID is later reused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: i32,
    /// The platform's start time: clock ticks since boot on Linux.
    pub start: String,
    /// The machine and PID namespace, in the format of Claude Code's `pidDomain`.
    pub domain: String,
    pub boot: String,
}

vocabulary! {
    /// The result of a liveness check. `Unknown` never marks a session as ended.
    #[derive(Default)]
    Liveness { Alive, Dead, #[default] Unknown }
}

vocabulary! {
    /// The kind of process that holds a conversation's lock. A daemon outlives the terminals that it serves.
    Holder { Cli, Daemon }
}

/// One observation of a process file, such as Claude Code's `sessions/<pid>.json`, or of a conversation's
/// lock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProcessObservation {
    pub conversation: String,
    pub pid: i32,
    pub started: f64,
    #[serde(rename = "life")]
    pub liveness: Liveness,
    /// The process is dead and did not remove its file.
    pub left_behind: bool,
    /// The ID of the boot during which the process was observed alive.
    pub boot: Option<String>,
    /// The process was last observed alive before the current boot.
    pub rebooted: bool,
    pub tmux_name: Option<String>,
    pub status: Option<String>,
    pub waiting_for: Option<String>,
    pub prompted: bool,
    /// When the latest prompt was submitted.
    pub prompted_at: Option<f64>,
    pub updated: Option<f64>,
    /// When this state was first observed.
    #[serde(rename = "noticed")]
    pub observed_at: f64,
    /// Set if this observes a lock. `pid` is then 0 if the holder was never identified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<Holder>,
}

impl ProcessObservation {
    /// The `status` of a lock whose holder reported to a hook that it was closing the conversation.
    pub const CLOSED: &str = "closed";

    /// Creates the observation that no process holds the lock of `conversation`.
    pub fn from_unheld_lock(conversation: &str, started: f64, observed_at: f64) -> Self {
        Self {
            conversation: conversation.into(),
            started,
            liveness: Liveness::Dead,
            observed_at,
            lock: Some(Holder::Cli),
            ..Self::default()
        }
    }

    /// Returns the most recently observed lock in `observations`, preferring one whose holder is not dead.
    /// Lock files are reused, so their age cannot decide this.
    pub fn find_latest_lock<'a>(observations: impl IntoIterator<Item = &'a Self>) -> Option<&'a Self> {
        let sort_key =
            |observation: &Self| (observation.liveness != Liveness::Dead, observation.observed_at.to_bits());
        observations
            .into_iter()
            .filter(|observation| observation.lock.is_some())
            .max_by_key(|observation| sort_key(observation))
    }

    /// Whether a hook reported a wait for the user, and the transcript, last written at `last_written`, has
    /// not advanced since.
    pub fn is_waiting_after(&self, last_written: Option<f64>) -> bool {
        // The tool call's own last lines can be written just after the hook runs.
        self.waiting_for.is_some() && self.updated.map(|reported_at| reported_at + 1.0) >= last_written
    }

    /// Whether `other` has the same PID, start time and conversation.
    pub fn is_same_run(&self, other: &Self) -> bool {
        (self.pid, self.started, &self.conversation) == (other.pid, other.started, &other.conversation)
    }
}

/// How the supervised process ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exit {
    pub status: Option<i32>,
    pub signal: Option<i32>,
    /// The terminal had been hung up.
    pub terminal_lost: bool,
    pub size: Option<Size>,
    pub peak_memory: Option<u64>,
    /// The kernel's OOM kill counters just before the exit. `oom_after` has them after it.
    pub oom_before: OomKills,
    pub oom_after: OomKills,
}

impl Exit {
    /// Returns the signal that ended the process, even if a shell or the CLI reported it as status 128 + N.
    pub fn get_fatal_signal(&self) -> Option<i32> {
        self.signal.or(self.status.filter(|status| (129..160).contains(status)).map(|status| status - 128))
    }

    /// Returns the exit status as a shell reports it: 128 + N for signal N.
    pub fn get_shell_status(&self) -> Option<i32> {
        self.status.or(self.signal.map(|signal| signal.saturating_add(128)))
    }
}

/// How many processes the kernel's OOM killer has killed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OomKills {
    pub cgroup: Option<u64>,
    pub system: Option<u64>,
}

/// A terminal's size in cells.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub columns: u16,
    pub rows: u16,
}
