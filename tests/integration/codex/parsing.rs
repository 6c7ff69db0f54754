//! Messages, tool calls and file changes parsed from rollouts.

use crate::support::*;

const TOOL_CALLS_SQL: &str =
    "SELECT name, command, is_error, exit_code, rtrim(output, char(10)) FROM tool_calls ORDER BY ts";

const SCRIPT_COMPLETED_HEADER: &str = "Script completed\nWall time 0.1 seconds\nOutput:\n";

pub fn archive_rollout(rollout: &Rollout) -> Home {
    let home = Home::new();
    rollout.save(&home);
    home.ingest();
    home
}

#[test]
fn command_is_one_call_with_exit_code_in_every_format() {
    let command = "echo no seals; exit 3";
    let exited_output =
        "Chunk ID: 51a1\nWall time: 0 seconds\nProcess exited with code 3\nOutput:\nno seals\n";
    let running_output =
        "Chunk ID: 51a1\nWall time: 9 seconds\nProcess running with session ID 7\nOutput:\nno seals\n";
    let add_direct_call = |rollout_start: Rollout| {
        rollout_start.prompt("Count").tool_call("c", "exec_command", json!({"cmd": command}))
    };
    let script = Rollout::new(1).prompt("Count").exec_script("c", command);
    let oldest = json!({"output": "no seals\n", "metadata": {"exit_code": 3}}).to_string();
    for rollout in [
        script
            .command_execution("exec-1", command, 3, "no seals\n")
            .tool_output("c", &format!("{SCRIPT_COMPLETED_HEADER}no seals\n")),
        add_direct_call(Rollout::new(1))
            .command_execution("c", command, 3, "no seals\n")
            .tool_output("c", exited_output),
        add_direct_call(Rollout::new(1)).tool_output("c", running_output).command_execution(
            "c",
            command,
            3,
            "no seals\n",
        ),
        add_direct_call(Rollout::legacy(1)).tool_output("c", exited_output),
        Rollout::legacy(1)
            .tool_call("c", "shell", json!({"command": ["bash", "-lc", command]}))
            .tool_output("c", &oldest),
    ] {
        let home = archive_rollout(&rollout);
        let calls = home.query_rows(TOOL_CALLS_SQL);
        assert!(calls.len() == 1 && calls[0].ends_with(&format!("|{command}|1|3|no seals")), "{calls:?}");
        assert_eq!(home.run_ok(&["show", &rollout.id]).matches(command).count(), 1);
        assert_eq!(home.search_hits(&["--kind", "tool_output", "seals"])[0]["snippet"], "no seals");
    }
}

#[test]
fn script_call_is_followed_by_its_commands() {
    let rollout = Rollout::new(1)
        .prompt("Count")
        .custom_tool_call("c", "exec", "for (const cmd of ['ls', 'false']) await tools.exec_command({cmd})")
        .command_execution("exec-1", "ls", 0, "zoo.txt")
        .command_execution("exec-2", "false", 1, "")
        .tool_output("c", SCRIPT_COMPLETED_HEADER);
    assert_eq!(
        archive_rollout(&rollout).query_rows(TOOL_CALLS_SQL),
        ["exec||0||", "exec_command|ls|0|0|zoo.txt", "exec_command|false|1|1|"]
    );
}

#[test]
fn interrupted_command_has_no_exit_code() {
    let rollout = Rollout::new(1)
        .prompt("Wait")
        .exec_script("c", "sleep 9")
        .tool_output("c", "aborted by user after 1.6s")
        .event(json!({"type": "turn_aborted", "reason": "interrupted"}))
        .command_execution("exec-1", "sleep 9", 137, "");
    assert_eq!(
        archive_rollout(&rollout).query_rows(TOOL_CALLS_SQL),
        ["exec_command|sleep 9|1||aborted by user after 1.6s"]
    );
}

#[test]
fn reasoning_and_summary_are_indexed_without_boilerplate() {
    let summary = "Another language model started to solve this problem. Boilerplate:\nThe almanac was read.";
    let rollout = Rollout::new(1)
        .prompt("When is high tide?")
        .item(json!({"type": "Reasoning", "summary_text": ["The moon decides."]}))
        .response_item(
            json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": "The moon decides."}]}),
        )
        .line("compacted", json!({"message": summary, "replacement_history": [{"text": "Boilerplate"}]}))
        .reply("At six.");
    let home = archive_rollout(&rollout);
    assert_eq!(get_column(&home.search_hits(&["moon"]), "kind"), ["thinking"]);
    assert_eq!(get_column(&home.search_hits(&["almanac"]), "snippet"), ["The almanac was read."]);
    assert_eq!(home.search_conversation_ids("boilerplate"), EMPTY);
    assert!(home.run_ok(&["show", &rollout.id]).contains("\nCodex 2026-06-01 11:00:02\nAt six.\n"));
}

#[test]
fn subagent_belongs_to_parent_without_copied_history() {
    let parent =
        Rollout::new(1).prompt("Count the walruses").exec_script("c", "grep walrus").usage_record(1000);
    let start = parent.lines.len() + 2;
    let meta = json!({"session_id": parent.id, "parent_thread_id": parent.id, "forked_from_id": parent.id,
        "subagent_history_start_ordinal": start});
    let child = Rollout::with_metadata(2, false, meta)
        .copy_history(&parent)
        .event(json!({"type": "turn_aborted"}))
        .turn("Count the otters", "One otter.", 2000);
    let parent = parent
        .tool_call("spawn", "spawn_agent", json!({"task_name": "otters"}))
        .item(json!({"type": "SubAgentActivity", "id": "spawn", "kind": "started", "agent_thread_id": child.id}))
        .tool_output("spawn", "{}");
    let home = archive_rollout(&parent);
    child.save(&home);
    assert_eq!(
        home.query_rows("SELECT id, title FROM conversations"),
        [format!("{}|Count the walruses", parent.id)]
    );
    assert_eq!(home.query_rows("SELECT agent_id FROM messages WHERE kind = 'reply'"), [child.id.as_str()]);
    assert_eq!(home.query_rows("SELECT count(*) FROM tool_calls"), ["2"]);
    assert_eq!(home.query_rows(TOKEN_TOTALS_SQL), ["2200|100|0|800"]);
    let shown = home.run_ok(&["show", &parent.id, "--subagent", "spawn"]);
    assert!(
        shown.contains("One otter.") && !shown.contains("grep") && !shown.contains("interrupted"),
        "{shown}"
    );
    home.assert_index_equals_rebuild();
}

#[test]
fn file_versions_are_replayed_from_patches() {
    let (tides_path, moon_path) = (format!("{CWD}/tides.txt"), format!("{CWD}/moon.txt"));
    let add = "*** Begin Patch\n*** Add File: moon.txt\n+full\n*** Add File: tides.txt\n+high 6\n+low 12\n*** End Patch";
    let build_edit_patch = |new_value: &str| {
        format!("*** Begin Patch\n*** Update File: tides.txt\n@@\n-low 12\n+low {new_value}\n*** End Patch")
    };
    let build_file_change = |id: &str, changes: Value| json!({"type": "FileChange", "id": id, "status": "completed", "changes": changes});
    let failure = "apply_patch verification failed: Failed to find expected lines";
    let legacy = Rollout::legacy(1)
        .prompt("Write the table")
        .custom_tool_call("a", "apply_patch", add)
        .tool_output("a", "Exit code: 0\nOutput:\nSuccess.")
        .custom_tool_call("c", "apply_patch", &build_edit_patch("13"))
        .tool_output("c", "Exit code: 0\nOutput:\nSuccess.")
        .custom_tool_call("b", "apply_patch", &build_edit_patch("99"))
        .tool_output("b", failure);
    let added = json!({&moon_path: {"type": "add", "content": "full\n"}, &tides_path: {"type": "add", "content": "high 6\nlow 12\n"}});
    let edited = json!({&tides_path: {"type": "update", "unified_diff": "@@ -1,2 +1,2 @@\n high 6\n-low 12\n+low 13\n"}});
    let current = Rollout::new(1)
        .prompt("Write the table")
        .custom_tool_call("a", "apply_patch", add)
        .item(build_file_change("a", added))
        .tool_output("a", "Exit code: 0\nOutput:\nSuccess.")
        .custom_tool_call("c", "exec", &format!("await tools.apply_patch({})", json!(build_edit_patch("13"))))
        .item(build_file_change("exec-1", edited))
        .tool_output("c", SCRIPT_COMPLETED_HEADER);
    for rollout in [legacy, current] {
        let home = archive_rollout(&rollout);
        assert_eq!(home.run_json(&["file", &tides_path]).len(), 2);
        assert_eq!(home.run_ok(&["file", &tides_path, "--version", "1"]), "high 6\nlow 12\n");
        assert_eq!(home.run_ok(&["file", &tides_path, "--version", "2"]), "high 6\nlow 13\n");
        assert_eq!(home.run_ok(&["file", &moon_path, "--version", "1"]), "full\n");
    }
}

#[test]
fn file_deleted_by_patch_is_in_diff_and_recoverable() {
    let moon_path = "/work/demo/moon.txt";
    let changes = json!({moon_path: {"type": "delete", "content": "full\n"}});
    let rollout = Rollout::new(1)
        .prompt("Tidy up")
        .custom_tool_call("a", "apply_patch", "*** Begin Patch\n*** Delete File: moon.txt\n*** End Patch\n")
        .item(json!({"type": "FileChange", "id": "a", "status": "completed", "changes": changes}))
        .tool_output("a", "Exit code: 0\nOutput:\nSuccess.");
    let home = archive_rollout(&rollout);
    let diff = home.run_ok(&["show", &rollout.id, "--diff"]);
    assert!(diff.contains("moon.txt") && diff.contains("\n-full\n"), "{diff}");
    assert_eq!(home.run_ok(&["file", moon_path, "--version", "1"]), "full\n");
}

#[test]
fn query_shows_agent_column_only_for_several_agents() {
    let rollout = Rollout::new(1).turn("When is high tide?", "At six.", 1000);
    let home = archive_rollout(&rollout);
    assert!(!home.run_ok(&["query"]).contains("AGENT"));
    build_transcript(1, "alder").save(&home);
    assert!(home.run_ok(&["query"]).contains("AGENT"));
    assert_eq!(get_column(&home.run_json(&["query", "agent=codex"]), "id"), [rollout.id]);
    assert_eq!(get_column(&home.run_json(&["query", "agent!=codex"]), "agent"), ["claude"]);
    assert_eq!(get_column(&home.search_hits(&["tide"]), "agent"), ["codex"]);
    assert_eq!(home.run(&["query", "agent=aider"]).status, Some(2));
}

#[test]
fn latest_thread_name_is_title() {
    let rollout = Rollout::new(1).turn("When is high tide?", "At six.", 1000);
    let home = archive_rollout(&rollout);
    let build_name_entry = |name: &str, updated_at: &str| json!({"id": rollout.id, "thread_name": name, "updated_at": updated_at});
    let names = [
        build_name_entry("Tables", "2026-06-01T11:01:00Z"),
        build_name_entry("Spring tides", "2026-06-01T11:02:00Z"),
    ];
    write_file(&home.get_codex_dir().join("session_index.jsonl"), format_json_lines(&names));
    assert_eq!(home.query_rows("SELECT title FROM conversations"), ["Spring tides"]);
}

#[test]
fn failed_command_is_shown_with_exit_code() {
    let rollout = Rollout::new(1).prompt("Count").exec_script("c", "./count").command_execution(
        "exec-1",
        "./count",
        3,
        "no seals\n",
    );
    assert_contains(
        &archive_rollout(&rollout).run_ok(&["show", &rollout.id]),
        "./count\n    Exit code 3\n    no seals\n",
    );
}

#[test]
fn patch_that_moves_file_deletes_old_path() {
    let (moon_path, phases_path) = (format!("{CWD}/moon.txt"), format!("{CWD}/phases.txt"));
    let build_file_change =
        |id: &str, change: Value| json!({"type": "FileChange", "id": id, "changes": {&moon_path: change}});
    let moved =
        json!({"type": "update", "unified_diff": "@@ -1 +1 @@\n-full\n+new\n", "move_path": phases_path});
    let adding = Rollout::new(1)
        .prompt("Add it")
        .item(build_file_change("a", json!({"type": "add", "content": "full\n"})));
    let moving = Rollout::new(2).prompt("Rename it").item(build_file_change("b", moved));
    let home = archive_rollout(&moving);
    home.assert_snapshot("diff_of_moved_file", 0, &["show", &moving.id, "--diff"]);
    adding.save(&home);
    assert!(home.ingest().run_json(&["file", &moon_path])[0]["deleted"].is_number());
}

#[test]
fn fork_links_to_parent_and_brief_includes_original_task() {
    let mut parent = Rollout::new(1).turn("Chart the harbour", "Charted.", 1000);
    let fields = json!({"forked_from_id": parent.id, "history_base": {"thread_id": parent.id}});
    let fork = Rollout::with_metadata(2, false, fields).turn("Now the estuary", "Done.", 1000);
    parent.ts = fork.ts;
    let home = archive_rollout(&parent.clone().turn("Now the lagoon", "Done.", 1000));
    fork.save(&home);
    let fork_note = format!("Forked from conversation {}, which has the earlier messages", parent.id);
    assert_contains(&home.ingest().run_ok(&["show", &fork.id]), &fork_note);
    home.assert_snapshot("brief_of_fork", 0, &["show", &fork.id, "--brief"]);
}

#[test]
fn threads_started_in_same_millisecond_get_distinct_short_ids() {
    let home = Home::new();
    for random in ["7001", "7002"] {
        let id = Rollout::new(1).id.replace("7000", random);
        let mut rollout = Rollout::with_metadata(1, false, json!({"id": id})).turn(random, "Done.", 1000);
        rollout.id = id;
        rollout.save(&home);
    }
    for row in home.ingest().run_ok(&["query"]).lines().skip(1) {
        home.run_ok(&["show", row.split(' ').next().unwrap()]);
    }
}
