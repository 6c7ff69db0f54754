//! Derives a conversation's title, steps and summary from its entries.

pub mod commits;
pub mod outline;
pub mod shared_title;
pub mod shell_edits;
mod shorten;
pub mod steps;
pub mod title;
