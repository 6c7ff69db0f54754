//! The HTML report: one file that contains its own style, script and data.
//!
//! Archived content is embedded as JSON, in blocks that the page parses on demand and displays as text. The
//! one exception is a reply's Markdown, which `markdown` converts to inert HTML here.

mod markdown;
mod page;
mod summary;
mod usage;

use std::collections::{BTreeMap, HashMap};
use std::io::Write;

use serde_json::json;

use self::page::Page;
use self::summary::Summary;
use super::export::OutputError;
use super::terminal::{Tone, sanitize_block};
use crate::agents::conventions::find_accepted_plan;
use crate::analysis::steps::StepKind;
use crate::error::ArchiveError;
use crate::index::query::{Query, SessionRow};
use crate::index::selector::Target;
use crate::platform::random_access::RandomAccessReader;
use crate::redaction::for_each_json_string;
use crate::redaction::reader::RedactingReader;
use crate::storage::host_dir::format_qualified_id;
use crate::views::conversation::Conversation;

/// The most that one pane log counts against the budget.
const MAX_SCREEN_COST_BYTES: u64 = 128 << 10;
/// The assumed minimum size of a transcript, which bounds how many sessions are kept as candidates for
/// embedding.
const MIN_TRANSCRIPT_BYTES: u64 = 4 << 10;
/// The budget is treated as exhausted once this many conversations have not fit.
const MAX_REJECTIONS: usize = 16;

/// What to report on.
pub struct Report<'a> {
    pub archive: &'a RedactingReader<'a>,
    /// If it matches exactly one session, that session is shown in full.
    pub query: &'a Query,
    /// The filter as it was typed, for the heading.
    pub caption: &'a str,
    /// The most bytes of transcript that a report on several sessions may embed.
    pub budget: u64,
}

/// The number of sessions and conversations in a report.
#[derive(Clone, Copy, Debug)]
pub struct Contents {
    pub sessions: usize,
    pub conversations: usize,
}

/// The conversations embedded in the page so far, and the remaining budget.
struct EmbeddedContent {
    /// The name of each conversation's data block, keyed by `HOST:ID`.
    blocks: BTreeMap<String, String>,
    remaining_bytes: u64,
    rejection_count: usize,
}

impl Report<'_> {
    /// Writes the report to `out`, and returns how many sessions and conversations it has.
    pub fn write(&self, out: &mut dyn Write) -> Result<Contents, OutputError> {
        self.archive.verify_sessions(self.query)?;
        self.archive.with_snapshot(|| {
            let mut page = Page::begin(out)?;
            let (index_by_id, candidates) = self.write_sessions(&mut page)?;
let session_count = index_by_id.len();
            let remaining_bytes = if session_count == 1 { u64::MAX } else { self.budget };
            let mut embedded =
                EmbeddedContent { blocks: BTreeMap::new(), remaining_bytes, rejection_count: 0 };
            for (index, row, conversations) in &candidates {
                if session_count > 1 && embedded.rejection_count >= MAX_REJECTIONS {
                    break;
                }
                self.write_screen(&mut page, *index, row, &mut embedded)?;
                for id in conversations {
                    self.write_conversation(&mut page, &row.host, id, &mut embedded)?;
                }
            }
            let metadata = json!({
                "caption": self.archive.redaction().mask_text(self.caption),
                "written": crate::platform::fs::now(),
                "redacted": self.archive.redaction().is_on(),
                "budget": self.budget,
                "usage": if session_count > 1 { usage::list_usage(self.archive, self.query, &index_by_id)? } else { Vec::new() },
                "conversations": embedded.blocks,
            });
            page.data("about", &metadata)?;
            page.end()?;
            Ok(Contents { sessions: session_count, conversations: embedded.blocks.len() })
        })
    }

    /// Writes every session's summary and postmortem. Returns each session's index by its qualified id, and
    /// the candidates for embedding in full: bad endings, then sessions that had trouble or need their user, then
    /// the rest, each newest first.
    fn write_sessions(
        &self,
        page: &mut Page,
    ) -> Result<(HashMap<String, usize>, Vec<Candidate>), OutputError> {
        let max_candidates = (self.budget / MIN_TRANSCRIPT_BYTES).max(1) as usize;
        let mut index_by_id = HashMap::new();
        let mut candidates_by_priority: [Vec<Candidate>; 3] = Default::default();
        self.archive.for_each_postmortem(self.query, |row, mut postmortem| {
            postmortem.conversations = self.archive.archived_conversations(&row)?;
            let index = index_by_id.len();
            index_by_id.insert(format_qualified_id(&row.host, &row.record.id), index);
            let mut fields = self.archive.redaction().mask_json(&postmortem);
            let missing = self.list_missing_transcripts(&row, &postmortem.conversations)?;
            if !missing.is_empty() {
                fields["missing_transcripts"] = self.archive.redaction().mask_json(&missing);
            }
            for_each_json_string(&mut fields, &mut |text| {
                if !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
                    *text = sanitize_block(text);
                }
            });
            page.block("data-session", &Summary::new(&row, &fields))?;
            page.data(&format!("postmortem-{index}"), &summary::extract_details(fields))?;
            let list = &mut candidates_by_priority[match Tone::from_session(&row) {
                Tone::Bad => 0,
                Tone::Doubtful => 1,
                Tone::Running if row.urgency().needs_user() => 1,
                _ => 2,
            }];
            if list.len() < max_candidates
                && (!postmortem.conversations.is_empty() || self.archive.pane(&row).is_ok())
            {
                list.push((index, row, postmortem.conversations));
            }
            Ok::<_, OutputError>(())
        })?;
        Ok((index_by_id, candidates_by_priority.into_iter().flatten().collect()))
    }

    /// Lists those `conversations` of session `row` whose main transcript is not in the archive.
    fn list_missing_transcripts<'a>(
        &self,
        row: &SessionRow,
        conversations: &'a [String],
    ) -> Result<Vec<&'a String>, ArchiveError> {
        let mut missing = Vec::new();
        for id in conversations {
            let has_transcript = if row.record.claude_session_id.as_ref() == Some(id) {
                row.resumable
            } else {
                self.archive.resolve_conversation(&Target::conversation(&row.host, id))?.path.is_some()
            };
            if !has_transcript {
                missing.push(id);
            }
        }
        Ok(missing)
    }

    /// Embeds the last screen of session `row`, at `index` in the page, if it has a pane log that fits the
    /// budget.
    fn write_screen(
        &self,
        page: &mut Page,
        index: usize,
        row: &SessionRow,
        embedded: &mut EmbeddedContent,
    ) -> Result<(), OutputError> {
        let Ok(pane) = self.archive.pane(row) else { return Ok(()) };
        let bytes = pane.metadata().map_or(MAX_SCREEN_COST_BYTES, |log| log.len());
        if embedded.try_reserve(bytes.clamp(MIN_TRANSCRIPT_BYTES, MAX_SCREEN_COST_BYTES)) {
            self.archive.verify_pane(row)?;
            let screen = self.archive.redaction().mask_screen(self.archive.render_last_screen(row)?);
            page.data(&format!("screen-{index}"), &screen.rows)?;
        }
        Ok(())
    }

    /// Embeds the steps of conversation `id` and its subagents, unless it is already embedded or exceeds the
    /// budget.
    fn write_conversation(
        &self,
        page: &mut Page,
        host: &str,
        id: &str,
        embedded: &mut EmbeddedContent,
    ) -> Result<(), OutputError> {
        let key = format!("{host}:{id}");
        if embedded.blocks.contains_key(&key) {
            return Ok(());
        }
        let conversation = self.archive.for_session(&Target::conversation(host, id))?;
        let files =
            conversation.transcript.iter().chain(conversation.subagents.iter().map(|agent| &agent.path));
        if !embedded.try_reserve(
            files.filter_map(|file| RandomAccessReader::open(file).ok()).map(|file| file.len).sum(),
        ) {
            return Ok(());
        }
        let name = format!("conversation-{}", embedded.blocks.len());
        self.write_steps(page, &name, &conversation, None)?;
        let mut agents = Vec::new();
        for (index, agent) in conversation.task_subagents().enumerate() {
            let name = format!("{name}-{index}");
            self.write_steps(page, &name, &conversation, Some(&agent.id))?;
            agents.push(json!({"id": agent.id, "description": agent.description, "block": name}));
        }
        page.data(&format!("{name}-subagents"), &self.archive.redaction().mask_json(&agents))?;
        embedded.blocks.insert(key, name);
        Ok(())
    }

    /// Writes the masked steps of `conversation`, or of its `subagent`, as the data block `name`.
    fn write_steps(
        &self,
        page: &mut Page,
        name: &str,
        conversation: &Conversation,
        subagent: Option<&str>,
    ) -> Result<(), OutputError> {
        let steps = conversation.steps(subagent)?.map(|step| {
            let mut step = step?.to_masked(self.archive.redaction());
            if step.kind == StepKind::Prompt && find_accepted_plan(&step.text).is_some() {
                step.kind = StepKind::Plan;
            }
            if matches!(step.kind, StepKind::Reply | StepKind::Plan) {
                step.text = markdown::to_html(&step.text, self.archive.redaction());
            }
            Ok(step)
        });
        page.list(name, steps)
    }
}

/// A session's index in the page, its row, and the IDs of its conversations.
type Candidate = (usize, SessionRow, Vec<String>);

impl EmbeddedContent {
    /// Deducts `bytes` from the budget and returns `true`, or counts a rejection if they do not fit.
    fn try_reserve(&mut self, bytes: u64) -> bool {
        if bytes > self.remaining_bytes {
            self.rejection_count += 1;
            return false;
        }
        self.remaining_bytes -= bytes;
        true
    }
}
