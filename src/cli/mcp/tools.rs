//! The parameters and handler of each tool. The doc comments on fields are the parameter descriptions that an
//! agent reads.

use std::collections::{HashMap, HashSet};

use crate::analysis::steps::StepKind;
use crate::index::filter::{Field, Filter};
use crate::index::query::{Query, Sort};
use crate::model::entry::Part;
use crate::redaction::reader::RedactingReader;
use crate::search::passage::TextKind;
use crate::util::text::take_chars;
use crate::util::time;
use crate::views::search::SearchOptions;
use crate::views::search::SearchResults;
use anyhow::{Result, anyhow};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::{Value, json};
use strum::VariantNames;

use super::compact::summarize_session;
use super::filter_help::format_filter_help;
use super::reply::{Reply, truncate_fields};
use crate::cli::commands::{info, query, search};

const DEFAULT_LIMIT: usize = 20;
const MAX_LIMIT: usize = 100;
const DEFAULT_CHARS: usize = 2000;
const MAX_CHARS: usize = 10_000;
/// Free text is excluded, since its order would reveal how a masked value compares with a guess.
const SORT_FIELDS: [Field; 7] = [
    Field::Created,
    Field::Gone,
    Field::LastActivity,
    Field::Duration,
    Field::Tokens,
    Field::Cost,
    Field::RecordedCost,
];

pub trait Tool: std::fmt::Debug {
    fn call(&self, archive: &RedactingReader) -> Result<Reply>;
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListSessions {
    #[schemars(description = format_filter_help())]
    filter: Option<String>,
    /// Sort by created, gone, last_activity, duration, tokens, cost or recorded_cost. `-cost` is descending.
    /// The default is `-created`.
    sort: Option<String>,
    /// Sessions per page: 20 by default, 100 at most.
    limit: Option<usize>,
    /// The `next_offset` of the previous page.
    offset: Option<usize>,
}

impl Tool for ListSessions {
    fn call(&self, archive: &RedactingReader) -> Result<Reply> {
        let redaction = archive.redaction();
        let (limit, offset) = (clamp_page_size(self.limit), self.offset.unwrap_or(0));
        let sort = self.sort.as_deref().map(parse_sort).transpose()?;
        let filter = parse_filter(archive, &self.filter)?;
        let query = Query { filter, sort, limit: limit + 1, offset, ..Query::default() };
        let sessions = archive.query(&query)?.into_iter().map(|row| {
            let mut fields = summarize_session(&row);
            if let Some(sort) = sort
                && fields.get(sort.field.as_str()).is_none()
            {
                fields[sort.field.as_str()] = row.sorted_by;
            }
            Ok(truncate_fields(redaction.mask_json(&fields)))
        });
        Reply::new().with_page("sessions", sessions, offset, limit)
    }
}

fn parse_sort(input: &str) -> Result<Sort> {
    let (name, descending) = query::split_sort_direction(input);
    let field = SORT_FIELDS.into_iter().find(|field| field.as_str() == name);
    let names = SORT_FIELDS.map(Field::as_str).join(", ");
    Ok(Sort { field: field.ok_or_else(|| anyhow!("cannot sort by `{name}`; use {names}"))?, descending })
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Diagnose {
    /// A session id or id prefix, a name, a label or a conversation id. A `HOST:` prefix selects a host. The
    /// default is the session that ended last.
    session: Option<String>,
}

impl Tool for Diagnose {
    fn call(&self, archive: &RedactingReader) -> Result<Reply> {
        let redaction = archive.redaction();
        let row = info::resolve_session_or_latest(archive, self.session.as_deref())?;
        archive.verify_session(&row)?;
        Ok(Reply::new().with_fields(redaction.mask_json(&archive.postmortem(&row)?)))
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    /// A question, some words, or an error message. Words may be inflected, misspelt or missing. Quotes make
    /// a phrase and a trailing * makes a prefix. Phrases, prefixes and symbols must match exactly.
    text: String,
    /// Match only passages that contain every word exactly, with no limit of three hits per conversation.
    exact: Option<bool>,
    /// Treat the text as a regular expression.
    regex: Option<bool>,
    /// Search only the sessions that match this filter, in the syntax of list_sessions.
    filter: Option<String>,
    /// Search only these kinds of text: prompt, command, reply, thinking, note, tool_input, tool_output.
    kinds: Option<Vec<String>>,
    /// Hits per page: 20 by default. Only the best 100 hits are available.
    limit: Option<usize>,
    /// The `next_offset` of the previous page.
    offset: Option<usize>,
}

impl Search {
    /// Suggests how to change a search that found nothing.
    fn format_no_results_advice(&self) -> String {
        let has_symbols = self.text.contains(|c: char| c.is_ascii_punctuation());
        let suggestions = [
            (self.filter.is_some(), "without `filter`"),
            (self.kinds.is_some(), "without `kinds`"),
            (self.exact == Some(true), "without `exact`"),
            (self.regex == Some(true), "plain words instead of `regex`"),
            (has_symbols, "without quotes and symbols, which must match exactly"),
            (true, "other words that the conversation would have used, or the start of one with *"),
        ];
        let applicable: Vec<_> =
            suggestions.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text).collect();
        let suggestions = applicable.join("; ");
        format!("Nothing was found. Try: {suggestions}. list_sessions finds sessions by project and time.")
    }
}

impl Tool for Search {
    fn call(&self, archive: &RedactingReader) -> Result<Reply> {
        let redaction = archive.redaction();
        let is_exact = self.exact == Some(true);
        let is_regex = self.regex == Some(true);
        let mut filter = parse_filter(archive, &self.filter)?;
        let mut query = search::parse_search_query(&self.text, is_regex, is_exact)?;
        if !is_regex
            && !is_exact
            && let Some((recorded, conversation)) = archive.translate_commit_query(&self.text)?
        {
            query = search::parse_search_query(&recorded, false, false)?;
            filter = Filter::All(vec![filter, conversation]);
        }
        let kind = |name: &String| {
            name.parse().map_err(|_| anyhow!("unknown kind `{name}`; use {}", TextKind::VARIANTS.join(", ")))
        };
        let kinds = self.kinds.iter().flatten().map(kind).collect::<Result<_>>()?;
        // Every page is a slice of the same search results.
        let options = SearchOptions { filter, kinds, limit: MAX_LIMIT };
        let offset = self.offset.unwrap_or(0);
        let SearchResults { hits, unknown_words, .. } = if is_exact {
            SearchResults { hits: archive.search(&query, &options)?, ..SearchResults::default() }
        } else {
            archive.search_top_hits(&query, &options)?
        };
        // A correction is a word of a masked hit, and masking the typed word would confirm a guess at a secret.
        let corrected_words: Vec<_> = unknown_words.iter().filter(|word| word.correction.is_some()).collect();
        let notes = json!({
            "respelt": (!corrected_words.is_empty()).then_some(corrected_words),
            "advice": hits.is_empty().then(|| self.format_no_results_advice()),
        });
        let mut described = HashSet::new();
        let hits = hits.into_iter().skip(offset).map(|hit| {
            let mut fields = redaction.mask_json(&hit);
            if !described.insert((hit.host, hit.conversation_id)) {
                for name in ["agent", "title", "project", "ending"] {
                    fields[name] = Value::Null;
                }
            }
            Ok(truncate_fields(fields))
        });
        Reply::new().with_fields(notes).with_page("hits", hits, offset, clamp_page_size(self.limit))
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadConversation {
    /// A conversation id, or any session selector that diagnose accepts.
    session: String,
    /// Read this subagent's transcript instead.
    subagent: Option<String>,
    /// Return only these kinds of step: prompt, reply, thinking, note, tool_call, tool_result, plan,
    /// question, answer, todos, compaction, interrupt, api_error. Offsets then count only these steps; a
    /// step's `number` is its offset among all steps.
    kinds: Option<Vec<String>>,
    /// The step to start at, counted from 0: a `next_offset`, or -10 for the last ten.
    offset: Option<i64>,
    /// Without an offset, start at this time, such as a search hit's `ts`.
    at: Option<Time>,
    /// Steps per page: 20 by default, 100 at most.
    limit: Option<usize>,
    /// The maximum characters of each step's text: 2000 by default, 10000 at most.
    max_chars: Option<usize>,
    /// The character offset to start each step's text at: the `next_char` of a truncated step.
    from_char: Option<usize>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a time as RFC 3339 text or Unix seconds")]
#[schemars(inline)]
enum Time {
    Text(String),
    UnixSeconds(f64),
}

impl Time {
    fn to_seconds(&self) -> Result<f64> {
        match self {
            Self::UnixSeconds(seconds) => Ok(*seconds),
            Self::Text(text) => time::parse_time_range(text, crate::platform::fs::now())
                .map(|(start, _)| start)
                .map_err(|message| anyhow!("`at`: {message}")),
        }
    }
}

impl Tool for ReadConversation {
    fn call(&self, archive: &RedactingReader) -> Result<Reply> {
        let redaction = archive.redaction();
        let conversation = archive.for_session(&self.session)?;
        let kinds = self.kinds.iter().flatten().map(|input| StepKind::parse(input));
        let kinds = kinds.collect::<Result<Vec<_>, _>>().map_err(anyhow::Error::msg)?;
        let is_selected = |kind| kinds.is_empty() || kinds.contains(&kind);
        let steps = || {
            let all = conversation.steps(self.subagent.as_deref())?;
            anyhow::Ok(all.filter(|step| step.as_ref().map_or(true, |step| is_selected(step.kind))))
        };
        let offset = match self.offset {
            Some(from_end @ ..0) => steps()?.count().saturating_sub(from_end.unsigned_abs() as usize),
            Some(offset) => offset as usize,
            None if let Some(time) = &self.at => {
                let start = Some(time.to_seconds()?);
                steps()?.take_while(|step| step.as_ref().is_ok_and(|step| step.ts < start)).count()
            }
            None => 0,
        };
        let from_char = self.from_char.unwrap_or(0);
        let max_chars = self.max_chars.unwrap_or(DEFAULT_CHARS).clamp(1, MAX_CHARS);
        // A result refers to its call by the step's number, which is shorter than the agent's call id.
        let mut call_numbers = HashMap::new();
        let linked_steps = conversation.steps(self.subagent.as_deref())?.map(|step| {
            let step = step?;
            let call_number = match &step.part {
                Part::ToolCall(call) => {
                    call_numbers.insert(call.id.clone(), step.number);
                    None
                }
                Part::ToolResult(result) => call_numbers.get(&result.call_id).copied(),
                _ => None,
            };
            anyhow::Ok((step, call_number))
        });
        let selected =
            linked_steps.filter(|step| step.as_ref().map_or(true, |(step, _)| is_selected(step.kind)));
        let page = selected.skip(offset).map(|linked_step| {
            let (step, call_number) = linked_step?;
            let mut step = conversation.expand_output(step).to_masked(redaction);
            let full_text = std::mem::take(&mut step.text);
            let rest = &full_text[take_chars(&full_text, from_char).len()..];
            step.call_id = None;
            step.about.take_if(|subject| take_chars(rest, max_chars).contains(subject.trim_end_matches('…')));
            let mut fields = json!(step);
            fields["call"] = call_number.into();
            let mut fields = truncate_fields(fields);
            let shown = take_chars(rest, max_chars);
            fields["text"] = shown.into();
            if shown.len() < rest.len() {
                fields["next_char"] = (from_char + max_chars).into();
            }
            Ok(fields)
        });
        let subagents = conversation
            .task_subagents()
            .map(|agent| json!({"id": agent.id, "description": agent.description}));
        let header = json!({
            "conversation_id": conversation.id,
            "host": conversation.host,
            "title": conversation.title,
            "subagents": (offset == 0).then(|| subagents.collect::<Vec<_>>()),
        });
        Reply::new().with_fields(redaction.mask_json(&header)).with_page(
            "steps",
            page,
            offset,
            clamp_page_size(self.limit),
        )
    }
}

/// Returns the page size for `limit`. As on the command line, 0 requests the maximum.
pub fn clamp_page_size(limit: Option<usize>) -> usize {
    match limit {
        None => DEFAULT_LIMIT,
        Some(limit @ 1..MAX_LIMIT) => limit,
        Some(_) => MAX_LIMIT,
    }
}

pub fn parse_filter(archive: &RedactingReader, input: &Option<String>) -> Result<Filter> {
    Ok(archive.mask_filter(Filter::parse(input.as_deref().unwrap_or(""), crate::platform::fs::now())?))
}
