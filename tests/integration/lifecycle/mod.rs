//! Liveness, verdicts and notifications.

mod captures;
mod causes;
mod confidence;
mod end_time;
mod failed_runs;
#[cfg(target_os = "linux")]
pub mod limits;
mod postmortem;
mod process_verdicts;
mod processes;
#[cfg(target_os = "linux")]
mod status;
mod tmux;
mod unknown_liveness;
mod verdicts;
mod watch;
