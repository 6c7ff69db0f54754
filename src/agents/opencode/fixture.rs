//! Writes OpenCode's database for the conformance suite, and stands in for its import command.

use std::io;
use std::path::Path;

use rusqlite::{Connection, params};
use serde_json::{Value, json};

use super::OpenCode;
use super::import::Document;
use crate::agents::fixture::{CWD, Fixture, Turn};
use crate::agents::traits::Database;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS credential (value);
    CREATE TABLE IF NOT EXISTS session_v2 (id PRIMARY KEY, parent_id, directory, title, time_created,
        time_updated DEFAULT 0, time_idle, time_suspended);
    CREATE TABLE IF NOT EXISTS session_message (seq INTEGER PRIMARY KEY, id UNIQUE, session_id, type, data,
        time_updated DEFAULT 0);";

fn open_database(path: &Path) -> Connection {
    let connection = Connection::open(path).unwrap();
    connection.execute_batch(SCHEMA).unwrap();
    connection
}

/// Adds or updates the session and the messages of `export`.
fn upsert_session(path: &Path, export: &Value) {
    let connection = open_database(path);
    let info = &export["info"];
    let session = params![
        info["id"].as_str(),
        info["location"]["directory"].as_str(),
        info["time"]["created"].as_i64()
    ];
    connection
        .execute("INSERT OR IGNORE INTO session_v2 (id, directory, time_created) VALUES (?, ?, ?)", session)
        .unwrap();
    for message in export["messages"].as_array().unwrap() {
        let mut data = message.as_object().unwrap().clone();
        data.retain(|name, _| name != "id" && name != "type");
        let upsert = "INSERT INTO session_message (id, session_id, type, data) VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT DO UPDATE SET data = ?4, time_updated = time_updated + 1";
        let data = Value::from(data).to_string();
        connection
            .execute(
                upsert,
                params![message["id"].as_str(), info["id"].as_str(), message["type"].as_str(), data],
            )
            .unwrap();
    }
}

pub fn import_document(database_path: &Path, document: &Document) -> io::Result<()> {
    upsert_session(database_path, &document.json);
    Ok(())
}

impl Fixture for OpenCode {
    fn write_turn(&self, root: &Path, turn: &Turn) {
        let time = json!({"created": turn.get_timestamp() as i64 * 1000});
        let prompt =
            json!({"id": turn.get_record_id("user"), "type": "user", "time": time, "text": turn.prompt});
        let reply = json!({
            "id": turn.get_record_id("assistant"), "type": "assistant", "time": time, "finish": "stop",
            "content": [{"type": "text", "text": turn.reply}],
            "tokens": {"input": turn.input_tokens, "output": turn.output_tokens},
        });
        let info = json!({"id": turn.conversation_id, "time": time, "location": {"directory": CWD}});
        upsert_session(&self.get_path(root), &json!({"info": info, "messages": [prompt, reply]}));
    }

    fn write_credential(&self, root: &Path, secret: &str) {
        open_database(&self.get_path(root)).execute("INSERT INTO credential VALUES (?)", [secret]).unwrap();
        std::fs::write(root.join("auth.json"), secret).unwrap();
    }

    fn read_conversation(&self, root: &Path, conversation_id: &str) -> Option<String> {
        Some(format!("{:?}", self.read_records(root, conversation_id).ok()?))
    }

    fn delete_conversation(&self, root: &Path, conversation_id: &str) {
        for sql in ["DELETE FROM session_v2 WHERE id = ?", "DELETE FROM session_message WHERE session_id = ?"]
        {
            open_database(&self.get_path(root)).execute(sql, [conversation_id]).unwrap();
        }
    }
}
