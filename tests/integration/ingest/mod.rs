//! `ingest`: copying the agents' files, and indexing them and the event log.

mod agent_directories;
mod artifacts;
mod corpora;
mod event_log;
#[cfg(target_os = "linux")]
mod growth;
mod hosts;
mod incremental;
mod large_addition;
mod mirror;
mod origin;
mod schema;
mod shared_cases;
mod sources;
mod transcripts;
#[cfg(target_os = "linux")]
mod turn_cost;
