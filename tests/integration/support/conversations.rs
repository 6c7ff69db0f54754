//! Ready-made Claude Code conversations and archives.

use super::*;

/// Builds conversation `number` with one prompt that contains `word`, and its reply.
pub fn build_transcript(number: u32, word: &str) -> TranscriptBuilder {
    TranscriptBuilder::new(number).prompt(&format!("Tell me of {word}")).reply("Gladly.")
}

/// Builds the title-only content to which Claude Code sometimes truncates a transcript.
pub fn build_stub(id: &str) -> String {
    format_json_lines(&[json!({"type": "ai-title", "aiTitle": "A stub", "sessionId": id})])
}

/// Builds the transcript of a subagent of `parent` that replies with `text`.
pub fn build_subagent_jsonl(parent: &TranscriptBuilder, number: u32, text: &str) -> String {
    let mut transcript = TranscriptBuilder::new(number).prompt("Look around").reply(text);
    for entry in &mut transcript.entries {
        (entry["sessionId"], entry["isSidechain"]) = (json!(parent.id), json!(true));
    }
    transcript.to_jsonl()
}

pub fn build_history_line(id: &str, text: &str) -> String {
    format_json_lines(&[json!({"display": text, "timestamp": T0 * 1000.0, "project": CWD, "sessionId": id})])
}

/// Writes conversation `number` with one file of every kind, each of which contains `word`.
pub fn write_full_conversation(home: &Home, number: u32, word: &str) -> TranscriptBuilder {
    let transcript = build_transcript(number, word)
        .tool_call("Agent", json!({"description": "Explore"}))
        .tool_result(word, false);
    let transcript = transcript.entry(json!({"type": "system", "slug": format!("plan-{number}")})).save(home);
    let id = &transcript.id;
    let meta = json!({"toolUseId": transcript.get_call_id(2), "description": word});
    write_file(
        &home.get_sidecar_path(id, "subagents/agent-a1.jsonl"),
        build_subagent_jsonl(&transcript, 1000 + number, word),
    );
    write_file(&home.get_sidecar_path(id, "subagents/agent-a1.meta.json"), meta.to_string());
    write_file(
        &home.get_sidecar_path(id, "subagents/workflows/w/agent-a2.jsonl"),
        build_subagent_jsonl(&transcript, 2000 + number, word),
    );
    write_file(
        &home.get_transcript_path(&format!("agent-flat{number}")),
        build_subagent_jsonl(&transcript, 3000 + number, word),
    );
    write_file(&home.get_sidecar_path(id, "tool-results/out.txt"), word);
    for path in
        [format!("file-history/{id}/f@v1"), format!("tasks/{id}/1.json"), format!("plans/plan-{number}.md")]
    {
        write_file(&home.claude_dir.join(path), word);
    }
    append_file(&home.get_history_path(), build_history_line(id, &format!("Tell me of {word}")));
    transcript
}

/// Builds about `kibibytes` of poorly compressible lines of an unknown entry type.
pub fn build_filler(seed: u64, kibibytes: usize) -> String {
    let build_line = |number: usize| {
        let mut noise = [0; 490];
        blake3::Hasher::new().update(format!("{seed} {number}").as_bytes()).finalize_xof().fill(&mut noise);
        let data: String =
            noise.iter().flat_map(|byte| [b'a' + (byte >> 4), b'a' + (byte & 15)]).map(char::from).collect();
        format!("{{\"type\":\"filler\",\"data\":\"{data}\"}}\n")
    };
    (0..kibibytes).map(build_line).collect()
}

/// Builds conversation 1 with one finished turn.
pub fn build_idle_transcript() -> TranscriptBuilder {
    TranscriptBuilder::new(1).prompt("Prune the pears").reply("Pruned.")
}

/// Builds conversation 1, ending in a tool call that has no result.
pub fn build_mid_tool_transcript() -> TranscriptBuilder {
    TranscriptBuilder::new(1).prompt("Press the pears").bash("./press --all")
}

/// Creates a home, and ingests `transcripts`.
pub fn archive_transcripts(transcripts: impl IntoIterator<Item = TranscriptBuilder>) -> Home {
    let home = Home::new();
    for transcript in transcripts {
        transcript.save(&home);
    }
    home.ingest();
    home
}

/// Writes `agent` as subagent `a1` of `transcript`, started by the entry at `call_index`.
pub fn write_subagent(
    home: &Home,
    transcript: &TranscriptBuilder,
    call_index: usize,
    description: &str,
    agent: &TranscriptBuilder,
) {
    let directory = home.get_sidecar_path(&transcript.id, "subagents");
    write_file(&directory.join("agent-a1.jsonl"), agent.to_jsonl());
    let meta = json!({"toolUseId": transcript.get_call_id(call_index), "description": description});
    write_file(&directory.join("agent-a1.meta.json"), meta.to_string());
}

/// Creates an archive of three hosts over two months. One conversation is on all three hosts, and one
/// line is damaged.
pub fn archive_three_hosts() -> Home {
    let build_conversation = |number: u32| {
        let start = TranscriptBuilder {
            ts: T0 + f64::from(number % 2) * 40.0 * 86_400.0,
            ..TranscriptBuilder::new(number)
        };
        start
            .prompt("Prune the pears")
            .bash("make prune")
            .tool_result("Exit code 2\nno shears", true)
            .reply("Stuck.")
    };
    let home = archive_transcripts([build_conversation(1), build_conversation(2)]);
    append_file(&home.get_transcript_path(&build_conversation(2).id), "{\"type\": torn\n");
    for (host, own_number) in [("laptop", 3), ("ci", 4)] {
        let other = Home::new();
        for build_conversation in [build_conversation(1), build_conversation(own_number)] {
            build_conversation.save(&other);
        }
        copy_tree(&other.claude_dir, &home.path().join(host));
        home.run_ok(&["ingest", "--from", &format!("{host}={host}")]);
    }
    home.run_ok(&["label", "00000002", "orchard"]);
    home
}

/// Writes a conversation with a unique id prefix and one attachment of each kind, all of which contain
/// `word`.
pub fn write_conversation_with_attachments(home: &Home, number: u32, word: &str) -> TranscriptBuilder {
    let mut transcript = TranscriptBuilder::new(number);
    transcript.id.replace_range(..8, &format!("ab{number:06}"));
    let transcript =
        transcript.prompt("Read this").entry(json!({"type": "system", "slug": format!("plan-{number}")}));
    let transcript = transcript.save(home);
    let id = &transcript.id;
    for path in [
        format!("uploads/{id}/notes.pdf"),
        format!("image-cache/{id}/1.png"),
        format!("todos/{id}-agent-{id}.json"),
        format!("todos/{id}-agent-a1.json"),
        format!("tasks/session-{}/1.json", &id[..8]),
        format!("plans/plan-{number}.md"),
        format!("plans/plan-{number}-agent-a1.md"),
    ] {
        write_file(&home.claude_dir.join(path), word);
    }
    write_paste(home, id, &format!("hash{number}"), word);
    transcript
}

pub fn write_paste(home: &Home, id: &str, hash: &str, text: &str) {
    write_file(&home.claude_dir.join(format!("paste-cache/{hash}.txt")), text);
    let pasted = json!({"1": {"id": 1, "type": "text", "contentHash": hash}});
    let line = json!({"display": "[Pasted text #1]", "pastedContents": pasted, "timestamp": T0 * 1000.0, "sessionId": id});
    append_file(&home.get_history_path(), format_json_lines(&[line]));
}

pub fn create_sample_home() -> Home {
    let home = create_home_from_fixture("archive-v1");
    // Running the README's commands creates an index in the fixture directory.
    home.open_archive().discard_index().unwrap();
    home
}

pub fn create_home_from_fixture(name: &str) -> Home {
    let home = Home::new();
    copy_tree(&get_repository_path("tests/fixtures").join(name), &home.state_dir);
    home
}

/// Builds conversation 1 with `turn_count` turns.
pub fn build_turns(turn_count: usize) -> TranscriptBuilder {
    (1..=turn_count).fold(TranscriptBuilder::new(1), |transcript, turn| {
        transcript.prompt(&format!("prompt{turn}")).reply("Done.")
    })
}

pub fn archive_three_sessions() -> Home {
    let (a, b) = (
        build_ended_session(SESSION_A, "pear", 0.0, "abrupt"),
        build_ended_session(SESSION_B, "quince", 2.0, "oom_killed"),
    );
    Home::with_ingested_log(&[a, b, build_ended_session("0a1b99999999", "apple", 1.0, "abrupt")].concat())
}
