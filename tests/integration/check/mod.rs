//! `check`: detecting, reporting and repairing damage.

mod coverage;
mod damaged_output;
mod losses;
mod repair;
mod unreadable;
