//! Writes pi's files for the conformance suite.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::Pi;
use crate::agents::fixture::{CWD, Fixture, Turn, append_records};

fn get_transcript_path(root: &Path, conversation_id: &str) -> PathBuf {
    root.join(format!("sessions/--srv-orchard--/2026-09-21T14-13-20-000Z_{conversation_id}.jsonl"))
}

impl Fixture for Pi {
    fn write_turn(&self, root: &Path, turn: &Turn) {
        let (timestamp, id) = (turn.format_timestamp(), turn.conversation_id);
        let mut lines = Vec::new();
        if turn.index == 0 {
            lines
                .push(json!({"type": "session", "version": 3, "id": id, "timestamp": timestamp, "cwd": CWD}));
        }
        let reply = json!({
            "role": "assistant",
            "content": [{"type": "text", "text": turn.reply}],
            "usage": {"input": turn.input_tokens, "output": turn.output_tokens},
            "stopReason": "stop",
            "responseId": turn.get_record_id("response"),
        });
        for (offset, message) in
            [json!({"role": "user", "content": turn.prompt}), reply].into_iter().enumerate()
        {
            let number = 2 * turn.index + offset;
            let parent = number.checked_sub(1).map(|previous| format!("{previous:08x}"));
            let id = format!("{number:08x}");
            lines.push(json!({"type": "message", "id": id, "parentId": parent, "timestamp": timestamp, "message": message}));
        }
        append_records(&get_transcript_path(root, id), &lines);
    }

    fn write_credential(&self, root: &Path, secret: &str) {
        for name in ["auth.json", "models.json", "mcp-auth.json", "sessions/auth.json"] {
            append_records(&root.join(name), &[json!({"apiKey": secret})]);
        }
    }

    fn read_conversation(&self, root: &Path, conversation_id: &str) -> Option<String> {
        fs::read_to_string(get_transcript_path(root, conversation_id)).ok()
    }

    fn delete_conversation(&self, root: &Path, conversation_id: &str) {
        fs::remove_file(get_transcript_path(root, conversation_id)).unwrap();
    }
}
