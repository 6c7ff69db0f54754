//! Assigns each working directory to a project. The result depends only on the archive's files: the roots in
//! the log, the branches and remotes in transcripts, and the paths themselves.

use rusqlite::params;

use super::conversations::ConversationRow;
use super::{Index, IndexWriter};
use crate::error::Result;
use crate::util::project::{
    get_base_name, guess_repository_root, is_home_or_root, is_in_worktree_directory, iter_ancestors,
};

/// A working directory whose repository root is to be looked up on disk.
pub struct DirectoryRow {
    pub cwd: String,
    pub observed_root: Option<String>,
    /// The id of a session or a conversation that ran there.
    pub last_used_by: String,
}

impl Index {
    /// Lists the directories that were used since the last check, and with `include_rootless` also those with
    /// no observed repository root.
    pub fn list_directories_to_check(&self, host: &str, include_rootless: bool) -> Result<Vec<DirectoryRow>> {
        let condition =
            if include_rootless { "(NOT is_checked OR observed_root IS NULL)" } else { "NOT is_checked" };
        self.query_rows(
            &format!(
                "SELECT cwd, observed_root, last_used_by FROM directories WHERE host = ? AND {condition}"
            ),
            [host],
            |row| {
                Ok(DirectoryRow { cwd: row.get(0)?, observed_root: row.get(1)?, last_used_by: row.get(2)? })
            },
        )
    }

    /// Returns the root of the project of `cwd`, if a session or a conversation ran there.
    pub fn find_project_root(&self, host: &str, cwd: &str) -> Result<Option<String>> {
        self.query_value("SELECT root FROM directories WHERE host = ? AND cwd = ?", [host, cwd])
    }

    /// Returns the repository root of `cwd`. For a worktree whose path has only its repository's name, that is
    /// the root of a checkout with the same name and remote.
    fn infer_root(&self, host: &str, cwd: &str) -> Result<String> {
        let root = self.infer_root_from_ancestors(host, cwd)?;
        if is_in_worktree_directory(&root) {
            for directory in self.list_directories_with_same_remote(host, cwd)? {
                if !is_in_worktree_directory(&directory) {
                    let checkout = self.infer_root_from_ancestors(host, &directory)?;
                    if get_base_name(&checkout) == get_base_name(&root) {
                        return Ok(checkout);
                    }
                }
            }
        }
        Ok(root)
    }

    /// Lists the directories whose remote is that of `cwd`, sorted by path.
    fn list_directories_with_same_remote(&self, host: &str, cwd: &str) -> Result<Vec<String>> {
        self.query_column(
            "SELECT cwd FROM directories WHERE +host = ?1
               AND remote_key = (SELECT remote_key FROM directories WHERE host = ?1 AND cwd = ?2) ORDER BY cwd",
            [host, cwd],
        )
    }

    /// Returns the nearest observed repository root of `cwd`, else the outermost directory with a git branch,
    /// else a guess from the path.
    fn infer_root_from_ancestors(&self, host: &str, cwd: &str) -> Result<String> {
        /// No real path is deeper, and each level costs a lookup.
        const MAX_DEPTH: usize = 64;
        let mut root = guess_repository_root(cwd);
        let ancestors =
            iter_ancestors(root).take(MAX_DEPTH).take_while(|directory| !is_home_or_root(directory));
        for directory in std::iter::once(cwd).chain(ancestors) {
            let select = "SELECT observed_root, has_branch FROM directories WHERE host = ? AND cwd = ?";
            match self.query_rows(select, [host, directory], |row| row.try_into())?.pop() {
                Some((Some(observed_root), _)) => return Ok(observed_root),
                Some((None, true)) => root = guess_repository_root(directory),
                _ => {}
            }
        }
        Ok(root.into())
    }
}

impl IndexWriter<'_> {
    /// Records that the session or conversation `used_by` ran in `cwd`.
    pub(super) fn save_directory(&self, host: &str, cwd: &str, used_by: &str) -> Result<()> {
        let update = "UPDATE OR FAIL directories SET is_checked = is_checked AND last_used_by = ?3,
            last_used_by = ?3 WHERE host = ?1 AND cwd = ?2";
        if self.execute_and_count(update, [host, cwd, used_by])? > 0 {
            return Ok(());
        }
        self.execute(
            "INSERT OR FAIL INTO directories (host, cwd, last_used_by) VALUES (?, ?, ?)",
            [host, cwd, used_by],
        )?;
        self.update_project(host, cwd)
    }

    /// Saves the repository `root` that the log records for `cwd`.
    pub(super) fn save_observed_root(&self, host: &str, cwd: &str, root: &str, used_by: &str) -> Result<()> {
        self.save_directory(host, cwd, used_by)?;
        let update = "UPDATE OR FAIL directories SET observed_root = ?3 WHERE host = ?1 AND cwd = ?2
            AND observed_root IS NOT ?3";
        if self.execute_and_count(update, [host, cwd, root])? > 0 {
            self.update_projects_with_prefix(host, cwd)
        } else {
            Ok(())
        }
    }

    /// Records the cwd of a conversation that was just refreshed, whether it has a git branch, and the
    /// `remote_key` of its repository.
    pub(super) fn save_conversation_directory(
        &self,
        conversation: &ConversationRow,
        git_branch: Option<&str>,
        remote_key: Option<i64>,
    ) -> Result<()> {
        let ConversationRow { host, cwd: Some(cwd), id, .. } = conversation else { return Ok(()) };
        self.save_directory(host, cwd, id)?;
        // The largest key is kept, so that the order of indexing does not matter.
        let set_remote = "UPDATE OR FAIL directories SET remote_key = ?3 WHERE host = ?1 AND cwd = ?2
            AND coalesce(remote_key < ?3, 1)";
        if remote_key.is_some() && self.execute_and_count(set_remote, params![host, cwd, remote_key])? > 0 {
            self.update_project(host, cwd)?;
            self.update_worktree_projects(host, cwd)?;
        }
        let has_branch = !matches!(git_branch, None | Some("" | "HEAD"));
        let update = "UPDATE OR FAIL directories SET has_branch = ?3 WHERE host = ?1 AND cwd = ?2
            AND has_branch <> ?3 AND (?3 OR NOT EXISTS (SELECT 1 FROM all_conversations WHERE cwd = ?2
              AND +host = ?1 AND git_branch NOT IN ('', 'HEAD')))";
        if self.execute_and_count(update, params![host, cwd, has_branch])? > 0 {
            self.update_projects_with_prefix(host, cwd)
        } else {
            Ok(())
        }
    }

    pub fn mark_directories_checked(&self, host: &str) -> Result<()> {
        self.execute("UPDATE directories SET is_checked = 1 WHERE host = ? AND NOT is_checked", [host])
    }

    /// Updates the project of each directory that starts with `cwd`: itself, its subdirectories and its
    /// sibling worktrees.
    fn update_projects_with_prefix(&self, host: &str, cwd: &str) -> Result<()> {
        let select =
            "SELECT cwd FROM directories WHERE cwd >= ?2 AND cwd < ?2 || char(1114111) AND +host = ?1";
        for directory in self.query_column::<String>(select, [host, cwd])? {
            self.update_project(host, &directory)?;
            self.update_worktree_projects(host, &directory)?;
        }
        Ok(())
    }

    /// Updates the project of each worktree that has the same remote as the checkout `cwd`.
    fn update_worktree_projects(&self, host: &str, cwd: &str) -> Result<()> {
        if is_in_worktree_directory(cwd) {
            return Ok(());
        }
        for directory in self.list_directories_with_same_remote(host, cwd)? {
            if is_in_worktree_directory(&directory) {
                self.update_project(host, &directory)?;
            }
        }
        Ok(())
    }

    /// Recomputes the root and project of `cwd`.
    fn update_project(&self, host: &str, cwd: &str) -> Result<()> {
        let root = self.infer_root(host, cwd)?;
        let update =
            "UPDATE OR FAIL directories SET root = ?3, project = nullif(?4, '') WHERE host = ?1 AND cwd = ?2";
        self.execute(update, [host, cwd, &root, get_base_name(&root)])
    }
}
