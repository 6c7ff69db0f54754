//! The types that describe a conversation and its ending, whichever agent wrote it.

pub mod activity;
pub mod api_error;
pub mod entry;
pub mod file_event;
pub mod file_kind;
pub mod forensics;
pub mod markers;
pub mod progress;
pub mod rate_limit;
pub mod reported_status;
pub mod retry;
pub mod snapshot;
pub mod tool_call;
pub mod typed_input;
pub mod usage;
pub mod verdict;
pub mod window;
