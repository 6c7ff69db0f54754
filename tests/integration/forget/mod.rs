//! `forget`.

mod history_and_late_files;
mod removal;
mod selection;
