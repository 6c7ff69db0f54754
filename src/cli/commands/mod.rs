//! One module for each subcommand: its options, and what it prints.

pub mod check;
pub mod diff;
pub mod exec;
pub mod export;
pub mod file;
pub mod forget;
pub mod hook;
pub mod info;
pub mod ingest;
pub mod manual;
pub mod mirror;
pub mod overlay;
pub mod query;
pub mod reconcile;
pub mod report;
pub mod restore;
pub mod resume;
pub mod run;
pub mod search;
mod secret_removal;
pub mod secrets;
pub mod setup;
pub mod show;
pub mod sql;
pub mod stats;
pub mod status;
pub mod watch;
