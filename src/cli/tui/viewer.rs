//! The state of the conversation view, for one conversation, one of its subagents or its diff.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::analysis::steps::StepKind;
use crate::views::search::Hit;
use regex::Regex;
use tui_input::Input;

use super::fetch::{Item, Request};
use super::find::{self, Progress, Scan};
use super::keys::Action;
use super::page::{Block, Page, Position};

/// How many words of a hit are used to locate it in the conversation.
const LOCATOR_WORD_COUNT: usize = 5;

#[derive(Default)]
pub struct Viewer {
    pub item: Item,
    pub subagent: Option<String>,
    /// Whether each block is the diff of a file, instead of a step.
    pub is_diff: bool,
    pub page: Page,
    pub is_loading: bool,
    /// The input box of `/`, while it is open.
    pub find_input: Option<Input>,
    /// The pattern that is highlighted, and that `n` jumps to.
    pub pattern: Option<Regex>,
    pub is_not_found: bool,
    /// Run in order. The first that finds a match moves the cursor.
    scans: VecDeque<Scan>,
    /// The cursor's position when `/` was pressed.
    find_origin: Position,
    follows_end: bool,
    is_all_open: bool,
    /// The fetch thread streams steps until this is dropped.
    pub subscription: Arc<()>,
}

impl Viewer {
    /// Creates a viewer for `item`, or for its `subagent`, that jumps to the best hit there.
    pub fn new(item: Item, subagent: Option<String>) -> Self {
        let matched =
            item.hits.iter().flat_map(|hit| hit.matches.iter().map(|range| &hit.snippet[range.clone()]));
        let pattern = find::compile_any_of(matched);
        let best = item.hits.iter().find(|hit| hit.agent_id == subagent);
        let scans = best.map(|hit| build_scans_to_hit(hit, pattern.as_ref())).unwrap_or_default();
        Self { item, subagent, pattern, scans, is_loading: true, ..Self::default() }
    }

    /// Creates a viewer for the diff of `item`.
    pub fn new_diff(item: Item) -> Self {
        Self { item, is_diff: true, is_loading: true, ..Self::default() }
    }

    /// Builds the request for this viewer's blocks.
    pub fn build_request(&self) -> Request {
        let (target, subscription) = (self.item.target.clone(), Arc::downgrade(&self.subscription));
        if self.is_diff {
            Request::Diff { target, subscription }
        } else {
            Request::Steps { target, subagent: self.subagent.clone(), subscription }
        }
    }

    /// Appends a batch of loaded `blocks`. `is_last` marks the final batch.
    pub fn append_blocks(&mut self, blocks: Vec<Block>, is_last: bool) {
        self.page.blocks.extend(blocks.into_iter().map(|block| Block { is_open: self.is_all_open, ..block }));
        self.is_loading = !is_last;
        if self.follows_end {
            self.page.go_to_end();
        }
    }

    /// Performs `action` in a view of `height` rows, and cancels any running find.
    pub fn apply_action(&mut self, action: Action, height: usize) {
        self.scans.clear();
        self.is_not_found = false;
        self.follows_end = action == Action::End;
        let page = &mut self.page;
        match action {
            Action::MoveRows(rows) => page.move_by(rows),
            Action::MovePages(pages) => page.move_by(pages * height.saturating_sub(2).max(1) as isize),
            Action::Start => page.cursor = Position::default(),
            Action::End => page.go_to_end(),
            Action::NextPrompt { is_forward } => {
                page.go_to_next(is_forward, |block| self.is_diff || block.kind == StepKind::Prompt)
            }
            Action::NextFold { is_forward } => {
                page.go_to_next(is_forward, |block| block.folded_text.is_some())
            }
            Action::Open => page.toggle_fold(),
            Action::ToggleAllFolds => {
                self.is_all_open = !self.is_all_open;
                page.set_all_open(self.is_all_open);
            }
            Action::ToggleMessagesOnly if !self.is_diff => page.is_messages_only = !page.is_messages_only,
            Action::Find => {
                self.find_input = Some(Input::default());
                self.find_origin = page.cursor;
            }
            Action::NextMatch { is_forward } => {
                let offset = self.page.cursor.offset.saturating_add(is_forward.into());
                self.start_find(Position { offset, ..self.page.cursor }, is_forward);
            }
            _ => {}
        }
    }

    /// Restarts the find with the current text of the `/` box, from the position where the box was opened.
    pub fn restart_find(&mut self) {
        self.pattern = self.find_input.as_ref().and_then(|input| find::compile_phrase(input.value()));
        self.page.cursor = self.find_origin;
        self.is_not_found = false;
        self.start_find(self.find_origin, true);
    }

    /// Starts a find at position `from`, which wraps around to the other end of the conversation.
    fn start_find(&mut self, mut from: Position, is_forward: bool) {
        if self.page.blocks.get(from.block).is_some_and(Block::is_folded) {
            from.offset = 0;
        }
        let last = self.page.blocks.len().saturating_sub(1);
        let other_end = if is_forward { Position::default() } else { Position::end_of(last) };
        let new_scan =
            |from| Some(Scan { pattern: self.pattern.clone()?, position: from, is_forward, ts: None });
        self.scans = [from, other_end].into_iter().filter_map(new_scan).collect();
    }

    /// Whether a find is still running.
    pub fn is_finding(&self) -> bool {
        !self.scans.is_empty()
    }

    /// Continues the running find. Returns whether there is more to do without waiting for more steps.
    pub fn advance_find(&mut self) -> bool {
        let Some(scan) = self.scans.front_mut() else { return false };
        match scan.advance(&self.page.blocks) {
            Progress::Unfinished => {}
            Progress::Exhausted if self.is_loading && scan.is_forward => return false,
            Progress::Exhausted => {
                self.scans.pop_front();
                self.is_not_found = self.scans.is_empty();
            }
            Progress::Found(position) => {
                self.page.blocks[position.block].is_open = true;
                self.page.cursor = position;
                self.scans.clear();
            }
        }
        self.is_finding()
    }
}

/// Builds the scans that locate `hit` by its words, or else by `fallback`: first among the steps with its
/// timestamp, then among all, since output that was spilled to a file has a different timestamp.
fn build_scans_to_hit(hit: &Hit, fallback: Option<&Regex>) -> VecDeque<Scan> {
    let from_match = &hit.snippet[hit.matches.first().map_or(0, |first| first.start)..];
    let words: Vec<_> = from_match.trim_matches('…').split_whitespace().take(LOCATOR_WORD_COUNT).collect();
    let words = find::compile_phrase(&words.join(" "));
    let scans_at = |ts| words.iter().chain(fallback).map(move |pattern| Scan::from_start(pattern, ts));
    scans_at(hit.ts).chain(scans_at(None)).collect()
}
