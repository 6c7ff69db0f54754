//! Shortens the paths and URLs in a title.
//!
//! Titles are masked later, and masking does not recognize part of a secret. So a part of a word is kept only
//! if it is [plain text](is_plain_text).

use std::borrow::Cow;

use crate::util::text::truncate_to_line;

/// A word of at most this many bytes is never shortened.
const MAX_WORD_BYTES: usize = 28;

/// Shortens the words of `text`, and truncates it to one line of `limit` characters. A path or a branch that
/// starts within `limit` is kept whole, since it is often all that names the task.
pub fn shorten_line(text: &str, limit: usize) -> String {
    let words: Vec<_> = text.split_whitespace().take(limit).map(shorten_word).collect();
    let (mut start, mut extended_limit) = (0, limit);
    for word in &words {
        let end = start + word.chars().count();
        if start <= limit && word.contains('/') && is_plain_text(word) {
            // One more character keeps the space that shows the word to be complete.
            extended_limit = extended_limit.max(end + 1).min(2 * limit);
        }
        start = end + 1;
    }
    truncate_to_line(&words.join(" "), extended_limit).replace("……", "…")
}

/// Shortens `word` if it is a long URL or path. Keeps the punctuation around it.
pub fn shorten_word(word: &str) -> Cow<'_, str> {
    if word.len() <= MAX_WORD_BYTES {
        return word.into();
    }
    let unprefixed = word.trim_start_matches(['(', '[', '<', '"', '\'', '`', '@']);
    let location = unprefixed.trim_end_matches([')', ']', '>', '"', '\'', '`', ',', '.', ';', ':', '?', '!']);
    let shortened = match location.split_once("://") {
        Some(("http" | "https", address)) => shorten_url(address),
        Some(_) => None,
        None => shorten_path(location),
    };
    match shortened {
        Some(text) => {
            [&word[..word.len() - unprefixed.len()], &text, &unprefixed[location.len()..]].concat().into()
        }
        None => word.into(),
    }
}

/// Shortens `address`, a URL without its scheme: to `REPOSITORY#NUMBER` for an issue or a pull request, else
/// to its host and its last readable path segment.
fn shorten_url(address: &str) -> Option<String> {
    let mut segments = address.split(['?', '#']).next()?.split('/').filter(|segment| !segment.is_empty());
    let host = segments.next().filter(|host| !host.contains('@') && is_plain_text(host))?;
    let segments: Vec<&str> = segments.collect();
    if let [_, repository, rest @ ..] = &segments[..]
        && let ["pull" | "issues", number, ..] | ["-", "merge_requests" | "issues", number, ..] = rest
        && number.parse::<u32>().is_ok()
        && is_plain_text(repository)
    {
        return Some(format!("{repository}#{number}"));
    }
    let host = host.trim_prefix("www.");
    Some(match segments[..] {
        [] => host.into(),
        [only] if is_plain_text(only) => format!("{host}/{only}"),
        [.., last] if is_plain_text(last) => format!("{host}/…/{last}"),
        _ => format!("{host}/…"),
    })
}

/// Shortens `path` to its last component. Returns `None` unless it has two directories or more.
fn shorten_path(path: &str) -> Option<String> {
    let (directory, name) = path.trim_end_matches(['/', '\\']).rsplit_once(['/', '\\'])?;
    let is_rooted = path.starts_with(['/', '~', '.']) || path.get(1..3) == Some(":\\");
    let is_path = directory.contains(['/', '\\'])
        && !directory.contains(['=', '@', '"', '\''])
        && (is_rooted || !directory.contains(':') && is_plain_text(directory));
    (is_path && is_plain_text(name)).then(|| format!("…/{name}"))
}

/// Whether `text` consists of words and short numbers, and so has no hash, id or key.
pub fn is_plain_text(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphanumeric()).all(|run| {
        let count_bytes = |is_match: fn(&u8) -> bool| run.bytes().filter(is_match).count();
        let (digit_count, capital_count) =
            (count_bytes(u8::is_ascii_digit), count_bytes(u8::is_ascii_uppercase));
        match run.len() {
            0..=4 => true,
            5..=8 if digit_count == run.len() => true,
            5..=12 if capital_count == run.len() => true,
            5..=22 => digit_count == 0 && capital_count * 4 <= run.len(),
            _ => false,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::{shorten_line, shorten_word};

    #[test]
    fn line_is_not_cut_inside_shortened_path() {
        let text = "Carry out the plan in /home/ann/work/shop/plans/checkout-flow.md and then report";
        assert_eq!(shorten_line(text, 25), "Carry out the plan in …/checkout-flow.md…");
        assert_eq!(shorten_line(text, 15), "Carry out the…");
    }

    #[test]
    fn long_location_keeps_its_distinctive_part() {
        for (word, expected) in [
            ("https://example.com/acme/shop/pull/53#review-388287734,", "shop#53,"),
            ("https://example.com/acme/shop/-/merge_requests/7/diffs", "shop#7"),
            ("(https://www.example.com/docs/guides/bitmap-format?lang=en)", "(example.com/…/bitmap-format)"),
            ("@notes/ann/plans/2026-03-20-setup-onboarding.md", "@…/2026-03-20-setup-onboarding.md"),
            ("/Users/ann/Work/acme/environments/shop/", "…/shop"),
            (r"C:\Users\ann\Work\acme\shop\src\main.rs", "…/main.rs"),
            ("src/index/rows.rs", "src/index/rows.rs"),
        ] {
            assert_eq!(shorten_word(word), expected);
        }
    }

    #[test]
    fn secret_is_dropped_or_kept_whole() {
        let webhook = "https://hooks.example.com/services/T0AB12/B0CD34/x9Kq2LmPz7Rt4VwYb1Nc8DfG";
        assert_eq!(shorten_word(webhook), "hooks.example.com/…");
        for word in [
            "q8Zr1XkTn4Bv/K7MDENG2x/bPxRfiCYzw4Lm9Qa",
            "q8Zr1XkTn4Bv9Yw2Lp6Hd3/K7MDENG2x0Js/abc",
            "https://ann:swordfish@example.com/acme/shop.git",
            "postgres://ann:swordfish@example.com/data/shop",
            "TOKEN=correct/horse/battery/staple/again",
        ] {
            assert_eq!(shorten_word(word), word);
        }
    }
}
