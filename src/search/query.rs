//! Parses search queries. Any text is a valid query: the only operators are `"` and a trailing `*`.

use regex::{Regex, RegexBuilder};

use super::dates::Date;
use super::dictionary::Dictionary;
use super::literals::RequiredText;
use super::pasted::{count_label_tokens, is_pasted_message, is_variable};
use super::phrase::{self, MAX_SPANS, Phrase, Spans};
use super::postings::Postings;
use super::word_runs;

const MAX_QUERY_BYTES: usize = 16 * 1024;
/// An unfinished word shorter than this has too many completions to be searched as a prefix.
const MIN_PREFIX_CHARS: usize = 3;

/// A parsed query.
#[derive(Debug)]
pub struct SearchQuery {
    pub(super) phrases: Vec<Phrase>,
    pub(super) pattern: Option<(Regex, RequiredText)>,
    pub(super) dates: Vec<Date>,
    pub(super) is_exact: bool,
    /// The text has the form of a program's message.
    pub(crate) is_pasted: bool,
    pub(crate) is_incremental: bool,
}

impl SearchQuery {
    /// Parses `text` as words, a question or a pasted error. A hit may have a word inflected, in another
    /// message, or not at all. Quotes make a phrase and a trailing `*` a prefix, and both are required. The
    /// paths, numbers and hashes of a pasted error may differ.
    pub fn words(text: &str) -> Result<Self, String> {
        check_length(text)?;
        Self::parse(text, is_pasted_message(text))
    }

    /// Parses `text`. If it `is_pasted`, its paths, numbers and hashes are variable, even in quotes.
    fn parse(text: &str, is_pasted: bool) -> Result<Self, String> {
        let text = text.replace(['“', '”'], "\"");
        let pieces: Vec<&str> = text.split('"').collect();
        let is_variable = |token: &str| is_pasted && is_variable(token);
        let mut phrases: Vec<Phrase> = Vec::new();
        for (index, piece) in pieces.iter().enumerate() {
            if index % 2 == 1 && index + 1 < pieces.len() && !piece.split_whitespace().any(is_variable) {
                let star = if pieces[index + 1].starts_with('*') { "*" } else { "" };
                phrases.push(Phrase { is_quoted: true, ..Phrase::new(&format!("{}{star}", piece.trim())) });
            } else {
                let to_phrase = |token| Phrase { is_variable: is_variable(token), ..Phrase::new(token) };
                phrases.extend(piece.split_whitespace().map(to_phrase));
            }
        }
        if is_pasted {
            let labels =
                phrases.iter_mut().take(count_label_tokens(&text)).take_while(|phrase| !phrase.is_quoted);
            labels.for_each(|phrase| phrase.is_label = true);
        }
        // A single `-` or `|` among words is dropped. On its own, it is the query.
        let has_words = phrases.iter().any(|phrase| !phrase.words.is_empty());
        phrases.retain(|phrase| {
            !phrase.words.is_empty() || phrase.leading_symbols.chars().count() > usize::from(has_words)
        });
        if phrases.is_empty() && text.contains('"') {
            phrases.push(Phrase::new(text.trim()));
        }
        if phrases.is_empty() {
            return Err("there is nothing to search for".into());
        }
        Ok(Self {
            phrases,
            pattern: None,
            dates: Date::find_in_text(&text),
            is_exact: false,
            is_pasted,
            is_incremental: false,
        })
    }

    /// Parses `text` as a query that matches only passages with every word as typed.
    pub fn exact(text: &str) -> Result<Self, String> {
        check_length(text)?;
        Ok(Self { is_exact: true, ..Self::parse(text, false)? })
    }

    /// Like [`words`](Self::words), for searching on each keystroke: the last word may be unfinished, and an
    /// expensive search returns partial results instead of delaying the next key.
    pub fn incremental(text: &str) -> Result<Self, String> {
        let mut query = Self { is_incremental: true, ..Self::words(text)? };
        if text.ends_with(char::is_alphanumeric)
            && let Some(phrase) = query.phrases.last_mut()
        {
            phrase.is_unfinished =
                phrase.words.last().is_some_and(|word| word.chars().count() >= MIN_PREFIX_CHARS);
        }
        Ok(query)
    }

    /// Parses `pattern` as a regular expression, which ignores case unless it contains `(?-i)`.
    pub fn regex(pattern: &str) -> Result<Self, String> {
        check_length(pattern)?;
        let regex = RegexBuilder::new(pattern).case_insensitive(true).multi_line(true).build();
        let pattern = Some((regex.map_err(|error| error.to_string())?, RequiredText::from_pattern(pattern)));
        Ok(Self {
            phrases: Vec::new(),
            pattern,
            dates: Vec::new(),
            is_exact: true,
            is_pasted: false,
            is_incremental: false,
        })
    }

    /// Whether the query has any words, in which case a passage that the index selects is likely to match.
    pub(crate) fn has_words(&self) -> bool {
        self.phrases.iter().any(|phrase| !phrase.words.is_empty())
    }

    /// For a regular expression, returns the passages that have a word for each of its runs of letters and
    /// digits. `None` rules out no passage. It scans the word list, so it pays only for many candidates.
    pub(crate) fn find_possible_matches(
        &self,
        dictionary: &impl Dictionary,
    ) -> crate::Result<Option<Postings>> {
        let Some((regex, _)) = &self.pattern else { return Ok(None) };
        word_runs::find_possible_matches(regex.as_str(), dictionary)
    }

    /// Returns the ranges in `text` of each phrase, or of the regular expression. Returns `None` if any is
    /// missing.
    pub(super) fn find_exact_spans(&self, text: &str) -> Option<Vec<Spans>> {
        let spans_by_phrase = match &self.pattern {
            Some((regex, _)) => {
                vec![regex.find_iter(text).take(MAX_SPANS).map(|found| found.range()).collect()]
            }
            None => phrase::find_spans(&self.phrases, text),
        };
        spans_by_phrase.iter().all(|spans| !spans.is_empty()).then_some(spans_by_phrase)
    }
}

/// Fails if `text` is longer than [`MAX_QUERY_BYTES`].
fn check_length(text: &str) -> Result<(), String> {
    if text.len() > MAX_QUERY_BYTES {
        return Err(format!("the query is longer than the limit of {MAX_QUERY_BYTES} bytes"));
    }
    Ok(())
}
