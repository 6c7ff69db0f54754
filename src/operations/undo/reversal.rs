//! Computes what a file is without a session's changes. Does no I/O.

use similar::TextMerge;

use crate::model::snapshot::is_symlink_mode;
use crate::views::files::to_text;
use crate::workspace::file::FileContent;

/// `None` is no file.
pub struct RecordedChange {
    pub before: Option<FileContent>,
    pub after: Option<FileContent>,
}

/// Reverses `changes`, which are oldest first, in the file `current`. Fails with the reason for a conflict.
pub fn reverse_changes(
    changes: &[RecordedChange],
    mut current: Option<FileContent>,
) -> Result<Option<FileContent>, &'static str> {
    if changes.first().is_some_and(|first| first.before == current) {
        return Ok(current);
    }
    for RecordedChange { before, after } in changes.iter().rev() {
        if before == after || current == *before {
            continue;
        }
        current = match (before, after, &current) {
            _ if current == *after => before.clone(),
            (Some(before), Some(after), Some(current)) => Some(merge_reversal(before, after, current)?),
            (_, _, None) => return Err("it has been deleted since"),
            (None, ..) => return Err("the session created it, and it has changed since"),
            (_, None, _) => return Err("the session deleted it, and it has been created again since"),
        };
    }
    Ok(current)
}

/// Applies the change from `after` to `before` to `current`.
fn merge_reversal(
    before: &FileContent,
    after: &FileContent,
    current: &FileContent,
) -> Result<FileContent, &'static str> {
    if [before, after, current].iter().any(|content| is_symlink_mode(content.mode)) {
        return Err("it is or was a symlink, and has changed since");
    }
    let mode = if current.mode == after.mode { before.mode } else { current.mode };
    let bytes = if current.bytes == after.bytes {
        before.bytes.clone()
    } else if before.bytes == after.bytes || before.bytes == current.bytes {
        current.bytes.clone()
    } else {
        let [Some(base), Some(ours), Some(theirs)] =
            [after, current, before].map(|content| to_text(&content.bytes))
        else {
            return Err("it is not UTF-8 text, and has changed since");
        };
        let merge = TextMerge::from_lines(base, ours, theirs);
        if merge.is_conflicted() {
            return Err("the same lines have changed since");
        }
        merge.to_string().into_bytes()
    };
    Ok(FileContent { mode, bytes })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_changes_are_kept_or_are_a_conflict() {
        // The text before, after and now, and the expected result. `-` is no file.
        let cases = [
            ("a\nb\nc\n", "A\nb\nc\n", "A\nb\nC\n", Some("a\nb\nC\n")),
            ("a\r\nb\r\nc", "A\r\nb\r\nc", "A\r\nb\r\nC", Some("a\r\nb\r\nC")),
            ("a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n", Some("a\nb\nC\n")),
            ("a\n", "A\n", "Z\n", None),
            ("\0a\nb\nc\n", "\0A\nb\nc\n", "\0A\nb\nC\n", None),
            ("-", "a\n", "a\n", Some("-")),
            ("-", "a\n", "a\nb\n", None),
            ("a\n", "-", "b\n", None),
            ("a\n", "b\n", "-", None),
        ];
        let to_content =
            |text: &str| (text != "-").then(|| FileContent { mode: 0o100_644, bytes: text.into() });
        for (before, after, current, expected) in cases {
            let change = RecordedChange { before: to_content(before), after: to_content(after) };
            let result = reverse_changes(&[change], to_content(current));
            assert_eq!(result.ok(), expected.map(to_content), "{before:?}, {after:?}, {current:?}");
        }
    }
}
