//! Operating system access: files, processes, tmux and terminals.

pub mod compression;
pub mod fs;
pub mod git;
pub mod jsonl;
pub mod lock;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
pub mod os;
pub mod parallel;
pub mod process;
pub mod process_types;
pub mod random_access;
pub mod relay;
pub mod repository;
pub mod screen;
pub mod terminal_signal;
pub mod tmux;
