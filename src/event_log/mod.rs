//! The event log, the session state that its events produce, and compatibility with Python xa.

pub mod event;
pub mod session;
pub mod writer;
pub mod xa_compat;
