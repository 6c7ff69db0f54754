//! Splits the text of the search box into a filter and search words.

use std::ops::Range;
use std::sync::LazyLock;

use crate::index::filter::{Field, Filter, Literal, Op};
use regex::Regex;

/// A run of characters with no whitespace, except inside quotes.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?:"[^"]*"?|[=~<>,]'[^']*'?|[^\s"])+"#).expect("the pattern is valid"));

/// The parsed text of the search box.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ParsedInput {
    /// The search words. Ends with a space if the last word is complete.
    pub words: String,
    pub filter: Filter,
    /// The byte ranges of the filter in the text.
    pub filter_ranges: Vec<Range<usize>>,
    /// The filter's syntax error. The filter is then ignored.
    pub filter_error: Option<String>,
}

impl ParsedInput {
    /// Splits `text` into a filter and search words. Relative times in the filter are measured from `now`.
    pub fn parse(text: &str, now: f64) -> Self {
        let exclusions = Vec::from_iter(TOKEN.find_iter(text).filter(|token| is_exclusion(token.as_str())));
        let mut rest = text.to_owned();
        for token in &exclusions {
            rest.replace_range(token.range(), &" ".repeat(token.len()));
        }
        let mut parsed = Self::parse_without_exclusions(&rest, now);
        for token in exclusions {
            let word = token.as_str()[1..].trim_matches('"');
            if !word.is_empty() {
                parsed.filter = Filter::All(vec![parsed.filter, build_exclusion_filter(word)]);
            }
            if !parsed.filter_ranges.iter().any(|range| range.contains(&token.start())) {
                parsed.filter_ranges.push(token.range());
            }
        }
        parsed.filter_ranges.sort_by_key(|range| range.start);
        parsed
    }

    fn parse_without_exclusions(text: &str, now: f64) -> Self {
        if let Ok(filter) = Filter::parse(text, now) {
            return Self { filter, filter_ranges: Vec::from_iter(Some(0..text.len())), ..Self::default() };
        }
        Self::split_conditions(text, now, is_filter_condition)
    }

    /// Splits `text` into search words and a filter, which has the tokens that `is_condition` accepts and the
    /// operators between them.
    pub fn split_conditions(text: &str, now: f64, is_condition: impl Fn(&str) -> bool) -> Self {
        let tokens: Vec<_> = TOKEN.find_iter(text).collect();
        let is_condition_at =
            |index: usize| tokens.get(index).is_some_and(|token| is_condition(token.as_str()));
        let mut parsed = Self::default();
        let mut conditions = Vec::new();
        for (index, token) in tokens.iter().enumerate() {
            let is_in_filter = match token.as_str() {
                "not" => is_condition_at(index + 1),
                "and" | "or" => index > 0 && is_condition_at(index - 1) && is_condition_at(index + 1),
                _ => is_condition_at(index),
            };
            if is_in_filter {
                conditions.push(token.as_str());
                parsed.filter_ranges.push(token.range());
            } else {
                parsed.words.extend([token.as_str(), if token.end() < text.len() { " " } else { "" }]);
            }
        }
        match Filter::parse(&conditions.join(" "), now) {
            Ok(filter) => parsed.filter = filter,
            Err(error) => parsed.filter_error = Some(error.message),
        }
        parsed
    }

    pub fn has_words(&self) -> bool {
        !self.words.trim().is_empty()
    }
}

/// Whether `token` is `!word`, and not an operator such as `!=`.
fn is_exclusion(token: &str) -> bool {
    token.strip_prefix('!').is_some_and(|word| !word.starts_with(['=', '~']))
}

/// Builds the filter for the sessions whose row in the list does not contain `word`.
fn build_exclusion_filter(word: &str) -> Filter {
    let fields = [Field::Title, Field::Label, Field::Name, Field::Project, Field::Agent];
    let tests = fields.map(|field| Filter::Test(field, Op::Contains, vec![Literal::Text(word.into())]));
    Filter::Not(Box::new(Filter::Any(tests.into())))
}

/// Returns `text` without its `.` filter if it has one, and otherwise with one at its start.
pub fn toggle_project_filter(text: &str) -> String {
    match find_project_filter(text) {
        Some(range) => [&text[..range.start], text[range.end..].trim_start()].concat(),
        None => format!(". {text}"),
    }
}

/// Finds the `.` in `text` that selects the current directory's project.
pub fn find_project_filter(text: &str) -> Option<Range<usize>> {
    TOKEN.find_iter(text).find(|token| token.as_str() == ".").map(|token| token.range())
}

/// Whether `token` is a filter condition, such as `project=shop` or `.`. A bare flag is not, since words such
/// as "hidden" and "unfinished" also occur in sentences.
pub fn is_filter_condition(token: &str) -> bool {
    let token = token.trim_start_matches('(');
    match token.split_once(['=', '~', '<', '>']) {
        Some((name, _)) => Field::named(name.trim_end_matches('!')).is_ok(),
        None => token == ".",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn input_splits_into_filter_and_words() {
        for (text, words, filter) in [
            ("flaky logi", "flaky logi", ""),
            ("unfinished or project=shop", "", "unfinished or project=shop"),
            ("flaky project=shop test", "flaky test", "project=shop"),
            ("flaky title~\"dry run\"", "flaky ", "title~\"dry run\""),
            ("this or that not project=a", "this or that ", "not project=a"),
            ("x (project=a or project!=b)", "x ", "project=a or project!=b"),
            (". flaky", "flaky", "."),
            ("the hidden door", "the hidden door", ""),
            ("\"project=shop\" RUST_LOG=debug Vec<u8>", "\"project=shop\" RUST_LOG=debug Vec<u8>", ""),
        ] {
            let parsed = ParsedInput::parse(text, 0.0);
            assert_eq!((&parsed.words[..], parsed.filter_error), (words, None), "{text}");
            assert_eq!(parsed.filter, Filter::parse(filter, 0.0).unwrap(), "{text}");
        }
    }

    #[test]
    fn exclusion_becomes_filter() {
        let parsed = ParsedInput::parse("!\"dry run\" flaky ! project!=a \"!b\"", 0.0);
        assert_eq!(
            (&parsed.words[..], &parsed.filter_ranges[..]),
            ("flaky \"!b\"", &[0..10, 17..18, 19..29][..])
        );
        let conditions = vec![Filter::parse("project!=a", 0.0).unwrap(), build_exclusion_filter("dry run")];
        assert_eq!(parsed.filter, Filter::All(conditions));
    }
}
