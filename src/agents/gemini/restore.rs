//! Restores Gemini's conversations.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use chrono::{SecondsFormat, Utc};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::Gemini;
use super::projects::Registry;
use crate::agents::line_recovery::LineRecovery;
use crate::agents::recovery::{Layout, Recovery, RecoveryPlan, VersionInput};
use crate::agents::registry::Agent;
use crate::agents::traits::{ProjectRegistry, Restorer};
use crate::model::entry::{Entry, Part};
use crate::model::file_kind::FileKind;
use crate::platform::fs;
use crate::platform::jsonl::iter_records_with;
use crate::util::relative_path::RelPath;
use crate::util::time::parse_rfc3339;

/// How a transcript in the older format starts.
const DOCUMENT_START: &[u8] = b"{\n";
const UPDATE_TIME_PREFIX: &[u8] = b"\"lastUpdated\":";
/// Gemini accepts no shorter retention period by default. A more recent transcript is restored unchanged.
const MAX_UNCHANGED_AGE_SECONDS: f64 = 86_400.0;
/// The time of the last update is within this many bytes of a document's start, or of a JSONL file's end.
const UPDATE_TIME_SCAN_BYTES: u64 = 64 << 10;

impl Restorer for Gemini {
    fn load_project_registry(&self, root: &Path) -> Option<Box<dyn ProjectRegistry>> {
        Some(Box::new(Registry::load(root)))
    }

    fn create_recovery(
        &self,
        agent: Agent,
        kind: FileKind,
        _referenced_offsets: &[u64],
    ) -> Box<dyn Recovery> {
        Box::new(ChatRecovery { lines: LineRecovery::new(agent, kind, None), document_index: None })
    }

    fn get_converted_path(&self, path: &RelPath) -> Option<RelPath> {
        path.as_str().ends_with(".json").then(|| RelPath(format!("{path}l")))
    }

    /// The terminal UI writes such a transcript while it resumes a conversation.
    fn is_harmful_stub(&self, transcript: &mut dyn Read) -> bool {
        let entries = iter_records_with(Agent::Gemini.create_line_parser::<Entry>(), transcript);
        let mut parts = entries.map_while(Result::ok).flat_map(|entry| entry.parts);
        !parts.any(|part| matches!(part, Part::Prompt(_) | Part::Reply { .. } | Part::ToolCall(_)))
    }

    /// Gemini's cleanup takes a conversation's age from `lastUpdated`, and not from the file's mtime.
    fn reset_retention(&self, mut transcript: &File) -> io::Result<bool> {
        let len = transcript.metadata()?.len();
        let head = fs::read_range(transcript, 0..len.min(UPDATE_TIME_SCAN_BYTES))?;
        let is_document = head.starts_with(DOCUMENT_START);
        let tail = fs::read_range(transcript, len.saturating_sub(UPDATE_TIME_SCAN_BYTES)..len)?;
        let update_time = if is_document {
            memchr::memmem::find(&head, UPDATE_TIME_PREFIX).and_then(|offset| get_value(&head, offset))
        } else {
            memchr::memmem::rfind(&tail, UPDATE_TIME_PREFIX).and_then(|offset| get_value(&tail, offset))
        };
        if update_time.and_then(parse_rfc3339).is_some_and(|ts| fs::now() - ts < MAX_UNCHANGED_AGE_SECONDS) {
            return Ok(false);
        }
        let now = Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true);
        if is_document {
            let old_time = update_time.filter(|text| text.len() == now.len());
            let Some(range) = old_time.and_then(|text| head.subslice_range(text.as_bytes())) else {
                return Ok(false);
            };
            transcript.write_all_at(now.as_bytes(), range.start as u64)?;
        } else {
            let separator = if tail.ends_with(b"\n") { "" } else { "\n" };
            transcript.seek(io::SeekFrom::End(0))?;
            transcript
                .write_all(format!("{separator}{}\n", json!({"$set": {"lastUpdated": now}})).as_bytes())?;
        }
        Ok(true)
    }
}

/// Returns the string that follows the [`UPDATE_TIME_PREFIX`] at `offset` in `json`.
fn get_value(json: &[u8], offset: usize) -> Option<&str> {
    str::from_utf8(json[offset + UPDATE_TIME_PREFIX.len()..].split(|byte| *byte == b'"').nth(1)?).ok()
}

/// Merges the versions of a JSONL transcript. Of a document, it selects the last whole version with messages.
struct ChatRecovery {
    lines: LineRecovery,
    document_index: Option<usize>,
}

impl Recovery for ChatRecovery {
    fn add_version(&mut self, version: VersionInput) -> io::Result<bool> {
        #[derive(Deserialize)]
        struct Document {
            messages: Vec<IgnoredAny>,
        }
        let content = &mut BufReader::new(version.content);
        if !content.fill_buf()?.starts_with(DOCUMENT_START) {
            let has_messages = self.lines.add_version(VersionInput { content, ..version })?;
            self.document_index.take_if(|_| has_messages);
            return Ok(has_messages);
        }
        let document = serde_json::from_reader::<_, Document>(content.by_ref());
        let has_messages = document.is_ok_and(|document| !document.messages.is_empty());
        if has_messages {
            self.document_index = Some(version.index);
        }
        Ok(has_messages)
    }

    fn build_plan(self: Box<Self>) -> Option<RecoveryPlan> {
        match self.document_index {
            Some(index) => Some(RecoveryPlan { layout: Layout::Version(index), omissions: Vec::new() }),
            None => Box::new(self.lines).build_plan(),
        }
    }
}
