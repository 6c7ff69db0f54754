//! The agents other than Claude Code and Codex. `src/conformance.rs` tests what they all have in common.

mod copilot;
mod gemini;
mod handoff;
mod opencode;
mod pi;

use std::path::PathBuf;

use crate::support::*;

/// Each conversation's input, output, cache creation and cache read tokens, and its models.
const TOKENS_SQL: &str = "SELECT conversation_id, sum(input_tokens), sum(output_tokens),
    sum(cache_creation_input_tokens), sum(cache_read_input_tokens), group_concat(DISTINCT coalesce(model, '?'))
    FROM usage GROUP BY 1 ORDER BY 1";
const CALLS_SQL: &str =
    "SELECT name, coalesce(command, file_path), is_error, exit_code FROM tool_calls ORDER BY ts, name";
const UNRECOGNIZED_SQL: &str = "SELECT agent, record_type, record_count FROM unrecognized_records ORDER BY 2";

/// A builder of one agent's transcript.
trait SavedTranscript {
    /// Writes the transcript to the agent's directory in `home`, and returns its path.
    fn save(&self, home: &Home) -> PathBuf;

    /// Creates a home whose archive has the transcript.
    fn archive(&self) -> Home {
        let home = Home::new();
        self.save(&home);
        home.ingest();
        home
    }
}

/// Formats the time `seconds` after a fixed start.
fn format_timestamp(seconds: usize) -> String {
    format!("2026-09-21T14:{:02}:{:02}.000Z", seconds / 60, seconds % 60)
}

/// Returns the kind and the text of each step of `conversation`, with a `~` before a rewound one.
fn list_steps(home: &Home, conversation: &str) -> Vec<String> {
    let conversation = home.open_archive().for_session(conversation).unwrap();
    let steps = conversation.steps(None).unwrap().map(|step| {
        let step = step.unwrap();
        let prefix = if step.rewound { "~" } else { "" };
        format!("{prefix}{}: {}", step.kind, step.part.get_text().unwrap_or(""))
    });
    steps.collect()
}

#[cfg(target_os = "linux")]
#[test]
fn absent_agent_costs_a_query_few_system_calls() {
    let home = Home::new();
    TranscriptBuilder::new(1).prompt("Prune").save(&home);
    let arguments = ["--follow-forks", "--trace=%file", "--output=trace", BINARY, "query"];
    run_command_ok(home.ingest().build_command("strace").args(arguments));
    let trace = home.read_file_or_empty("trace");
    // Three checks of the directory, and one call for each name in it that a query reads.
    let name_counts =
        [("/.codex", 5), ("/.pi/agent", 1), ("/.copilot", 2), ("/share/opencode", 2), ("/.gemini", 1)];
    for (directory, name_count) in name_counts {
        let calls = Vec::from_iter(trace.lines().filter(|line| line.contains(directory)));
        assert!((1..=3 + name_count).contains(&calls.len()), "{calls:#?}");
    }
}
