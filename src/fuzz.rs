//! The fuzz targets that `.ci/fuzz` runs. Each asserts the invariants that callers rely on, besides not
//! panicking.

use std::collections::BTreeMap;

use crate::agents::line_parser::FromLine;
use crate::agents::recovery::{Chunk, Layout, RecoveryPlan, VersionInput};
use crate::agents::registry::Agent;
use crate::event_log::event::LogLine;
use crate::event_log::session::Session;
use crate::index::filter::Filter;
use crate::index::rows::{RecordLocation, RowBatch};
use crate::lifecycle::classifier::{Evidence, classify_ending};
use crate::lifecycle::last_turn::LastTurn;
use crate::model::entry::{Entry, HistoryEntry};
use crate::model::file_event::{EntryWithFiles, FileAction, PreviousContent};
use crate::model::file_kind::FileKind;
use crate::model::markers::MarkedEntry;
use crate::model::window::RunWindow;
use crate::platform::jsonl::{LineReader, iter_records_with};
use crate::platform::process_types::Size;
use crate::platform::screen::{PaneLog, Screen};
use crate::redaction::mask;
use crate::search::batch_postings::BatchPostings;
use crate::search::catalog::Origin;
use crate::search::dictionary::{Dictionary, WordPattern};
use crate::search::passage::TextKind;
use crate::search::planner::{Plan, TermMask};
use crate::search::postings::{self, Postings};
use crate::search::query::SearchQuery;
use crate::search::segment::{NewPassage, Segment, iter_block_lists, iter_block_words};
use crate::storage::versions::VersionHeader;
use crate::util::jsonl_recovery::LineItem;

pub type Target = fn(&[u8]);

pub const TARGETS: &[(&str, Target)] = &[
    ("log", fuzz_event_log),
    ("transcript", fuzz_transcript),
    ("file_events", fuzz_file_events),
    ("rejoin", fuzz_recovery),
    ("version", fuzz_version_header),
    ("filter", fuzz_filter),
    ("search", fuzz_search),
    ("segment", fuzz_segment_merge),
    ("masking", fuzz_masking),
    ("pane", fuzz_pane_log),
];

fn parse_lines<T: FromLine>(agent: Agent, data: &[u8]) -> Vec<T> {
    iter_records_with(agent.create_line_parser(), data).map(Result::unwrap).collect()
}

fn fuzz_event_log(data: &[u8]) {
    let mut session = Session::default();
    let mut log = LineReader::new(data, 0.into());
    let mut apply = |piece: LineItem<LogLine>| {
        if let LineItem::Record { offset, bytes, record } = piece {
            assert_eq!(&data[offset as usize..][..bytes.len()], bytes);
            record.event.into_iter().for_each(|event| session.apply(event, 0));
        }
    };
    while log.read_next_records(&mut apply).unwrap() {}
    assert!(log.position.offset <= data.len() as u64);
    classify_ending(&Evidence::new(&session, None, None));
}

fn fuzz_transcript(data: &[u8]) {
    for agent in Agent::ALL {
        let newest_first = parse_lines::<MarkedEntry>(agent, data).into_iter().rev();
        let turn = LastTurn::from_entries(agent, newest_first, RunWindow::ALL, false, false);
        classify_ending(&Evidence { turn: Some(turn), ..Evidence::new(&Session::default(), None, None) });
        let mut rows = RowBatch::default();
        let mut digest = Default::default();
        let mut sequencer = agent.parser().create_sequencer(&serde_json::Value::Null);
        for mut entry in parse_lines::<Entry>(agent, data) {
            if let Some(sequencer) = &mut sequencer {
                sequencer.complete_entry(&mut entry);
            }
            rows.add_entry(entry, RecordLocation::default(), "", &mut digest);
        }
        parse_lines::<HistoryEntry>(agent, data);
    }
}

fn fuzz_file_events(data: &[u8]) {
    let lines = Agent::ALL.into_iter().flat_map(|agent| parse_lines::<EntryWithFiles>(agent, data));
    for event in lines.flat_map(|line| line.events) {
        if let FileAction::Edit { before: PreviousContent::Text(text), patch } = event.action {
            assert!(patch.apply(&text).is_none() || !patch.replacements.is_empty());
        }
    }
}

/// `data` holds a file's versions, oldest first, separated by form feeds.
fn fuzz_recovery(data: &[u8]) {
    let versions: Vec<_> = data.split(|byte| *byte == b'\x0c').collect();
    let is_json = |bytes: &[u8]| serde_json::from_slice::<serde_json::Value>(bytes).is_ok();
    let slice = |index: usize, range: std::ops::Range<u64>| {
        &versions[index][range.start as usize..range.end as usize]
    };
    for agent in Agent::ALL {
        let mut recovery =
            agent.restorer().create_recovery(agent, FileKind::Transcript { conversation: "" }, &[]);
        for (index, mut bytes) in versions.iter().copied().enumerate() {
            let len = bytes.len() as u64;
            recovery
                .add_version(VersionInput { index, content: &mut bytes, len, is_truncated: false })
                .unwrap();
        }
        let Some(RecoveryPlan { layout: Layout::Chunks(chunks), .. }) = recovery.build_plan() else {
            continue;
        };
        for chunk in chunks {
            match chunk {
                Chunk::Newline => {}
                Chunk::Copy { version_index, range } | Chunk::CopyWithoutNul { version_index, range } => {
                    assert!(!slice(version_index, range).is_empty());
                }
                Chunk::Modified { version_index, range, value, set_field } => {
                    let record = slice(version_index, range);
                    assert!(is_json(&set_field(record, &value)) || !is_json(record));
                }
            }
        }
    }
}

/// Asserts that the parts of any version header cover its length exactly once.
fn fuzz_version_header(data: &[u8]) {
    let Ok(version) = serde_json::from_slice::<VersionHeader>(data) else { return };
    let end = version.list_parts().iter().fold(0, |end, part| {
        assert_eq!(part.range.start, end);
        assert!(part.source_offset.checked_add(part.range.end - end).is_some());
        part.range.end
    });
    assert_eq!(end, version.len);
}

fn fuzz_filter(data: &[u8]) {
    if let Err(error) = Filter::parse(&String::from_utf8_lossy(data), 1.8e9) {
        assert!(error.to_string().contains('^'));
    }
}

/// The postings of a segment, decoded from its stored blocks.
#[derive(Debug, PartialEq)]
struct DecodedSegment(BTreeMap<String, Postings>);

impl DecodedSegment {
    fn from_segment(segment: &Segment) -> Self {
        let mut words = BTreeMap::new();
        for block in segment.iter_blocks() {
            for (word, list) in iter_block_words(&block.words).zip(iter_block_lists(&block.lists)) {
                postings::decode_postings(list, words.entry(word.into()).or_default());
            }
        }
        Self(words)
    }
}

impl Dictionary for DecodedSegment {
    fn find_postings_where(
        &self,
        words: WordPattern,
        predicate: &mut dyn FnMut(&str) -> bool,
    ) -> crate::Result<Postings> {
        let found = self.0.iter().filter(|(word, _)| words.matches(word) && predicate(word));
        Ok(postings::merge_postings(found.flat_map(|(_, list)| list.clone()).collect()))
    }
}

/// Builds a segment with one passage for each line of `text`.
fn build_segment(text: &str) -> Segment {
    let mut segment = Segment::default();
    for (key, line) in (1..).zip(text.lines()) {
        let (origin, mut batch) = (Origin { conversation: 1, key: 0 }, BatchPostings::default());
        let words = &batch.add_text(line);
        segment.add_passages(
            &batch,
            &[NewPassage {
                key,
                kind: TextKind::Prompt,
                is_failure: false,
                text_hash: 0,
                ts: None,
                origin,
                words,
            }],
        );
    }
    segment
}

/// The first line of `data` is a query, and the rest is the text to search.
fn fuzz_search(data: &[u8]) {
    let input = String::from_utf8_lossy(data);
    let (query_text, text) = input.split_once('\n').unwrap_or((&input, &input));
    let segment = build_segment(text);
    let dictionary = DecodedSegment::from_segment(&segment);
    let parsers = [SearchQuery::words, SearchQuery::exact, SearchQuery::incremental, SearchQuery::regex];
    for query in parsers.iter().filter_map(|parse| parse(query_text).ok()) {
        if let Some(found) = Plan::new(&query, &dictionary, &segment.catalog).unwrap().match_passage(
            text,
            TermMask::MAX,
            false,
        ) {
            assert!(found.highlights.iter().all(|mark| found.snippet.get(mark.clone()).is_some()));
            assert!(found.highlights.is_sorted_by(|a, b| a.end <= b.start));
        }
    }
}

/// Asserts that a merge changes no posting, and that a corrupt block can be merged.
fn fuzz_segment_merge(data: &[u8]) {
    let built = build_segment(&String::from_utf8_lossy(data));
    let mut merged = Segment::default();
    built.iter_blocks().for_each(|block| merged.add_block(&block.words, &block.lists));
    assert_eq!(DecodedSegment::from_segment(&built), DecodedSegment::from_segment(&merged));
    merged.add_block("a b c ", data);
    DecodedSegment::from_segment(&merged);
}

/// Asserts that a token is masked whatever text precedes it.
fn fuzz_masking(data: &[u8]) {
    let secret = "Zq7Lm2Xv9Rt4Kb8Nw3Hc6Yd1Fg5Js0PuAeTi";
    let text = String::from_utf8_lossy(data);
    assert!(!mask(&format!("{text}\n ghp_{secret}\n")).contains(secret) || text.contains(secret));
}

fn fuzz_pane_log(data: &[u8]) {
    let pane = PaneLog { head: data.into(), tail: data.into(), len: data.len() as u64, mtime: 0.0 };
    let first_byte = u16::from(data.first().copied().unwrap_or(0));
    let size = Size { columns: first_byte % 16, rows: first_byte / 16 };
    assert!(!Screen::from_pane_log(&pane, size).to_plain_text().contains('\x1b'));
    classify_ending(&Evidence::new(&Session::default(), Some(pane), None));
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_target_passes_on_sample_archive_file_prefixes() {
        let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/archive-v1");
        let files = walkdir::WalkDir::new(sample).into_iter().flatten();
        let inputs: Vec<_> = files.filter_map(|file| std::fs::read(file.path()).ok()).collect();
        assert!(inputs.len() > 10);
        for input in inputs {
            super::TARGETS.iter().for_each(|(_, target)| target(&input[..input.len().min(2000)]));
        }
    }
}
