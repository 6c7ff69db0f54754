//! `show --diff`.

use std::collections::HashSet;
use std::io::Write;

use crate::archive::Archive;
use crate::index::selector::Select;
use crate::output::files::{strip_cwd, write_change};
use crate::output::terminal::{DIM, apply_style, sanitize_line};
use crate::redaction::Redaction;
use crate::redaction::diff::mask_change;
use crate::util::text::format_count;
use crate::views::files::SessionChanges;
use anyhow::Result;

/// Writes the net change that `session` made to each file, as a diff.
pub fn write_session_diff(
    archive: &Archive,
    session: &(impl Select + ?Sized),
    redaction: Redaction,
    out: &mut impl Write,
) -> Result<()> {
    let target = archive.resolve(session)?;
    let cwd = archive.session(&target).ok().and_then(|row| row.record.cwd);
    let cwd = cwd.as_deref().map(|cwd| redaction.mask_text(cwd));
    let mut changes = archive.file_changes(&target)?.peekable();
    let overview = archive.session_changes(&target)?;
    let mut write_note =
        |text: &str| writeln!(out, "{}", apply_style(DIM, &sanitize_line(&format!("# {text}"))));
    write_note(&describe_source(&overview, changes.peek().is_some()))?;
    for caveat in &overview.snapshot_caveats {
        write_note(caveat)?;
    }
    let format_path = |path| strip_cwd(&redaction.mask_text(path), cwd.as_deref()).to_owned();
    let changed_paths: HashSet<&String> = overview.files_changed.iter().map(|file| &file.path).collect();
    for unrecorded in &overview.not_recorded {
        // A changed file has its own note.
        if !changed_paths.contains(&unrecorded.path) {
            write_note(&format!(
                "{}: not recorded ({})",
                format_path(&unrecorded.path),
                unrecorded.description
            ))?;
        }
    }
    for file in overview.files_changed.iter().filter(|file| file.inferred) {
        let path = format_path(&file.path);
        write_note(&format!("{path}: a shell command probably changed it; its content is not recorded"))?;
    }
    for change in changes {
        write_change(out, &mask_change(change?, redaction), cwd.as_deref())?;
    }
    Ok(())
}

/// Says what the diff is computed from, and what it may lack.
fn describe_source(overview: &SessionChanges, has_changes: bool) -> String {
    if overview.snapshot_count == 0 {
        let source = if has_changes {
            "From the session's edits and writes."
        } else {
            "The session made no edit or write."
        };
        return format!("{source} What its shell commands changed is mostly not recorded.");
    }
    let caveat = if overview.files_may_be_incomplete { " Shell commands may have changed more." } else { "" };
    format!("From snapshots of {}.{caveat}", format_count(overview.snapshot_count, "turn"))
}
