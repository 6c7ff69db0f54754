//! The Rust API.

mod api;
