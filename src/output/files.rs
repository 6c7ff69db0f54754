//! Renders a file's versions, the origin of a line, and a session's changes, for a terminal.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::Duration;

use anstyle::AnsiColor;
use serde_json::json;
use similar::TextDiff;

use super::table::{Format, RowWriter, format_short_id};
use super::terminal::{BOLD, CYAN, DIM, RED, apply_style, get_terminal_width, sanitize_block, sanitize_line};
use crate::model::snapshot::is_symlink_mode;
use crate::util::text::{format_count, truncate_to_line};
use crate::util::time;
use crate::views::files::{
    FileChange, FileVersion, LineCommit, LineOrigin, NetChange, ObservedChange, SessionChanges,
};

const DIFF_TIMEOUT: Duration = Duration::from_secs(2);
/// `info` lists this many files and commits, and counts the rest.
const MAX_LISTED: usize = 5;

/// Writes the `versions` of the file `path` as a table. Adds a column for the worktree if any is from another
/// one.
pub fn write_versions(out: &mut impl Write, path: &str, versions: &[FileVersion]) -> io::Result<()> {
    writeln!(out, "{}", apply_style(BOLD, &sanitize_line(path)))?;
    let has_other_worktrees = versions.iter().any(|version| version.path != path);
    let prompt_width = get_terminal_width().map_or(80, |columns| {
        usize::from(columns).saturating_sub(if has_other_worktrees { 86 } else { 70 }).max(12)
    });
    let mut table = RowWriter::new(out, Format::Table);
    let mut columns = vec!["VERSION", "TIME", "HOW", "PROOF", "LINES", "SESSION", "PROMPT"];
    if has_other_worktrees {
        columns.insert(6, "WORKTREE");
    }
    table.set_columns(&columns);
    for version in versions {
        let prompt = truncate_to_line(version.prompt.as_deref().unwrap_or(""), prompt_width);
        let when = time::format_local_time(version.ts);
        let session = format_session_id(version);
        let mut row = vec![json!(version.version), json!(when), json!(version.how), json!(version.proof)];
        row.extend([json!(version.lines), json!(session)]);
        if has_other_worktrees {
            row.push(json!(find_worktree_name(&version.path, path)));
        }
        row.push(json!(prompt));
        table.write_row(row)?;
        if let Some(ts) = version.deleted {
            let mut row = vec![json!(""); columns.len()];
            row[1] = json!(time::format_local_time(ts));
            row[2] = json!("gone");
            table.write_row(row)?;
        }
    }
    table.finish()
}

/// Returns the last component in which `path` differs from `requested_path`, or `.` if there is none.
fn find_worktree_name<'a>(path: &'a str, requested_path: &str) -> &'a str {
    let pairs = path.rsplit(['/', '\\']).zip(requested_path.rsplit(['/', '\\']));
    pairs
        .into_iter()
        .find(|(component, requested)| component != requested)
        .map_or(".", |(component, _)| component)
}

/// Returns the short ID of the session that recorded `version`, or else of its conversation.
fn format_session_id(version: &FileVersion) -> String {
    format_short_id(&version.host, version.session_id.as_ref().unwrap_or(&version.conversation_id))
}

/// Writes a line of the file `path`, and the session and prompt that first wrote it according to `origin`.
pub fn write_origin(out: &mut impl Write, path: &str, origin: &LineOrigin) -> io::Result<()> {
    let version_note =
        origin.counted_in.map_or("as it is now".into(), |number| format!("in version {number}"));
    let location = apply_style(BOLD, &sanitize_line(&format!("{path}:{}", origin.line)));
    writeln!(out, "{location} {}\n  {}", apply_style(DIM, &version_note), sanitize_block(&origin.text))?;
    let Some(first) = &origin.first else {
        return writeln!(
            out,
            "No version in the archive has this line. A person or a shell command may have written it."
        );
    };
    let session = format_session_id(first);
    let session = sanitize_line(&session);
    let when = time::format_local_time(first.ts);
    let number = first.version;
    if !origin.written {
        return writeln!(
            out,
            "No recorded edit wrote it. Session {session} first saw it at {when}, in version {number}."
        );
    }
    writeln!(out, "Written by session {session} at {when}, in version {number}.")?;
    if let Some(prompt) = &first.prompt {
        writeln!(out, "Prompt: {}", sanitize_line(prompt))?;
    }
    Ok(())
}

/// Writes the commit that last changed a line, and the session that made it.
pub fn write_line_commit(out: &mut impl Write, commit: &LineCommit) -> io::Result<()> {
    let id = commit.session_id.as_ref().or(commit.conversation_id.as_ref()).map_or("", String::as_str);
    let (session, when) = (format_short_id(&commit.host, id), time::format_local_time(commit.ts));
    let text = format!(
        "Committed by session {session} at {when}, by `git blame`: {:.12} {}",
        commit.sha, commit.subject
    );
    writeln!(out, "{}", sanitize_line(&text))
}

/// Writes `change` as a unified diff, with paths relative to `cwd`. Lines that start with `#` are caveats.
pub fn write_change(out: &mut impl Write, change: &FileChange, cwd: Option<&str>) -> io::Result<()> {
    let path = sanitize_line(strip_cwd(&change.path, cwd));
    let write_note =
        |out: &mut dyn Write, text: &str| writeln!(out, "{}", apply_style(DIM, &format!("# {path}: {text}")));
    for caveat in &change.caveats {
        write_note(out, caveat)?;
    }
    if let Some(uncertainty) = change.uncertainty {
        write_note(out, &format!("uncertain: {}", uncertainty.describe()))?;
    }
    if let Some(reason) = change.unrecorded {
        write_note(out, &format!("it changed, but its content is not recorded ({})", reason.describe()))?;
    }
    if let Some(observed) = &change.observed {
        return write_observed_change(out, &path, observed, &change.net);
    }
    let write_header = |out: &mut dyn Write, existed: bool, exists: bool| {
        let format_side = |prefix, exists: bool| {
            if !exists {
                "/dev/null".into()
            } else if path.starts_with('/') {
                path.to_string()
            } else {
                format!("{prefix}/{path}")
            }
        };
        let text = format!("--- {}\n+++ {}", format_side('a', existed), format_side('b', exists));
        writeln!(out, "{}", apply_style(BOLD, &text))
    };
    match &change.net {
        NetChange::Whole { before: None, after: None } => write_note(out, "created, then deleted"),
        NetChange::Whole { before, after } if before == after => write_note(out, "no net change"),
        NetChange::Whole { before, after } => {
            write_header(out, before.is_some(), after.is_some())?;
            write_diff(out, before.as_deref().unwrap_or(""), after.as_deref().unwrap_or(""), true)
        }
        NetChange::Replacements(pieces) if pieces.is_empty() => Ok(()),
        NetChange::Replacements(pieces) => {
            write_header(out, true, true)?;
            for (old, new) in pieces {
                write_diff(out, old, new, false)?;
            }
            Ok(())
        }
    }
}

/// Writes a change whose exact bytes are known as `git diff` does, but without object ids.
fn write_observed_change(
    out: &mut impl Write,
    path: &str,
    observed: &ObservedChange,
    net: &NetChange,
) -> io::Result<()> {
    let texts = match net {
        NetChange::Whole { before, after } => [before, after].map(|text| text.as_deref().unwrap_or("")),
        NetChange::Replacements(_) => ["", ""],
    };
    let [old_name, new_name] = ['a', 'b'].map(|prefix| format!("{prefix}/{}", path.trim_start_matches('/')));
    let mut header = vec![format!("diff --git {old_name} {new_name}")];
    match (observed.mode_before.map(to_git_mode), observed.mode_after.map(to_git_mode)) {
        (None, Some(mode)) => header.push(format!("new file mode {mode:o}")),
        (Some(mode), None) => header.push(format!("deleted file mode {mode:o}")),
        (Some(old), Some(new)) if old != new => {
            header.extend([format!("old mode {old:o}"), format!("new mode {new:o}")])
        }
        _ if observed.is_binary || texts[0] != texts[1] => {}
        _ => {
            let note = match observed.mode_before.zip(observed.mode_after) {
                None => "created, then deleted".into(),
                Some((old, new)) if old != new => format!("its mode changed from {old:o} to {new:o}"),
                Some(_) => "no net change".into(),
            };
            return writeln!(out, "{}", apply_style(DIM, &format!("# {path}: {note}")));
        }
    }
    let old_name = if observed.mode_before.is_some() { &old_name } else { "/dev/null" };
    let new_name = if observed.mode_after.is_some() { &new_name } else { "/dev/null" };
    if observed.is_binary {
        header.push(format!("Binary files {old_name} and {new_name} differ"));
    } else if texts[0] != texts[1] {
        // A tab ends a name that has a space.
        let get_terminator = |name: &str| if name.contains(' ') { "\t" } else { "" };
        header.push(format!("--- {old_name}{}", get_terminator(old_name)));
        header.push(format!("+++ {new_name}{}", get_terminator(new_name)));
    }
    writeln!(out, "{}", apply_style(BOLD, &header.join("\n")))?;
    write_diff(out, texts[0], texts[1], true)
}

/// Reduces `st_mode` to the three modes that git distinguishes.
fn to_git_mode(mode: u32) -> u32 {
    if is_symlink_mode(mode) {
        0o120_000
    } else if mode & 0o100 != 0 {
        0o100_755
    } else {
        0o100_644
    }
}

/// Writes the coloured hunks of the diff from `old` to `new`. Omits line numbers unless `is_whole_file` is
/// set.
fn write_diff(out: &mut impl Write, old: &str, new: &str, is_whole_file: bool) -> io::Result<()> {
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(old, new);
    for line in diff.unified_diff().missing_newline_hint(is_whole_file).to_string().split_terminator('\n') {
        // Tabs and CRLF line ends are kept, so that `patch` can apply the diff.
        let (line, line_end) = line.strip_suffix('\r').map_or((line, "\n"), |line| (line, "\r\n"));
        let text = line.split('\t').map(sanitize_line).collect::<Vec<_>>().join("\t");
        let styled = match line.as_bytes().first() {
            Some(b'@') => apply_style(CYAN, if is_whole_file { line } else { "@@" }),
            Some(b'-') => apply_style(RED, &text),
            Some(b'+') => apply_style(AnsiColor::Green.on_default(), &text),
            _ => text,
        };
        write!(out, "{styled}{line_end}")?;
    }
    Ok(())
}

/// Returns `path` relative to `cwd` if it is inside `cwd`, and otherwise unchanged.
pub fn strip_cwd<'a>(path: &'a str, cwd: Option<&str>) -> &'a str {
    cwd.and_then(|cwd| path.strip_prefix(cwd)?.strip_prefix(['/', '\\'])).unwrap_or(path)
}

/// Lists the files changed in `work` on one line, relative to `cwd`. Returns `None` if there are none.
pub(super) fn format_changed_files(work: &SessionChanges, cwd: Option<&str>) -> Option<String> {
    let files = &work.files_changed;
    if files.is_empty() {
        return None;
    }
    let names = files.iter().take(MAX_LISTED).map(|file| {
        format!(
            "{}{}",
            truncate_to_line(strip_cwd(&file.path, cwd), 200),
            if file.uncertain.is_some() {
                " (uncertain)"
            } else if file.deleted {
                " (deleted)"
            } else if file.created {
                " (new)"
            } else if file.inferred {
                " (inferred)"
            } else {
                ""
            }
        )
    });
    let names: Vec<String> = names.chain(format_remainder(files.len())).collect();
    let caveat = if work.files_may_be_incomplete { "; shell commands may have changed more" } else { "" };
    Some(format!("{}: {}{caveat}", format_count(files.len(), "file"), names.join(", ")))
}

/// Formats what the snapshots of `work` lack or cannot attribute, one item per line, relative to `cwd`.
pub(super) fn format_snapshot_notes(work: &SessionChanges, cwd: Option<&str>) -> Vec<String> {
    let mut lines: Vec<String> = work.snapshot_caveats.iter().map(|caveat| caveat.to_string()).collect();
    let uncertainties = BTreeSet::from_iter(work.files_changed.iter().filter_map(|file| file.uncertain));
    lines.extend(uncertainties.iter().map(|uncertainty| format!("uncertain: {}", uncertainty.describe())));
    for unrecorded in work.not_recorded.iter().take(MAX_LISTED) {
        let path = truncate_to_line(strip_cwd(&unrecorded.path, cwd), 200);
        lines.push(format!("not recorded: {path} ({})", unrecorded.description));
    }
    lines.extend(format_remainder(work.not_recorded.len()));
    lines
}

/// Formats the first commits of `work`, one per line, followed by a count of the rest.
pub(super) fn format_commits(work: &SessionChanges) -> Vec<String> {
    let listed = work.commits.iter().take(MAX_LISTED);
    let lines = listed.map(|commit| {
        format!("{} {}", commit.sha, truncate_to_line(&commit.subject, 80)).trim_start().into()
    });
    lines.chain(format_remainder(work.commits.len())).collect()
}

/// Returns `and N more` if `total` exceeds [`MAX_LISTED`].
fn format_remainder(total: usize) -> Option<String> {
    (total > MAX_LISTED).then(|| format!("and {} more", total - MAX_LISTED))
}
