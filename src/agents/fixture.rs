//! Writes an agent's directory as the agent would, for the conformance suite.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use serde_json::Value;

/// The working directory of every conversation.
pub const CWD: &str = "/srv/orchard";

/// One prompt and its reply.
#[derive(Clone, Debug)]
pub struct Turn {
    pub conversation_id: &'static str,
    /// Its position in the conversation, from 0.
    pub index: usize,
    pub prompt: String,
    pub reply: String,
    pub input_tokens: i64,
    pub output_tokens: i64,
}

impl Turn {
    /// An id that no other record has. `role` tells the records of one turn apart.
    pub fn get_record_id(&self, role: &str) -> String {
        format!("{role}_{}_{}", self.conversation_id, self.index)
    }

    pub fn get_timestamp(&self) -> f64 {
        1_790_000_000.0 + 60.0 * self.index as f64
    }

    pub fn format_timestamp(&self) -> String {
        chrono::DateTime::from_timestamp_secs(self.get_timestamp() as i64).unwrap().to_rfc3339()
    }
}

/// `root` is the agent's directory, which exists.
pub trait Fixture: Sync {
    /// Adds `turn` to its conversation. If the agent replaces records, a repeated `turn.index` replaces that
    /// turn.
    fn write_turn(&self, root: &Path, turn: &Turn);

    /// Stores `secret` wherever the agent keeps credentials.
    fn write_credential(&self, root: &Path, secret: &str);

    /// Returns what the agent would resume `conversation_id` from.
    fn read_conversation(&self, root: &Path, conversation_id: &str) -> Option<String>;

    fn delete_conversation(&self, root: &Path, conversation_id: &str);
}

/// Appends `records` to the JSONL file at `path`, and creates its directory.
pub fn append_records(path: &Path, records: &[Value]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut file = File::options().create(true).append(true).open(path).unwrap();
    for record in records {
        writeln!(file, "{record}").unwrap();
    }
}
