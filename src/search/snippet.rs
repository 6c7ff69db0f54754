//! Extracts from a passage the one-line snippet that shows the most of a query.

use std::cmp::Reverse;
use std::ops::Range;

use super::phrase::Spans;

const SNIPPET_BYTES: usize = 180;
const LEADING_CONTEXT_BYTES: usize = 50;

/// Returns the one-line excerpt of `text` that covers `spans_by_term` best, and the byte ranges of the
/// matches in that excerpt.
pub fn extract_snippet(text: &str, spans_by_term: &[Spans]) -> (String, Spans) {
    let mut matches: Vec<_> = (0..)
        .zip(spans_by_term)
        .flat_map(|(term, spans)| spans.iter().map(move |span| (span.clone(), term)))
        .collect();
    matches.sort_by_key(|(span, _)| (span.start, Reverse(span.end)));
    matches.dedup_by_key(|(span, _)| span.clone());
    let best = find_densest_range(&matches).unwrap_or_default();
    let start = text.floor_char_boundary(
        best.start.saturating_sub(LEADING_CONTEXT_BYTES.min(SNIPPET_BYTES.saturating_sub(best.len()) / 2)),
    );
    let start =
        if start == 0 { 0 } else { start + text[start..best.start].find(char::is_whitespace).unwrap_or(0) };
    let end = text.floor_char_boundary(start + SNIPPET_BYTES);
    let mut line = String::from(if start > 0 { "…" } else { "" });
    let mut highlights = Spans::new();
    let mut offset = start;
    for (span, _) in matches.iter().filter(|(span, _)| (start..end).contains(&span.start)) {
        if span.start >= offset {
            push_collapsing_whitespace(&text[offset..span.start], &mut line);
            highlights.push(line.len()..line.len());
        }
        let (from, until) = (offset.max(span.start), offset.max(span.end.min(end)));
        push_collapsing_whitespace(&text[from..until], &mut line);
        if let Some(highlight) = highlights.last_mut() {
            highlight.end = line.len();
        }
        offset = until;
    }
    push_collapsing_whitespace(text[offset..end].trim_end(), &mut line);
    (line + if end < text.trim_end().len() { "…" } else { "" }, highlights)
}

/// Returns the range that fits in a snippet and has the most matched bytes of distinct terms, preferring the
/// shortest. `matches` holds spans, sorted by start, with their term's index.
fn find_densest_range(matches: &[(Range<usize>, usize)]) -> Option<Range<usize>> {
    let score_window = |index: usize| {
        let mut extent = matches[index].0.clone();
        let mut seen_terms = Vec::new();
        let mut matched_bytes = 0;
        for (span, term) in matches[index..].iter().take_while(|(span, _)| {
            span.start < matches[index].0.start + SNIPPET_BYTES - LEADING_CONTEXT_BYTES
        }) {
            if !seen_terms.contains(term) {
                seen_terms.push(*term);
                extent.end = extent.end.max(span.end);
                matched_bytes += span.len();
            }
        }
        (Reverse(matched_bytes), extent.len(), extent.start)
    };
    (0..matches.len()).map(score_window).min().map(|(_, length, start)| start..start + length)
}

/// Appends `text` to `line`, with one space for each run of whitespace.
fn push_collapsing_whitespace(text: &str, line: &mut String) {
    for c in text.chars() {
        if !c.is_whitespace() {
            line.push(c);
        } else if !line.is_empty() && !line.ends_with([' ', '…']) {
            line.push(' ');
        }
    }
}
