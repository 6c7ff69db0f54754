//! Tool output that was too large for its transcript, which has only a preview and a file's name.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::util::relative_path::is_safe_file_name;
use crate::util::text::strip_escapes;

/// Returns the name of the file with the full output, if `result_text` is a preview.
pub fn parse_file_name(result_text: &str) -> Option<&str> {
    let notice = result_text.strip_prefix("<persisted-output>")?.trim_start().lines().next()?;
    notice.rsplit(['/', '\\']).next().map(str::trim_end).filter(|name| is_safe_file_name(name))
}

/// Decodes a `chunk` of the file at `path` under `tool-results/`. A result with several blocks is stored as
/// JSON.
pub fn decode_chunk<'a>(path: &str, chunk: &'a str) -> Cow<'a, str> {
    if !path.ends_with(".json") {
        return strip_escapes(chunk);
    }
    // A chunk is not a whole JSON document, so each run of escape sequences is decoded separately.
    static ESCAPES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4}))+"#).expect("a valid pattern"));
    let decode_escapes =
        |run: &Captures| serde_json::from_str(&format!("\"{}\"", &run[0])).unwrap_or_else(|_| " ".to_owned());
    strip_escapes(&ESCAPES.replace_all(chunk, decode_escapes)).into_owned().into()
}
