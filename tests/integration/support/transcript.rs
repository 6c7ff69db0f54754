//! The builder for Claude Code transcripts.

use super::*;

/// The start time of test data, 2026-06-01T10:00:00Z.
pub const T0: f64 = 1_780_308_000.0;

/// The working directory of test sessions. It does not exist.
pub const CWD: &str = "/work/demo";

/// Builds a Claude Code transcript. Each entry is one second later than the previous one.
pub struct TranscriptBuilder {
    pub id: String,
    pub entries: Vec<Value>,
    pub ts: f64,
    pub version: &'static str,
}

impl TranscriptBuilder {
    /// Starts conversation `number` at [`T0`].
    pub fn new(number: u32) -> Self {
        Self {
            id: format!("{number:08}-0000-4000-8000-000000000000"),
            entries: Vec::new(),
            ts: T0,
            version: "2.1.358",
        }
    }

    /// Starts conversation `number`, `age_seconds` before now.
    pub fn with_age(number: u32, age_seconds: f64) -> Self {
        Self { ts: xa_archive::now() - age_seconds, ..Self::new(number) }
    }

    /// Adds an entry with `fields` and the common fields, such as `uuid` and `timestamp`.
    pub fn entry(mut self, fields: Value) -> Self {
        self.ts += 1.0;
        let timestamp = chrono::DateTime::from_timestamp_millis((self.ts * 1000.0) as i64).unwrap();
        let mut entry = json!({
            "uuid": format!("{}-{}", &self.id[..8], self.entries.len()), "sessionId": self.id, "cwd": CWD, "gitBranch": "main",
            "version": self.version, "timestamp": timestamp.to_rfc3339_opts(chrono::SecondsFormat::Millis, true),
        });
        entry.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.entries.push(entry);
        self
    }

    pub fn prompt(self, text: &str) -> Self {
        self.entry(json!({"type": "user", "message": {"role": "user", "content": text}}))
    }

    /// Adds one API reply with the content `block`, 10 input tokens and 5 output tokens.
    pub fn block(self, block: Value, stop_reason: &str) -> Self {
        let id = format!("msg_{}_{}", &self.id[..8], self.entries.len());
        self.entry(json!({"type": "assistant", "message": {
            "id": id, "model": "claude-sonnet-4-5", "content": [block], "stop_reason": stop_reason,
            "usage": {"input_tokens": 10, "output_tokens": 5},
        }}))
    }

    pub fn reply(self, text: &str) -> Self {
        self.block(json!({"type": "text", "text": text}), "end_turn")
    }

    pub fn tool_call(self, name: &str, input: Value) -> Self {
        let id = self.get_call_id(self.entries.len());
        self.block(json!({"type": "tool_use", "id": id, "name": name, "input": input}), "tool_use")
    }

    /// Adds the synthetic reply that Claude Code writes when an API request fails.
    pub fn api_error(self, code: &str, status: u32, text: &str) -> Self {
        let message = json!({"model": "<synthetic>", "content": [{"type": "text", "text": text}]});
        self.entry(json!({"type": "assistant", "isApiErrorMessage": true, "error": code,
            "apiErrorStatus": status, "message": message}))
    }

    pub fn bash(self, command: &str) -> Self {
        self.tool_call("Bash", json!({"command": command}))
    }

    /// Adds the result of the tool call in the previous entry.
    pub fn tool_result(self, text: &str, is_error: bool) -> Self {
        let id = self.get_call_id(self.entries.len() - 1);
        let block = json!({"type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error});
        self.entry(json!({"type": "user", "message": {"role": "user", "content": [block]}}))
    }

    /// Adds the entry that Claude Code writes on an orderly shutdown.
    pub fn shutdown_record(mut self) -> Self {
        self.entries.push(json!({"type": "cost-state", "totalCostUSD": 0.25, "startTime": self.ts * 1000.0, "totalDuration": 500}));
        self
    }

    /// Marks all entries so far as written by `claude -p`.
    pub fn headless(mut self) -> Self {
        for entry in &mut self.entries {
            entry["entrypoint"] = "sdk-cli".into();
        }
        self
    }

    pub fn get_call_id(&self, entry: usize) -> String {
        format!("toolu_{}_{entry}", &self.id[..8])
    }

    pub fn to_jsonl(&self) -> String {
        format_json_lines(&self.entries)
    }

    /// Writes the transcript into Claude Code's directory.
    pub fn save(self, home: &Home) -> Self {
        write_file(&home.get_transcript_path(&self.id), self.to_jsonl());
        self
    }
}

/// One day in seconds.
pub const DAY: f64 = 86_400.0;

/// The id of `TranscriptBuilder::new(1)`.
pub const FIRST_ID: &str = "00000001-0000-4000-8000-000000000000";
