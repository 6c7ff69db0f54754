//! Finds the git repository of a directory, without running git.

use std::io::Read;
use std::path::{Path, PathBuf};

use super::fs;
use crate::util::project::{guess_repository_root, is_home_or_root};

/// Returns the main working directory of the repository that contains `cwd`, or that contained it if `cwd`
/// was deleted.
pub fn find_repository_root(cwd: &str) -> Option<String> {
    let start = Path::new(if Path::new(cwd).is_dir() { cwd } else { guess_repository_root(cwd) });
    let worktree =
        start.ancestors().find(|directory| directory.is_absolute() && directory.join(".git").exists())?;
    let is_users_home = std::env::home_dir().is_some_and(|home| home == worktree);
    let is_home_or_root_dir = is_users_home || worktree.to_str().is_some_and(is_home_or_root);
    if worktree != start && is_home_or_root_dir {
        return None;
    }
    find_main_worktree(worktree).unwrap_or(worktree.into()).into_os_string().into_string().ok()
}

/// Returns the main working directory of the linked `worktree`, whose `.git` is a file that points to
/// `REPOSITORY/.git/worktrees/NAME`. Returns `None` for any other directory.
fn find_main_worktree(worktree: &Path) -> Option<PathBuf> {
    let link = std::io::read_to_string(fs::open(&worktree.join(".git")).ok()?.take(8192)).ok()?;
    let git_dir = worktree.join(link.strip_prefix("gitdir:")?.trim());
    let git_dir = git_dir.canonicalize().unwrap_or(git_dir);
    let common_dir = git_dir.parent().filter(|directory| directory.ends_with("worktrees"))?.parent()?;
    let name = common_dir.file_name()?.to_str()?;
    // A bare repository is `NAME.git`, or a hidden directory beside its worktrees.
    Some(if name.starts_with('.') {
        common_dir.parent()?.into()
    } else {
        common_dir.with_file_name(name.trim_end_matches(".git"))
    })
}
