//! The archive's files: pane logs, the mirror, its manifest and its versions.

mod agent_directory;
pub mod binding;
pub mod conflicts;
pub mod copy_status;
pub mod cursor;
pub mod disk_budget;
pub mod divergence;
mod dual_format;
mod forgotten;
pub mod heartbeat;
pub mod host_dir;
pub mod listing;
pub mod losses;
pub mod manifest;
pub mod mirror;
pub mod old_formats;
pub mod origin;
pub mod owner;
pub mod pastes;
pub mod plan;
pub mod queue;
pub mod removal;
pub mod running_hash;
pub mod scrub;
mod scrubbed_reader;
pub mod source;
pub mod state_dir;
pub mod states;
pub mod sync_directory;
pub mod torn_lines;
pub mod versions;

/// The longest that a backup may take. A replaced file is kept this long, in case a backup has listed it.
const MAX_BACKUP_SECONDS: f64 = 86_400.0;
