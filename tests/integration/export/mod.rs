//! `export` and `report`.

mod engines;
mod formats;
mod report;

/// Every table that `export` writes.
const TABLES: [&str; 9] = [
    "sessions",
    "overlays",
    "forensics",
    "conversations",
    "session_conversations",
    "messages",
    "tool_calls",
    "usage",
    "problems",
];
