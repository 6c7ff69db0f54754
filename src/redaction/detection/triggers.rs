//! Finds, in one pass over a text, every literal that may indicate a secret.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::Anchored;
use aho_corasick::automaton::Automaton;
use aho_corasick::dfa::DFA;

use super::names::NameKind;
use super::vendor_tokens::TokenFormat;
use super::{arguments, kubernetes, names, patterns, vendor_tokens};

/// What a matched literal indicates.
#[derive(Clone, Copy)]
pub enum Trigger {
    VendorToken(TokenFormat),
    /// The pattern at this index.
    Pattern(usize),
    /// A command that takes a password after this flag.
    PasswordFlag(&'static str),
    /// The flag `-u`, of any command.
    UserFlag,
    /// A command or a call that takes a password in any argument.
    Consumer,
    /// A word of a secret name. With `may_end_word`, it may be the end of a longer word, as in `PGPASSWORD`.
    Name {
        kind: NameKind,
        may_end_word: bool,
    },
    KubernetesSecret,
}

/// The triggers of a text with their spans, ordered by their end.
pub type Triggers = [(Trigger, Range<usize>)];

/// Each step of a DFA waits for the one before, so this many parts of a text are searched in lockstep.
const LANE_COUNT: usize = 4;

static SEARCHER: LazyLock<(DFA, Vec<Trigger>)> = LazyLock::new(|| {
    let lists = [
        vendor_tokens::list_triggers(),
        patterns::list_triggers(),
        arguments::list_triggers(),
        names::list_triggers(),
        kubernetes::list_triggers(),
    ];
    let (literals, triggers): (Vec<String>, _) = lists.into_iter().flatten().unzip();
    let dfa = DFA::builder().ascii_case_insensitive(true).prefilter(false).build(literals);
    (dfa.expect("a few short literals"), triggers)
});

/// Finds the triggers in `text` with their spans, ordered by their end. Ignores ASCII case.
pub fn find_triggers(text: &str) -> Vec<(Trigger, Range<usize>)> {
    let (dfa, triggers) = &*SEARCHER;
    let bytes = text.as_bytes();
    let advance = |state, byte: &u8| dfa.next_state(Anchored::No, state, *byte);
    let start_state = dfa.start_state(Anchored::No).expect("the DFA is unanchored");
    let mut found = Vec::new();
    let mut add_matches = |state, end: usize| {
        for pattern in (0..dfa.match_len(state)).map(|index| dfa.match_pattern(state, index)) {
            found.push((triggers[pattern], end - dfa.pattern_len(pattern)..end));
        }
    };
    let lane_len =
        if bytes.len() < 4 * LANE_COUNT * dfa.max_pattern_len() { 0 } else { bytes.len() / LANE_COUNT };
    // A state depends only on as many earlier bytes as the longest literal has.
    let mut states: [_; LANE_COUNT] = std::array::from_fn(|lane| {
        let start = lane * lane_len;
        bytes[start.saturating_sub(dfa.max_pattern_len())..start].iter().fold(start_state, advance)
    });
    for step in 0..lane_len {
        for (lane, state) in states.iter_mut().enumerate() {
            let offset = lane * lane_len + step;
            *state = advance(*state, &bytes[offset]);
            if dfa.is_special(*state) && dfa.is_match(*state) {
                add_matches(*state, offset + 1);
            }
        }
    }
    let mut state = states[LANE_COUNT - 1];
    for (offset, byte) in bytes.iter().enumerate().skip(LANE_COUNT * lane_len) {
        state = advance(state, byte);
        if dfa.is_special(state) && dfa.is_match(state) {
            add_matches(state, offset + 1);
        }
    }
    found.sort_by_key(|(_, span)| span.end);
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn triggers_are_found_at_every_offset_of_a_long_text() {
        for offset in 0..1500 {
            let text = format!("{}db_PASSWORD=ghp_{}", "\n".repeat(offset), "\n".repeat(1500 - offset));
            let expected = SEARCHER.0.try_find_overlapping_iter((&text).into()).unwrap();
            let expected = Vec::from_iter(expected.map(|matched| matched.range()));
            assert!(expected.len() >= 2);
            assert_eq!(Vec::from_iter(find_triggers(&text).into_iter().map(|(_, span)| span)), expected);
        }
    }
}
