//! Finds the current working directory of a conversation.

use std::path::{Path, PathBuf};

use super::Reader;
use crate::agents::registry::Agent;
use crate::error::{ArchiveError, Result};
use crate::index::conversations::ConversationRow;
use crate::index::progress::ConversationProgress;
use crate::platform::fs;
use crate::storage::host_dir::LOCAL_HOST;
use crate::util::project::{get_base_name, guess_repository_root, is_home_or_root, iter_ancestors};
use crate::util::text::quote_shell_path;

/// The directory to resume in.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkingDirectory {
    pub directory: PathBuf,
    pub reason: DirectoryReason,
}

/// Why a directory was selected. Each `String` is the recorded directory that it replaces.
#[derive(Clone, Debug, PartialEq)]
pub enum DirectoryReason {
    Started,
    Moved,
    WorktreeGone(String),
    /// The last directory no longer exists and no move to it was recorded, so the initial one is used.
    BackAtStart(String),
    OtherHome(String),
    Chosen,
    /// No suitable directory exists. This is the last recorded one.
    Missing,
}

impl WorkingDirectory {
    /// Whether this directory replaces the one that the user would expect.
    pub fn is_fallback(&self) -> bool {
        matches!(
            self.reason,
            DirectoryReason::WorktreeGone(_)
                | DirectoryReason::BackAtStart(_)
                | DirectoryReason::OtherHome(_)
        )
    }

    /// Returns a phrase that explains the choice, to print after the directory's path.
    pub fn describe_reason(&self) -> String {
        match &self.reason {
            DirectoryReason::Started => "the directory that it started in".into(),
            DirectoryReason::Moved => "the directory that it last moved to".into(),
            DirectoryReason::WorktreeGone(worktree) => format!(
                "the repository, since its worktree {} no longer exists; check which branch is checked out",
                quote_shell_path(worktree)
            ),
            DirectoryReason::BackAtStart(missing) => {
                format!(
                    "the directory that it started in, since {} no longer exists",
                    quote_shell_path(missing)
                )
            }
            DirectoryReason::OtherHome(recorded_path) => {
                format!("which is {} under this home", quote_shell_path(recorded_path))
            }
            DirectoryReason::Chosen => "as given by --in".into(),
            DirectoryReason::Missing => "which is missing".into(),
        }
    }
}

impl Reader {
    /// Returns `requested`, or else the current working directory of `conversation`. Fails if it does not
    /// exist.
    pub(crate) fn choose_resume_directory(
        &self,
        conversation: &ConversationRow,
        requested: Option<&Path>,
    ) -> Result<WorkingDirectory> {
        match requested.map(fs::resolve_path) {
            Some(directory) if directory.is_dir() => {
                Ok(WorkingDirectory { directory, reason: DirectoryReason::Chosen })
            }
            Some(directory) => Err(ArchiveError::NotADirectory {
                suggestions: find_similar_directories(&directory),
                path: directory,
            }),
            None => match self.find_working_directory(conversation)? {
                Some(WorkingDirectory { directory, reason: DirectoryReason::Missing }) => {
                    Err(ArchiveError::MissingWorkingDirectory {
                        suggestions: find_similar_directories(&directory),
                        path: directory,
                    })
                }
                Some(working_directory) => Ok(working_directory),
                None => Err(ArchiveError::UnknownWorkingDirectory),
            },
        }
    }

    /// Finds the current working directory of `conversation` on this machine, or a fallback if it no longer
    /// exists. Returns `None` if no directory is recorded.
    pub(crate) fn find_working_directory(
        &self,
        conversation: &ConversationRow,
    ) -> Result<Option<WorkingDirectory>> {
        let progress = self.index.load_progress(conversation)?;
        let runs = self.index.list_sessions_for_conversation(&conversation.host, &conversation.id)?;
        let mut candidates = Vec::from_iter(progress.last_move.as_ref().map(|moved| moved.to.as_str()));
        candidates.extend(find_project_directory(conversation, &progress));
        let resumed_in = runs.iter().rev().filter_map(|(_, run)| run.cwd.as_deref());
        candidates.extend(
            resumed_in
                .filter(|cwd| self.find_local_directory(&conversation.host, cwd).is_some())
                .chain(conversation.cwd.as_deref()),
        );
        let Some(last) = select_latest_directory(&candidates, &progress.directories) else { return Ok(None) };
        let select = |directory, why| Ok(Some(WorkingDirectory { directory, reason: why }));
        let get_reason = |directory| {
            if conversation.cwd.as_deref() == Some(directory) {
                DirectoryReason::Started
            } else {
                DirectoryReason::Moved
            }
        };
        if let Some(directory) = self.find_local_directory(&conversation.host, last) {
            if directory != Path::new(last) {
                return select(directory, DirectoryReason::OtherHome(last.into()));
            }
            // Claude Code moves back to the repository as it removes the worktree that it started in.
            let start =
                conversation.cwd.as_deref().filter(|start| *start != last && !Path::new(start).exists());
            let worktree = start.filter(|start| guess_repository_root(start) == last);
            return select(
                directory,
                worktree.map_or(get_reason(last), |missing| DirectoryReason::WorktreeGone(missing.into())),
            );
        }
        if let Some(directory) = self.find_worktree_repository(&conversation.host, last, &progress)? {
            return select(directory, DirectoryReason::WorktreeGone(last.into()));
        }
        // The conversation may have been resumed in a renamed directory by a run that was not recorded.
        let latest = progress
            .directories
            .last()
            .filter(|latest| !candidates.iter().any(|candidate| is_within(latest, candidate)));
        let ancestors = progress
            .directories
            .iter()
            .filter(|directory| latest.is_some_and(|latest| is_within(latest, directory)));
        match ancestors
            .min_by_key(|directory| directory.len())
            .filter(|directory| is_directory(directory) && !is_home_or_root(directory))
        {
            Some(renamed) => select(renamed.into(), DirectoryReason::Moved),
            None if let Some(start) = conversation
                .cwd
                .as_ref()
                .filter(|start| progress.last_move.is_none() && is_directory(start)) =>
            {
                select(start.into(), DirectoryReason::BackAtStart(last.into()))
            }
            None => select(last.into(), DirectoryReason::Missing),
        }
    }

    /// For a conversation from another home directory, returns the recorded name of its project directory and
    /// the name that the agent's picker uses on this machine.
    pub(crate) fn map_project_to_local_home(
        &self,
        conversation: &ConversationRow,
    ) -> Result<Option<[String; 2]>> {
        let progress = self.index.load_progress(conversation)?;
        let Some(recorded_path) =
            find_project_directory(conversation, &progress).or(conversation.cwd.as_deref())
        else {
            return Ok(None);
        };
        // The project need not have been cloned yet, if the archive itself names its former home.
        let expected = || rebase_onto_local_home(recorded_path, self.get_former_home(&conversation.host)?);
        let local_path = self
            .find_local_directory(&conversation.host, recorded_path)
            .or_else(expected)
            .filter(|local_path| local_path != Path::new(recorded_path));
        let get_name = |cwd: &str| conversation.agent.restorer().get_project_name(cwd);
        Ok(local_path.and_then(|local_path| {
            Some([get_name(recorded_path)?, get_name(&fs::resolve_path(&local_path).to_string_lossy())?])
        }))
    }

    /// Finds the recorded `directory` on this machine: at the same path, or at the same path relative to the
    /// local home directory.
    fn find_local_directory(&self, host: &str, directory: &str) -> Option<PathBuf> {
        let homes = self.get_former_home(host).into_iter().chain(guess_home_directory(directory));
        let local_path = homes
            .filter_map(|home| rebase_onto_local_home(directory, home))
            .find(|local_path| local_path.is_dir());
        let same_path = is_directory(directory).then(|| directory.into());
        if self.state.get_host_dir(host).is_on_this_machine() {
            same_path.or(local_path)
        } else {
            local_path.or(same_path)
        }
    }

    /// Returns the home directory under which the archive was created, if it is bound to another machine or
    /// other directories.
    fn get_former_home(&self, host: &str) -> Option<&str> {
        let origin = self
            .state
            .origin
            .as_ref()
            .filter(|_| host == LOCAL_HOST && self.state.describe_ownership_mismatch().is_some())?;
        origin
            .claude_dir
            .parent()
            .filter(|_| origin.claude_dir.ends_with(Agent::default().profile().default_directory))?
            .to_str()
    }

    /// If `directory` was a worktree, finds its repository on this machine.
    fn find_worktree_repository(
        &self,
        host: &str,
        directory: &str,
        progress: &ConversationProgress,
    ) -> Result<Option<PathBuf>> {
        let entered = progress.last_move.as_ref().filter(|moved| moved.to == directory);
        if let Some(repository) =
            entered.and_then(|moved| self.find_local_directory(host, moved.worktree_of.as_ref()?))
        {
            return Ok(Some(repository));
        }
        // A plain subdirectory has a root too, but is no worktree.
        let recorded_root =
            self.index.find_observed_root(directory)?.filter(|root| !is_within(directory, root));
        let project_root =
            self.index.find_project_root(host, directory)?.filter(|root| !is_within(directory, root));
        let root =
            recorded_root.as_deref().or(project_root.as_deref()).unwrap_or(guess_repository_root(directory));
        let is_inside = directory.strip_prefix(root).is_some_and(|rest| rest.starts_with("/."));
        Ok(self.find_local_directory(host, root).filter(|root| is_inside || root.join(".git").exists()))
    }
}

/// Finds the recorded directory after which the transcript's project directory is named.
fn find_project_directory<'a>(
    conversation: &'a ConversationRow,
    progress: &'a ConversationProgress,
) -> Option<&'a str> {
    let (project, _) = conversation.path.as_ref()?.split_project()?;
    let recorded = progress.directories.iter().rev().chain(&conversation.cwd);
    recorded.flat_map(|cwd| iter_ancestors(cwd).take(64)).find(|directory| {
        conversation.agent.restorer().get_project_name(directory).is_some_and(|name| name == project)
    })
}

/// Returns the one of `candidates` that contains the latest of `cwds`, or else the first. `candidates` are
/// ordered by reliability.
fn select_latest_directory<'a>(candidates: &[&'a str], cwds: &[String]) -> Option<&'a str> {
    let containing =
        cwds.iter().rev().find_map(|cwd| candidates.iter().find(|directory| is_within(cwd, directory)));
    containing.or(candidates.first()).copied()
}

fn is_within(path: &str, directory: &str) -> bool {
    iter_ancestors(path).any(|ancestor| ancestor == directory)
}

fn is_directory(path: &str) -> bool {
    Path::new(path).is_dir()
}

/// Returns the ancestor of `path` that looks like a user's home directory.
fn guess_home_directory(path: &str) -> Option<&str> {
    let is_user_home = |directory: &&str| {
        is_home_or_root(directory) && directory.len() > "C:/".len() && *directory != "/tmp"
    };
    iter_ancestors(path).filter(is_user_home).last()
}

/// Replaces the prefix `old_home` of `path` with the local home directory.
fn rebase_onto_local_home(path: &str, old_home: &str) -> Option<PathBuf> {
    let rest = path.strip_prefix(old_home).filter(|_| is_within(path, old_home))?;
    let names = rest.split(['/', '\\']).filter(|name| !name.is_empty());
    Some(names.fold(std::env::home_dir()?, |directory, name| directory.join(name)))
}

/// Returns up to three existing directories whose paths are similar to `missing`, quoted for a shell.
fn find_similar_directories(missing: &Path) -> Vec<String> {
    const MIN_SIMILARITY: f64 = 0.6;
    let Some(first_missing) = missing.ancestors().take_while(|directory| !directory.is_dir()).last() else {
        return Vec::new();
    };
    let missing_name = get_base_name(&first_missing.to_string_lossy()).to_lowercase();
    let siblings = fs::iter_dir_entries(fs::get_parent_dir(first_missing));
    let score_entry = |entry: std::fs::DirEntry| {
        (
            strsim::jaro_winkler(&missing_name, &entry.file_name().to_string_lossy().to_lowercase()),
            entry.path(),
        )
    };
    let mut scored: Vec<_> =
        siblings.map(score_entry).filter(|(score, path)| *score >= MIN_SIMILARITY && path.is_dir()).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    let rest = missing.strip_prefix(first_missing).unwrap_or(missing);
    // `/usr` is similar to `/Users`, but is not a plausible working directory.
    let is_at_top = first_missing.parent() == Some(Path::new("/")) && first_missing != missing;
    let suggestions = scored.into_iter().filter_map(|(_, directory)| {
        let deeper: PathBuf = directory.join(rest).components().collect();
        let similar = if deeper.is_dir() {
            deeper
        } else if is_at_top {
            return None;
        } else {
            directory
        };
        Some(quote_shell_path(&similar.to_string_lossy()))
    });
    suggestions.take(3).collect()
}
