//! Formats values for a terminal, a spreadsheet, a web page or another program. Text from a log or a
//! transcript is escaped, so that none of them interprets it.

pub mod brief;
pub mod conversation;
#[cfg(feature = "cli")]
pub mod export;
pub mod files;
pub mod hits;
#[cfg(feature = "cli")]
pub mod html;
pub mod postmortem;
pub mod session_table;
pub mod status;
#[cfg(feature = "cli")]
pub(crate) mod step_labels;
pub mod steps;
pub mod table;
pub mod terminal;
pub mod totals;
pub mod undo;
