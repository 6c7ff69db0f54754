//! Links commits to the conversations that made them, with the help of the repository where it is at hand.

use std::path::Path;

use serde::Serialize;

use super::blame::find_line_in_older;
use crate::analysis::commits::Commit;
use crate::error::Result;
use crate::index::commits::RecordedCommit;
use crate::index::filter::{Field, Filter};
use crate::index::selector::Target;
use crate::platform::git::{self, CommitInfo};
use crate::util::file_text::decode_text;
use crate::views::Reader;

/// A commit is authored when its command starts, and recorded when the command ends, after its hooks.
const MAX_COMMAND_SECONDS: f64 = 3600.0;
const ABBREVIATED_DIGITS: usize = 12;

/// The commit that last changed a line, and the session that made that commit.
#[derive(Clone, Debug, Serialize)]
pub struct LineCommit {
    pub sha: String,
    pub subject: String,
    pub ts: f64,
    pub host: String,
    pub session_id: Option<String>,
    pub conversation_id: Option<String>,
}

/// Whether `text` can be a commit's hash, abbreviated or not.
fn may_be_commit_hash(text: &str) -> bool {
    (4..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether `commit` is the one that was recorded with `subject` at `ts`.
fn is_same_commit(commit: &CommitInfo, subject: &str, ts: Option<f64>) -> bool {
    commit.subject == subject && ts.is_some_and(|ts| (ts - commit.author_ts).abs() <= MAX_COMMAND_SECONDS)
}

impl Reader {
    /// Finds the recorded commits that `sha` names. If none has that hash, asks the repository at `directory`
    /// for its subject and time, which also finds a quiet or a rebased commit.
    pub(crate) fn find_commits(&self, sha: &str, directory: &Path) -> Result<Vec<RecordedCommit>> {
        let sha = sha.to_ascii_lowercase();
        let recorded = if may_be_commit_hash(&sha) {
            self.index.find_commits_by_hash(&sha)?
        } else {
            return Ok(Vec::new());
        };
        if !recorded.is_empty() {
            return Ok(recorded);
        }
        let Some(commit) = git::read_commit(directory, &sha) else { return Ok(Vec::new()) };
        let mut candidates = self.index.find_commits_by_subject(&commit.subject)?;
        candidates.retain(|recorded| is_same_commit(&commit, &recorded.commit.subject, recorded.commit.ts));
        let get_distance =
            |recorded: &RecordedCommit| (recorded.commit.ts.unwrap_or(0.0) - commit.author_ts).abs();
        Ok(Vec::from_iter(candidates.into_iter().min_by(|a, b| get_distance(a).total_cmp(&get_distance(b)))))
    }

    /// Returns the conversation that made `recorded`, and the session that was running it.
    pub(crate) fn find_commit_maker(&self, recorded: &RecordedCommit) -> Result<Target> {
        let runs = self.index.list_session_starts(&recorded.host, &recorded.conversation_id)?;
        let run = runs.iter().rfind(|(_, created)| *created <= recorded.commit.ts).or(runs.first());
        Ok(Target {
            session: run.map(|(id, _)| id.clone()),
            ..Target::conversation(&recorded.host, &recorded.conversation_id)
        })
    }

    /// If `text` is the hash of a recorded commit, returns the search that finds where it was made: the hash as git
    /// printed it or else the subject as a phrase, and a filter for its conversation.
    pub(crate) fn translate_commit_query(&self, text: &str) -> Result<Option<(String, Filter)>> {
        // A shorter word, such as `added`, is more often a word.
        let commits = if text.len() >= 7 { self.find_commits(text, Path::new("."))? } else { Vec::new() };
        Ok(commits.into_iter().next().map(|RecordedCommit { commit, conversation_id, .. }| {
            let text = if commit.sha.is_empty() {
                format!("\"{}\"", commit.subject.replace('"', " "))
            } else {
                commit.sha
            };
            (text, Filter::is(Field::Conversation, &conversation_id))
        }))
    }

    /// Finds the commit that last changed the one-based `line` of the file at `path`, if a session made it.
    pub(crate) fn blame_line(&self, path: &Path, line: usize) -> Result<Option<LineCommit>> {
        let read_commit = || {
            let (directory, name) = (path.parent()?, path.file_name()?.to_str()?);
            let committed = git::read_committed_file(directory, name)?;
            let current = decode_text(&std::fs::read(path).ok()?);
            let line_index = line.checked_sub(1)?;
            let committed_index =
                find_line_in_older(&committed, &current, line_index, current.lines().nth(line_index)?)?;
            Some((
                git::read_commit(directory, &git::blame_line(directory, name, committed_index + 1)?)?,
                directory,
            ))
        };
        let Some((commit, directory)) = read_commit() else { return Ok(None) };
        let Some(recorded) = self.find_commits(&commit.sha, directory)?.into_iter().next() else {
            return Ok(None);
        };
        let Target { host, session, conversation } = self.find_commit_maker(&recorded)?;
        let CommitInfo { sha, author_ts, subject } = commit;
        Ok(Some(LineCommit {
            sha,
            subject,
            ts: author_ts,
            host,
            session_id: session,
            conversation_id: conversation,
        }))
    }
}

/// Fills in the missing hashes of `commits` from the repository at `directory`.
pub fn resolve_missing_hashes(commits: &mut [Commit], directory: &Path) {
    let times = commits.iter().filter(|commit| commit.sha.is_empty()).filter_map(|commit| commit.ts);
    let Some(first_ts) = times.reduce(f64::min) else { return };
    let log = git::list_commits_since(directory, first_ts - MAX_COMMAND_SECONDS);
    for commit in commits.iter_mut().filter(|commit| commit.sha.is_empty()) {
        let get_distance = |logged: &&CommitInfo| (commit.ts.unwrap_or(0.0) - logged.author_ts).abs();
        let candidates = log.iter().filter(|logged| is_same_commit(logged, &commit.subject, commit.ts));
        if let Some(logged) = candidates.min_by(|a, b| get_distance(a).total_cmp(&get_distance(b))) {
            commit.sha = logged.sha[..ABBREVIATED_DIGITS].into();
        }
    }
}
