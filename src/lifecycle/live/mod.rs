//! Determines what a live session is doing. Signals are collected, then classified.

pub mod advice;
mod approval;
mod classify;
pub mod collect;
pub mod panes;
