//! Takes snapshots of git worktrees, and replaces their files for `undo`. Nothing here opens SQLite.
//!
//! The opening snapshot of a turn is a baseline: the metadata of every file, and a copy of each file that `HEAD`
//! does not have. The closing snapshot keeps only what differs from it, and an ingest moves that to the mirror.

mod baseline;
mod comparison;
mod exclusions;
pub mod file;
mod head_moves;
pub mod pending;
pub mod replacement;
mod scan;

pub use self::exclusions::MAX_FILE_BYTES;
