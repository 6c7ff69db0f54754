//! Determines whether a session is running, and if not, why it ended. Evidence is collected, then classified.

pub mod advice;
pub mod classifier;
pub mod diagnosis;
pub mod evidence;
pub mod in_use;
pub mod last_screen;
pub mod last_turn;
pub mod live;
pub mod liveness;
pub mod pane_signals;
mod run_attribution;
pub mod transcript_tail;
mod turn_boundary;
mod turn_correction;
pub mod unfinished_work;
