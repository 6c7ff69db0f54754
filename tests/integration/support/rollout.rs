//! The builder for Codex rollouts.

use std::path::PathBuf;

use super::*;

pub const MODEL: &str = "gpt-5.5";

/// Builds a Codex rollout in the format of version 0.177, or of version 0.130 if `is_legacy`.
#[derive(Clone)]
pub struct Rollout {
    pub id: String,
    pub lines: Vec<Value>,
    pub ts: f64,
    /// The thread's input and output tokens so far.
    total: [i64; 2],
    is_legacy: bool,
}

/// Builds a version 7 UUID for the time `ts`.
fn build_uuid(ts: f64) -> String {
    let millis = (ts * 1000.0) as u64;
    format!("{:08x}-{:04x}-7000-8000-000000000000", millis >> 16, millis & 0xffff)
}

/// Builds a usage object. Each response has 50 output tokens and 400 cached input tokens.
fn build_usage(input: i64, output: i64) -> Value {
    json!({"input_tokens": input, "cached_input_tokens": output * 8, "output_tokens": output})
}

impl Rollout {
    /// Starts thread `number`, `number` hours after [`T0`].
    pub fn new(number: u32) -> Self {
        Self::with_metadata(number, false, json!({}))
    }

    pub fn legacy(number: u32) -> Self {
        Self::with_metadata(number, true, json!({}))
    }

    /// Starts thread `number`, with `fields` added to its `session_meta` line.
    pub fn with_metadata(number: u32, is_legacy: bool, fields: Value) -> Self {
        let ts = T0 + f64::from(number) * 3600.0;
        let mut meta = json!({"id": build_uuid(ts), "cwd": CWD, "originator": "codex_exec", "cli_version": "0.177.4",
            "git": {"branch": "main"}, "base_instructions": {"text": "Boilerplate"}});
        meta.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        Self { id: build_uuid(ts), lines: Vec::new(), ts, total: [0; 2], is_legacy }
            .line("session_meta", meta)
    }

    /// Appends the lines of `parent` with nearly equal timestamps, and takes over its token total.
    pub fn copy_history(mut self, parent: &Self) -> Self {
        for line in &parent.lines {
            self = self.line(line["type"].as_str().unwrap(), line["payload"].clone());
            self.ts -= 0.249;
        }
        Self { total: parent.total, ..self }
    }

    pub fn line(mut self, kind: &str, payload: Value) -> Self {
        let time = chrono::DateTime::from_timestamp_millis((self.ts * 1000.0) as i64).unwrap().to_rfc3339();
        let line = if self.is_legacy {
            json!({"timestamp": time, "type": kind, "payload": payload})
        } else {
            json!({"timestamp": time, "ordinal": self.lines.len(), "type": kind, "payload": payload})
        };
        self.lines.push(line);
        self.ts += 0.25;
        self
    }

    pub fn event(self, payload: Value) -> Self {
        self.line("event_msg", payload)
    }

    pub fn item(self, item: Value) -> Self {
        self.event(json!({"type": "item_completed", "item": item}))
    }

    pub fn response_item(self, payload: Value) -> Self {
        self.line("response_item", payload)
    }

    fn message(self, role: &str, text: &str) -> Self {
        self.response_item(
            json!({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}),
        )
    }

    pub fn begin_turn(self) -> Self {
        let turn = build_uuid(self.ts);
        self.event(json!({"type": "task_started", "turn_id": turn}))
            .message("user", "<environment_context>Boilerplate</environment_context>")
            .line("turn_context", json!({"turn_id": turn, "cwd": CWD, "model": MODEL}))
    }

    pub fn prompt(self, text: &str) -> Self {
        let rollout = self.begin_turn().message("user", text);
        if rollout.is_legacy {
            rollout.event(json!({"type": "user_message", "message": text, "images": []}))
        } else {
            rollout.item(json!({"type": "UserMessage", "content": [{"type": "text", "text": text}]}))
        }
    }

    pub fn reply(self, text: &str) -> Self {
        let rollout = if self.is_legacy {
            self.event(json!({"type": "agent_message", "message": text}))
        } else {
            self.item(json!({"type": "AgentMessage", "content": [{"type": "Text", "text": text}]}))
        };
        rollout.message("assistant", text)
    }

    pub fn complete(self) -> Self {
        self.event(json!({"type": "task_complete"}))
    }

    /// Adds a complete turn, with one response of `input` input tokens.
    pub fn turn(self, prompt: &str, reply: &str, input: i64) -> Self {
        let rollout = self.prompt(prompt).reply(reply);
        let rollout =
            if rollout.is_legacy { rollout.add_to_total(input) } else { rollout.usage_record(input) };
        rollout.token_count(input).complete()
    }

    /// Adds a response to the running total without writing a usage record.
    pub fn add_to_total(mut self, input: i64) -> Self {
        self.total = [self.total[0] + input, self.total[1] + 50];
        self
    }

    pub fn usage_record(self, input: i64) -> Self {
        let record = json!({"turn_id": build_uuid(self.ts), "response_id": "resp_1", "model": MODEL, "usage": build_usage(input, 50)});
        self.add_to_total(input).line("token_usage_record", record)
    }

    pub fn token_count(self, last: i64) -> Self {
        let total = build_usage(self.total[0], self.total[1]);
        self.event(json!({"type": "token_count", "info": {"total_token_usage": total, "last_token_usage": build_usage(last, 50)}}))
    }

    pub fn tool_call(self, id: &str, name: &str, arguments: Value) -> Self {
        self.response_item(
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string()}),
        )
    }

    /// Adds a call with free-form `input`, such as a patch or a script.
    pub fn custom_tool_call(self, id: &str, name: &str, input: &str) -> Self {
        self.response_item(json!({"type": "custom_tool_call", "call_id": id, "name": name, "input": input}))
    }

    pub fn exec_script(self, id: &str, command: &str) -> Self {
        self.custom_tool_call(
            id,
            "exec",
            &format!("text((await tools.exec_command({})).output)", json!({"cmd": command})),
        )
    }

    pub fn tool_output(self, id: &str, text: &str) -> Self {
        self.response_item(json!({"type": "function_call_output", "call_id": id, "output": text}))
    }

    pub fn command_execution(self, id: &str, command: &str, code: i64, output: &str) -> Self {
        self.item(json!({"type": "CommandExecution", "id": id, "command": ["/bin/bash", "-lc", command],
            "exit_code": code, "aggregated_output": output}))
    }

    /// Returns the `history_base` of a rollout that continues this one from its end.
    pub fn get_end_position(&self) -> Value {
        json!({"thread_id": self.id, "end_ordinal_exclusive": self.lines.len(),
            "end_byte_offset": self.to_jsonl().len()})
    }

    /// Returns the rollout's path relative to Codex's directory.
    pub fn get_relative_path(&self) -> String {
        format!("sessions/2026/06/01/rollout-2026-06-01T10-00-00-{}.jsonl", self.id)
    }

    pub fn to_jsonl(&self) -> String {
        format_json_lines(&self.lines)
    }

    pub fn save(&self, home: &Home) -> PathBuf {
        let path = home.get_codex_dir().join(self.get_relative_path());
        write_file(&path, self.to_jsonl());
        path
    }
}
