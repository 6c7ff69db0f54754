//! Codex conversations.

mod calls;
mod captures;
mod hooks;
mod ingest;
mod lineage;
mod locks;
mod long_ingest;
mod parsing;
mod recovery;
mod restore;
mod threads;
mod tokens;
mod verdicts;
