//! Recording sessions with hooks and `run`.

mod health;
mod hook_sessions;
mod hooks;
mod installation;
mod run;
mod run_in_place;
mod setup;
mod status_line;
