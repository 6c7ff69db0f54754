//! Converts logs of `claude -p --output-format stream-json` to transcripts that Claude Code can resume.
//!
//! A log has a transcript's messages, but not the links between them or the prompt. Its own lines are kept
//! unchanged, in the conversation's sidecar `stream.log`.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Value, json};

use super::layout::ArchivePaths;
use crate::platform::fs;
use crate::util::json::{parse_json_prefix, to_compact_json};
use crate::util::relative_path::is_safe_file_name;

/// A file is a log if it has an `init` record within this many bytes.
const HEAD_BYTES: u64 = 1 << 20;
/// The fields that a transcript names differently, with a log's name first.
const RENAMED_FIELDS: [(&str, &str); 5] = [
    ("request_id", "requestId"),
    ("tool_use_result", "toolUseResult"),
    ("is_api_error_message", "isApiErrorMessage"),
    ("api_error_status", "apiErrorStatus"),
    ("isSynthetic", "isMeta"),
];
const MISSING_PROMPT_TEXT: &str = "This conversation was recovered from a log that does not have its prompt.";

/// Writes the conversations in those of `files` that are logs to the Claude Code directory `root`, except those
/// whose id `is_excluded`. Returns the files that failed.
pub fn convert_logs(
    mut files: Vec<PathBuf>,
    root: &Path,
    is_excluded: &dyn Fn(&str) -> bool,
) -> Vec<(PathBuf, io::Error)> {
    // A later log may continue the conversation of an earlier one.
    files.sort_by_cached_key(|file| file.metadata().and_then(|metadata| metadata.modified()).ok());
    let mut converter =
        Converter { paths: ArchivePaths::new(root), is_excluded, conversations: HashMap::new() };
    files
        .into_iter()
        .filter_map(|file| converter.convert_log(&file).err().map(|error| (file, error)))
        .collect()
}

struct Converter<'a> {
    paths: ArchivePaths,
    is_excluded: &'a dyn Fn(&str) -> bool,
    conversations: HashMap<String, Conversation>,
}

impl Converter<'_> {
    /// Converts the file at `path`, unless it is not a log.
    fn convert_log(&mut self, path: &Path) -> io::Result<()> {
        let mut file = fs::open(path)?;
        let mut head = Vec::new();
        (&file).take(HEAD_BYTES).read_to_end(&mut head)?;
        let mut head_records = head.split(|byte| *byte == b'\n').filter_map(parse_record);
        let Some(first_init) = head_records.find(is_init_record) else { return Ok(()) };
        // Older releases write no times.
        let modified = DateTime::<Utc>::from(file.metadata()?.modified()?);
        let mut timestamp = Value::from(modified.to_rfc3339_opts(SecondsFormat::Millis, true));
        let first_time =
            std::iter::once(first_init.clone()).chain(head_records).find_map(|record| get_time(&record));
        timestamp = first_time.unwrap_or(timestamp);
        let mut id = self.start_conversation(&first_init, path, &timestamp)?;
        file.rewind()?;
        let (mut reader, mut line) = (BufReader::new(file), Vec::new());
        while reader.read_until(b'\n', &mut line)? > 0 {
            let record = parse_record(&line).unwrap_or_default();
            timestamp = get_time(&record).unwrap_or(timestamp);
            if is_init_record(&record) {
                id = self.start_conversation(&record, path, &timestamp)?;
            } else if let Some(own_id) = record["session_id"].as_str()
                && (self.conversations.contains_key(own_id) || (self.is_excluded)(own_id))
            {
                id = own_id.into();
            }
            if let Some(conversation) = self.conversations.get_mut(&id) {
                append_to_file(&conversation.get_sidecar_path("stream.log"), &line)?;
                conversation.add_record(record, &timestamp)?;
            }
            line.clear();
        }
        Ok(())
    }

    /// Starts the transcript of the conversation of `init`, unless it exists or is excluded. Returns its id.
    fn start_conversation(&mut self, init: &Value, log: &Path, timestamp: &Value) -> io::Result<String> {
        let [id, cwd] = ["session_id", "cwd"].map(|key| init[key].as_str().unwrap_or_default());
        if self.conversations.contains_key(id) || (self.is_excluded)(id) {
            return Ok(id.into());
        }
        let mut conversation = Conversation {
            transcript: self
                .paths
                .transcript(cwd, id)
                .ok_or_else(|| io::Error::other("invalid session_id"))?,
            common_fields: json!({
                "sessionId": id, "cwd": cwd, "version": init["claude_code_version"], "entrypoint": "sdk-cli",
            }),
            last_uuids: HashMap::new(),
            seen_uuids: HashSet::new(),
        };
        let title = log.file_name().unwrap_or_default().to_string_lossy();
        append_record(
            &conversation.transcript,
            &json!({"type": "ai-title", "aiTitle": title, "sessionId": id}),
        )?;
        let message = json!({"role": "user", "content": MISSING_PROMPT_TEXT});
        let uuid = init.get("uuid").cloned().unwrap_or(id.into());
        conversation.add_record(
            json!({"type": "user", "uuid": uuid, "isMeta": true, "message": message}),
            timestamp,
        )?;
        self.conversations.insert(id.into(), conversation);
        Ok(id.into())
    }
}

/// A transcript that is being written.
struct Conversation {
    transcript: PathBuf,
    common_fields: Value,
    /// The `uuid` of the last message in the transcript and in each subagent's.
    last_uuids: HashMap<PathBuf, Value>,
    seen_uuids: HashSet<String>,
}

impl Conversation {
    fn get_sidecar_path(&self, name: &str) -> PathBuf {
        self.transcript.with_extension("").join(name)
    }

    /// Appends `record` to its transcript if it is a message or a `result`.
    fn add_record(&mut self, mut record: Value, timestamp: &Value) -> io::Result<()> {
        let is_result = record["type"] == "result";
        if !is_result && record["type"] != "user" && record["type"] != "assistant"
            || record["uuid"].as_str().is_some_and(|uuid| !self.seen_uuids.insert(uuid.into()))
        {
            return Ok(());
        }
        // Older releases name a subagent only by the call that started it.
        let subagent = ["agent_id", "parent_tool_use_id"]
            .into_iter()
            .find_map(|key| record[key].as_str().filter(|id| is_safe_file_name(id)).map(String::from));
        let path = match &subagent {
            Some(id) => self.get_sidecar_path(&format!("subagents/agent-{id}.jsonl")),
            None => self.transcript.clone(),
        };
        let Value::Object(fields) = &mut record else { return Ok(()) };
        for (log_name, transcript_name) in RENAMED_FIELDS {
            if let Some(value) = fields.shift_remove(log_name) {
                fields.insert(transcript_name.into(), value);
            }
        }
        fields.extend(self.common_fields.as_object().cloned().unwrap_or_default());
        fields.insert("timestamp".into(), timestamp.clone());
        if is_result {
            // It is not a message, so a later message does not follow from it.
            fields.shift_remove("uuid");
        } else {
            let uuid = fields.get("uuid").cloned().unwrap_or_default();
            fields
                .insert("parentUuid".into(), self.last_uuids.insert(path.clone(), uuid).unwrap_or_default());
            fields.insert("isSidechain".into(), subagent.is_some().into());
            fields.extend(subagent.map(|id| ("agentId".into(), id.into())));
        }
        append_record(&path, &record)
    }
}

/// Parses the record in `line`, after any prefix such as the time that a CI system adds.
fn parse_record(line: &[u8]) -> Option<Value> {
    let json = &line[memchr::memchr(b'{', line)?..];
    memchr::memmem::find(json, b"\"session_id\"")?;
    parse_json_prefix(&String::from_utf8_lossy(json))
}

fn is_init_record(record: &Value) -> bool {
    record["type"] == "system" && record["subtype"] == "init" && record["session_id"].is_string()
}

fn get_time(record: &Value) -> Option<Value> {
    ["timestamp", "written_at"].into_iter().map(|key| &record[key]).find(|time| time.is_string()).cloned()
}

fn append_record(path: &Path, record: &Value) -> io::Result<()> {
    append_to_file(path, (to_compact_json(record) + "\n").as_bytes())
}

fn append_to_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::open_to_append(path)?.write_all(bytes)
}
