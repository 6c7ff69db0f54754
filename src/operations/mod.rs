//! Commands that change the archive or an agent's directory: check, restore, forget and setup.

pub mod check;
pub mod forget;
pub mod in_use;
pub mod notifications;
pub mod overlay;
pub mod remove_secret;
pub mod restore;
pub mod setup;
pub mod undo;
