//! Separates, by the reflog, the commits that a turn made from the commits that it only moved to.

use std::collections::HashSet;
use std::path::Path;

use super::scan::encode_path;
use crate::model::snapshot::ObservedCommit;
use crate::platform::git::worktree::{self, ReflogEntry};
use crate::util::relative_path::RelPath;

const COMMIT_ACTIONS: [&str; 3] = ["commit", "commit (amend)", "commit (initial)"];

#[derive(Default)]
pub struct HeadMoves {
    pub commits: Vec<ObservedCommit>,
    /// Whether `HEAD` was reset, and otherwise moved only by commits.
    pub has_only_resets: bool,
    /// The paths that a checkout, pull, merge, reset or rebase changed. `None` if they are unknown.
    imported_paths: Option<HashSet<RelPath>>,
}

impl HeadMoves {
    /// Reads how `HEAD` of the worktree at `root` has moved from `before` to `after` since the time `started`.
    pub fn read(root: &Path, before: Option<&str>, after: Option<&str>, started: f64) -> Self {
        let mut moves = Self { imported_paths: Some(HashSet::new()), ..Self::default() };
        let Some(after) = after.filter(|after| Some(*after) != before) else { return moves };
        let reflog = worktree::list_reflog_entries(root);
        let entries = select_entries_since(&reflog, before, started);
        for entry in entries.iter().filter(|entry| entry.action.starts_with("commit")) {
            let ReflogEntry { sha, ts, subject, .. } = entry;
            moves.commits.push(ObservedCommit { sha: sha.clone(), ts: *ts, subject: subject.clone() });
        }
        let is_reset = |entry: &&ReflogEntry| entry.action == "reset";
        moves.has_only_resets = entries.iter().any(is_reset)
            && entries.iter().all(|entry| is_reset(entry) || COMMIT_ACTIONS.contains(&entry.action.as_str()));
        moves.imported_paths = list_imported_ranges(&entries, before, after).and_then(|ranges| {
            let mut paths = HashSet::new();
            for (old, new) in ranges {
                paths.extend(
                    worktree::list_paths_between(root, old, new)?.iter().map(|path| encode_path(path)),
                );
            }
            Some(paths)
        });
        moves
    }

    pub fn may_have_imported(&self, path: &RelPath) -> bool {
        self.imported_paths.as_ref().is_none_or(|paths| paths.contains(path))
    }
}

/// Selects from `reflog`, which is newest first, the entries that follow the commit `before` since the time
/// `started`. Returns them oldest first.
fn select_entries_since<'a>(
    reflog: &'a [ReflogEntry],
    before: Option<&str>,
    started: f64,
) -> Vec<&'a ReflogEntry> {
    // The reflog counts whole seconds, so the oldest of these may precede the turn.
    let recent_count = reflog.iter().take_while(|entry| entry.ts >= started.floor()).count();
    let follows_before = |count: &usize| reflog.get(*count).map(|entry| entry.sha.as_str()) == before;
    let count = (0..=recent_count).rfind(follows_before).unwrap_or(0);
    reflog[..count].iter().rev().collect()
}

/// Lists the old and new commit of each move that made no commit. Consecutive moves, as in a rebase, are one.
/// Returns `None` if one has no old commit.
fn list_imported_ranges<'a>(
    entries: &[&'a ReflogEntry],
    before: Option<&'a str>,
    after: &'a str,
) -> Option<Vec<(&'a str, &'a str)>> {
    let is_commit = |entry: &ReflogEntry| COMMIT_ACTIONS.contains(&entry.action.as_str());
    let mut visited = Vec::from_iter(before);
    let mut ranges = Vec::new();
    for group in entries.chunk_by(|a, b| !is_commit(a) && !is_commit(b)) {
        let last = group[group.len() - 1];
        // Returning to a commit of the same turn brings in nothing new.
        if !is_commit(last) && !visited.contains(&last.sha.as_str()) {
            ranges.push((*visited.last()?, last.sha.as_str()));
        }
        visited.push(&last.sha);
    }
    // The reflog is disabled, or has been expired.
    if visited.last() != Some(&after) {
        ranges.push((*visited.last()?, after));
    }
    Some(ranges)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_moves_to_foreign_commits_are_imports() {
        // The reflog after commit `a`, oldest first, and the expected ranges.
        type Pairs<'a> = &'a [(&'a str, &'a str)];
        let cases: [(Pairs, Pairs); 5] = [
            (&[("commit", "b"), ("commit (amend)", "c")], &[]),
            (&[("checkout", "a"), ("commit", "b"), ("reset", "a"), ("commit", "c")], &[]),
            (&[("pull", "b"), ("commit", "c")], &[("a", "b")]),
            (&[("commit", "b"), ("rebase (start)", "x"), ("rebase (pick)", "c")], &[("b", "c")]),
            (&[], &[("a", "c")]),
        ];
        for (moves, expected) in cases {
            let all_moves = [&[("commit", "0"), ("commit", "a")], moves].concat();
            let to_entry = |(action, sha): &(&str, &str)| ReflogEntry {
                sha: sha.to_string(),
                ts: 9.0,
                action: action.to_string(),
                subject: String::new(),
            };
            let reflog: Vec<ReflogEntry> = all_moves.iter().rev().map(to_entry).collect();
            let entries = select_entries_since(&reflog, Some("a"), 9.5);
            assert_eq!(list_imported_ranges(&entries, Some("a"), "c").unwrap(), expected, "{moves:?}");
        }
    }
}
