//! The flight recorder for coding agents: why each session ended, every byte of it, and a way back.
//!
//! The source of truth is an append-only log that is shared with Python xa, and a byte-exact mirror of each
//! agent's directory. An [`Archive`] keeps both, and projects them into a SQLite index.
//!
//! With `default-features = false`, the library builds without the dependencies of the command.
//!
//! ```
//! use xa_archive::{Archive, ArchiveConfig, Filter, Query, SearchOptions, SearchQuery};
//!
//! # let home = tempfile::tempdir()?;
//! # let (claude_dir, state_dir) = (home.path().join("claude"), home.path().join("xa"));
//! # std::fs::create_dir_all(claude_dir.join("projects/-srv-orchard"))?;
//! # let line = r#"{"type":"user","cwd":"/srv/orchard","message":{"content":"Prune the pears"}}"#;
//! # std::fs::write(claude_dir.join("projects/-srv-orchard/5f0c7a52.jsonl"), line)?;
//! let mut archive = Archive::open(ArchiveConfig::new(claude_dir, state_dir))?;
//! archive.ingest()?;
//!
//! let filter = Filter::parse("project=orchard unfinished", xa_archive::now())?;
//! let sessions = archive.query(&Query { filter, ..Query::default() })?;
//! println!("{}", archive.postmortem(&sessions[0])?.diagnosis);
//!
//! let hits = archive.search(&SearchQuery::words("pear*")?, &SearchOptions::default())?;
//! let conversation = archive.for_session(&hits[0].conversation_id)?;
//! assert_eq!(conversation.entries()?.count(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Much of the crate has only the CLI for a caller.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod agents;
mod analysis;
mod archive;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod config;
#[cfg(test)]
mod conformance;
mod error;
mod event_log;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod index;
mod ingest;
mod lifecycle;
mod model;
mod operations;
mod output;
mod platform;
mod pricing;
mod recording;
mod redaction;
mod search;
mod storage;
#[cfg(feature = "sync")]
mod sync;
mod util;
mod views;
mod workspace;

pub use agents::ArchivePaths;
pub use agents::registry::Agent;
pub use analysis::commits::Commit;
pub use analysis::steps::{self, StepKind};
pub use archive::Archive;
pub use config::ArchiveConfig;
pub use error::{ArchiveError, Result};
pub use event_log::event::{Created, Event, EventKind, Gone, OwnEvent, UrlAcquired};
pub use event_log::session::{ArchiveRecord, Overlay, Source};
pub use event_log::writer::EventLog;
pub use event_log::xa_compat::{PaneInspection, PaneKind, classify_death};
pub use index::coverage::UnrecognizedRecords;
pub use index::filter::{Field, Filter, FilterError, Literal, Op};
pub use index::query::{Query, SessionRow, Sort};
pub use index::selector::{Select, Target};
pub use index::stats::rate_limits::LimitReading;
pub use index::stats::{GroupBy, Stats, StatsQuery};
pub use ingest::report::IngestReport;
pub use lifecycle::diagnosis::synthesize_diagnosis;
pub use lifecycle::transcript_tail::{UnfinishedSubagent, transcript_forensics};
pub use lifecycle::unfinished_work::FailedSubagent;
pub use model::activity::{Activity, Urgency, Wait};
pub use model::api_error::{ApiError, Persistence};
pub use model::entry::{Entry, LogEntry, Part, RawLogEntry};
pub use model::forensics::Forensics;
pub use model::progress::DirectoryChange;
pub use model::rate_limit::{LimitStop, RateLimit};
pub use model::retry::Retry;
pub use model::snapshot::{OmissionReason, Uncertainty};
pub use model::tool_call as tool;
pub use model::tool_call::{ToolCall, ToolResult};
pub use model::usage::{Billing, ServiceTier, Usage};
pub use model::verdict::{Cause, Confidence, EndedBy, EvidenceSource, LastState, Reason, State, Verdict};
pub use operations::check::CheckReport;
pub use operations::forget::ForgetPlan;
pub use operations::notifications::{Announcement, Announcements, NotificationKind};
pub use operations::remove_secret::{AffectedFile, SecretRemovalPlan};
pub use operations::restore::resume::{ResumeOptions, ResumePlan as WayBack};
pub use operations::restore::{RestoreOptions, RestoreReport};
pub use operations::setup::SetupReport;
pub use platform::fs::{FileMetadata as Stamp, now};
pub use platform::process_types::Exit;
pub use platform::tmux::{TmuxSession, live_sessions};
pub use recording::health::Recording;
pub use search::passage::TextKind;
pub use search::query::SearchQuery;
pub use search::spelling::UnknownWord;
pub use storage::disk_budget::Disk;
pub use storage::listing::Failure;
pub use storage::mirror::MirrorReport;
pub use storage::plan::{Action, Comparison, Step, plan_mirror};
#[cfg(feature = "sync")]
pub use sync::{SyncError, SyncOptions, SyncReport, TableChanges, Transfer};
pub use util::relative_path::RelPath;
pub use views::Mask;
pub use views::brief::Brief;
pub use views::conversation::{Conversation, Entries, Subagent};
pub use views::files::{
    ChangedFile, FileChange, FileHistory, FileVersion, LineOrigin, NetChange, ObservedChange, Proof,
    SessionChanges, UnrecordedPath, VersionKind,
};
pub use views::postmortem::cost::{CacheRewrite, CostBreakdown, Spending, SubagentSpending};
pub use views::postmortem::{LastCommand, Postmortem, TimelineEntry};
pub use views::search::{Hit, SearchOptions, SearchResults};
pub use views::status::Status;
pub use views::status::limits::{LimitWindow, Spender};
pub use views::working_directory::{DirectoryReason, WorkingDirectory};

pub use views::Reader;

/// Starting a recorded session. The running executable must be `xa-archive`.
pub mod record {
    pub use crate::recording::{Launch, Launched, Turn};
}

/// Formats sessions, search hits and steps for a terminal.
pub mod render {
    pub use crate::output::{conversation, hits, session_table, steps, table};

    /// Masking of secrets.
    pub mod redact {
        pub use crate::redaction::{KnownSecrets, Redaction, mask};
    }
}
