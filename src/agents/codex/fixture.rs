//! Writes Codex's files for the conformance suite.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Codex;
use super::storage::layout::{HISTORY, SESSIONS};
use crate::agents::fixture::{CWD, Fixture, Turn, append_records};

fn get_rollout_path(root: &Path, thread_id: &str) -> PathBuf {
    root.join(SESSIONS).join(format!("2026/09/21/rollout-2026-09-21T14-13-20-{thread_id}.jsonl"))
}

impl Fixture for Codex {
    fn write_turn(&self, root: &Path, turn: &Turn) {
        let (id, turn_id) = (turn.conversation_id, turn.get_record_id("turn"));
        let timestamp = turn.format_timestamp();
        let build_line =
            |kind: &str, payload: Value| json!({"timestamp": timestamp, "type": kind, "payload": payload});
        let mut lines = Vec::new();
        if turn.index == 0 {
            lines.push(build_line("session_meta", json!({"id": id, "cwd": CWD, "originator": "codex_exec"})));
        }
        let usage = json!({"input_tokens": turn.input_tokens, "output_tokens": turn.output_tokens});
        let content = json!([{"type": "output_text", "text": turn.reply}]);
        lines.extend([
            build_line("event_msg", json!({"type": "task_started", "turn_id": turn_id})),
            build_line("event_msg", json!({"type": "user_message", "message": turn.prompt})),
            build_line("response_item", json!({"type": "message", "role": "assistant", "content": content})),
            build_line("event_msg", json!({"type": "agent_message", "message": turn.reply})),
            build_line(
                "token_usage_record",
                json!({"response_id": turn.get_record_id("resp"), "usage": usage}),
            ),
            build_line(
                "event_msg",
                json!({"type": "task_complete", "turn_id": turn_id, "last_agent_message": turn.reply}),
            ),
        ]);
        append_records(&get_rollout_path(root, id), &lines);
        let history_line = json!({"session_id": id, "ts": turn.get_timestamp() as i64, "text": turn.prompt});
        append_records(&root.join(HISTORY), &[history_line]);
    }

    fn write_credential(&self, root: &Path, secret: &str) {
        for name in ["auth.json", "config.toml", "sessions/auth.json"] {
            append_records(&root.join(name), &[json!({"OPENAI_API_KEY": secret})]);
        }
    }

    fn read_conversation(&self, root: &Path, conversation_id: &str) -> Option<String> {
        fs::read_to_string(get_rollout_path(root, conversation_id)).ok()
    }

    fn delete_conversation(&self, root: &Path, conversation_id: &str) {
        fs::remove_file(get_rollout_path(root, conversation_id)).unwrap();
    }
}
