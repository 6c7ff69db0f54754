//! Resolves a path that the user gave to the paths that sessions recorded.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::error::{ArchiveError, Result};
use crate::platform::repository;
use crate::util::foreign_path::{is_absolute, join_lexically};
use crate::util::project::{find_worktree_namespace, get_base_name, guess_repository_root, iter_ancestors};
use crate::views::Reader;

const MAX_SUGGESTIONS: usize = 5;
/// The minimum similarity, from 0 to 1, of a suggested file name.
const MIN_SIMILARITY: f64 = 0.5;

impl Reader {
    /// Resolves `input` against `cwd`. Returns the absolute path, and each recorded path of that file in any
    /// worktree.
    pub(super) fn resolve_recorded_paths(&self, input: &str, cwd: &Path) -> Result<(String, Vec<String>)> {
        let path = join_lexically(&cwd.to_string_lossy(), input);
        let resolved_path = resolve_symlinks(&path);
        let mut same_name_paths = self.index.list_workspace_paths(get_base_name(&path))?;
        if get_base_name(&resolved_path) != get_base_name(&path) {
            same_name_paths.extend(self.index.list_workspace_paths(get_base_name(&resolved_path))?);
        }
        let is_in_worktree = same_name_paths.iter().any(|path| guess_repository_root(path) != path);
        let branches = if is_in_worktree { self.index.list_worktree_branches()? } else { Vec::new() };
        let namespaces =
            branches.iter().filter_map(|(cwd, branch)| find_worktree_namespace(cwd, branch)).collect();
        let mut worktrees = WorktreeResolver { reader: self, roots: HashMap::new(), namespaces };
        let mut files = HashMap::<String, Vec<String>>::new();
        for recorded in same_name_paths {
            files.entry(worktrees.map_to_main_worktree(&recorded)?).or_default().push(recorded);
        }
        let mut recorded_paths = Vec::new();
        for candidate in [&path, &resolved_path] {
            recorded_paths
                .extend(files.remove(&worktrees.map_to_main_worktree(candidate)?).into_iter().flatten());
        }
        if !recorded_paths.is_empty() {
            return Ok((path, recorded_paths));
        }
        if Path::new(&path).is_dir() {
            return Err(ArchiveError::IsADirectory(path));
        }
        // In a repository a relative path means that repository's file, and never another's.
        let allows_suffix_match = !is_absolute(input)
            && !Path::new(&path).exists()
            && repository::find_repository_root(&cwd.to_string_lossy()).is_none();
        let suffix = format!("/{input}");
        files.retain(|_, recorded_paths| {
            allows_suffix_match
                && recorded_paths.iter().any(|recorded| recorded.replace('\\', "/").ends_with(&suffix))
        });
        let mut files = Vec::from_iter(files);
        files.sort();
        match files.len() {
            0 => Err(self.create_not_recorded_error(&path)?),
            1 => Ok(files.remove(0)),
            _ => {
                let candidates = files.into_iter().map(|(path, _)| path).take(4 * MAX_SUGGESTIONS).collect();
                Err(ArchiveError::Ambiguous { selector: input.into(), candidates })
            }
        }
    }

    /// Creates the error for a `path` that no session recorded, with the most similar recorded paths.
    fn create_not_recorded_error(&self, path: &str) -> Result<ArchiveError> {
        let similarity =
            |a: &str, b: &str| strsim::normalized_damerau_levenshtein(&a.to_lowercase(), &b.to_lowercase());
        let take_best = |mut scored: Vec<(f64, String)>| {
            scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
            scored.into_iter().take(MAX_SUGGESTIONS)
        };
        let names = self
            .index
            .list_workspace_file_names()?
            .into_iter()
            .map(|other| (similarity(&other, get_base_name(path)), other));
        let mut paths = Vec::new();
        for (score, other) in take_best(names.filter(|(score, _)| *score >= MIN_SIMILARITY).collect()) {
            let named = self.index.list_workspace_paths(&other)?;
            paths
                .extend(named.into_iter().map(|candidate| (score + similarity(&candidate, path), candidate)));
        }
        let suggestions = take_best(paths).map(|(_, candidate)| candidate).collect();
        Ok(ArchiveError::FileNotRecorded { path: path.into(), suggestions })
    }
}

/// Resolves the symlinks in the longest prefix of `path` that exists.
fn resolve_symlinks(path: &str) -> String {
    let resolve_prefix = |prefix: &str| {
        Some(format!("{}{}", Path::new(prefix).canonicalize().ok()?.to_str()?, &path[prefix.len()..]))
    };
    iter_ancestors(path).find_map(resolve_prefix).unwrap_or_else(|| path.into())
}

struct WorktreeResolver<'a> {
    reader: &'a Reader,
    /// Caches, for each examined directory, the repository of which it is a worktree.
    roots: HashMap<String, Option<String>>,
    /// The directories that group the worktrees whose names have a slash.
    namespaces: HashSet<&'a str>,
}

impl WorktreeResolver<'_> {
    /// Returns the path that `path` has in the main worktree of its repository.
    fn map_to_main_worktree(&mut self, path: &str) -> Result<String> {
        for directory in iter_ancestors(path).skip(1) {
            if !self.roots.contains_key(directory) {
                self.roots.insert(directory.into(), self.find_repository_of_worktree(directory)?);
            }
            if let Some(root) = &self.roots[directory] {
                return Ok(format!("{root}{}", &path[directory.len()..]));
            }
        }
        Ok(path.into())
    }

    /// If `directory` is the top of a worktree, returns its repository's root. Uses the file system if the
    /// directory exists, else the root that the log recorded, else a guess from the path.
    fn find_repository_of_worktree(&self, directory: &str) -> Result<Option<String>> {
        if Path::new(directory).is_dir() {
            let is_top = Path::new(directory).join(".git").exists();
            return Ok(if is_top { repository::find_repository_root(directory) } else { None });
        }
        let root = guess_repository_root(directory);
        let parent = iter_ancestors(directory).nth(1).unwrap_or("");
        let is_nested_top =
            self.namespaces.contains(parent) || parent.replace('\\', "/").ends_with("/.claude/worktrees");
        if !is_nested_top && root != directory && guess_repository_root(parent) == root && root != parent {
            return Ok(None);
        }
        let recorded_root = self.reader.index.find_observed_root(directory)?;
        let recorded_root = recorded_root
            .filter(|recorded_root| root != directory || !Path::new(directory).starts_with(recorded_root));
        if recorded_root.is_none() && root != directory {
            return Ok(Some(root.into()));
        }
        Ok(recorded_root)
    }
}
