//! Writes Claude Code's files for the conformance suite.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::Claude;
use super::storage::layout::{ArchivePaths, HISTORY};
use crate::agents::fixture::{CWD, Fixture, Turn, append_records};

fn get_transcript_path(root: &Path, conversation_id: &str) -> PathBuf {
    ArchivePaths::new(root).transcript(CWD, conversation_id).unwrap()
}

impl Fixture for Claude {
    fn write_turn(&self, root: &Path, turn: &Turn) {
        let (id, timestamp) = (turn.conversation_id, turn.format_timestamp());
        let previous_reply =
            turn.index.checked_sub(1).map(|index| Turn { index, ..turn.clone() }.get_record_id("reply"));
        let prompt = json!({
            "type": "user", "uuid": turn.get_record_id("prompt"), "parentUuid": previous_reply,
            "sessionId": id, "cwd": CWD, "timestamp": timestamp,
            "message": {"role": "user", "content": turn.prompt},
        });
        let reply = json!({
            "type": "assistant", "uuid": turn.get_record_id("reply"), "parentUuid": turn.get_record_id("prompt"),
            "sessionId": id, "cwd": CWD, "timestamp": timestamp,
            "message": {
                "id": turn.get_record_id("msg"), "role": "assistant", "stop_reason": "end_turn",
                "content": [{"type": "text", "text": turn.reply}],
                "usage": {"input_tokens": turn.input_tokens, "output_tokens": turn.output_tokens},
            },
        });
        append_records(&get_transcript_path(root, id), &[prompt, reply]);
        let milliseconds = turn.get_timestamp() as i64 * 1000;
        let history_line =
            json!({"display": turn.prompt, "timestamp": milliseconds, "project": CWD, "sessionId": id});
        append_records(&root.join(HISTORY), &[history_line]);
    }

    fn write_credential(&self, root: &Path, secret: &str) {
        for name in [
            ".credentials.json",
            "settings.json",
            "sessions/4242.key",
            "projects/-srv-orchard/.credentials.json",
        ] {
            append_records(&root.join(name), &[json!({"accessToken": secret})]);
        }
    }

    fn read_conversation(&self, root: &Path, conversation_id: &str) -> Option<String> {
        fs::read_to_string(get_transcript_path(root, conversation_id)).ok()
    }

    fn delete_conversation(&self, root: &Path, conversation_id: &str) {
        fs::remove_file(get_transcript_path(root, conversation_id)).unwrap();
    }
}
