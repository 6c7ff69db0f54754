//! Reads a repository with the user's `git`. Nothing here writes to it, fetches, or runs a program that its
//! configuration names.

pub mod worktree;

use std::path::Path;
use std::process::{Command, Stdio};

/// The identity of a commit that survives a rebase, and its current hash.
pub struct CommitInfo {
    pub sha: String,
    pub author_ts: f64,
    pub subject: String,
}

const LOG_OPTIONS: [&str; 3] = ["log", "--no-show-signature", "--format=%H %at %s"];

/// Builds the command that runs git in `directory`, with no input and no error output.
fn build_command(directory: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new("git");
    command.arg("-C").arg(directory);
    command.args(["--no-pager", "--no-replace-objects", "--literal-pathspecs", "-c", "core.fsmonitor=false"]);
    for variable in ["GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"] {
        command.env_remove(variable);
    }
    // An empty list of protocols overrides the configuration, and stops a lazy fetch before git 2.45 too.
    command.env("GIT_OPTIONAL_LOCKS", "0").env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "");
    command.args(arguments).stdin(Stdio::null()).stderr(Stdio::null());
    command
}

/// Runs git in `directory`. Returns `None` if it is missing or fails, as outside a repository.
fn read_output(directory: &Path, arguments: &[&str]) -> Option<Vec<u8>> {
    let output = build_command(directory, arguments).output().ok()?;
    output.status.success().then_some(output.stdout)
}

/// Like [`read_output`], for text.
fn run_git(directory: &Path, arguments: &[&str]) -> Option<String> {
    Some(String::from_utf8_lossy(&read_output(directory, arguments)?).into())
}

fn parse_log_line(line: &str) -> Option<CommitInfo> {
    let (sha, rest) = line.split_once(' ')?;
    let (author_ts, subject) = rest.split_once(' ')?;
    Some(CommitInfo { sha: sha.into(), author_ts: author_ts.parse().ok()?, subject: subject.into() })
}

/// Reads the commit whose hash starts with the hexadecimal digits `sha`.
pub fn read_commit(directory: &Path, sha: &str) -> Option<CommitInfo> {
    let log = run_git(directory, &[&LOG_OPTIONS[..], &["-1", "--end-of-options", sha, "--"]].concat())?;
    parse_log_line(log.lines().next()?).filter(|commit| commit.sha.starts_with(sha))
}

/// Lists the commits of every branch that were committed at or after `since`.
pub fn list_commits_since(directory: &Path, since: f64) -> Vec<CommitInfo> {
    let since = format!("--max-age={}", since as i64);
    let log = run_git(directory, &[&LOG_OPTIONS[..], &["--branches", "--remotes", &since]].concat());
    log.unwrap_or_default().lines().filter_map(parse_log_line).collect()
}

/// Reads the file `name` of `directory` as `HEAD` has it.
pub fn read_committed_file(directory: &Path, name: &str) -> Option<String> {
    run_git(directory, &["cat-file", "blob", &format!("HEAD:./{name}")])
}

/// Returns the hash of the commit that last changed the one-based `line` of `name` in `HEAD`. Blaming the file on
/// disk would run the repository's filters.
pub fn blame_line(directory: &Path, name: &str, line: usize) -> Option<String> {
    let range = format!("-L{line},{line}");
    let blame = run_git(directory, &["blame", "--porcelain", "--no-textconv", &range, "HEAD", "--", name])?;
    Some(blame.split(' ').next()?.into())
}
