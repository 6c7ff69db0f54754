//! Restores a session through OpenCode's own import command, since only that keeps its other tables consistent.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::database::PATH_VARIABLE;
use crate::agents::journal::DatabaseRecord;
use crate::platform::fs;
use crate::util::text::{strip_escapes, truncate_to_line};

/// A session in the format of OpenCode's export.
pub struct Document {
    pub json: Value,
    /// Each major version imports only its own format.
    is_v1: bool,
    directory: String,
}

/// Imports the session with `records` into the database at `database_path`.
pub fn import_session(database_path: &Path, records: &[DatabaseRecord]) -> io::Result<()> {
    let document = build_document(records)?;
    cfg_select! {
        test => super::fixture::import_document(database_path, &document),
        _ => run_import(database_path, &document),
    }
}

fn build_document(records: &[DatabaseRecord]) -> serde_json::Result<Document> {
    let (mut header, mut title, mut totals, mut messages) =
        (Value::Null, Value::Null, Value::Null, Vec::new());
    for record in records {
        let mut record: Value = serde_json::from_str(&record.json)?;
        match record["type"].as_str() {
            Some("session") => header = record["data"].take(),
            Some("title") => title = record["data"].take(),
            Some("totals") => totals = record["data"].take(),
            _ if record["data"].is_object() => messages.push(record),
            _ => {}
        }
    }
    let is_v1 = totals.is_null();
    let (directory, created) = (&header["directory"], &header["time_created"]);
    let mut info = json!({
        "id": header["id"], "parentID": header["parent_id"], "projectID": header["project_id"], "title": title,
        "time": {"created": created, "updated": created},
    });
    let more_info = if is_v1 {
        json!({"slug": header["slug"], "directory": directory, "version": header["version"]})
    } else {
        json!({"agent": header["agent"], "cost": totals["cost"], "tokens": totals["tokens"], "location": {"directory": directory}})
    };
    info = add_fields(info, more_info);
    let convert =
        |record| if is_v1 { convert_v1_message(record, &header["id"]) } else { convert_v2_message(record) };
    let json = json!({"info": info, "messages": Vec::from_iter(messages.into_iter().map(convert))});
    Ok(Document { json, is_v1, directory: directory.as_str().unwrap_or("").into() })
}

/// Returns `object` with `fields`, and without any null field, which OpenCode rejects.
fn add_fields(mut object: Value, fields: Value) -> Value {
    if let (Value::Object(object), Value::Object(fields)) = (&mut object, fields) {
        object.extend(fields);
        object.retain(|_, value| !value.is_null());
    }
    object
}

fn convert_v1_message(record: Value, session_id: &Value) -> Value {
    let convert_part = |part: &Value| {
        add_fields(
            part["data"].clone(),
            json!({"id": part["id"], "messageID": record["id"], "sessionID": session_id}),
        )
    };
    let parts = Vec::from_iter(record["parts"].as_array().into_iter().flatten().map(convert_part));
    json!({"info": add_fields(record["data"].clone(), json!({"id": record["id"], "sessionID": session_id})), "parts": parts})
}

fn convert_v2_message(mut record: Value) -> Value {
    let mut message = record["data"].take();
    if let Some(parts) = record["parts"].as_array().filter(|parts| !parts.is_empty()) {
        let inline_items = message["content"].as_array().into_iter().flatten();
        message["content"] = parts.iter().map(|part| &part["data"]).chain(inline_items).cloned().collect();
    }
    add_fields(message, json!({"id": record["id"], "type": record["type"]}))
}

#[cfg_attr(test, expect(dead_code))]
fn run_import(database_path: &Path, document: &Document) -> io::Result<()> {
    let Document { json, is_v1, directory } = document;
    if !Path::new(directory).is_dir() {
        return Err(io::Error::other(format!(
            "OpenCode imports a session into its directory; create {directory}"
        )));
    }
    let database_path = std::path::absolute(database_path)?;
    let run = |arguments: &[&std::ffi::OsStr]| {
        let mut command = Command::new("opencode");
        command.args(arguments).current_dir(directory).env("PWD", directory).stdin(Stdio::null());
        command.envs([("OPENCODE_DISABLE_AUTOUPDATE", "1"), ("OPENCODE_DISABLE_MODELS_FETCH", "1")]);
        let output = command.env(PATH_VARIABLE, &database_path).output();
        let output = output
            .map_err(|error| io::Error::other(format!("could not start `opencode` from PATH: {error}")))?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let cause = truncate_to_line(&strip_escapes(&String::from_utf8_lossy(&output.stderr)), 300);
        Err(io::Error::other(format!("`opencode` failed: {cause}")))
    };
    let version = run(&["--version".as_ref()])?;
    if version.trim_start_matches(|c: char| !c.is_ascii_digit()).starts_with("1.") != *is_v1 {
        let (required, version) = (if *is_v1 { 1 } else { 2 }, version.trim());
        return Err(io::Error::other(format!(
            "only OpenCode {required}.x can import it, and this is {version}; use `resume --fresh`"
        )));
    }
    fs::create_dir(fs::get_parent_dir(&database_path))?;
    let file = tempfile::Builder::new().suffix(".json").tempfile()?;
    std::fs::write(file.path(), json.to_string())?;
    // `--standalone` does not start the service.
    let subcommand: &[&str] = if *is_v1 { &["import"] } else { &["session", "import", "--standalone"] };
    run(&Vec::from_iter(subcommand.iter().map(|word| word.as_ref()).chain([file.path().as_os_str()])))
        .map(drop)
}
