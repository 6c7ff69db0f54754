//! Behaviour common to all subcommands, and the interactive browser.

mod browse;
mod output;
mod printed_commands;
mod usage;
