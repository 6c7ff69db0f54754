//! Finds text in a conversation incrementally, so that key presses are handled in between.

use regex::{Regex, RegexBuilder};

use super::page::{Block, Position};

/// How much text is searched between two checks for input.
const BYTES_PER_ADVANCE: usize = 2 << 20;
/// The cost charged for each block, even if its text is skipped.
const BLOCK_OVERHEAD_BYTES: usize = 64;
/// Words up to this length occur inside too many others, so they match only as whole words.
const MAX_SHORT_WORD_LEN: usize = 3;

/// Compiles a pattern that matches `text` in any case and with any whitespace. Returns `None` for blank text.
pub fn compile_phrase(text: &str) -> Option<Regex> {
    compile_case_insensitive(&escape_phrase(text))
}

/// Compiles a pattern that matches any of `words`, longest first. Returns `None` if there are none.
pub fn compile_any_of<'a>(words: impl Iterator<Item = &'a str>) -> Option<Regex> {
    let to_alternative = |word: &str| {
        if word.len() <= MAX_SHORT_WORD_LEN && word.chars().all(|c| c.is_ascii_alphanumeric()) {
            format!(r"(?-u:\b){word}(?-u:\b)")
        } else {
            escape_phrase(word)
        }
    };
    let mut words: Vec<_> = words.filter(|word| !word.trim().is_empty()).collect();
    words.sort_by_key(|word| std::cmp::Reverse(word.len()));
    compile_case_insensitive(&words.into_iter().map(to_alternative).collect::<Vec<_>>().join("|"))
}

/// Escapes `text` for a regular expression, with `\s+` between its words. Backticks and the marks of bold
/// text are optional, since rendered Markdown has none.
fn escape_phrase(text: &str) -> String {
    let pattern = text.split_whitespace().map(regex::escape).collect::<Vec<_>>().join(r"\s+");
    if !text.contains(char::is_alphanumeric) {
        return pattern;
    }
    pattern.replace('`', "`?").replace(r"\*\*", r"(?:\*\*)?")
}

/// Compiles `pattern` to ignore case. Returns `None` if it is empty or invalid.
fn compile_case_insensitive(pattern: &str) -> Option<Regex> {
    if pattern.is_empty() {
        return None;
    }
    RegexBuilder::new(pattern).case_insensitive(true).build().ok()
}

/// A resumable search of a conversation, from one position to its start or its end.
pub struct Scan {
    pub pattern: Regex,
    pub position: Position,
    pub is_forward: bool,
    /// If set, only the steps with this timestamp are searched.
    pub ts: Option<f64>,
}

pub enum Progress {
    Found(Position),
    Unfinished,
    /// The scan has reached the end of the blocks loaded so far.
    Exhausted,
}

impl Scan {
    /// Creates a forward scan for `pattern` from the first block, limited to the steps at time `ts` if it is
    /// set.
    pub fn from_start(pattern: &Regex, ts: Option<f64>) -> Self {
        Self { pattern: pattern.clone(), position: Position::default(), is_forward: true, ts }
    }

    /// Continues the scan through `blocks`, until it finds a match or has read about [`BYTES_PER_ADVANCE`] bytes.
    pub fn advance(&mut self, blocks: &[Block]) -> Progress {
        let mut scanned_bytes = 0;
        while let Some(block) = blocks.get(self.position.block) {
            if scanned_bytes > BYTES_PER_ADVANCE {
                return Progress::Unfinished;
            }
            scanned_bytes += BLOCK_OVERHEAD_BYTES;
            if self.ts.is_none() || self.ts == block.ts {
                let text = block.full_text.text();
                let offset = text.ceil_char_boundary(self.position.offset);
                let found = if self.is_forward {
                    self.pattern.find_at(text, offset)
                } else {
                    self.pattern.find_iter(text).take_while(|found| found.start() < offset).last()
                };
                if let Some(found) = found {
                    return Progress::Found(Position { offset: found.start(), ..self.position });
                }
                scanned_bytes += text.len();
            }
            if self.is_forward {
                self.position = Position::start_of(self.position.block + 1);
            } else if self.position.block > 0 {
                self.position = Position::end_of(self.position.block - 1);
            } else {
                break;
            }
        }
        Progress::Exhausted
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn short_word_matches_only_as_whole_word() {
        let pattern = super::compile_any_of(["ci", "fail", "failing", "a.b"].into_iter()).unwrap();
        let found: Vec<_> =
            pattern.find_iter("specific CI failing axb a.b").map(|found| found.as_str()).collect();
        assert_eq!(found, ["CI", "failing", "a.b"]);
    }
}
