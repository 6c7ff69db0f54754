//! The plumbing that a snapshot needs. None of it compares a file with the index, which would run filters.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Stdio};

use super::{build_command, read_output, run_git};
use crate::platform::fs::FileMetadata;

/// With `ls-files --debug`, each path is followed by this many lines of cached metadata.
const DEBUG_LINE_COUNT: usize = 5;
const MAX_REFLOG_ENTRIES: &str = "--max-count=2000";

pub struct Repository {
    pub root: PathBuf,
    pub git_dir: PathBuf,
    /// `None` before the first commit.
    pub head: Option<String>,
}

pub struct IndexEntry {
    pub path: Vec<u8>,
    pub object_id: String,
    pub is_submodule: bool,
    /// The file's metadata when git last found it to match the object. All zero for an unmerged entry.
    pub metadata: FileMetadata,
}

pub struct ReflogEntry {
    pub sha: String,
    pub ts: f64,
    /// The text before the first colon, such as `commit (amend)` or `checkout`.
    pub action: String,
    pub subject: String,
}

/// Describes the repository that git finds from `directory`.
pub fn read_repository(directory: &Path) -> Option<Repository> {
    let arguments = ["rev-parse", "--show-toplevel", "--absolute-git-dir", "--verify", "--quiet", "HEAD"];
    // Without a commit, git prints the directories and then fails.
    let output = build_command(directory, &arguments).output().ok()?.stdout;
    let mut lines =
        output.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).map(OsStr::from_bytes);
    Some(Repository {
        root: lines.next()?.into(),
        git_dir: lines.next()?.into(),
        head: lines.next().and_then(OsStr::to_str).map(Into::into),
    })
}

pub fn list_index_entries(root: &Path) -> Option<Vec<IndexEntry>> {
    parse_index_entries(&read_output(root, &["ls-files", "-z", "--stage", "--debug"])?)
}

/// Parses `ls-files -z --stage --debug`. Git does not promise the format of `--debug`, so metadata that cannot be
/// parsed is zero, which matches no file.
fn parse_index_entries(mut output: &[u8]) -> Option<Vec<IndexEntry>> {
    let mut entries = Vec::new();
    while !output.is_empty() {
        let header = output.split_off(..memchr::memchr(0, output)? + 1)?;
        let (fields, path) = header[..header.len() - 1].split_at(memchr::memchr(b'\t', header)? + 1);
        let mut fields = str::from_utf8(fields).ok()?.split_ascii_whitespace();
        let (mode, object_id, stage) = (fields.next()?, fields.next()?, fields.next()?);
        let mut lines = Vec::with_capacity(DEBUG_LINE_COUNT);
        while output.starts_with(b" ") {
            lines.push(str::from_utf8(output.split_off(..memchr::memchr(b'\n', output)? + 1)?).ok()?);
        }
        entries.push(IndexEntry {
            path: path.into(),
            object_id: object_id.into(),
            is_submodule: mode == "160000",
            metadata: parse_cached_metadata(&lines).filter(|_| stage == "0").unwrap_or_default(),
        });
    }
    Some(entries)
}

fn parse_cached_metadata(lines: &[&str]) -> Option<FileMetadata> {
    let find_value =
        |label| lines.iter().find_map(|line| line.strip_prefix(label))?.split_ascii_whitespace().next();
    let parse_time = |label| {
        let (seconds, nanoseconds) = find_value(label)?.split_once(':')?;
        Some(
            i64::from(seconds.parse::<u32>().ok()?) * 1_000_000_000
                + i64::from(nanoseconds.parse::<u32>().ok()?),
        )
    };
    Some(FileMetadata {
        len: find_value("  size:")?.parse().ok()?,
        mtime_ns: parse_time("  mtime:")?,
        ctime_ns: parse_time("  ctime:")?,
    })
}

/// Runs git in `root`, and splits its output at NUL bytes.
fn list_paths(root: &Path, arguments: &[&str]) -> Option<Vec<Vec<u8>>> {
    let output = read_output(root, arguments)?;
    Some(output.split(|byte| *byte == 0).filter(|path| !path.is_empty()).map(Vec::from).collect())
}

/// Lists the untracked files that are not ignored. A nested repository is one path that ends in `/`.
pub fn list_untracked_paths(root: &Path) -> Option<Vec<Vec<u8>>> {
    list_paths(root, &["ls-files", "-z", "--others", "--exclude-standard"])
}

/// Lists the ignored files. A directory that has no other file is one path that ends in `/`.
pub fn list_ignored_paths(root: &Path) -> Option<Vec<Vec<u8>>> {
    list_paths(root, &["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"])
}

/// Lists the paths in which the index differs from `HEAD`. Returns `None` if there is no commit.
pub fn list_staged_paths(root: &Path) -> Option<Vec<Vec<u8>>> {
    list_paths(root, &["diff-index", "-z", "--cached", "--name-only", "--ignore-submodules", "HEAD", "--"])
}

/// Lists the paths in which the commits `old` and `new` differ.
pub fn list_paths_between(root: &Path, old: &str, new: &str) -> Option<Vec<Vec<u8>>> {
    list_paths(root, &["diff-tree", "-z", "-r", "--name-only", "--ignore-submodules", old, new, "--"])
}

/// Lists the latest entries in the reflog of `HEAD`, newest first.
pub fn list_reflog_entries(root: &Path) -> Vec<ReflogEntry> {
    let format = "--format=%H%x00%gd%x00%gs%x00%s";
    let arguments =
        ["log", "--no-show-signature", "-g", "--date=unix", format, MAX_REFLOG_ENTRIES, "HEAD", "--"];
    let parse_line = |line: &str| {
        let mut fields = line.split('\0');
        Some(ReflogEntry {
            sha: fields.next()?.into(),
            ts: fields.next()?.rsplit_once('{')?.1.strip_suffix('}')?.parse().ok()?,
            action: fields.next()?.split(':').next()?.into(),
            subject: fields.next()?.into(),
        })
    };
    run_git(root, &arguments).unwrap_or_default().lines().filter_map(parse_line).collect()
}

/// Selects those of `paths` whose attributes make git convert more than their line endings.
pub fn select_filtered_paths(root: &Path, paths: &[&[u8]]) -> Option<HashSet<Vec<u8>>> {
    let arguments = ["check-attr", "-z", "--stdin", "filter", "ident", "working-tree-encoding"];
    let mut child =
        build_command(root, &arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
    let mut stdin = child.stdin.take()?;
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(&paths.join(&0)));
        child.wait_with_output().ok().filter(|output| output.status.success())
    })?;
    let fields: Vec<&[u8]> = output.stdout.split(|byte| *byte == 0).collect();
    let attributes = fields.as_chunks().0.iter();
    let set_attributes = attributes.filter(|[_, _, value]| !matches!(*value, b"unspecified" | b"unset"));
    Some(set_attributes.map(|[path, _, _]| path.to_vec()).collect())
}

/// Reads objects through one `git cat-file --batch`.
pub struct ObjectReader {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl ObjectReader {
    pub fn start(root: &Path) -> io::Result<Self> {
        let mut command = build_command(root, &["cat-file", "--batch"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        Ok(Self { child, output })
    }

    /// Returns `None` if the repository lacks the blob, or it is longer than `max_len`.
    pub fn read_blob(&mut self, object_id: &str, max_len: u64) -> Option<Vec<u8>> {
        self.child.stdin.as_ref()?.write_all(format!("{object_id}\n").as_bytes()).ok()?;
        let mut header = String::new();
        self.output.read_line(&mut header).ok()?;
        let len: u64 = header.split_ascii_whitespace().nth(2)?.parse().ok()?;
        // A newline follows the content.
        let mut content = self.output.by_ref().take(len + 1);
        if len > max_len {
            io::copy(&mut content, &mut io::sink()).ok()?;
            return None;
        }
        let mut bytes = vec![0; len as usize + 1];
        content.read_exact(&mut bytes).ok()?;
        bytes.pop();
        Some(bytes)
    }
}

impl Drop for ObjectReader {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_debug_format_keeps_paths_and_matches_no_file() {
        let output =
            b"100644 aa 0\ta\tb\n\0  ctime: 1:2\n  mtime: 3:4\n  dev: 5\tino: 6\n  size: 7\tflags: 0\n\
            100644 bb 0\tc\0  changed: 1\n160000 cc 0\td\0";
        let entries = parse_index_entries(output).unwrap();
        let paths: Vec<&[u8]> = entries.iter().map(|entry| &entry.path[..]).collect();
        assert_eq!(paths, [&b"a\tb\n"[..], b"c", b"d"]);
        assert_eq!(
            entries[0].metadata,
            FileMetadata { len: 7, mtime_ns: 3_000_000_004, ctime_ns: 1_000_000_002 }
        );
        assert_eq!(entries[1].metadata, FileMetadata::default());
        assert!(entries[2].is_submodule);
    }
}
