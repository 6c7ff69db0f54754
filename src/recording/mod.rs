//! Records sessions while they run, through hooks and the supervisor that `run` starts in a pane.
//!
//! Nothing here opens SQLite. It appends to the log and leaves the rest to a detached ingest, which it starts by
//! running the current executable: that must be `xa-archive`.

mod background;
pub(crate) mod caller;
mod final_copy;
pub(crate) mod health;
mod hook;
mod launcher;
mod missed_hooks;
mod program;
pub(crate) mod rate_limits;
mod routing;
mod snapshots;
mod supervised_hooks;
mod supervisor;
mod unarchived;

pub use self::background::{PendingIngestLock as Turn, log_failure};
pub use self::hook::handle_hook;
pub use self::launcher::{Launch, Launched};
pub use self::program::HookProgram;
pub use self::snapshots::run_snapshot_worker;
pub use self::supervisor::{propagate_exit, supervise};
pub use self::unarchived::describe_unarchived_directories;

/// Identifies the enclosing `run` to a hook, as `SESSION_ID:SUPERVISOR_PID:HOST`.
const RUN_VARIABLE: &str = "XA_ARCHIVE_RUN";
