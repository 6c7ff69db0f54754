//! The library's one error type.

use std::io;
use std::path::{Path, PathBuf};

use crate::util::text::format_count;

/// Why an operation on the archive failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ArchiveError {
    // Files and the index.
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("index.db: {0}")]
    Index(rusqlite::Error),
    #[error("index.db could not be set up: {0}")]
    Migration(Box<refinery::Error>),
    #[error("{} was written by a newer xa-archive and was not changed; upgrade to use it", .0.display())]
    NewerRelease(PathBuf),
    #[error("{} is unreadable and was not changed: {cause}", path.display())]
    Malformed { path: PathBuf, cause: String },
    #[error("{}: {cause}", path.display())]
    InvalidPriceFile { path: PathBuf, cause: String },
    #[error("{} cannot be written", .0.display())]
    ReadOnly(PathBuf),
    #[error("tmux {0}")]
    Tmux(String),

    // Directories and hosts.
    #[error(
        "{0}.\nTo add an agent's second directory, run `xa-archive setup` or `xa-archive ingest --from NAME=DIR` with it set.\n\
         If this archive has moved here, run `xa-archive ingest --adopt`."
    )]
    ForeignArchive(String),
    #[error("there is no home directory; pass --state-dir and --claude-dir")]
    NoHomeDirectory,
    /// `suggestions` are existing directories with a similar name, quoted for a shell.
    #[error("{} is not a directory{}", path.display(), format_list("; similar: ", suggestions, ", "))]
    NotADirectory { path: PathBuf, suggestions: Vec<String> },
    #[error("{} is not an agent's directory or an archive; use {}", given.display(), expected.display())]
    WrongDirectoryLevel { given: PathBuf, expected: PathBuf },
    #[error("the archive {} and its source {} must not be inside each other", archive.display(), source_directory.display())]
    NestedDirectories { archive: PathBuf, source_directory: PathBuf },
    #[error("{agent}'s directory is not known; give it with {option}")]
    UnknownAgentDirectory { agent: &'static str, option: String },
    #[error(
        "two directories are given for {agent}, {} and {}; give one, and add the other with `ingest --from NAME=DIR`",
        first.display(), second.display()
    )]
    ConflictingDirectories { agent: &'static str, first: PathBuf, second: PathBuf },
    /// `assignment` is the shell assignment that selects the right directory.
    #[error("the conversation belongs to another {agent} directory; set {assignment}")]
    OtherAgentDirectory { agent: &'static str, assignment: String },
    #[error("`{0}` is not a valid host name: use letters, digits, `.`, `_` and `-`, and not `local`")]
    InvalidHostName(String),
    #[error("`{name}` is not a valid host name: it differs from host `{existing}` only in case")]
    HostNameConflict { name: String, existing: String },
    #[error(
        "there is nothing to import from {} for host `{host}`; name an agent's directory (such as ~/.claude) or an \
         archive (~/.xa), or with --once also a stream-json log or a directory of these",
        directory.display()
    )]
    NothingToImport { directory: PathBuf, host: String },
    #[error("{} and {} would both be imported as host `{host}`", first.display(), second.display())]
    DuplicateHostName { host: String, first: PathBuf, second: PathBuf },
    #[error("host `{0}` has no saved source directory")]
    NoSavedSource(String),
    #[error("{} is already archived, as host `{host}`", directory.display())]
    AlreadyArchived { directory: PathBuf, host: String },

    // Lookups.
    #[error("nothing in the archive matches `{0}`")]
    NotFound(String),
    #[error("no secret has the id `{0}`; `xa-archive secrets` lists them")]
    UnknownSecret(String),
    #[error("secret {id} was not removed: {reason}")]
    SecretNotRemovable { id: String, reason: String },
    #[error("`{selector}` could be any of:\n  {}", candidates.join("\n  "))]
    Ambiguous { selector: String, candidates: Vec<String> },
    #[error("conversation {0} is not archived")]
    ConversationNotArchived(String),
    #[error("no conversation of session {0} is archived")]
    SessionWithoutConversation(String),
    #[error("conversation {0} has no transcript in the archive")]
    NoTranscript(String),
    #[error(
        "no subagent matches `{name}`; this conversation has {}",
        if subagent_ids.is_empty() { "none".into() } else { subagent_ids.join(", ") }
    )]
    SubagentNotFound { name: String, subagent_ids: Vec<String> },
    #[error(
        "session {session_id} has no pane log; {}",
        if *is_deleted { "it has been deleted" } else { "only sessions started by xa or `xa-archive run` have one" }
    )]
    NoPaneLog { session_id: String, is_deleted: bool },
    #[error("{subject} has no version {number}; it has {}{}", format_count(*count, "version"), format_range(*count))]
    VersionOutOfRange { subject: String, number: usize, count: usize },
    #[error("{path} has no line {number}; it has {}", format_count(*count, "line"))]
    LineOutOfRange { path: String, number: usize, count: usize },
    #[error("{0} is a directory; name a file in it")]
    IsADirectory(String),
    #[error(
        "no session edited {path} with a tool or read all of it{}",
        format_list("; similar paths:\n  ", suggestions, "\n  ")
    )]
    FileNotRecorded { path: String, suggestions: Vec<String> },
    #[error(
        "the exact bytes of version {number} cannot be verified: {reason}. Add --inexact to print it anyway"
    )]
    InexactVersion { number: usize, reason: &'static str },
    #[error("sessions cannot be sorted by `{0}`, which has several values for each")]
    UnsortableField(String),
    #[error("only one read-only statement is allowed; only an ingest writes to the index")]
    ForbiddenSql,

    // Sessions that are in use.
    #[error("{0} is still running; quit it first")]
    Live(String),
    #[error(
        "{subject} may still be running: its process is not visible from here, and it wrote in the last \
         {quiet_minutes} minutes; quit it, or try again once it has been idle for that long"
    )]
    PossiblyLive { subject: String, quiet_minutes: u32 },
    #[error(
        "conversation {conversation_id} is still open in its daemon{}",
        resume_command.as_ref().map(|command| format!("; `{command}` reconnects to it")).unwrap_or_default()
    )]
    OpenInDaemon { conversation_id: String, resume_command: Option<String> },
    #[error("another `ingest --watch --exec` is already running on this archive")]
    WatcherAlreadyRunning,

    // Undo.
    #[error(
        "{id} has no snapshots: {}",
        reason.unwrap_or("they are taken after `xa-archive setup` and under `run`; `xa-archive file PATH` lists the versions that a transcript has")
    )]
    NoSnapshots { id: String, reason: Option<&'static str> },
    #[error("the session ran on host `{0}`, and can be undone only there")]
    OtherHostsSession(String),
    #[error("there is no turn {number}; the session has snapshots of {}", format_count(*count, "turn"))]
    TurnOutOfRange { number: usize, count: usize },
    #[error("no snapshot of the selected turns shows a change to {}", .0.display())]
    PathNotChanged(PathBuf),
    #[error(
        "no file was changed, because of a conflict with later changes; to undo only the other files, name them"
    )]
    UndoConflict,
    #[error("no file was changed, because {} cannot be archived exactly first; it may have a removed secret", .0.display())]
    UndoNotSaved(PathBuf),

    // Restore, resume and forget.
    #[error("{} holds different content; --force replaces it, after archiving it", .0.display())]
    WouldReplace(PathBuf),
    #[error("{} has diverged from the copy of host `{host}`; --force replaces it, after archiving it", path.display())]
    Diverged { path: PathBuf, host: String },
    #[error("it has diverged from the history that the fork needs; --force replaces it, after archiving it")]
    ForkHistoryDiverged,
    #[error("could not restore {path}: {cause}")]
    RestoreFailed { path: String, cause: String },
    #[error(
        "`{conversation_id}` is not a valid conversation id for {agent}, so it cannot be resumed without --fresh"
    )]
    InvalidConversationId { conversation_id: String, agent: &'static str },
    /// The agent would refuse to resume the conversation. The text gives the reason and the remedy.
    #[error("{0}")]
    ResumeBlocked(String),
    #[error(
        "the conversation's working directory {} is missing; give its current location with --in DIR{}",
        path.display(), format_list("; similar: ", suggestions, ", ")
    )]
    MissingWorkingDirectory { path: PathBuf, suggestions: Vec<String> },
    #[error("the conversation's working directory is not recorded; give one with --in DIR")]
    UnknownWorkingDirectory,
    #[error(
        "the conversation holds the earlier history of fork {}, which could then never be resumed; --with-forks \
         forgets them all",
        .0.join(", fork ")
    )]
    HasDependentForks(Vec<String>),
    #[error(
        "`history` is not a conversation: it groups the lines of history.jsonl that have no conversation id, and \
         each is removed when its own conversation is forgotten"
    )]
    HistoryIsNotAConversation,
    #[error(
        "a value of fewer than {min_len} characters cannot be removed, since it also occurs in ids and ordinary \
         text; rotate it, or forget its conversations"
    )]
    SecretTooShort { min_len: usize },

    // Hooks.
    #[error("the hook's input {0}")]
    InvalidHookInput(&'static str),
    #[error("no directory of an agent that supports hooks exists")]
    NoAgentWithHooks,
    /// Installing hooks would be useless or harmful. The text gives the reason and the remedy.
    #[error("{0}")]
    HooksBlocked(String),
    #[error("{} is in a temporary location, and there is no home directory to copy it to", .0.display())]
    TemporaryExecutable(PathBuf),
    #[error("{} cannot be written in JSON: it is not UTF-8", .0.display())]
    NonUtf8Path(PathBuf),

    // Exports.
    #[error("{} is inside {}; write it somewhere else", path.display(), directory.display())]
    ProtectedDestination { path: PathBuf, directory: PathBuf },
    #[error("{} is a file; Parquet needs a new or empty directory", .0.display())]
    DestinationIsFile(PathBuf),
    #[error(
        "{directory} holds {file}, which is not from an export of this archive; choose a new or empty directory"
    )]
    DestinationNotEmpty { directory: String, file: String },
}

/// Returns `heading` followed by `items`, or an empty string if there are no items.
fn format_list(heading: &str, items: &[String], separator: &str) -> String {
    if items.is_empty() { String::new() } else { format!("{heading}{}", items.join(separator)) }
}

/// Formats the valid range of `count` one-based numbers, or returns an empty string if there is at most one.
fn format_range(count: usize) -> String {
    if count > 1 { format!(", 1 to {count}") } else { String::new() }
}

/// A result whose error is an [`ArchiveError`].
pub type Result<T, E = ArchiveError> = std::result::Result<T, E>;

impl ArchiveError {
    /// Whether a running process has, or may have, the session or conversation open.
    pub fn is_in_use(&self) -> bool {
        matches!(self, Self::Live(_) | Self::PossiblyLive { .. } | Self::OpenInDaemon { .. })
    }

    /// Whether the index is corrupt. [`Archive::discard_index`](crate::Archive::discard_index) fixes that.
    pub fn is_corrupt_index(&self) -> bool {
        use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
        matches!(self, Self::Index(error) if matches!(error.sqlite_error_code(), Some(DatabaseCorrupt | NotADatabase)))
    }
}

impl From<rusqlite::Error> for ArchiveError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Index(error)
    }
}

/// Converts an I/O error to an [`ArchiveError::Io`] that names `path`.
pub(crate) trait IoResultExt<T> {
    fn with_path(self, path: &Path) -> Result<T>;
}

impl<T> IoResultExt<T> for io::Result<T> {
    fn with_path(self, path: &Path) -> Result<T> {
        self.map_err(|cause| ArchiveError::Io { path: path.into(), cause })
    }
}
