//! Writes Copilot's files for the conformance suite.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::Copilot;
use super::storage::SESSIONS;
use crate::agents::fixture::{CWD, Fixture, Turn, append_records};

impl Fixture for Copilot {
    fn write_turn(&self, root: &Path, turn: &Turn) {
        let mut events = Vec::new();
        if turn.index == 0 {
            events
                .push(("session.start", json!({"sessionId": turn.conversation_id, "context": {"cwd": CWD}})));
        }
        let usage = json!({"inputTokens": turn.input_tokens, "outputTokens": turn.output_tokens});
        events.extend([
            ("user.message", json!({"content": turn.prompt})),
            ("session.usage_record", json!({"usage": usage})),
            ("assistant.message", json!({"content": turn.reply, "toolRequests": []})),
        ]);
        let timestamp = turn.format_timestamp();
        let to_line = |(kind, data)| json!({"type": kind, "data": data, "id": turn.get_record_id(kind), "timestamp": timestamp});
        let path = root.join(SESSIONS).join(turn.conversation_id).join("events.jsonl");
        append_records(&path, &Vec::from_iter(events.into_iter().map(to_line)));
    }

    fn write_credential(&self, root: &Path, secret: &str) {
        for name in
            ["config.json", "mcp-secrets/token.json", "session-state/any/rewind-file-snapshots/backups/env"]
        {
            append_records(&root.join(name), &[json!({"token": secret})]);
        }
    }

    fn read_conversation(&self, root: &Path, conversation_id: &str) -> Option<String> {
        fs::read_to_string(root.join(SESSIONS).join(conversation_id).join("events.jsonl")).ok()
    }

    fn delete_conversation(&self, root: &Path, conversation_id: &str) {
        fs::remove_dir_all(root.join(SESSIONS).join(conversation_id)).unwrap();
    }
}
