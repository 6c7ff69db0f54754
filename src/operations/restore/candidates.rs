//! Selects among the histories of one file: the requested host's, other hosts', and the existing file's.

use std::collections::HashSet;
use std::io;

use crate::agents::registry::Agent;
use crate::storage::divergence::{BranchPoint, MessageHistory, read_messages};
use crate::storage::states::{FileState, RecoveryOptions, RestoreContent};
use crate::util::relative_path::RelPath;
use crate::util::text::format_count;

/// One history of a file.
pub struct Candidate {
    /// `None` for an existing file that no host has archived.
    pub host: Option<String>,
    /// Oldest first.
    pub versions: Vec<FileState>,
    /// Whether the last of `versions` is the existing file.
    pub has_existing_file: bool,
}

pub struct Selection {
    pub content: RestoreContent,
    /// The other host whose copy was selected because it continues the requested host's.
    pub newer_host: Option<String>,
    /// Whether the existing file has diverged from `content`.
    pub is_diverged: bool,
    pub notes: Vec<String>,
}

/// A candidate with its accidentally lost lines recovered.
struct RecoveredHistory<'a> {
    candidate: &'a Candidate,
    content: RestoreContent,
    branch_point: BranchPoint,
    /// The digests of the messages in `content`.
    present_digests: HashSet<i64>,
    /// `present_digests`, plus those of the messages that an edit removed.
    all_digests: HashSet<i64>,
}

impl Candidate {
    /// Adds the existing file as the latest version. It replaces the archived copy if it only extends that.
    pub fn add_existing_file(&mut self, existing: &FileState) {
        self.versions.pop_if(|latest| existing.starts_with(latest));
        self.versions.push(existing.clone());
        self.has_existing_file = true;
    }

    fn describe(&self) -> String {
        match &self.host {
            Some(host) => format!("host `{host}`"),
            None => "the existing file".into(),
        }
    }
}

/// Returns the most complete history that continues `candidates[0]`, which is the requested host's.
pub fn select_history(
    candidates: &[Candidate],
    path: &RelPath,
    options: RecoveryOptions,
) -> io::Result<Selection> {
    let requested_versions = &candidates[0].versions;
    let mut all_versions = candidates.iter().flat_map(|candidate| &candidate.versions);
    if !path.classify().has_messages()
        || all_versions.all(|version| version.hash == requested_versions[0].hash)
    {
        // An existing file with the same hash is usable even if the archived copy is damaged.
        let source =
            candidates.iter().find(|candidate| candidate.has_existing_file).unwrap_or(&candidates[0]);
        let content = RestoreContent::recover_from_states(source.versions.clone(), path, options)?;
        let notes = describe_omissions(&content, path, source);
        return Ok(Selection { content, newer_host: None, is_diverged: false, notes });
    }

    let histories = candidates
        .iter()
        .map(|candidate| read_history(path.agent(), candidate))
        .collect::<io::Result<Vec<_>>>()?;
    let recover_candidate = |index: usize| {
        let mut other_hosts: Vec<&MessageHistory> = histories.iter().collect();
        other_hosts.remove(index);
        let branch_point = histories[index].find_branch_point(&other_hosts);
        recover_history(&candidates[index], &histories[index], branch_point, path, options)
    };
    let mut best = recover_candidate(0)?;
    let mut notes = Vec::new();
    let mut is_diverged = false;
    let mut other_indexes = Vec::from_iter(1..candidates.len());
    other_indexes.sort_by_key(|index| !candidates[*index].has_existing_file);
    for index in other_indexes {
        let other = match recover_candidate(index) {
            Ok(other) => other,
            Err(error) => {
                notes.push(format!("{path}: ignored the copy of {}: {error}", candidates[index].describe()));
                continue;
            }
        };
        let only_in_best = best.present_digests.difference(&other.all_digests).count();
        let only_in_other = other.present_digests.difference(&best.all_digests).count();
        if only_in_best > 0 && only_in_other > 0 {
            is_diverged |= other.candidate.has_existing_file;
            notes.push(format!(
                "{path} has diverged: {} has {} of its own, and {} has {only_in_other}; the two histories are not joined",
                best.candidate.describe(),
                format_count(only_in_best, "message"),
                other.candidate.describe(),
            ));
        } else if only_in_other > 0
            || other.candidate.has_existing_file && other.present_digests.is_superset(&best.present_digests)
        {
            if only_in_other > 0 {
                let source = other.candidate.describe();
                let messages = format_count(only_in_other, "more message");
                notes.push(format!("{path}: using {source}, which has the same history and {messages}"));
            }
            best = other;
        }
    }
    if let Some(index) = best.branch_point.replaced_index {
        notes.push(format!(
            "{path} has diverged from version {} of {}; the two histories are not joined",
            index + 1,
            best.candidate.describe()
        ));
    }
    notes.extend(describe_omissions(&best.content, path, best.candidate));
    let newer_host = best.candidate.host.clone().filter(|host| candidates[0].host.as_ref() != Some(host));
    Ok(Selection { content: best.content, newer_host, is_diverged, notes })
}

/// Reads the messages of each version of `candidate`.
fn read_history(agent: Agent, candidate: &Candidate) -> io::Result<MessageHistory> {
    let mut history = MessageHistory::default();
    for version in &candidate.versions {
        history.add_version(read_messages(agent, version.read_until_error())?);
    }
    Ok(history)
}

/// Merges the versions of `candidate` from `branch_point` on into one content.
fn recover_history<'a>(
    candidate: &'a Candidate,
    history: &MessageHistory,
    branch_point: BranchPoint,
    path: &RelPath,
    options: RecoveryOptions,
) -> io::Result<RecoveredHistory<'a>> {
    let first_index = branch_point.first_index;
    let content = RestoreContent::recover_from_states(
        candidate.versions.clone(),
        path,
        RecoveryOptions { first_index, ..options },
    )?;
    let present_digests =
        read_messages(path.agent(), content.open_stream())?.iter().map(|message| message.digest).collect();
    let all_digests =
        history.versions[first_index..].iter().flatten().map(|message| message.digest).collect();
    Ok(RecoveredHistory { candidate, content, branch_point, present_digests, all_digests })
}

/// Returns a note for each version of `source` that has entries which `content` omits as deliberately
/// removed.
fn describe_omissions(content: &RestoreContent, path: &RelPath, source: &Candidate) -> Vec<String> {
    let mut notes = Vec::new();
    for omission in &content.omissions {
        let (number, entry_count) = (omission.version_index + 1, omission.entry_count);
        let entries = if entry_count == 1 { "entry" } else { "entries" };
        notes.push(format!(
            "{path}: version {number} of {} has {entry_count} more {entries}; the removal counts as an edit and is not undone",
            source.describe()
        ));
    }
    notes
}
