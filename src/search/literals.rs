//! Uses the literal text of a regular expression to select candidate passages from the word index.

use regex_syntax::hir::{Hir, HirKind};

use super::dictionary::{Dictionary, WordPattern, narrow_candidates};
use super::postings::{Postings, merge_postings};
use super::tokenizer::{TRUNCATION_MARKER, for_each_word};
use crate::error::Result;

/// A condition that every text matching a regular expression satisfies.
#[derive(Debug, PartialEq)]
pub enum RequiredText {
    /// A word. It may be part of a longer word at an end where the pattern has no word boundary.
    Word {
        text: String,
        starts_word: bool,
        ends_word: bool,
    },
    /// Every condition holds. An empty list matches any text.
    All(Vec<RequiredText>),
    Any(Vec<RequiredText>),
}

impl RequiredText {
    /// Extracts the condition from the regular expression `pattern`. An invalid pattern gives no condition.
    pub fn from_pattern(pattern: &str) -> Self {
        regex_syntax::parse(pattern).map_or(Self::All(Vec::new()), |hir| Self::from_hir(&hir))
    }

    /// Extracts the condition from the parsed regular expression `hir`.
    fn from_hir(hir: &Hir) -> Self {
        match hir.kind() {
            HirKind::Capture(group) => Self::from_hir(&group.sub),
            HirKind::Repetition(repeated) if repeated.min > 0 => Self::from_hir(&repeated.sub),
            HirKind::Alternation(choices) => Self::Any(choices.iter().map(Self::from_hir).collect()),
            HirKind::Concat(parts) => Self::from_concatenation(parts),
            HirKind::Literal(_) => Self::from_concatenation(std::slice::from_ref(hir)),
            _ => Self::All(Vec::new()),
        }
    }

    /// Extracts the condition from the concatenation of `parts`, with the most selective conditions first.
    fn from_concatenation(parts: &[Hir]) -> Self {
        let mut conditions = Vec::new();
        for run in parts.chunk_by(|a, b| extract_literal(a).is_some() && extract_literal(b).is_some()) {
            let Some(text) = run.iter().map(extract_literal).collect::<Option<String>>() else {
                conditions.push(Self::from_hir(&run[0]));
                continue;
            };
            // Only ASCII characters are certain to separate words: a combining accent belongs to the previous
            // letter.
            let is_separator = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric();
            for_each_word(&text, |word, range| {
                let starts_word = text[..range.start].ends_with(is_separator);
                let ends_word = text[range.end..].starts_with(is_separator);
                // A single letter occurs in too many words to be selective.
                if word.len() > 1 || starts_word && ends_word {
                    conditions.push(Self::Word { text: word.into(), starts_word, ends_word });
                }
            });
        }
        conditions.sort_by_key(|condition| std::cmp::Reverse(condition.estimate_selectivity()));
        Self::All(conditions)
    }

    /// Scores how useful the condition is for narrowing a search. Long words are rare, and prefixes are fast
    /// to look up. 0 means that it excludes nothing.
    fn estimate_selectivity(&self) -> usize {
        match self {
            Self::Word { text, starts_word, .. } => text.len() + 3 * usize::from(*starts_word),
            Self::All(conditions) => conditions.iter().map(Self::estimate_selectivity).max().unwrap_or(0),
            Self::Any(conditions) => conditions.iter().map(Self::estimate_selectivity).min().unwrap_or(0),
        }
    }

    /// Returns the passages in `dictionary` that may satisfy the condition, or `None` for all passages.
    pub fn find_candidates(&self, dictionary: &impl Dictionary) -> Result<Option<Postings>> {
        Ok(match self {
            Self::Word { text, starts_word: true, ends_word: true } => {
                Some(dictionary.find_postings(WordPattern::Exact(text))?)
            }
            Self::Word { text, starts_word: true, .. } => {
                Some(dictionary.find_postings(WordPattern::Prefix(text))?)
            }
            Self::Word { text, ends_word, .. } => {
                let mut found = dictionary
                    .find_postings_where(WordPattern::Substring(text), &mut |word| {
                        !ends_word || word.ends_with(text)
                    })?;
                found.extend(dictionary.find_postings(WordPattern::Exact(TRUNCATION_MARKER))?);
                Some(merge_postings(found))
            }
            Self::All(conditions) => {
                narrow_candidates(None, 16, conditions, |condition| condition.find_candidates(dictionary))?
            }
            Self::Any(_) if self.estimate_selectivity() == 0 => None,
            Self::Any(conditions) => {
                let mut merged = Some(Postings::new());
                for condition in conditions {
                    merged = match (merged, condition.find_candidates(dictionary)?) {
                        (Some(merged), Some(found)) => Some(merge_postings([merged, found].concat())),
                        _ => None,
                    };
                }
                merged
            }
        })
    }
}

/// Returns the literal text that `hir` matches, as the tokenizer sees it: `[Ee]` gives `e`, and `\s+` a
/// space.
fn extract_literal(hir: &Hir) -> Option<String> {
    use regex_syntax::hir::Class;
    match hir.kind() {
        HirKind::Literal(bytes) => String::from_utf8(bytes.0.to_vec()).ok(),
        HirKind::Repetition(repeated) if repeated.min > 0 => {
            extract_literal(&repeated.sub).filter(|text| text == " ")
        }
        HirKind::Class(Class::Unicode(class)) => {
            let members = || class.iter().flat_map(|range| range.start()..=range.end());
            let first = members().next()?;
            let is_separator = members().all(|c| c.is_whitespace() || c.is_ascii_punctuation());
            let is_letter = members().all(|c| {
                c.to_uppercase().eq(first.to_uppercase()) || c.to_lowercase().eq(first.to_lowercase())
            });
            if is_separator { Some(" ".into()) } else { is_letter.then(|| first.into()) }
        }
        _ => None,
    }
}
