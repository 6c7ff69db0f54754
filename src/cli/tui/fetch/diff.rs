//! Renders a conversation's diff as one block for each file.

use crate::archive::Archive;
use crate::cli::commands::diff::write_session_diff;
use crate::cli::tui::page::Block;
use crate::cli::tui::styled::{PLAIN, StyledText};
use crate::index::selector::Target;
use crate::redaction::Redaction;
use crate::util::text::strip_escapes;

/// Loads what `show --diff` prints for `target`. The first block also has the notes before the first file.
pub fn load_diff_blocks(archive: &Archive, target: &Target) -> anyhow::Result<Vec<Block>> {
    let mut output = Vec::new();
    write_session_diff(archive, target, Redaction::Off, &mut output)?;
    let text = String::from_utf8(output)?.replace('\t', "    ");
    let lines = Vec::from_iter(text.lines());
    let starts_with =
        |index: usize, prefix| lines.get(index).is_some_and(|line| strip_escapes(line).starts_with(prefix));
    let headers =
        (0..lines.len()).filter(|index| starts_with(*index, "--- ") && starts_with(index + 1, "+++ "));
    let boundaries = Vec::from_iter([0].into_iter().chain(headers.skip(1)).chain([lines.len()]));
    let blocks = boundaries.array_windows().map(|&[start, end]| {
        let mut full_text = StyledText::new(if start == 0 { "" } else { "\n" }, PLAIN);
        full_text.append(&StyledText::from_ansi(&lines[start..end].join("\n")));
        Block { full_text, ..Block::default() }
    });
    Ok(blocks.collect())
}
