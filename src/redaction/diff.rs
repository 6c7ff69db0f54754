//! Masks diffs: a tool call's edits, as they are shown and scanned for secrets, and a session's net changes.

use std::borrow::Cow;
use std::time::Duration;

use similar::TextDiff;

use super::Redaction;
use crate::views::files::{FileChange, NetChange};

const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

/// Formats `edits` as diff hunks. Each side is masked whole, since a hunk may hold only the middle of a key.
pub fn format_masked_diff(edits: &[(String, String)], redaction: Redaction) -> String {
    let mut lines = String::new();
    for (old, new) in edits {
        let (old, new) = (redaction.mask_text(old), redaction.mask_text(new));
        let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
        let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_slices(&old, &new);
        for hunk in diff.grouped_ops(3) {
            lines.push_str(if lines.is_empty() { "" } else { "@@\n" });
            for change in hunk.iter().flat_map(|op| diff.iter_changes(op)) {
                lines.extend([&change.tag().to_string(), change.value(), "\n"]);
            }
        }
    }
    lines
}

/// Masks each side of `change` whole, before any diff is computed from them.
pub fn mask_change(mut change: FileChange, redaction: Redaction) -> FileChange {
    let mask = |text: &mut String| {
        if let Cow::Owned(masked) = redaction.mask_text(text) {
            *text = masked;
        }
    };
    mask(&mut change.path);
    match &mut change.net {
        NetChange::Whole { before, after } => {
            let is_changed = before != after;
            before.iter_mut().chain(after.iter_mut()).for_each(mask);
            if is_changed && before == after {
                change.caveats.push("only a masked secret changed");
                change.net = NetChange::Replacements(Vec::new());
            }
        }
        NetChange::Replacements(pieces) => pieces.iter_mut().flat_map(|(old, new)| [old, new]).for_each(mask),
    }
    change
}
