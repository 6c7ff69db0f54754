//! Events of the log, and pane logs.

use std::fs;
use std::path::PathBuf;

use super::*;

impl Home {
    /// Logs an ended tmux session that ran `transcript`, and writes its pane log.
    pub fn log_ended_session(&self, session: &str, transcript: &TranscriptBuilder, reason: &str, pane: &str) {
        self.log_ended_session_with_url(session, transcript, reason, pane, None);
    }

    /// Like [`log_ended_session`](Self::log_ended_session), with the session's remote control `url`.
    pub fn log_ended_session_with_url(
        &self,
        session: &str,
        transcript: &TranscriptBuilder,
        reason: &str,
        pane: &str,
        url: Option<&str>,
    ) {
        let (name, end) = (format!("run-{session}"), transcript.ts + 1.0);
        let mut link = json!({"ts": T0, "event": "url_acquired", "id": session, "name": name, "claude_session_id": transcript.id});
        if let Some(url) = url {
            link["url"] = url.into();
        }
        self.append_events(&[
json!({"ts": T0, "event": "created", "id": session, "name": name, "cwd": CWD, "claude_bin": "claude"}),
link,
json!({"ts": end, "event": "gone", "id": session, "name": name, "reason": reason, "death_ts": end}),
]);
        let path = self.get_pane_path(session);
        write_file(&path, pane);
        set_mtime(&path, end);
    }

    /// Creates a home, logs `events` and ingests them.
    pub fn with_ingested_log(events: &[Value]) -> Self {
        let home = Self::new();
        home.append_events(events);
        home.ingest();
        home
    }

    /// Creates a home with [`SESSION_A`], which has died and has no `gone` event yet.
    pub fn with_dead_session(pane: Option<&[u8]>, transcript: Option<TranscriptBuilder>) -> Self {
        let home = Self::new();
        home.append_events(&[
            build_created_event(SESSION_A, "pear", 0.0),
            build_url_acquired_event(SESSION_A, &TranscriptBuilder::new(1).id),
        ]);
        if let Some(bytes) = pane {
            home.write_pane(SESSION_A, bytes);
        }
        if let Some(transcript) = transcript {
            transcript.save(&home);
        }
        home
    }

    pub fn append_events(&self, events: &[Value]) {
        append_file(&self.get_log_path(), format_json_lines(events));
    }

    pub fn get_pane_path(&self, id: &str) -> PathBuf {
        self.state_dir.join(format!("panes/{id}.log"))
    }

    /// Writes the pane log of session `id`, with mtime [`DEATH_TS`].
    pub fn write_pane(&self, id: &str, bytes: impl AsRef<[u8]>) {
        write_file(&self.get_pane_path(id), bytes);
        set_mtime(&self.get_pane_path(id), DEATH_TS);
    }

    pub fn read_log(&self) -> String {
        fs::read_to_string(self.get_log_path()).unwrap_or_default()
    }

    /// Returns the logged events of type `kind`.
    pub fn read_events(&self, kind: &str) -> Vec<Value> {
        let text = self.read_log();
        let events = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        events.filter(|event| event["event"] == kind).collect()
    }
}

pub const SESSION_A: &str = "0a1b2c3d4e5f";

pub const SESSION_B: &str = "b0b1b2b3b4b5";

/// The default mtime of pane logs, and the `death_ts` of `gone` events.
pub const DEATH_TS: f64 = T0 + 600.0;

/// The output of Claude Code when its terminal interface starts.
pub const TUI_START: &str = "\x1b[?2004h\x1b[?1049h\x1b[2J\x1b[H\x1b[?25lWorking\r\n";

/// The output of Claude Code when it restores the terminal.
pub const TUI_RESET: &str = "\x1b[?25h\x1b[?1049l\x1b[?2004l";

/// Builds the `created` event of a session that starts `offset_seconds` after [`T0`].
pub fn build_created_event(id: &str, name: &str, offset_seconds: f64) -> Value {
    json!({"ts": T0 + offset_seconds + 0.25, "event": "created", "id": id, "name": name, "cwd": CWD,
        "claude_bin": "claude", "tmux_created_ts": (T0 + offset_seconds) as i64})
}

/// Builds the event that links session `id` to `conversation`.
pub fn build_url_acquired_event(id: &str, conversation: &str) -> Value {
    json!({"ts": T0 + 0.5, "event": "url_acquired", "id": id, "name": "pear", "claude_session_id": conversation})
}

pub fn build_gone_event(id: &str, reason: &str) -> Value {
    json!({"ts": T0 + 900.0, "event": "gone", "id": id, "name": "pear", "reason": reason, "death_ts": DEATH_TS})
}

/// Builds the pane log of an orderly shutdown of conversation 1.
pub fn build_clean_exit_pane() -> String {
    format!(
        "{TUI_START}{TUI_RESET}\r\nResume this session with:\r\nclaude --resume {}\r\n",
        TranscriptBuilder::new(1).id
    )
}

/// Builds the `created` and `gone` events of one session.
pub fn build_ended_session(id: &str, name: &str, offset_seconds: f64, reason: &str) -> [Value; 2] {
    [build_created_event(id, name, offset_seconds), build_gone_event(id, reason)]
}
