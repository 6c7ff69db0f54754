//! Verdicts from Codex's rollouts and locks.

use crate::support::*;

pub const VERDICTS_SQL: &str = "SELECT state, ended_by, last_state, api_error FROM sessions ORDER BY created";

impl Home {
    pub fn ingest_and_list_verdicts(&self) -> Vec<String> {
        self.ingest().query_rows(VERDICTS_SQL)
    }
}

pub fn build_terminal_rollout(number: u32) -> Rollout {
    Rollout::with_metadata(number, false, json!({"originator": "codex-tui"}))
}

pub fn add_unanswered_call(rollout: Rollout) -> Rollout {
    rollout.prompt("Build it").reply("On it.").exec_script("call_1", "make")
}

#[test]
fn closed_turn_determines_verdict_of_headless_run() {
    let home = Home::new();
    Rollout::new(1).turn("When is high tide?", "At six.", 1000).save(&home);
    let quota = json!({"message": "You have hit your limit.", "codex_error_info": "usage_limit_exceeded"});
    Rollout::new(2).prompt("And low?").event(json!({"type": "task_complete", "error": quota})).save(&home);
    let aborted =
        add_unanswered_call(Rollout::new(3)).event(json!({"type": "turn_aborted", "reason": "interrupted"}));
    aborted.command_execution("exec-1", "make", 137, "Killed").save(&home);
    Rollout::legacy(4).prompt("And low?").complete().save(&home);
    build_terminal_rollout(5).turn("When is high tide?", "At six.", 1000).save(&home);
    let expected = [
        "completed|idle|",
        "error|api_error|rate_limit",
        "signal|interrupted|",
        "error|replying|",
        "unknown|idle|",
    ];
    assert_eq!(home.ingest_and_list_verdicts(), expected.map(|verdict| format!("transcript_only|{verdict}")));
    assert_eq!(home.query_rows("SELECT id FROM sessions WHERE reason = 'oom_killed'"), EMPTY);
    let info = home.run_ok(&["info", &Rollout::new(3).id]);
    assert!(!info.contains("137") && !info.contains("unanswered"), "{info}");
}

#[test]
fn open_turn_without_lock_file_is_killed_unless_version_has_no_locks() {
    let home = Home::new();
    write_file(&home.get_thread_lock_path(".coordination"), "");
    Rollout::new(1).prompt("Build it").reply("I will look first.").save(&home);
    add_unanswered_call(Rollout::legacy(2)).save(&home);
    assert_eq!(
        home.ingest_and_list_verdicts(),
        ["transcript_only|killed|replying|", "transcript_only|unknown|tool_running|"]
    );
    let logged = read_file(&home.get_log_path());
    assert_eq!(read_file(&home.ingest().get_log_path()), logged, "a second ingest appends no event");
}

#[test]
fn abort_copied_by_subagent_does_not_end_parent() {
    let (home, parent) = (Home::new(), Rollout::new(1).turn("Count the otters", "One.", 1000));
    let copied = parent.clone().event(json!({"type": "turn_aborted", "reason": "interrupted"}));
    let first_own_ordinal = copied.lines.len() + 1;
    let fields = json!({"parent_thread_id": parent.id, "subagent_history_start_ordinal": first_own_ordinal});
    Rollout::with_metadata(2, false, fields).copy_history(&copied).save(&home);
    parent.save(&home);
    assert_eq!(home.ingest_and_list_verdicts(), ["transcript_only|completed|idle|"]);
}

#[test]
fn oom_signal_at_end_of_long_output_is_detected() {
    let (home, output) = (Home::new(), format!("{}Out of memory\n", "working\n".repeat(100_000)));
    let rollout = add_unanswered_call(Rollout::new(1))
        .command_execution("exec-1", "make", 137, &output)
        .reply("It failed.")
        .complete();
    rollout.save(&home);
    let info = home.ingest().run_json(&["info", &rollout.id]);
    assert_contains(&info[0].to_string(), r#""oom_signals":["Out of memory"]"#);
}

#[test]
fn postmortem_lists_unfinished_subagents() {
    let (home, parent) =
        (Home::new(), Rollout::new(1).prompt("Count them").tool_call("w", "wait_agent", json!({})));
    write_file(&home.get_thread_lock_path(".coordination"), "");
    let build_subagent =
        |number| Rollout::with_metadata(number, false, json!({"parent_thread_id": parent.id}));
    let unfinished = add_unanswered_call(build_subagent(2));
    for rollout in [&parent, &unfinished, &build_subagent(3).turn("Count the otters", "One.", 1000)] {
        rollout.save(&home);
    }
    let info = home.ingest().run_json(&["info", &parent.id]);
    assert_eq!(
        info[0]["unfinished_subagents"],
        json!([{"id": unfinished.id, "description": null, "command": "make"}])
    );
}
