//! Parses Codex's prompt history and its list of thread names.

use serde::Deserialize;

use crate::model::entry::{Entry, Part};
use crate::util::json::{Lenient, LenientStr};
use crate::util::time;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Line<'a> {
    session_id: LenientStr<'a>,
    ts: Lenient<f64>,
    text: LenientStr<'a>,
    id: LenientStr<'a>,
    thread_name: LenientStr<'a>,
    updated_at: LenientStr<'a>,
}

/// Parses a prompt or a thread name. Returns `None` for any other line.
pub fn parse_entry(json: &str) -> Option<Entry> {
    let line: Line = serde_json::from_str(json).ok()?;
    let (session_id, ts, part) = match line.text.into_non_empty_string() {
        Some(text) if text.starts_with('!') => (line.session_id, line.ts.into_option(), Part::Command(text)),
        Some(text) => (line.session_id, line.ts.into_option(), Part::Prompt(text)),
        None => {
            let title = Part::Title { text: line.thread_name.into_non_empty_string()?, by_user: true };
            (line.id, time::parse_rfc3339(line.updated_at.as_str()), title)
        }
    };
    Some(Entry {
        session_id: Some(session_id.into_non_empty_string()?),
        ts,
        parts: vec![part],
        ..Entry::default()
    })
}
