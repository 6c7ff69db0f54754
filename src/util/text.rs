//! String helpers: truncation, shell quoting and hashing.

use std::borrow::Cow;

/// Returns the first `limit` characters of `text`.
pub fn take_chars(text: &str, limit: usize) -> &str {
    &text[..text.char_indices().nth(limit).map_or(text.len(), |(offset, _)| offset)]
}

/// Like `text.split('\n')`, and several times faster on source code.
pub fn split_lines(text: &str) -> impl Iterator<Item = &str> {
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]))
}

/// Truncates `text` to at most `limit` characters plus an ellipsis. Never splits a run of non-space ASCII,
/// because part of a secret would not be recognized and masked. A long path keeps its leading directories.
pub fn truncate_text(text: &str, limit: usize) -> Cow<'_, str> {
    let head = take_chars(text, limit);
    if head.len() == text.len() {
        return text.into();
    }
    let (complete_words, last_word) =
        head.split_at(head.trim_end_matches(|c: char| c.is_ascii_graphic()).len());
    let is_path = last_word.trim_start_matches('~').starts_with('/') && last_word.matches('/').count() >= 3;
    match last_word.rsplit_once('/').filter(|_| is_path) {
        Some((directories, _)) => format!("{complete_words}{directories}/…").into(),
        None => format!("{}…", complete_words.trim_end()).into(),
    }
}

/// Collapses the whitespace in `text` to single spaces, and truncates it to `limit` characters with [`truncate_text`].
pub fn truncate_to_line(text: &str, limit: usize) -> String {
    let words: Vec<&str> = text.split_whitespace().take(limit).collect();
    truncate_text(&words.join(" "), limit).into_owned()
}

/// Removes terminal escape sequences, such as colours, from `text`.
pub fn strip_escapes(text: &str) -> Cow<'_, str> {
    if memchr::memchr(0x1b, text.as_bytes()).is_none() {
        return text.into();
    }
    anstream::adapter::strip_str(text).collect::<String>().replace(['\t', '\r'], " ").into()
}

/// Quotes `text` as one word for a POSIX shell. Removes NUL bytes.
pub fn quote_shell_word(text: &str) -> String {
    shlex::try_quote(&text.replace('\0', "")).map(Cow::into_owned).unwrap_or_default()
}

/// Quotes `path` for a POSIX shell, with a `./` prefix if it could be parsed as an option. Options of `less`
/// may start with `+`.
pub fn quote_shell_path(path: &str) -> String {
    let needs_prefix = path.trim_start_matches('\0').starts_with(['-', '+']);
    quote_shell_word(&if needs_prefix { format!("./{path}") } else { path.into() })
}

/// Returns the trimmed text between the first `<tag>` in `text` and the next `</tag>`.
pub fn extract_tag_content<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(&format!("<{tag}>"))?;
    let (content, _) = rest.split_once(&format!("</{tag}>"))?;
    Some(content.trim())
}

/// Formats `number` with the singular or plural of `noun`: `1 file`, `2 files`.
pub fn format_count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(0);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Returns a stable hash of `text` that ignores leading and trailing whitespace.
pub fn hash_trimmed_text(text: &str) -> i64 {
    xxhash_rust::xxh3::xxh3_64(text.trim().as_bytes()) as i64
}

#[cfg(test)]
mod tests {
    use super::truncate_text;

    #[test]
    fn truncation_splits_paths_but_no_other_ascii_run() {
        assert_eq!(truncate_text("Read: /srv/app/src/main.rs", 22), "Read: /srv/app/src/…");
        assert_eq!(truncate_text("key abcd/efgh/ijkl/mnop/qrst", 22), "key…");
    }
}
