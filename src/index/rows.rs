//! The index rows for a byte range of one archived file. Reader threads build them in parallel; one writer
//! stores them.

use super::file_change_rows::FileChangeRows;
use super::file_summary::FileSummary;
use super::usage::{ReplyOrigin, ReplyRow};
use crate::model::entry::{Entry, Part};
use crate::model::rate_limit::RateLimit;
use crate::search::batch_postings::{BatchPostings, PassageWords};
use crate::search::passage::TextKind;
use crate::util::relative_path::RelPath;
use crate::util::text::{hash_trimmed_text, truncate_text, truncate_to_line};
use crate::util::time::to_millisecond_key;

const MAX_COMMAND_CHARS: usize = 4000;
const MAX_EXCERPT_CHARS: usize = 160;

/// The location of a record in its file.
#[derive(Clone, Copy, Debug, Default)]
pub struct RecordLocation {
    pub generation: usize,
    pub offset: u64,
    pub length: usize,
}

#[derive(Debug)]
pub struct PassageRow {
    pub location: RecordLocation,
    pub part_index: usize,
    pub kind: TextKind,
    pub ts: Option<f64>,
    pub text_key: i64,
    pub entry_key: i64,
    /// Whether it repeats a side file. `entry_key` is then the hash of that file's name.
    pub is_copy: bool,
    /// Whether it is the output of a failed tool call.
    pub is_failure: bool,
    pub text: Option<String>,
    pub words: PassageWords,
    /// For prompt history, the conversation id and cwd that its line records.
    pub history_origin: Option<(String, Option<String>)>,
}

#[derive(Debug, Default)]
pub struct CallRow {
    pub id: String,
    /// Distinguishes the calls that share an id; 0 if the id is unique.
    pub occurrence_key: i64,
    /// The key of the reply that made the call.
    pub reply_key: Option<i64>,
    pub ts: Option<f64>,
    pub name: Option<String>,
    pub command: Option<String>,
    pub file: Option<String>,
    /// The headline of a call with no command and no file.
    pub headline: Option<String>,
    pub result: Option<CallResult>,
}

#[derive(Debug)]
pub struct CallResult {
    pub ts: Option<f64>,
    pub is_error: bool,
    pub exit_code: Option<i64>,
    pub excerpt: String,
    /// An index into [`RowBatch::passages`]; `None` if the result only confirms the launch of a background
    /// agent.
    pub passage_index: Option<usize>,
}

#[derive(Debug, Default)]
pub struct RowBatch {
    pub passages: Vec<PassageRow>,
    pub postings: BatchPostings,
    pub calls: Vec<CallRow>,
    pub replies: Vec<ReplyRow>,
    /// Each reading of a usage limit, with its time.
    pub rate_limits: Vec<(f64, RateLimit)>,
    pub summaries: Vec<(i64, String)>,
    pub file_changes: FileChangeRows,
    /// Pairs of a conversation id and the name that it was given.
    pub conversation_names: Vec<(String, String)>,
    pub problems: Vec<(u64, String)>,
    /// The pastes that lines of prompt history refer to.
    pub pastes: Vec<RelPath>,
    /// For each record that replaces an earlier one, its entry key and the text keys of its passages.
    pub replacements: Vec<(i64, Vec<i64>)>,
}

/// The conversation id for prompt history from agent versions that did not record one.
pub const UNATTRIBUTED_HISTORY_ID: &str = "history";

impl RowBatch {
    /// Estimates the batch's memory use in bytes.
    pub fn estimate_memory(&self) -> usize {
        const ROW_BYTES: usize = 320;
        let row_count = self.passages.len() + self.calls.len() + self.replies.len() + self.problems.len();
        let texts = self.passages.iter().map(|passage| &passage.text);
        let texts = texts.chain(self.calls.iter().map(|call| &call.command)).flatten();
        (row_count + self.file_changes.operations.len() + self.rate_limits.len()) * ROW_BYTES
            + texts.map(String::len).sum::<usize>()
            + self.postings.estimate_memory()
    }

    /// Adds the passages, calls and replies of a transcript `entry`, and updates `summary` with it.
    pub fn add_entry(
        &mut self,
        entry: Entry,
        location: RecordLocation,
        conversation_id: &str,
        summary: &mut FileSummary,
    ) {
        let origin = ReplyOrigin::from_entry(&entry, conversation_id, summary.last_activity);
        let reply_key = summary.reply_keys.assign_key(&entry);
        summary.add_entry(&entry);
        let entry_key = entry.uuid.as_deref().map_or_else(|| to_millisecond_key(entry.ts), hash_trimmed_text);
        let first_passage_index = self.passages.len();
        for (part_index, part) in entry.parts.iter().enumerate() {
            let text = part.get_searchable_text().filter(|_| !summary.queue.check_duplicate(part));
            let passage = text.map(|(kind, text)| {
                self.passages.push(PassageRow {
                    part_index,
                    // This key is used to hide the copy once its side file is archived.
                    entry_key: if let Part::CopyOf { file, .. } = part {
                        hash_trimmed_text(file)
                    } else {
                        entry_key
                    },
                    is_copy: matches!(part, Part::CopyOf { .. }),
                    is_failure: matches!(part, Part::ToolResult(result) if result.is_error),
                    ..PassageRow::new(kind, &text, location, entry.ts, &mut self.postings)
                });
                self.passages.len() - 1
            });
            self.add_part(part, entry.ts, passage, entry_key.wrapping_add(part_index as i64), reply_key);
        }
        // A deleted record stays searchable.
        if entry.is_replacement && !entry.parts.is_empty() {
            let text_keys = self.passages[first_passage_index..].iter().map(|passage| passage.text_key);
            self.replacements.push((entry_key, text_keys.collect()));
        }
        if let Some(ts) = entry.ts {
            self.rate_limits.extend(entry.rate_limits.into_iter().map(|limit| (ts, limit)));
        }
        if let Some((usage, key)) = entry.usage.zip(reply_key) {
            ReplyRow { key, usage, ts: entry.ts, origin }.append_to(&mut self.replies);
        }
    }

    /// Adds a line of prompt history, or the conversation name that it records.
    pub fn add_history_entry(&mut self, entry: Entry, location: RecordLocation) {
        if let (Some(id), [Part::Title { text, .. }]) = (&entry.session_id, &entry.parts[..]) {
            self.conversation_names.push((id.clone(), truncate_to_line(text, 200)));
        } else if let Some((kind, text)) = entry.parts.first().and_then(Part::get_searchable_text) {
            let history =
                Some((entry.session_id.unwrap_or_else(|| UNATTRIBUTED_HISTORY_ID.into()), entry.cwd));
            let row = PassageRow::new(kind, &text, location, entry.ts, &mut self.postings);
            self.passages.push(PassageRow {
                entry_key: to_millisecond_key(entry.ts),
                history_origin: history,
                ..row
            });
        }
    }

    /// Adds a chunk of a tool output that was too large for its transcript and has a file of its own.
    pub fn add_tool_output_chunk(&mut self, text: &str, location: RecordLocation, ts: f64) {
        self.passages.push(PassageRow::new(
            TextKind::ToolOutput,
            text,
            location,
            Some(ts),
            &mut self.postings,
        ));
    }

    /// Adds the tool call, tool result or summary in `part`.
    fn add_part(
        &mut self,
        part: &Part,
        ts: Option<f64>,
        passage_index: Option<usize>,
        occurrence_key: i64,
        reply_key: Option<i64>,
    ) {
        match part {
            Part::ToolCall(call) => self.calls.push(CallRow {
                id: call.id.clone(),
                occurrence_key: if call.has_unique_id { 0 } else { occurrence_key },
                reply_key,
                ts: call.ts.or(ts),
                name: Some(call.name.clone()),
                command: call
                    .command
                    .as_ref()
                    .map(|command| truncate_text(command, MAX_COMMAND_CHARS).into()),
                file: call.file.clone(),
                headline: call.get_command_or_file().is_none().then(|| call.format_summary()),
                result: None,
            }),
            // The tool returned no result: this is the CLI's shutdown notice.
            Part::ToolResult(result) if result.is_killed_at_shutdown() => {}
            Part::ToolResult(result) => {
                let (is_error, exit_code) = (result.is_error, result.exit_code());
                let call_result = Some(CallResult {
                    ts: result.ts.or(ts),
                    is_error,
                    exit_code,
                    excerpt: truncate_text(&result.text, MAX_EXCERPT_CHARS).into(),
                    passage_index: passage_index.filter(|_| !result.launched),
                });
                let mut recent = self.calls.iter_mut().rev().take(32);
                match recent.find(|call| call.id == result.call_id && call.result.is_none()) {
                    Some(call) => call.result = call_result,
                    None => self.calls.push(CallRow {
                        id: result.call_id.clone(),
                        result: call_result,
                        ..CallRow::default()
                    }),
                }
            }
            Part::Summary { text, leaf } => {
                self.summaries.push((hash_trimmed_text(leaf), truncate_to_line(text, 200)))
            }
            _ => {}
        }
    }
}

impl PassageRow {
    /// Creates the row for `text`, and adds its words to `postings`.
    fn new(
        kind: TextKind,
        text: &str,
        location: RecordLocation,
        ts: Option<f64>,
        postings: &mut BatchPostings,
    ) -> Self {
        let stored_text = kind.is_stored().then(|| text.into());
        Self {
            location,
            part_index: 0,
            kind,
            ts,
            text_key: hash_trimmed_text(text),
            entry_key: 0,
            is_copy: false,
            is_failure: false,
            text: stored_text,
            words: postings.add_text(text),
            history_origin: None,
        }
    }
}
