//! `show` and `file`.

mod brief;
mod commits;
mod conversation;
mod files;
mod steps;
mod titles;
