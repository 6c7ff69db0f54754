//! Keeps forgotten conversations out of the archive: plans what to delete, deletes it, and deletes it again
//! if it reappears.

pub mod late_files;
pub mod plan;
pub mod purge;
pub mod tombstones;
