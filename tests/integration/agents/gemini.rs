//! Gemini CLI's transcripts in both formats, its project directories and its hooks.

use std::fs;
use std::path::PathBuf;

use super::*;

const ID: &str = "5e1f0c2a-7d10-4000-8000-00000000aaaa";
/// The SHA-256 of `/srv/orchard`.
const PROJECT_HASH: &str = "7a9bb1ebc4e527bf68ff16313b91c7fc87e09cb6ef335e4a3e66ba840405a983";

/// Builds a transcript in which each message is one second after the one before.
#[derive(Clone)]
struct Transcript {
    id: &'static str,
    project: &'static str,
    records: Vec<Value>,
}

impl Transcript {
    fn new() -> Self {
        Self { id: ID, project: "orchard", records: Vec::new() }
    }

    fn record(mut self, record: Value) -> Self {
        self.records.push(record);
        self
    }

    fn message(self, kind: &str, fields: Value) -> Self {
        let index = self.records.len();
        let message = json!({"id": format!("{}-{index}", self.id), "timestamp": format_timestamp(index + 1), "type": kind});
        self.record(merge_json(message, fields))
    }

    fn prompt(self, text: &str) -> Self {
        self.message("user", json!({"content": [{"text": text}]}))
    }

    fn context(self, cwd: &str) -> Self {
        self.prompt(&format!(
            "<session_context>\n- **Workspace Directories:**\n  - {cwd}\n</session_context>"
        ))
    }

    fn reply(self, text: &str) -> Self {
        let tokens =
            json!({"input": 400, "cached": 300, "output": 6, "thoughts": 4, "tool": 0, "total": 410});
        self.message("gemini", json!({"content": text, "tokens": tokens, "model": "gemini-2.5-pro"}))
    }

    fn turn(self, prompt: &str, reply: &str) -> Self {
        self.prompt(prompt).reply(reply)
    }

    /// Writes a reply, and then again with its call.
    fn call(self, name: &str, arguments: Value) -> Self {
        let next = self.reply("");
        let call = json!({"id": format!("call{}", next.records.len()), "name": name, "args": arguments, "status": "scheduled"});
        let reply = merge_json(next.records.last().unwrap().clone(), json!({"toolCalls": [call]}));
        next.record(reply)
    }

    /// Writes the last reply again with the result of its call, and then the model's copy of that result.
    fn result(self, status: &str, output: &str, display: Value) -> Self {
        let result = json!([{"functionResponse": {"response": {"output": output}}}]);
        let mut reply = self.records.last().unwrap().clone();
        let fields = json!({"status": status, "result": result, "resultDisplay": display});
        reply["toolCalls"][0] = merge_json(reply["toolCalls"][0].take(), fields);
        self.record(reply).message("user", json!({"content": result}))
    }

    fn shell(self, command: &str, output: &str) -> Self {
        self.call("run_shell_command", json!({"command": command})).result("success", output, json!(""))
    }

    fn build_header(&self) -> Value {
        let last_updated = format_timestamp(self.records.len());
        json!({"sessionId": self.id, "projectHash": PROJECT_HASH, "startTime": format_timestamp(0), "lastUpdated": last_updated})
    }

    fn get_path(&self, home: &Home, extension: &str) -> PathBuf {
        let (project, short_id) = (self.project, &self.id[..8]);
        home.path()
            .join(format!(".gemini/tmp/{project}/chats/session-2026-09-21T14-00-{short_id}.{extension}"))
    }

    /// Saves the last record of each message in the older format.
    fn save_document(&self, home: &Home) -> PathBuf {
        let messages = self.records.chunk_by(|a, b| a["id"] == b["id"]).filter_map(<[_]>::last);
        let fields = json!({"messages": Vec::from_iter(messages), "summary": "Orchard work"});
        let path = self.get_path(home, "json");
        write_file(&path, format!("{:#}", merge_json(self.build_header(), fields)));
        path
    }
}

impl SavedTranscript for Transcript {
    fn save(&self, home: &Home) -> PathBuf {
        let (path, header) =
            (self.get_path(home, "jsonl"), Self { records: Vec::new(), ..self.clone() }.build_header());
        write_file(&path, format_json_lines(&[&[header], &self.records[..]].concat()));
        path
    }
}

/// Runs `check` on a home that has `transcript` as JSONL, and on one that has it as a document.
fn check_both_formats(transcript: &Transcript, check: impl Fn(&Home)) {
    let formats = [("JSONL", Transcript::save as fn(&_, &_) -> _), ("document", Transcript::save_document)];
    check_cases(formats, |save| {
        let home = Home::new();
        save(transcript, &home);
        check(home.ingest());
        assert_eq!(home.query_rows(UNRECOGNIZED_SQL), EMPTY);
        assert_eq!(home.query_rows("SELECT * FROM problems"), EMPTY);
    });
}

pub fn save_turn(home: &Home, prompt: &str) {
    Transcript::new().turn(prompt, "Started").save(home);
}

#[test]
fn exit_code_comes_from_the_lines_after_the_output() {
    let transcript = Transcript::new()
        .prompt("Build")
        .shell("make", "<untrusted_context>\nOutput: no rule\nExit Code: 3\nProcess Group PGID: 7\n</untrusted_context>")
        .shell("cat log", "Output: Exit Code: 4\nand more\nProcess Group PGID: 8")
        .shell("kill $$", "Output: (empty)\nSignal: 15\nProcess Group PGID: 9")
        .shell("old", "Command: old\nDirectory: (root)\nOutput: pears\nError: (none)\nExit Code: 2\nSignal: (none)\nBackground PIDs: (none)\nProcess Group PGID: 5")
        .reply("Done");
    check_both_formats(&transcript, |home| {
        let expected = ["make|1|3", "cat log|0|0", "kill $$|1|", "old|1|2"];
        assert_eq!(home.query_rows(CALLS_SQL), expected.map(|row| format!("run_shell_command|{row}")));
        assert_eq!(home.query_rows(TOKENS_SQL), [format!("{ID}|500|50|0|1500|gemini-2.5-pro")]);
        assert_contains(&home.run_ok(&["search", "rule"]), "no rule");
        assert_eq!(list_steps(home, ID).len(), 10);
    });
}

#[test]
fn last_state_claims_only_what_the_records_show() {
    let running = Transcript::new().prompt("Go").call("run_shell_command", json!({"command": "sleep 9"}));
    let notice = |kind, text| Transcript::new().prompt("Go").message(kind, json!({"content": text}));
    let cases = [
        (running.clone().result("success", "", json!("")).reply("Done"), "idle"),
        (running.clone().result("success", "", json!("")), "replying"),
        (running.clone().result("cancelled", "User cancelled operation", json!("")), "interrupted"),
        (running, "tool_running"),
        (notice("info", "Request cancelled."), "interrupted"),
        (
            notice(
                "error",
                "[API Error: You exceeded your current quota, check your plan and billing details]",
            ),
            "api_error",
        ),
    ];
    for (transcript, last_state) in cases {
        let api_error = (last_state == "api_error").then_some("rate_limit");
        let expected = json!({"ended_by": "unknown", "last_state": last_state, "api_error": api_error});
        check_both_formats(&transcript, |home| {
            assert_json_includes(&home.list_sessions()[0], expected.clone())
        });
    }
}

#[test]
fn edit_has_the_recorded_contents_and_reveals_the_working_directory() {
    let diff = json!({"filePath": "/srv/orchard/docs/rows.txt", "originalContent": "pear\n", "newContent": "quince\n"});
    let edit = json!({"file_path": "docs/rows.txt", "old_string": "pear ", "new_string": "quince "});
    let transcript = Transcript::new()
        .prompt("Replant")
        .call("replace", edit.clone())
        .result("success", "Modified", diff.clone())
        .call("replace", edit)
        .result("cancelled", "User denied execution.", merge_json(diff, json!({"newContent": "fig\n"})));
    check_both_formats(&transcript, |home| {
        assert_eq!(home.list_sessions()[0]["cwd"], "/srv/orchard");
        let read_version =
            |number| home.run(&["file", "/srv/orchard/docs/rows.txt", "--version", number]).stdout;
        assert_eq!(["1", "2", "3"].map(read_version), ["pear\n", "quince\n", ""]);
    });
}

#[test]
fn rewound_turn_is_marked_and_compaction_repeats_no_message() {
    let home = Transcript::new()
        .turn("One", "Yes")
        .turn("Two", "No")
        .record(json!({"$rewindTo": format!("{ID}-2")}))
        .turn("Three", "Maybe")
        .prompt("<state_snapshot>So far</state_snapshot>")
        .message("gemini", json!({"content": [{"text": "Got it. Thanks for the additional context!"}]}))
        .prompt("Three")
        .message("gemini", json!({"content": [{"text": "Maybe"}]}))
        .record(json!({"$patch": {"removeIds": [format!("{ID}-0")]}}))
        .turn("Four", "Done")
        .message("hologram", json!({}))
        .archive();
    let expected = [
        "prompt: One",
        "reply: Yes",
        "~prompt: Two",
        "~reply: No",
        "prompt: Three",
        "reply: Maybe",
        "compaction: <state_snapshot>So far</state_snapshot>",
        "prompt: Four",
        "reply: Done",
    ];
    assert_eq!(list_steps(&home, ID), expected);
    assert_eq!(home.query_rows("SELECT count(*) FROM messages WHERE text = 'Three'"), ["1"]);
    assert_eq!(home.query_rows(UNRECOGNIZED_SQL), ["gemini|message/hologram|1"]);
}

#[test]
fn rewritten_copied_and_converted_document_is_one_conversation() {
    let home = Home::new();
    let first = Transcript { project: PROJECT_HASH, ..Transcript::new() }.turn("One", "Yes");
    first.save_document(&home);
    home.ingest();
    let second = first.turn("Two", "No");
    second.save_document(&home);
    home.ingest();
    let copied = Transcript { project: "orchard", ..second };
    copied.save_document(&home);
    copied.turn("Three", "Maybe").save(&home);
    write_file(&home.path().join(".gemini/tmp/orchard/.project_root"), "/srv/orchard");
    let expected = json!([{"claude_session_id": ID, "title": "Orchard work", "cwd": "/srv/orchard"}]);
    assert_json_includes(home.ingest().list_sessions(), expected);
    let steps = ["prompt: One", "reply: Yes", "prompt: Two", "reply: No", "prompt: Three", "reply: Maybe"];
    assert_eq!(list_steps(&home, ID), steps);
    assert_eq!(home.query_rows("SELECT count(*) FROM messages"), ["6"]);
    assert_eq!(home.query_rows(TOKENS_SQL), [format!("{ID}|300|30|0|900|gemini-2.5-pro")]);
}

#[test]
fn conversations_with_the_same_short_id_stay_apart() {
    let home = Transcript::new().turn("Pears", "Yes").archive();
    let other =
        Transcript { id: "5e1f0c2a-7d10-4000-8000-00000000bbbb", project: "garden", ..Transcript::new() };
    other.clone().turn("Roses", "No").save(&home);
    home.ingest().forget(ID);
    assert_eq!(list_steps(home.ingest(), other.id), ["prompt: Roses", "reply: No"]);
    assert_eq!(home.list_sessions().len(), 1);
}

#[test]
fn subagent_and_spilled_output_belong_to_their_conversation() {
    let preview =
        format!("Output too large. For full output see: /h/tool-outputs/session-{ID}/shell_1.txt\nstart");
    let home = Home::new();
    let path = Transcript::new().prompt("Go").shell("cat log", &preview).save(&home);
    let subagent =
        Transcript { id: "0a0a0a0a-7d10-4000-8000-00000000cccc", ..Transcript::new() }.turn("Count", "Nine");
    write_file(
        &path.with_file_name(ID).join(format!("{}.jsonl", subagent.id)),
        format_json_lines(&subagent.records),
    );
    write_file(
        &home.path().join(format!(".gemini/tmp/orchard/tool-outputs/session-{ID}/shell_1.txt")),
        "medlar",
    );
    home.ingest();
    fs::remove_dir_all(home.path().join(".gemini/tmp")).unwrap();
    assert_eq!(home.query_rows(TOKENS_SQL), [format!("{ID}|200|20|0|600|gemini-2.5-pro")]);
    assert_contains(&home.run_ok(&["show", ID, "--full"]), "medlar");
    assert_contains(&home.run_ok(&["show", ID, "--subagent", subagent.id]), "Nine");
}

#[test]
fn restore_resets_the_age_that_the_cleanup_reads() {
    let transcript = Transcript::new().turn("One", "Yes");
    check_both_formats(&transcript, |home| {
        let path = ["json", "jsonl"].map(|extension| transcript.get_path(home, extension));
        let path = path.iter().find(|path| path.exists()).unwrap();
        let original = read_file(path);
        fs::remove_file(path).unwrap();
        let (started, copy) = (xa_archive::now().floor(), home.path().join("copy"));
        home.ingest().run_ok(&["restore", ID, "--to", copy.to_str().unwrap()]);
        assert_eq!(Vec::from_iter(read_tree(&copy).into_values()), [original.as_bytes()]);
        for _ in 0..2 {
            home.run_ok(&["restore", ID]);
        }
        let restored = read_file(path);
        let time = restored.rsplit_once("\"lastUpdated\":").unwrap().1.split('"').nth(1).unwrap();
        assert!(chrono::DateTime::parse_from_rfc3339(time).unwrap().timestamp() >= started as i64, "{time}");
        let appended = format!("{original}{}\n", json!({"$set": {"lastUpdated": time}}));
        assert!(
            [
                appended,
                original.replace(
                    "\"lastUpdated\": \"2026-09-21T14:00:02.000Z",
                    &format!("\"lastUpdated\": \"{time}")
                )
            ]
            .contains(&restored)
        );
        assert_eq!(list_steps(home.ingest(), ID), ["prompt: One", "reply: Yes"]);
    });
}

#[test]
fn restore_omits_the_files_that_would_make_gemini_lose_the_current_transcript() {
    let home = Home::new();
    let original = Transcript::new().turn("One", "Yes");
    original.save_document(&home);
    let stub = Transcript::new().message("info", json!({"content": "Update available"})).save(&home);
    fs::rename(&stub, stub.with_file_name("session-2026-09-21T15-00-5e1f0c2a.jsonl")).unwrap();
    let current = original.turn("Two", "No").save(&home);
    home.ingest();
    fs::remove_dir_all(current.parent().unwrap()).unwrap();
    home.ingest().run_ok(&["restore", ID]);
    assert!(current.exists());
    assert_eq!(read_tree(current.parent().unwrap()).len(), 1);
}

#[test]
fn truncated_document_is_restored_from_its_last_whole_version() {
    let home = Home::new();
    let path = Transcript::new().turn("One", "Yes").turn("Two", "No").save_document(&home);
    let original = read_file(&path);
    home.ingest();
    write_file(&path, &original[..original.len() / 2]);
    home.ingest().run_ok(&["restore", ID, "--to", "copy"]);
    assert_eq!(Vec::from_iter(read_tree(&home.path().join("copy")).into_values()), [original.as_bytes()]);
}

#[test]
fn restore_uses_the_project_directory_that_gemini_would() {
    let home = Home::new();
    let [cwd, moved] = ["a/Orchard", "b/orchard"].map(|name| home.path().canonicalize().unwrap().join(name));
    [&cwd, &moved].iter().for_each(|directory| fs::create_dir_all(directory).unwrap());
    let transcript = Transcript::new().context(cwd.to_str().unwrap()).turn("One", "Yes");
    let path = transcript.save(&home);
    home.ingest();
    fs::remove_file(path).unwrap();
    write_file(&home.path().join(".gemini/tmp/orchard/.project_root"), "/elsewhere/orchard");
    home.ingest().write_script("gemini", "true");
    for (arguments, project, cwd) in [
        (&["restore", "--all"][..], "orchard-1", &cwd),
        (&["resume", ID, "--in", moved.to_str().unwrap()], "orchard-2", &moved),
    ] {
        run_command_ok(&mut home.build_command_with_fakes(BINARY, arguments));
        assert!(Transcript { project, ..transcript.clone() }.get_path(&home, "jsonl").exists(), "{project}");
        assert_eq!(
            *read_file(&home.path().join(format!(".gemini/tmp/{project}/.project_root"))),
            *cwd.as_os_str()
        );
    }
}

#[test]
fn setup_and_its_removal_keep_the_comments_in_the_settings() {
    let home = Home::new();
    let path = home.path().join(".gemini/settings.json");
    let original = r#"{
  // Dark
  "theme": "dusk",
  "hooks": {
    "AfterAgent": [
      /* Chime */ { "hooks": [] }
    ]
  }
}
"#;
    write_file(&path, original);
    home.run_ok(&["setup"]);
    assert_contains_all(
        &read_file(&path),
        &["// Dark", "/* Chime */", "\"BeforeAgent\"", "\"timeout\": 2000"],
    );
    assert_json_includes(
        &home.run_json(&["check"])[0]["other_recording"]["gemini"],
        json!({"installed": true, "broken": null}),
    );
    home.run_ok(&["setup", "--remove"]);
    assert_eq!(read_file(&path), original);
}
