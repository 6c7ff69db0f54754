//! Snapshots of the complete output of commands that people read.
//!
//! A snapshot is stored as `snapshots/{name}.snap` in the directory of the calling test, so `name` must be
//! unique in that directory. To update snapshots, run `INSTA_UPDATE=always cargo test` and review the diff.

use std::panic::Location;
use std::process::Command;

use super::*;

/// Patterns that differ between runs or machines, and their replacements.
const VOLATILE_PATTERNS: [(&str, &str); 3] = [
    (r"\b\d+[smhd] ago\b", "[AGE] ago"),
    // Only disk sizes reach a megabyte: the archives in snapshots are smaller.
    (r"\b\d+\.\d+ [MGT]B\b", "[DISK SIZE]"),
    (r"\b(pid|process) \d+", "$1 [PID]"),
];

impl Home {
    /// Runs `xa-archive`, and compares its output with the snapshot `name`.
    #[track_caller]
    pub fn assert_snapshot(&self, name: &str, expected_status: i32, arguments: &[&str]) {
        self.assert_command_snapshot(name, expected_status, &mut self.build_cli_command(arguments));
    }

    /// Runs `command`, and compares its arguments, stdout and stderr with the snapshot `name`. The exit status
    /// is asserted separately, so that updating snapshots cannot accept a changed status.
    #[track_caller]
    pub fn assert_command_snapshot(&self, name: &str, expected_status: i32, command: &mut Command) {
        let output = run_command(command);
        assert_eq!(output.status, Some(expected_status), "{name}: {}{}", output.stdout, output.stderr);
        let mut text = format!("$ xa-archive {}\n{}", format_arguments(command), output.stdout);
        if !output.stderr.is_empty() {
            text += &format!("[stderr]\n{}", output.stderr);
        }

        let mut settings = self.build_snapshot_settings();
        settings
            .set_snapshot_path(get_repository_path(Location::caller().file()).with_file_name("snapshots"));
        settings.bind(|| insta::assert_snapshot!(name, text));
    }

    /// Builds settings that replace the binary's path, this home's path and [`VOLATILE_PATTERNS`].
    fn build_snapshot_settings(&self) -> insta::Settings {
        let mut settings = insta::Settings::new();
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        settings.add_filter(&regex::escape(BINARY), "[BINARY]");
        for path in [&self.path().canonicalize().unwrap(), self.path()] {
            settings.add_filter(&regex::escape(path.to_str().unwrap()), "[HOME]");
        }
        for (pattern, replacement) in VOLATILE_PATTERNS {
            settings.add_filter(pattern, replacement);
        }
        settings
    }
}

/// Joins the arguments of `command`, and quotes those that contain whitespace.
fn format_arguments(command: &Command) -> String {
    let format_argument = |argument: &std::ffi::OsStr| {
        let argument = argument.to_str().unwrap();
        if argument.contains(char::is_whitespace) { format!("'{argument}'") } else { argument.to_owned() }
    };
    command.get_args().map(format_argument).collect::<Vec<_>>().join(" ")
}
