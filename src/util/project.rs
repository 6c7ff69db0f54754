//! Infers a directory's repository from its path alone. Paths may come from Windows.

const SEPARATORS: [char; 2] = ['/', '\\'];

/// Returns the last component of `path`.
pub fn get_base_name(path: &str) -> &str {
    path.trim_end_matches(SEPARATORS).rsplit(SEPARATORS).next().unwrap_or("")
}

/// Iterates over `path` and its parent directories, innermost first.
pub fn iter_ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::once(path).chain(path.rmatch_indices(SEPARATORS).map(|(index, _)| &path[..index]))
}

/// Whether `path` is a home directory, `/tmp` or a file system root. Even if git tracks it, each directory in
/// it is a separate project.
pub fn is_home_or_root(path: &str) -> bool {
    let components =
        path.split(SEPARATORS).filter(|component| !component.is_empty() && !component.ends_with(':'));
    matches!(components.collect::<Vec<_>>()[..], [] | ["root" | "tmp"] | [.., "home" | "Users", _])
}

/// Returns the repository of `cwd` if `cwd` is in a conventional worktree location, and otherwise `cwd`.
pub fn guess_repository_root(cwd: &str) -> &str {
    let cwd = cwd.trim_end_matches(SEPARATORS);
    let mut directories: Vec<&str> = iter_ancestors(cwd).collect();
    directories.reverse();
    (2..directories.len()).find_map(|index| find_worktree_repository(&directories, index - 1)).unwrap_or(cwd)
}

/// Whether `path` is in a directory of worktrees.
pub fn is_in_worktree_directory(path: &str) -> bool {
    path.trim_end_matches(SEPARATORS).rsplit(SEPARATORS).skip(1).any(|name| name.ends_with("worktrees"))
}

/// If `cwd` is in a worktree that is named after `branch`, and that name has a slash, returns the worktree's parent:
/// `/shop/.worktrees/ann` for the branch `ann/fix`.
pub fn find_worktree_namespace<'a>(cwd: &'a str, branch: &str) -> Option<&'a str> {
    // Claude Code adds this prefix to a worktree's name.
    let name = branch.trim_prefix("worktree-");
    let is_named_worktree = |directory: &&str| {
        let directory = directory.replace('\\', "/");
        directory.strip_suffix(name).is_some_and(|parent| parent.ends_with("trees/"))
    };
    let worktree = iter_ancestors(cwd).find(is_named_worktree).filter(|_| name.contains('/'))?;
    iter_ancestors(worktree).nth(1)
}

/// If `directories[index]` is a conventional parent of worktrees, returns the repository that they belong to.
/// `directories` lists the ancestors of one path, outermost first.
fn find_worktree_repository<'a>(directories: &[&'a str], index: usize) -> Option<&'a str> {
    let (directory, parent, child) = (directories[index], directories[index - 1], directories[index + 1]);
    let in_tool_directory = index >= 2 && get_base_name(parent).starts_with('.');
    // Worktrees inside a repository belong to it. In a home directory, they are grouped by repository.
    let choose_repository = |owner: &'a str| if is_home_or_root(owner) { child } else { owner };
    match get_base_name(directory) {
        // Codex inserts a randomly named directory before the repository's name.
        "worktrees" if get_base_name(parent) == ".codex" => directories.get(index + 2).copied(),
        "worktrees" if in_tool_directory => Some(choose_repository(directories[index - 2])),
        ".worktrees" | ".trees" | ".claude-worktrees" => Some(choose_repository(parent)),
        "worktrees" if is_home_or_root(parent) => Some(child),
        "workspaces" if get_base_name(parent) == "conductor" => Some(child),
        _ => ["-worktrees", ".worktrees", "_worktrees"]
            .iter()
            .find_map(|suffix| directory.strip_suffix(suffix)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conventional_worktree_path_resolves_to_its_repository() {
        for cwd in [
            "/work/shop",
            "/work/shop/",
            "/shop/.claude/worktrees/fix",
            "/work/shop/.claude/worktrees/fix/src",
            "/work/shop/.worktrees/ann/fix/.claude/worktrees/agent-1",
            "/work/shop-worktrees/fix",
            "/work/shop.worktrees/fix",
            "/Users/ann/worktrees/shop/fix",
            "/home/ann/.cursor/worktrees/shop/abc",
            "/home/ann/.claude-worktrees/shop/fix",
            "/home/ann/.codex/worktrees/1f2e/shop",
            "/Users/ann/conductor/workspaces/shop/oslo",
            r"C:\Users\ann\shop",
            r"C:\Users\ann\shop\.claude\worktrees\fix",
        ] {
            assert_eq!(get_base_name(guess_repository_root(cwd)), "shop", "{cwd}");
        }
        for cwd in ["", "/work/git-worktrees", "/work/code/worktrees/fix"] {
            assert_eq!(guess_repository_root(cwd), cwd);
        }
    }
}
