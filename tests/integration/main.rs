//! The integration tests, as one binary so that they link once. Each directory is a subject.

mod agents;
mod check;
mod cli;
mod codex;
mod compat;
mod docs;
mod export;
mod forget;
mod ingest;
mod library;
mod lifecycle;
mod mcp;
mod query;
mod recording;
mod redaction;
mod remove_secret;
mod restore;
mod search;
mod show;
mod storage;
mod support;
mod sync;
mod workspace;
