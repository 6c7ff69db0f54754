//! Helpers for all integration tests, which import them with `use crate::support::*`.

mod assertions;
mod codex;
mod conversations;
mod events;
mod fake_cli;
mod file_tools;
mod files;
mod home;
mod hooks;
mod index;
mod json;
mod mcp_client;
mod mirror;
mod process;
mod rollout;
mod snapshot;
mod tmux;
mod transcript;

pub use rustix::process::Signal;
pub use serde_json::{Value, json};

pub use self::assertions::*;
pub use self::conversations::*;
pub use self::events::*;
pub use self::fake_cli::*;
pub use self::files::*;
pub use self::home::*;
pub use self::hooks::*;
pub use self::index::*;
pub use self::json::*;
pub use self::mcp_client::*;
pub use self::mirror::*;
pub use self::process::*;
pub use self::rollout::*;
pub use self::transcript::*;
