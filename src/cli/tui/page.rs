//! A conversation's steps as scrollable rows. Only the requested rows are laid out, so a key press costs the
//! same in a conversation of any length.

use std::ops::Range;

use crate::analysis::steps::StepKind;

use super::styled::{Row, StyledText};

/// A step as `show` prints it.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub kind: StepKind,
    pub ts: Option<f64>,
    pub subagent: Option<String>,
    pub full_text: StyledText,
    /// `None` if the step is short enough not to fold.
    pub folded_text: Option<StyledText>,
    pub is_open: bool,
}

impl Block {
    pub fn is_folded(&self) -> bool {
        self.folded_text.is_some() && !self.is_open
    }

    /// Whether the step is a message, as opposed to tool text, thinking or a note.
    fn is_message(&self) -> bool {
        use StepKind::{Answer, Plan, Prompt, Question, Reply};
        matches!(self.kind, Prompt | Reply | Plan | Question | Answer)
    }

    /// Returns the byte offset of the first line, skipping a leading blank line.
    pub fn first_line_offset(&self) -> usize {
        self.visible_text().text().starts_with('\n').into()
    }

    /// Returns the folded text if the block is folded, and otherwise the full text.
    pub fn visible_text(&self) -> &StyledText {
        match &self.folded_text {
            Some(folded) if !self.is_open => folded,
            _ => &self.full_text,
        }
    }
}

/// A byte offset in a block's visible text, which identifies the row that contains it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Position {
    pub block: usize,
    pub offset: usize,
}

#[derive(Default)]
pub struct Page {
    pub blocks: Vec<Block>,
    pub cursor: Position,
    pub width: usize,
    /// Tool text, thinking and notes are hidden.
    pub is_messages_only: bool,
}

impl Page {
    /// Returns the block under the cursor.
    pub fn current_block(&self) -> Option<&Block> {
        self.blocks.get(self.cursor.block)
    }

    /// Whether the block at index `block` passes the messages-only filter. The cursor's block always does.
    fn is_visible(&self, block: usize) -> bool {
        !self.is_messages_only || block == self.cursor.block || self.blocks[block].is_message()
    }

    /// Returns the byte range and the rows of the line at `position`. A folded block's lines are clipped, not
    /// wrapped.
    fn wrap_line_at(&self, position: Position) -> (Range<usize>, Vec<Row>) {
        let block = &self.blocks[position.block];
        let line = block.visible_text().find_line_range(position.offset);
        let rows = if block.is_folded() {
            vec![Row::unwrapped(line.clone())]
        } else {
            block.visible_text().wrap_line(line.clone(), self.width, 0)
        };
        (line, rows)
    }

    /// Iterates over the cursor's row and those after it, each with its block's index.
    pub fn iter_rows_down(&self) -> impl Iterator<Item = (usize, Row)> {
        let mut next = self.current_block().map(|_| self.cursor);
        let lines = std::iter::from_fn(move || {
            let Position { block, offset } = next?;
            let (line, mut rows) = self.wrap_line_at(next?);
            rows.drain(..rows.partition_point(|row| row.range.start <= offset) - 1);
            next = if line.end < self.blocks[block].visible_text().text().len() {
                Some(Position { block, offset: line.end + 1 })
            } else {
                (block + 1..self.blocks.len()).find(|index| self.is_visible(*index)).map(Position::start_of)
            };
            Some(rows.into_iter().map(move |row| (block, row)))
        });
        lines.flatten()
    }

    /// Iterates over the cursor's row and those before it, nearest first, each with its block's index.
    pub fn iter_rows_up(&self) -> impl Iterator<Item = (usize, Row)> {
        let mut next = self.current_block().map(|_| self.cursor);
        let lines = std::iter::from_fn(move || {
            let Position { block, offset } = next?;
            let (line, mut rows) = self.wrap_line_at(next?);
            rows.retain(|row| row.range.start <= offset);
            next = match line.start.checked_sub(1) {
                Some(offset) => Some(Position { block, offset }),
                None => (0..block).rfind(|index| self.is_visible(*index)).map(Position::end_of),
            };
            Some(rows.into_iter().rev().map(move |row| (block, row)))
        });
        lines.flatten()
    }

    /// Moves the cursor down by `rows`, or up if it is negative.
    pub fn move_by(&mut self, rows: isize) {
        let count = rows.unsigned_abs() + 1;
        let last = if rows < 0 {
            self.iter_rows_up().take(count).last()
        } else {
            self.iter_rows_down().take(count).last()
        };
        if let Some((block, row)) = last {
            self.cursor = Position { block, offset: row.range.start };
        }
    }

    /// Moves the cursor to the end of the last visible block.
    pub fn go_to_end(&mut self) {
        self.cursor = (0..self.blocks.len())
            .rfind(|index| self.is_visible(*index))
            .map_or(self.cursor, Position::end_of);
    }

    /// Moves the cursor to the nearest visible block, after it or before it, that satisfies `predicate`.
    pub fn go_to_next(&mut self, is_forward: bool, predicate: impl Fn(&Block) -> bool) {
        let is_match = |index: &usize| self.is_visible(*index) && predicate(&self.blocks[*index]);
        let found = if is_forward {
            (self.cursor.block + 1..self.blocks.len()).find(is_match)
        } else {
            (0..self.cursor.block).rfind(is_match)
        };
        if let Some(block) = found {
            self.cursor = Position { block, offset: self.blocks[block].first_line_offset() };
        }
    }

    /// Folds or unfolds the block under the cursor, and moves the cursor to its first line.
    pub fn toggle_fold(&mut self) {
        if let Some(block) =
            self.blocks.get_mut(self.cursor.block).filter(|block| block.folded_text.is_some())
        {
            block.is_open = !block.is_open;
            self.cursor.offset = block.first_line_offset();
        }
    }

    /// Unfolds every block if `is_open` is set, and otherwise folds them all.
    pub fn set_all_open(&mut self, is_open: bool) {
        if self.current_block().is_some_and(|block| block.is_open != is_open) {
            self.toggle_fold();
        }
        for block in &mut self.blocks {
            block.is_open = is_open;
        }
    }

    /// Returns up to `height` rows to display, and the index of the cursor's row among them. The cursor is a
    /// third of the way down, unless it is near the start or the end.
    pub fn layout_screen(&self, height: usize) -> (Vec<(usize, Row)>, usize) {
        let below: Vec<_> = self.iter_rows_down().take(height).collect();
        let max_rows_above = (height / 3).max(height - below.len());
        let mut rows: Vec<_> = self.iter_rows_up().skip(1).take(max_rows_above).collect();
        let cursor_row = rows.len();
        rows.reverse();
        rows.extend(below.into_iter().take(height - cursor_row));
        (rows, cursor_row)
    }
}

impl Position {
    /// Returns the first position of the block at index `block`.
    pub fn start_of(block: usize) -> Self {
        Self { block, offset: 0 }
    }

    /// Returns the last position of the block at index `block`.
    pub fn end_of(block: usize) -> Self {
        Self { block, offset: usize::MAX }
    }
}
