//! `query`, `sql` and `stats`.

mod cost;
mod filter;
mod list;
mod projects;
mod selectors;
mod stats;
