//! Writes Gemini's files for the conformance suite.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::Gemini;
use super::projects::hash_directory;
use crate::agents::fixture::{CWD, Fixture, Turn, append_records};

fn get_transcript_path(root: &Path, conversation_id: &str) -> PathBuf {
    root.join(format!("tmp/orchard/chats/session-2026-09-21T14-13-{}.jsonl", &conversation_id[..8]))
}

impl Fixture for Gemini {
    fn write_turn(&self, root: &Path, turn: &Turn) {
        let (timestamp, id) = (turn.format_timestamp(), turn.conversation_id);
        let path = get_transcript_path(root, id);
        if !path.exists() {
            let header = json!({"sessionId": id, "projectHash": hash_directory(CWD), "startTime": timestamp});
            append_records(&path, &[header]);
            fs::write(root.join("tmp/orchard/.project_root"), CWD).unwrap();
        }
        let prompt = json!({"type": "user", "content": [{"text": turn.prompt}]});
        let tokens = json!({"input": turn.input_tokens, "output": turn.output_tokens});
        let reply =
            json!({"type": "gemini", "content": turn.reply, "tokens": tokens, "model": "gemini-2.5-pro"});
        for mut message in [prompt, reply] {
            message["id"] = turn.get_record_id(message["type"].as_str().unwrap()).into();
            message["timestamp"] = timestamp.as_str().into();
            append_records(&path, &[message, json!({"$set": {"lastUpdated": timestamp}})]);
        }
    }

    fn write_credential(&self, root: &Path, secret: &str) {
        for name in
            ["oauth_creds.json", ".env", "tmp/orchard/logs/session-any.jsonl", "tmp/orchard/shell_history"]
        {
            append_records(&root.join(name), &[json!({"access_token": secret})]);
        }
    }

    /// Omits the times of updates, to which a restore adds one.
    fn read_conversation(&self, root: &Path, conversation_id: &str) -> Option<String> {
        let text = fs::read_to_string(get_transcript_path(root, conversation_id)).ok()?;
        Some(
            text.split_inclusive('\n')
                .filter(|line| !line.starts_with(r#"{"$set":{"lastUpdated""#))
                .collect(),
        )
    }

    fn delete_conversation(&self, root: &Path, conversation_id: &str) {
        fs::remove_file(get_transcript_path(root, conversation_id)).unwrap();
    }
}
