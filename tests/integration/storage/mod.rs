//! Durability, compression and backups of the archive.

mod backup;
mod compression;
mod faults;
#[cfg(target_os = "linux")]
mod flush;
mod no_loss;
mod reserve;
mod sync_conflicts;
mod version_size;
