//! `show --brief`.

use crate::support::*;

fn render_brief(transcript: TranscriptBuilder) -> String {
    let home = Home::new();
    let id = transcript.save(&home).id;
    home.ingest();
    home.run_ok(&["show", &id, "--brief"])
}

fn add_compaction(transcript: TranscriptBuilder, summary: &str) -> TranscriptBuilder {
    transcript.entry(json!({"type": "user", "isCompactSummary": true, "message": {"content": summary}}))
}

fn add_tool_calls(transcript: TranscriptBuilder, turns: usize) -> TranscriptBuilder {
    (0..turns).fold(transcript, |transcript, turn| {
        transcript.bash(&format!("make {turn}")).tool_result("ok", false)
    })
}

#[test]
fn brief_has_every_section() {
    let todos = json!({"todos": [
        {"content": "Saw", "status": "completed"}, {"content": "Sweep", "status": "in_progress"},
    ]});
    let transcript = TranscriptBuilder::new(1)
        .prompt("Prune the pears\n# gently")
        .tool_call("TodoWrite", todos)
        .tool_result("ok", false);
    let transcript = transcript
        .tool_call("Write", json!({"file_path": "/elsewhere/pears.txt", "content": "3"}))
        .tool_result("ok", false);
    let transcript = add_compaction(add_compaction(transcript, "An old summary"), "Three pears are done");
    let brief = render_brief(
        transcript
            .prompt("Spare the quince")
            .bash("./prune")
            .tool_result("Exit code 2\nblunt", true)
            .bash("./hone"),
    );
    let expected = "\
## Task\n\n> Prune the pears\n> # gently\n
## Later instructions\n\n- Spare the quince\n
## Last compaction summary\n\n> Three pears are done\n
## Open todos\n\n- Sweep (in progress)\n
## Files changed (shell commands may have changed more)\n\n- /elsewhere/pears.txt\n
## Last turns\n
- User: Prune the pears # gently
- Write: /elsewhere/pears.txt
- User: Spare the quince
- Bash: ./prune (failed: Exit code 2 blunt)
- Bash: ./hone (no answer)\n
## How it ended\n\n";
    assert_contains_all(&brief, &[expected]);
}

#[test]
fn long_brief_is_bounded_and_keeps_start_and_end() {
    for filler in ["word ", "梨", "\u{7}\t", "x\n"] {
        let build_long_text = |name: &str| format!("{name} {} end of {name}", filler.repeat(9000));
        let mut transcript = add_compaction(
            TranscriptBuilder::new(1).prompt(&build_long_text("task")),
            &build_long_text("summary"),
        );
        for turn in 0..60 {
            let file = json!({"file_path": format!("/{turn}/{}", "deep/".repeat(60)), "content": "3"});
            transcript = transcript
                .prompt(&build_long_text(&format!("p{turn}")))
                .tool_call("Write", file)
                .tool_result("ok", false);
        }
        let brief = render_brief(transcript.reply(&build_long_text("reply")));
        assert!((11_000..=12_000).contains(&brief.chars().count()), "{}", brief.chars().count());
        let ends = ["> task", "end of task", "end of summary", "- p0 ", "end of p59", "end of reply"];
        assert_contains_all(&brief, &ends);
        assert_contains_all(&brief, &["without 21 from the middle", "(not all)", "## How it ended"]);
    }
}

#[test]
fn brief_keeps_instructions_and_todos_from_early_turns() {
    let build_child_entry = |parent: &str, text: &str| json!({"type": "user", "parentUuid": parent, "message": {"content": text}});
    let mut transcript = TranscriptBuilder::new(1).prompt("Prune").reply("Pruned.");
    transcript = transcript
        .entry(build_child_entry("00000001-1", "Fell the oak"))
        .reply("Felled.")
        .entry(build_child_entry("00000001-1", "Water the oak"));
    for (number, subject) in [(1, "Fetch a can"), (2, "Fill it")] {
        let created = format!("Task #{number} created successfully: {subject}");
        transcript =
            transcript.tool_call("TaskCreate", json!({"subject": subject})).tool_result(&created, false);
    }
    transcript = transcript
        .tool_call("TaskUpdate", json!({"taskId": "1", "status": "completed"}))
        .tool_result("ok", false);
    let brief = render_brief(add_tool_calls(transcript, 100));
    assert_contains_all(
        &brief,
        &["## Later instructions\n\n- Water the oak\n\n## Open todos\n\n- Fill it\n\n", "make 99"],
    );
}

#[test]
fn fresh_resume_is_advised_when_api_rejects_history() {
    for (message, status) in
        [("Prompt is too long", 400), ("API Error: 400 tool_use ids were found without tool_result", 400)]
    {
        let home = Home::new();
        let id = TranscriptBuilder::new(1)
            .prompt("Prune")
            .api_error("invalid_request", status, message)
            .shutdown_record()
            .save(&home)
            .id;
        home.ingest();
        let info = home.fetch_info(&id);
        assert_contains_all(expect_str(&info["diagnosis"]), &["resume --fresh"]);
        assert_contains_all(
            expect_str(&info["resume_command"]),
            &[&format!("xa-archive resume {id} --fresh")],
        );
    }
}
