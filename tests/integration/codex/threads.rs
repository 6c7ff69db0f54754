//! A thread's prompts and history: context, goals, imports, reverts, worktrees and the first format.

use super::parsing::archive_rollout;
use super::verdicts::{add_unanswered_call, build_terminal_rollout};
use crate::support::*;

const PROMPTS_SQL: &str = "SELECT text FROM messages WHERE kind = 'prompt' ORDER BY ts";

/// Lists the prompts of conversation `id` in `show`, and in the brief. A rewound one starts with `-`.
fn list_prompts(home: &Home, id: &str) -> [Vec<String>; 2] {
    let archive = home.open_archive();
    let conversation = archive.for_session(id).unwrap();
    let steps =
        conversation.steps(None).unwrap().flatten().filter(|step| step.kind == xa_archive::StepKind::Prompt);
    let shown =
        steps.map(|step| [if step.rewound { "-" } else { "" }, step.part.get_text().unwrap()].concat());
    [shown.collect(), archive.brief(id).unwrap().prompts]
}

/// Saves the rollout that continues `thread` from the end of `base`, as revert `number`, with one turn.
fn save_revert(home: &Home, thread: &Rollout, number: u32, base: Value, prompt: &str) -> Rollout {
    let mut revert = Rollout::with_metadata(number, false, json!({"id": thread.id, "history_base": base}))
        .turn(prompt, "Done.", 1000);
    for (ordinal, line) in (base["end_ordinal_exclusive"].as_u64().unwrap_or(0)..).zip(&mut revert.lines) {
        line["ordinal"] = ordinal.into();
    }
    let path = thread.get_relative_path().replace(".jsonl", &format!("_{}.jsonl", revert.id));
    write_file(&home.get_codex_dir().join(path), revert.to_jsonl());
    revert
}

#[test]
fn revert_keeps_earlier_turns_and_rewinds_later_ones() {
    let (home, first_turn) = (Home::new(), Rollout::new(1).turn("alpha task", "Done.", 1000));
    let thread = first_turn.clone().turn("bravo task", "Done.", 1000);
    let revert = save_revert(&home, &thread, 2, first_turn.get_end_position(), "charlie task");
    // The first rollout is written last, so the order cannot come from the files' times.
    thread.save(&home);
    home.ingest();
    assert_eq!(
        list_prompts(&home, &thread.id),
        [vec!["alpha task", "-bravo task", "charlie task"], vec!["alpha task", "charlie task"]]
    );
    assert_eq!(home.query_rows("SELECT title FROM conversations"), ["alpha task"]);

    let end =
        json!({"thread_id": revert.id, "end_ordinal_exclusive": first_turn.lines.len() + revert.lines.len()});
    save_revert(&home, &thread, 3, end, "delta task");
    assert_eq!(list_prompts(home.ingest(), &thread.id)[1], ["alpha task", "charlie task", "delta task"]);
    save_revert(&home, &thread, 4, Value::Null, "echo task");
    let [shown, brief] = list_prompts(home.ingest(), &thread.id);
    assert_eq!(shown, ["-alpha task", "-bravo task", "-charlie task", "-delta task", "echo task"]);
    assert_eq!(brief, ["echo task"]);
    home.assert_index_equals_rebuild();
}

#[test]
fn rollback_rewinds_its_number_of_prompts() {
    let add_turns = |rollout, prompts: &[&str]| {
        prompts.iter().fold(rollout, |rollout: Rollout, text| rollout.turn(text, "Done.", 1000))
    };
    let roll_back = |rollout: Rollout, count: u32| {
        rollout.event(json!({"type": "thread_rolled_back", "num_turns": count}))
    };
    let rollout = roll_back(add_turns(Rollout::legacy(1), &["alpha", "bravo", "charlie", "charlie"]), 2);
    let rollout = add_turns(roll_back(add_turns(rollout, &["delta"]), 1), &["echo"]);
    assert_eq!(
        list_prompts(&archive_rollout(&rollout), &rollout.id),
        [vec!["alpha", "bravo", "-charlie", "-charlie", "-delta", "echo"], vec!["alpha", "bravo", "echo"]]
    );
}

#[test]
fn context_before_request_is_note() {
    let request = "\n# Files mentioned by the user:\n\n## zoo.rs: /src/zoo.rs\n\n## My request for Codex:\nRename the otter\n";
    let quotation = "Explain the heading ## My request for Codex: in this file";
    let home = archive_rollout(&Rollout::new(1).prompt(request).prompt(quotation));
    assert_eq!(home.query_rows(PROMPTS_SQL), ["Rename the otter", quotation]);
    assert_eq!(get_column(&home.search_hits(&["zoo.rs"]), "kind"), ["note"]);
}

#[test]
fn goal_is_one_prompt_however_often_it_is_updated() {
    let update = |status: &str, turn_id: Value| json!({"type": "thread_goal_updated", "turnId": turn_id, "goal": {"objective": "Migrate the tables", "status": status}});
    let rollout = Rollout::new(1)
        .event(update("active", Value::Null))
        .begin_turn()
        .response_item(json!({"type": "function_call_output", "output": "Continue with the goal"}))
        .event(update("active", "t".into()))
        .reply("Migrated.")
        .event(update("complete", "t".into()))
        .complete();
    let home = archive_rollout(&rollout);
    assert_eq!(home.query_rows(PROMPTS_SQL), ["Migrate the tables"]);
    assert_eq!(
        home.query_rows("SELECT title, ended_by, last_state FROM sessions"),
        ["Migrate the tables|completed|idle"]
    );
    let shown = home.run_ok(&["show", &rollout.id]);
    assert!(shown.contains("Goal (complete)") && !shown.contains("Goal (active)"), "{shown}");
}

#[test]
fn imported_session_is_finished_and_names_its_source() {
    let rollout = Rollout::with_metadata(1, true, json!({"originator": "Codex Desktop"}))
        .prompt("<command-name>/model</command-name>\n<command-message>model</command-message>")
        .prompt("Split the larch module")
        .reply("It is split.")
        .reply("<EXTERNAL SESSION IMPORTED>")
        .event(json!({"type": "task_complete", "turn_id": "external-import-turn-2"}));
    let home = archive_rollout(&rollout);
    assert_eq!(
        home.query_rows("SELECT text FROM messages ORDER BY ts"),
        ["Split the larch module", "It is split."]
    );
    assert_eq!(home.query_rows("SELECT title, unfinished FROM session_list"), ["Split the larch module|0"]);
    let record = json!({"source_path": "/home/ann/.claude/projects/-work/1f2e.jsonl", "imported_thread_id": rollout.id});
    let imports = json!({"records": [{"source_path": "other.jsonl", "imported_thread_id": "other"}, record]});
    write_file(&home.get_codex_dir().join("external_agent_session_imports.json"), imports.to_string());
    assert_contains(&home.run_ok(&["show", &rollout.id]), "Imported from conversation 1f2e.");
}

#[test]
fn managed_worktree_belongs_to_checkout_with_its_remote() {
    let home = Home::new();
    let checkout = home.path().join("code/shop");
    std::fs::create_dir_all(checkout.join(".git")).unwrap();
    let start = |number, cwd: std::path::PathBuf, name: &str| {
        let git = json!({"repository_url": format!("https://example.com/{name}.git")});
        Rollout::with_metadata(number, false, json!({"cwd": cwd, "git": git}))
            .event(json!({"type": "user_message", "message": "Fix it"}))
    };
    let in_worktree = start(1, home.path().join(".codex/worktrees/44be/shop"), "shop");
    in_worktree.save(&home);
    start(2, home.path().join(".codex/worktrees/9c1f/shop"), "unrelated").save(&home);
    home.ingest();
    start(3, checkout.clone(), "shop").save(&home);
    let count_sessions = || home.run_json(&["query", &format!("project={}", checkout.display())]).len();
    home.ingest();
    assert_eq!(count_sessions(), 2);
    assert_contains(&home.run_ok(&["resume", "--dry-run", &in_worktree.id]), checkout.to_str().unwrap());
    home.run_ok(&["ingest", "--rebuild"]);
    assert_eq!(count_sessions(), 2);
}

#[test]
fn first_format_has_messages_calls_and_directory() {
    let mut rollout = Rollout::legacy(1);
    let message = |role: &str, text: &str| json!({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]});
    rollout.lines = vec![
        json!({"id": rollout.id, "timestamp": "2025-08-20T10:00:00.000Z", "git": {"branch": "fix"}}),
        json!({"record_type": "state"}),
        message("user", "<environment_context>\nCurrent working directory: /srv/zoo\n</environment_context>"),
        message("user", "Find the numbat bug"),
        json!({"type": "function_call", "call_id": "c", "name": "shell", "arguments": r#"{"command":["make"]}"#}),
        json!({"type": "function_call_output", "call_id": "c", "output": r#"{"output":"no","metadata":{"exit_code":2}}"#}),
        message("assistant", "Found it."),
    ];
    let home = archive_rollout(&rollout);
    assert_eq!(
        home.query_rows("SELECT title, cwd, git_branch FROM conversations"),
        ["Find the numbat bug|/srv/zoo|fix"]
    );
    let messages = home.query_rows("SELECT kind, date(ts, 'unixepoch') FROM messages ORDER BY kind");
    assert_eq!(messages, ["prompt|2025-08-20", "reply|2025-08-20"]);
    assert_eq!(home.query_rows("SELECT command, exit_code FROM tool_calls"), ["make|2"]);
    assert_eq!(home.query_rows("SELECT * FROM unrecognized_records"), EMPTY);
}

#[test]
fn final_answer_ends_turn_that_has_no_closing_record() {
    let answer = json!({"type": "agent_message", "message": "At six.", "phase": "final_answer"});
    let asked =
        |number| Rollout::with_metadata(number, true, json!({"originator": "codex-tui"})).prompt("When?");
    let home = Home::new();
    asked(1).event(answer.clone()).token_count(0).save(&home);
    asked(2).event(merge_json(answer.clone(), json!({"delivery": "async"}))).save(&home);
    asked(3).event(merge_json(answer.clone(), json!({"phase": "commentary"}))).save(&home);
    asked(4).event(answer).exec_script("c", "make").save(&home);
    let item = json!({"type": "AgentMessage", "phase": "final_answer", "content": [{"type": "Text", "text": "At six."}]});
    Rollout::with_metadata(5, false, json!({"originator": "codex_python_sdk"}))
        .prompt("When?")
        .item(item)
        .save(&home);
    assert_eq!(
        home.ingest()
            .query_rows("SELECT ended_by, last_state, unfinished FROM session_list ORDER BY created"),
        [
            "unknown|idle|0",
            "unknown|replying|1",
            "unknown|replying|1",
            "unknown|tool_running|1",
            "completed|idle|0"
        ]
    );
}

#[test]
fn working_subagent_keeps_its_parent_from_stalling() {
    let (home, parent) =
        (Home::new(), build_terminal_rollout(1).prompt("Port it").tool_call("w", "wait_agent", json!({})));
    let mut subagent = Rollout::with_metadata(2, false, json!({"parent_thread_id": parent.id}));
    subagent.ts = xa_archive::now() - 5.0;
    let subagent = add_unanswered_call(subagent);
    parent.save(&home);
    subagent.save(&home);
    let (_parent_lock, subagent_lock) = (home.lock_thread(&parent), home.lock_thread(&subagent));
    let is_stalled = || home.ingest().run_ok(&["status", "--json"]).contains(r#""stalled":true"#);
    assert!(!is_stalled());
    home.unlock_thread(&subagent, subagent_lock);
    assert!(is_stalled());
}
