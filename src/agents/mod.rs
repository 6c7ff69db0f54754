//! The file formats and process interfaces of each supported coding agent.
//!
//! An agent's module is private, so the rest of the crate can reach it only through [`registry::Agent`].

mod claude;
mod codex;
pub mod conventions;
mod copilot;
mod coverage;
#[cfg(test)]
pub mod fixture;
mod gemini;
pub mod handoff;
pub mod hook_call;
pub mod hook_file;
pub mod journal;
mod json_comments;
mod json_style;
pub mod line_parser;
mod line_recovery;
pub mod locator;
mod lock_files;
mod opencode;
mod patch;
mod paths;
mod pi;
pub mod profile;
pub mod recovery;
pub mod registry;
pub mod sequence;
mod signed_thinking;
mod tools;
pub mod traits;
mod transcript_scan;

pub use claude::storage::layout::ArchivePaths;

/// A hash of the parsers' source. An index that another version wrote is rebuilt, since search locates text
/// by parsing a line again and taking a part by its index.
pub const PARSER_VERSION: &str = env!("XA_PARSER");
