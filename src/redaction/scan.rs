//! Scans one file of the archive for secrets, from where its last scan stopped.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, Read};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::detection::context::{ExpectedSecret, for_each_secret_argument};
use super::detection::{Confidence, Finding, find_secrets};
use super::remove_escapes;
use crate::agents::registry::Agent;
use crate::lifecycle::last_screen::replay_last_screen;
use crate::model::entry::{Entry, HistoryEntry, Part};
use crate::model::file_kind::FileKind;
use crate::model::tool_call::{Action, InputForm, ToolCall};
use crate::platform::jsonl::LineReader;
use crate::platform::random_access::RandomAccessReader;
use crate::storage::host_dir::HostDir;
use crate::storage::plan::ArchivedFile;
use crate::storage::versions::Generations;

/// A text file is scanned in chunks of about this size, which end at a line break.
const CHUNK_BYTES: usize = 4 << 20;
/// A call that is further back than this no longer keeps a later scan from skipping it.
const MAX_PENDING_BYTES: u64 = 1 << 20;

/// A file that can hold secrets.
pub enum ScanSource {
    Archived(ArchivedFile),
    /// The event log, which has labels, URLs and last commands.
    EventLog {
        len: u64,
    },
    /// The last screen of a session's pane log.
    Pane {
        session_id: String,
        len: u64,
    },
}

/// The result of scanning a [`ScanSource`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SourceScan {
    /// The source's [fingerprint](ScanSource::get_fingerprint) when it was scanned. Empty if it was unreadable.
    pub fingerprint: String,
    /// The generation and the offset in it at which the next scan starts.
    generation: usize,
    offset: u64,
    pub secrets: Vec<FoundSecret>,
}

/// A secret in one source.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FoundSecret {
    /// The value, or the lines of a private key.
    pub values: Vec<String>,
    pub kind: String,
    pub confidence: Confidence,
    /// The short texts in which only another part of the conversation identifies it, so that no rule finds it.
    pub bare_texts: BTreeSet<String>,
    /// A hash of where it was first found in the source. It says nothing about the value.
    pub position_hash: u64,
    /// The conversation of a line of the prompt history. Other files belong to one conversation or none.
    pub conversation_id: Option<String>,
    pub first_ts: Option<f64>,
    pub last_ts: Option<f64>,
}

impl ScanSource {
    /// Returns a name that is unique among the sources of a host.
    pub fn get_name(&self) -> String {
        match self {
            Self::Archived(file) => Self::get_archived_name(&file.path),
            Self::EventLog { .. } => "log".into(),
            Self::Pane { session_id, .. } => format!("pane/{session_id}"),
        }
    }

    /// Returns the [name](Self::get_name) of the archived file at `path`.
    pub fn get_archived_name(path: impl Display) -> String {
        format!("mirror/{path}")
    }

    /// Returns a text that changes when the source does.
    pub fn get_fingerprint(&self) -> String {
        match self {
            Self::Archived(file) => format!("{} {}", file.versions, file.hash),
            Self::EventLog { len } | Self::Pane { len, .. } => len.to_string(),
        }
    }

    /// Scans what was added since `previous`. If the source is unreadable, the result has what was found and
    /// an empty fingerprint; the code that outputs the source reports the damage.
    pub fn scan(&self, host_dir: &HostDir, previous: SourceScan) -> SourceScan {
        let mut scanner = Scanner::new(format!("{}:{}", host_dir.host, self.get_name()), previous);
        let result = match self {
            Self::Archived(file) => scanner.scan_generations(host_dir, file),
            Self::EventLog { .. } => RandomAccessReader::open(&host_dir.get_event_log().path)
                .and_then(|log| scanner.scan_lines(&log, |text| text.into())),
            Self::Pane { session_id, .. } => host_dir.read_pane(session_id).map(|pane| {
                if let Some(pane) = pane {
                    scanner.scan_text(&replay_last_screen(&pane, None).to_plain_text());
                }
            }),
        };
        scanner.scan.fingerprint = if result.is_ok() { self.get_fingerprint() } else { String::new() };
        scanner.scan
    }
}

impl SourceScan {
    /// Scans the part of the live transcript `file` that follows this scan of its archived copy.
    pub fn scan_unarchived_entries(&self, agent: Agent, file: &RandomAccessReader) -> Vec<FoundSecret> {
        let mut scanner = Scanner::new(String::new(), Self { offset: self.offset, ..Self::default() });
        // The code that outputs the file reports the error.
        let _ = scanner.scan_entries(agent, file);
        scanner.scan.secrets
    }
}

/// The state of a running scan.
struct Scanner {
    source_name: String,
    scan: SourceScan,
    /// The index in `scan.secrets` of each secret, by its values and conversation.
    indexes: HashMap<(Vec<String>, Option<String>), usize>,
    /// The offset, time and conversation of the record that is being scanned.
    offset: u64,
    ts: Option<f64>,
    conversation_id: Option<String>,
    /// The offset of the last scanned text's record, and that text's number in it. Removing one secret does not
    /// change this for another.
    text_position: (u64, usize),
    /// The calls whose output may be a secret, and their offsets, by id.
    pending_calls: HashMap<String, (ExpectedSecret, u64)>,
    /// The secret that the last reply or output asked for, and its offset.
    pending_request: Option<(ExpectedSecret, u64)>,
}

impl Scanner {
    fn new(source_name: String, scan: SourceScan) -> Self {
        let keys = scan.secrets.iter().map(|secret| (secret.values.clone(), secret.conversation_id.clone()));
        Self {
            source_name,
            indexes: keys.zip(0..).collect(),
            scan,
            offset: 0,
            text_position: (0, 0),
            ts: None,
            conversation_id: None,
            pending_calls: HashMap::default(),
            pending_request: None,
        }
    }

    /// Scans each version of `file` that is not scanned yet, and its current copy. Goes on after an unreadable
    /// version, and then returns its error.
    fn scan_generations(&mut self, host_dir: &HostDir, file: &ArchivedFile) -> io::Result<()> {
        let generations = Generations::load(host_dir, &file.path)?;
        let current = generations.get_current_generation();
        let start = (self.scan.generation, self.scan.offset);
        let mut result = Ok(());
        for generation in self.scan.generation.min(current)..=current {
            if generation != self.scan.generation {
                (self.scan.generation, self.scan.offset) = (generation, 0);
            }
            result = result
                .and(generations.open(generation).and_then(|content| self.scan_content(file, &content)));
        }
        if result.is_err() {
            (self.scan.generation, self.scan.offset) = start;
        }
        result
    }

    fn scan_content(&mut self, file: &ArchivedFile, content: &RandomAccessReader) -> io::Result<()> {
        match file.path.classify() {
            FileKind::Transcript { .. } | FileKind::TranscriptCopy { .. } | FileKind::Subagent { .. } => {
                self.scan_entries(file.path.agent(), content)
            }
            FileKind::History => self.scan_history(file.path.agent(), content),
            FileKind::SpilledOutput { .. } => {
                self.scan_lines(content, |text| file.path.decode_spilled_output(text))
            }
            _ => self.scan_lines(content, |text| text.into()),
        }
    }

    /// Returns a reader of the lines of `content` that are not scanned yet.
    fn open_unscanned_lines(&mut self, content: &RandomAccessReader) -> LineReader<impl Read + use<>> {
        if self.scan.offset > content.len {
            self.scan.offset = 0;
        }
        LineReader::new(content.read_from(self.scan.offset), self.scan.offset.into())
    }

    fn scan_entries(&mut self, agent: Agent, content: &RandomAccessReader) -> io::Result<()> {
        (self.pending_calls, self.pending_request) = Default::default();
        for record in self.open_unscanned_lines(content).into_records(agent.create_line_parser::<Entry>()) {
            let (offset, entry) = record?;
            (self.offset, self.ts, self.scan.offset) = (offset, entry.ts, offset);
            entry.parts.iter().for_each(|part| self.scan_part(part));
        }
        // The next scan needs the calls and the request that have no response yet.
        let pending_offsets =
            self.pending_calls.values().chain(&self.pending_request).map(|(_, offset)| *offset);
        let last_offset = self.scan.offset;
        self.scan.offset = pending_offsets
            .filter(|offset| offset + MAX_PENDING_BYTES > last_offset)
            .fold(last_offset, u64::min);
        Ok(())
    }

    fn scan_history(&mut self, agent: Agent, content: &RandomAccessReader) -> io::Result<()> {
        for record in
            self.open_unscanned_lines(content).into_records(agent.create_line_parser::<HistoryEntry>())
        {
            let (offset, HistoryEntry { entry, .. }) = record?;
            (self.offset, self.ts, self.scan.offset) = (offset, entry.ts, offset);
            self.conversation_id = entry.session_id;
            entry.parts.iter().filter_map(Part::get_text).for_each(|text| self.scan_text(text));
        }
        Ok(())
    }

    /// Scans a text file, after `decode`. Skips a binary one.
    fn scan_lines(
        &mut self,
        content: &RandomAccessReader,
        decode: impl Fn(&str) -> std::borrow::Cow<str>,
    ) -> io::Result<()> {
        // A small file is scanned whole again, since a private key can span the old end.
        self.offset = if content.len <= CHUNK_BYTES as u64 || self.scan.offset > content.len {
            0
        } else {
            self.scan.offset
        };
        while self.offset < content.len {
            let bytes = content.read_range(self.offset..content.len.min(self.offset + CHUNK_BYTES as u64))?;
            if self.offset == 0 && bytes.iter().take(512).any(|byte| *byte == 0) {
                break;
            }
            let line_end = memchr::memrchr(b'\n', &bytes).map_or(bytes.len(), |offset| offset + 1);
            let chunk = if bytes.len() < CHUNK_BYTES { &bytes[..] } else { &bytes[..line_end] };
            self.scan_text(&decode(&String::from_utf8_lossy(chunk)));
            self.scan.offset = self.offset + line_end as u64;
            self.offset += chunk.len().max(1) as u64;
        }
        Ok(())
    }

    fn scan_part(&mut self, part: &Part) {
        match part {
            Part::CopyOf { part, .. } => self.scan_part(part),
            Part::ToolCall(call) => self.scan_call(call),
            Part::ToolResult(result) => {
                let output = remove_escapes(result.full_output.as_ref().unwrap_or(&result.text));
                self.scan_text(&output);
                if let Some((expected, _)) =
                    self.pending_calls.remove(&result.call_id).filter(|_| !result.is_error)
                {
                    self.add_with_context(&output, expected.find_in_output(&output));
                }
                // A program that prompts for a password is answered by the next call.
                let last_line = output.trim_end().rsplit('\n').next().filter(|line| line.ends_with(':'));
                self.pending_request =
                    last_line.and_then(ExpectedSecret::from_request).zip(Some(self.offset));
            }
            Part::Reply { text, .. } => {
                self.scan_text(text);
                self.pending_request = ExpectedSecret::from_request(text).zip(Some(self.offset));
            }
            Part::Prompt(text) | Part::Queued(text) => {
                self.scan_text(text);
                if let Some((expected, _)) = self.pending_request.take() {
                    self.add_with_context(text, expected.find_in_answer(text));
                }
            }
            Part::Command(command) => {
                self.scan_text(command);
                self.expect_output("", ExpectedSecret::from_command(command));
            }
            // The output of a command that the user ran.
            Part::Note(text) if let Some((expected, _)) = self.pending_calls.remove("") => {
                self.scan_text(text);
                self.add_with_context(text, expected.find_in_output(text));
            }
            _ => self.scan_text(part.get_text().unwrap_or("")),
        }
    }

    fn scan_call(&mut self, call: &ToolCall) {
        let file_secret = call.file.as_deref().and_then(ExpectedSecret::from_path);
        match &call.action {
            Action::Edit(edits) => {
                for text in edits.iter().flat_map(|(old, new)| [old, new]) {
                    self.scan_text(text);
                    self.add_with_context(
                        text,
                        file_secret.map_or(Vec::new(), |expected| expected.find_in_output(text)),
                    );
                }
                return;
            }
            Action::Shell => self.scan_text(&call.input_text(InputForm::Fields(&|_, value| value.into()))),
            _ => {
                for_each_string(&call.input, &mut |text| {
                    self.scan_text(text);
                    self.add_with_context(
                        text,
                        file_secret.map_or(Vec::new(), |expected| expected.find_in_output(text)),
                    );
                });
                if call.action == Action::Unknown {
                    self.scan_text(&call.input_text(InputForm::Values));
                }
                for_each_secret_argument(&call.input, &mut |text, finding| {
                    self.add_with_context(text, vec![finding])
                });
            }
        }
        if let Some((expected, _)) = self.pending_request.take()
            && let Some(typed) = ["chars", "input", "text"].iter().find_map(|name| call.input[name].as_str())
        {
            self.add_with_context(typed, expected.find_in_answer(typed));
        }
        self.expect_output(
            &call.id,
            call.command.as_deref().and_then(ExpectedSecret::from_command).or(file_secret),
        );
    }

    fn expect_output(&mut self, call_id: &str, expected: Option<ExpectedSecret>) {
        if let Some(expected) = expected {
            self.pending_calls.insert(call_id.into(), (expected, self.offset));
        }
    }

    fn scan_text(&mut self, text: &str) {
        let (offset, text_count) = self.text_position;
        self.text_position = (self.offset, if offset == self.offset { text_count + 1 } else { 1 });
        let text = remove_escapes(text);
        for finding in find_secrets(&text) {
            self.add_finding(&text, &finding, false);
        }
    }

    fn add_with_context(&mut self, text: &str, findings: Vec<Finding>) {
        findings.iter().for_each(|finding| self.add_finding(text, finding, true));
    }

    fn add_finding(&mut self, text: &str, finding: &Finding, needs_context: bool) {
        let (values, secrets) = (finding.list_values(text), &mut self.scan.secrets);
        let index =
            *self.indexes.entry((values.clone(), self.conversation_id.clone())).or_insert(secrets.len());
        if index == secrets.len() {
            let position = format!(
                "{} {} {:?} {}",
                self.source_name, self.scan.generation, self.text_position, finding.span.start
            );
            secrets.push(FoundSecret {
                values,
                kind: finding.kind.into(),
                confidence: finding.confidence,
                bare_texts: BTreeSet::new(),
                position_hash: xxh3_64(position.as_bytes()),
                conversation_id: self.conversation_id.clone(),
                first_ts: self.ts,
                last_ts: None,
            });
        }
        let secret = &mut secrets[index];
        secret.confidence = secret.confidence.max(finding.confidence);
        if needs_context && finding.confidence < Confidence::High {
            secret.bare_texts.insert(text.into());
        }
        secret.last_ts = self.ts.or(secret.last_ts);
    }
}

/// Calls `visit` with every string value in `json`, recursively.
fn for_each_string(json: &serde_json::Value, visit: &mut impl FnMut(&str)) {
    match json {
        serde_json::Value::String(text) => visit(text),
        serde_json::Value::Array(items) => items.iter().for_each(|item| for_each_string(item, visit)),
        serde_json::Value::Object(fields) => fields.values().for_each(|item| for_each_string(item, visit)),
        _ => {}
    }
}
