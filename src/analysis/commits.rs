//! Follows each `git commit` of a transcript to its outcome and its hash, which later output may show.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::model::tool_call::{ToolCall, ToolResult};
use crate::util::shell::{SimpleCommand, Word};
use crate::util::text::{hash_trimmed_text, truncate_text};

const MAX_SUBJECT_CHARS: usize = 200;
/// An older attempt is no longer looked for in output.
const MAX_ATTEMPTS: usize = 12;
/// A longer output is a file's content or a test log, and is searched only for a running call's commit.
const MAX_SEARCHED_BYTES: usize = 32 << 10;
/// Output that shows that a commit failed, where a pipe or a later command hides its exit status.
const FAILURE_MESSAGES: &[&str] = &[
    "Already up to date",
    "merge failed",
    "nothing to commit",
    "nothing added to commit",
    "no changes added to commit",
    "fatal: ",
    "Aborting commit",
    "did not match any file",
    "script failed",
    "hook failed",
    "FAILED: git commit",
    "commit failed",
];
/// Subcommands besides `commit` that print the commits that they make.
const COMMITTING_SUBCOMMANDS: [&str; 5] = ["cherry-pick", "revert", "rebase", "merge", "am"];

#[derive(Clone, Debug, Serialize)]
pub struct Commit {
    pub ts: Option<f64>,
    /// Abbreviated as git printed it. Empty if neither the transcript nor the repository has it.
    pub sha: String,
    /// Empty if git did not print it.
    pub branch: String,
    pub subject: String,
}

/// A commit with a key that is unique in its conversation. A later row with the same key adds the hash.
pub type CommitRow = (i64, Commit);

/// The commands of a transcript that may have made a commit whose hash is not known yet.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CommitTracker {
    attempts: Vec<Attempt>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Attempt {
    key: i64,
    /// The hash of the id of the call whose result tells the outcome. `None` after that result.
    call_hash: Option<i64>,
    /// The id under which the command runs in the background.
    job_id: Option<String>,
    /// `None` if the command does not state it, as with `--amend --no-edit`.
    subject: Option<String>,
    /// Whether it is `git commit` itself, so that success means a commit. Anything else must show its hash.
    is_git_commit: bool,
    /// Whether the same script then prints the last subjects.
    prints_log: bool,
    ts: Option<f64>,
    has_succeeded: bool,
}

impl CommitTracker {
    /// Notes the commits that `call`, which runs `commands`, attempts or polls.
    pub fn add_call(&mut self, call: &ToolCall, commands: &[SimpleCommand]) {
        let call_hash = Some(hash_trimmed_text(&call.id));
        for attempt in self
            .attempts
            .iter_mut()
            .filter(|attempt| attempt.job_id.is_some() && attempt.job_id == call.polled_job_id)
        {
            attempt.call_hash = call_hash;
        }
        for (index, command) in commands.iter().enumerate() {
            let Some((is_git_commit, subject)) = parse_attempt(command) else { continue };
            // A retry replaces the attempt that failed.
            self.attempts.retain(|attempt| {
                attempt.has_succeeded
                    || attempt.call_hash.is_some()
                    || attempt.job_id.is_some()
                    || attempt.subject != subject
            });
            self.attempts.push(Attempt {
                key: hash_trimmed_text(&format!("{} {index}", call.id)),
                call_hash,
                job_id: None,
                subject,
                is_git_commit,
                prints_log: commands[index..].iter().any(prints_subjects),
                ts: None,
                has_succeeded: false,
            });
        }
        self.attempts.drain(..self.attempts.len().saturating_sub(MAX_ATTEMPTS));
    }

    /// Appends to `rows` the commits that `result`, which arrived at `ts`, confirms.
    pub fn add_result(&mut self, result: &ToolResult, ts: Option<f64>, rows: &mut Vec<CommitRow>) {
        if self.attempts.is_empty() {
            return;
        }
        let call_hash = Some(hash_trimmed_text(&result.call_id));
        let (own, others): (Vec<_>, _) = std::mem::take(&mut self.attempts)
            .into_iter()
            .partition(|attempt| attempt.call_hash == call_hash);
        self.attempts = others;
        if result.text.len() <= MAX_SEARCHED_BYTES {
            self.resolve_hashes(&result.text, &own, rows);
        }
        if own.is_empty() {
            return;
        }
        let reported = Vec::from_iter(parse_commit_reports(&result.text, ts));
        rows.extend(reported.iter().map(|commit| (hash_trimmed_text(&commit.sha), commit.clone())));
        let has_failure_message = FAILURE_MESSAGES.iter().any(|message| result.text.contains(message));
        for mut attempt in own {
            if reported
                .iter()
                .any(|commit| attempt.subject.as_ref().is_none_or(|subject| *subject == commit.subject))
            {
                continue;
            }
            (attempt.call_hash, attempt.ts) = (None, ts);
            attempt.job_id.clone_from(&result.job_id);
            let is_success =
                attempt.is_git_commit && !result.is_error && !has_failure_message && result.job_id.is_none();
            let logged = match &attempt.subject {
                Some(subject) if !result.text.contains("nothing to commit") => {
                    find_hash(&result.text, subject).map(|sha| (sha, subject.as_str()))
                }
                None if is_success && attempt.prints_log => result.text.lines().find_map(parse_log_line),
                _ => None,
            };
            if let Some((sha, subject)) = logged {
                rows.push((
                    hash_trimmed_text(sha),
                    Commit { ts, sha: sha.into(), branch: String::new(), subject: subject.into() },
                ));
                continue;
            }
            // A log that lacks the subject shows that the commit was not made.
            let is_contradicted =
                attempt.prints_log && result.text.lines().any(|line| parse_log_line(line).is_some());
            if is_success && !is_contradicted && reported.is_empty() {
                attempt.record_success(rows);
            }
            if attempt.subject.is_some() || attempt.job_id.is_some() {
                self.attempts.push(attempt);
            }
        }
    }

    /// Appends to `rows` the background commit whose successful end the notification `text` reports.
    pub fn add_note(&mut self, text: &str, rows: &mut Vec<CommitRow>) {
        for attempt in &mut self.attempts {
            if attempt.job_id.take_if(|id| text.contains(id.as_str())).is_some()
                && attempt.is_git_commit
                && text.contains("exit code 0")
            {
                attempt.record_success(rows);
            }
        }
    }

    /// Appends to `rows` the earlier attempts whose hash `output` shows, except those that `newer` repeat.
    fn resolve_hashes(&mut self, output: &str, newer: &[Attempt], rows: &mut Vec<CommitRow>) {
        let mut resolved = Vec::from_iter(newer.iter().map(|attempt| attempt.subject.clone()));
        // Of two attempts with one subject, the hash is the later one's.
        for index in (0..self.attempts.len()).rev() {
            let attempt = &self.attempts[index];
            if let Some(subject) = attempt
                .subject
                .as_ref()
                .filter(|_| attempt.call_hash.is_none() && !resolved.contains(&attempt.subject))
                && let Some(sha) = find_hash(output, subject)
            {
                rows.push((
                    attempt.key,
                    Commit {
                        ts: attempt.ts,
                        sha: sha.into(),
                        branch: String::new(),
                        subject: subject.clone(),
                    },
                ));
                resolved.push(attempt.subject.clone());
            }
        }
        self.attempts.retain(|attempt| {
            attempt.call_hash.is_some() || !resolved[newer.len()..].contains(&attempt.subject)
        });
    }
}

impl Attempt {
    /// Appends this commit to `rows`, without its hash.
    fn record_success(&mut self, rows: &mut Vec<CommitRow>) {
        let Some(subject) = self.subject.clone() else { return };
        self.has_succeeded = true;
        rows.push((self.key, Commit { ts: self.ts, sha: String::new(), branch: String::new(), subject }));
    }
}

/// Returns the subcommand of `command` and its arguments, if it runs git.
fn split_git_command(command: &SimpleCommand) -> Option<(&str, &[Word])> {
    let mut arguments = (command.get_program() == "git").then_some(command.get_arguments())?;
    loop {
        let (first, rest) = arguments.split_first()?;
        arguments = match first.text.as_str() {
            "-c" | "-C" | "--git-dir" | "--work-tree" => rest.get(1..)?,
            option if option.starts_with('-') => rest,
            subcommand => return Some((subcommand, rest)),
        };
    }
}

/// If `command` may make a commit, returns whether it is `git commit`, and the subject if it states one.
fn parse_attempt(command: &SimpleCommand) -> Option<(bool, Option<String>)> {
    let to_subject = |message: &str| {
        let lines = message.trim().lines().take_while(|line| !line.trim().is_empty());
        Some(truncate_text(&Vec::from_iter(lines.map(str::trim)).join(" "), MAX_SUBJECT_CHARS).into_owned())
            .filter(|subject| !subject.is_empty())
    };
    match split_git_command(command) {
        Some(("commit", arguments))
            if arguments.iter().any(|word| ["--dry-run", "--help", "-h"].contains(&word.text.as_str())) =>
        {
            None
        }
        Some(("commit", arguments)) => {
            Some((true, find_message(arguments, command.input.as_deref()).and_then(to_subject)))
        }
        // Only a merge that cannot be a fast-forward is sure to make a commit.
        Some(("merge", arguments))
            if arguments.iter().any(|word| word.text == "--no-ff")
                && !arguments.iter().any(|word| word.text == "--no-commit") =>
        {
            Some((true, find_message(arguments, None).and_then(to_subject)))
        }
        Some((subcommand, _)) => COMMITTING_SUBCOMMANDS.contains(&subcommand).then_some((false, None)),
        None if ["echo", "printf", "grep", "rg"].contains(&command.get_program()) => None,
        // A tool that wraps git, as in `tool commit "Subject"`.
        None => {
            let mut rest = command.get_arguments().iter().skip_while(|word| word.text != "commit").skip(1);
            Some((
                false,
                Some(to_subject(&rest.find(|word| !word.is_dynamic && word.text.contains(' '))?.text)?),
            ))
        }
    }
}

/// Finds the first message among the `arguments` of `git commit`, whose standard input is `input`.
fn find_message<'a>(arguments: &'a [Word], input: Option<&'a str>) -> Option<&'a str> {
    for (index, word) in arguments.iter().enumerate() {
        let is_short_options =
            word.text.starts_with('-') && word.text[1..].bytes().all(|byte| byte.is_ascii_alphabetic());
        if word.text == "--message" || is_short_options && word.text.ends_with('m') {
            return arguments
                .get(index + 1)
                .filter(|message| !message.is_dynamic)
                .map(|message| message.text.as_str());
        }
        if let Some(message) = word.text.strip_prefix("--message=").or(word.text.strip_prefix("-m")) {
            return (!word.is_dynamic).then_some(message);
        }
    }
    input
}

/// Whether `command` prints the hashes and subjects of the last commits.
fn prints_subjects(command: &SimpleCommand) -> bool {
    let has_subject_format = |word: &Word| word.text == "--oneline" || word.text.contains("%s");
    matches!(split_git_command(command), Some(("log", arguments)) if arguments.iter().any(has_subject_format))
}

fn is_commit_hash(word: &str) -> bool {
    (7..=64).contains(&word.len()) && word.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Parses a line of `git log --oneline` into its hash and its subject.
fn parse_log_line(line: &str) -> Option<(&str, &str)> {
    line.split_once(' ').filter(|(sha, _)| is_commit_hash(sha))
}

/// Finds the hash that `output` gives for `subject`: earlier on its line, or in the header that `git log` prints.
fn find_hash<'a>(output: &'a str, subject: &str) -> Option<&'a str> {
    memchr::memmem::find_iter(output.as_bytes(), subject.trim_suffix('…')).take(8).find_map(|offset| {
        let rest = &output[offset + subject.trim_suffix('…').len()..];
        let is_whole = subject.ends_with('…')
            || rest.is_empty()
            || rest.starts_with(['\n', '\r', '\\', '"'])
            || rest.starts_with(" (");
        let (earlier_lines, line_start) =
            output[..offset].rsplit_once('\n').unwrap_or(("", &output[..offset]));
        match line_start {
            _ if !is_whole || line_start.len() > 200 => None,
            "    " => earlier_lines
                .rsplit('\n')
                .take(5)
                .find_map(|line| line.strip_prefix("commit ")?.split(' ').next())
                .filter(|sha| is_commit_hash(sha)),
            _ if line_start.ends_with([' ', '\t']) => {
                // Only decorations may stand between the hash and the subject, so `Revert "…"` is another commit.
                let before = line_start
                    .trim_end()
                    .strip_suffix(')')
                    .and_then(|text| text.rsplit_once(" ("))
                    .map_or(line_start, |(before, _)| before);
                before
                    .split([' ', '\t', ']'])
                    .rev()
                    .find(|word| word.len() > 1)
                    .filter(|word| is_commit_hash(word))
            }
            _ => None,
        }
    })
}

/// Parses the commits that git reports in `output`, as in `[main (root-commit) 1a2b3c4] Subject`.
fn parse_commit_reports(output: &str, ts: Option<f64>) -> impl Iterator<Item = Commit> {
    static REPORT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^\[(detached HEAD|[^ \]]+)(?: \([^)]+\))? ([0-9a-f]{7,64})\] (.*)")
            .expect("the pattern is valid")
    });
    let lines = output.lines().filter(|line| line.starts_with('['));
    lines.filter_map(|line| REPORT.captures(line)).map(move |captures| {
        let (_, [branch, sha, subject]) = captures.extract();
        Commit {
            ts,
            sha: sha.into(),
            branch: branch.into(),
            subject: truncate_text(subject.trim_end(), MAX_SUBJECT_CHARS).into(),
        }
    })
}
