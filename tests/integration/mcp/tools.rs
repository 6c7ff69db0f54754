//! The tools of `xa-archive mcp`.

use crate::support::*;

#[test]
fn all_tools_are_listed_as_read_only() {
    let home = Home::new();
    let listed = McpClient::start(&home, &[]).request("tools/list", json!({}));
    let tools = listed["result"]["tools"].as_array().unwrap();
    let names: Vec<_> = tools.iter().map(|tool| tool["name"].as_str().unwrap()).collect();
    assert_eq!(
        names,
        [
            "brief",
            "diagnose",
            "diff",
            "file_history",
            "list_sessions",
            "read_conversation",
            "search",
            "stats",
            "status"
        ]
    );
    assert!(
        tools
            .iter()
            .all(|tool| tool["annotations"]["readOnlyHint"] == true && tool["description"].is_string())
    );
    assert_eq!(home.run(&["mcp"]).status, Some(0), "stdin that is closed at once");
}

#[test]
fn tools_match_subcommand_output() {
    let home = archive_three_hosts();
    let mut client = McpClient::start(&home, &[]);
    let select_fields = |rows: Vec<Value>, key: &str| {
        rows.iter().map(|row| json!([row["host"].as_str().unwrap_or("local"), row[key]])).collect::<Vec<_>>()
    };
    let sessions =
        client.fetch_all_pages("list_sessions", "sessions", json!({"filter": "host!=ci", "limit": 3}));
    assert_eq!(select_fields(sessions, "id"), select_fields(home.run_json(&["query", "host!=ci"]), "id"));
    let hits = client.fetch_all_pages("search", "hits", json!({"text": "shears", "limit": 4}));
    assert_eq!(
        select_fields(hits, "snippet"),
        select_fields(home.run_json(&["search", "shears"]), "snippet")
    );
    let misspelt = client.call_tool_ok("search", json!({"text": "where are the sheers"}));
    assert_eq!(misspelt["respelt"], json!([{"typed": "sheers", "respelt": "shears"}]));
    assert_eq!((&misspelt["hits"][0]["exact"], &misspelt["advice"]), (&json!(null), &json!(null)));
    let empty_result = client.call_tool_ok("search", json!({"text": "sheers", "exact": true}));
    assert!(empty_result["advice"].as_str().unwrap().contains("Try: without `exact`"));
    let (tool, subcommand) =
        (client.call_tool_ok("diagnose", json!({"session": "orchard"})), home.run_json(&["info", "orchard"]));
    for key in ["id", "diagnosis", "retry", "last_command", "resume_command"] {
        assert_eq!(tool[key], subcommand[0][key]);
    }
    assert_eq!(client.call_tool_ok("diagnose", json!({}))["id"], home.run_json(&["info"])[0]["id"]);
}

#[test]
fn long_conversation_is_read_in_bounded_pages() {
    let long = "é word ".repeat(3000) + "end";
    let home = archive_transcripts([(0..60).fold(TranscriptBuilder::new(1), |transcript, turn| {
        transcript.prompt(&format!("turn {turn}")).reply(&long)
    })]);
    let mut client = McpClient::start(&home, &[]);
    let steps =
        client.fetch_all_pages("read_conversation", "steps", json!({"session": "0000", "limit": 9999}));
    assert_eq!((steps.len(), &steps[118]["text"]), (120, &json!("turn 59")));

    let mut fetch_first_step = |mut arguments: Value| {
        (arguments["session"], arguments["limit"]) = (json!("0000"), json!(1));
        client.call_tool_ok("read_conversation", arguments)["steps"][0].clone()
    };
    assert_eq!(fetch_first_step(json!({"offset": -2}))["text"], "turn 59");
    assert_eq!(fetch_first_step(json!({"at": T0 + 7.0}))["text"], "turn 3");
    assert_eq!(fetch_first_step(json!({"offset": i64::MAX})), Value::Null);
    let (mut text, mut from) = (String::new(), json!(0));
    while !from.is_null() {
        let step = fetch_first_step(json!({"offset": 1, "from_char": from, "max_chars": 9000}));
        (text, from) = (text + step["text"].as_str().unwrap(), step["next_char"].clone());
    }
    assert_eq!(text, long);
}

#[test]
fn invalid_request_returns_error_and_server_continues() {
    let home = archive_transcripts([TranscriptBuilder::new(1).prompt("hello")]);
    let mut client = McpClient::start(&home, &[]);
    for (tool, arguments, message) in [
        ("list_sessions", json!({"filter": "reson=abrupt"}), "did you mean `reason`"),
        ("list_sessions", json!({"limit": -1}), "invalid"),
        ("list_sessions", json!({"fliter": ""}), "unknown field"),
        ("list_sessions", json!({"sort": "title"}), "cannot sort by `title`"),
        ("stats", json!({"by": "colour"}), "unknown key `colour`"),
        ("stats", json!({"by": "day,day"}), "two different"),
        ("stats", json!({"since": "soon"}), "`since`: not a time"),
        ("stats", json!({"since": "today", "until": "yesterday"}), "must be before"),
        ("stats", json!({"sort": "size"}), "unknown field `size`"),
        ("diff", json!({"session": "nobody"}), "nothing in the archive"),
        ("read_conversation", json!({"session": "0000", "at": "soon"}), "`at`: not a time"),
        ("diagnose", json!({"session": "nobody"}), "nothing in the archive"),
        ("search", json!({}), "missing field"),
        ("search", json!({"text": "(", "regex": true}), "unclosed"),
        ("search", json!({"text": "a", "kinds": ["poem"]}), "unknown kind"),
        ("read_conversation", json!({"session": "../nobody"}), "nothing in the archive"),
        ("read_conversation", json!({"session": "0000", "subagent": "x"}), "no subagent"),
        ("forget", json!({}), "not found"),
    ] {
        let error = client.call_tool(tool, arguments).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
    for line in [&b"not json"[..], b"\xff\xfe", b"[]", b"{\"id\":1}", &[b'['; 3 << 20]] {
        assert!(client.exchange(line)["error"].is_object());
    }
    assert!(client.request("no/such", json!({}))["error"].is_object());
    assert_eq!(client.call_tool_ok("list_sessions", json!({}))["sessions"][0]["title"], "hello");
}

#[test]
fn running_server_sees_new_sessions_and_rebuilt_index() {
    let home = archive_transcripts([TranscriptBuilder::new(1).prompt("first")]);
    let mut client = McpClient::start(&home, &[]);
    let mut listed = || client.call_tool_ok("list_sessions", json!({}))["sessions"].as_array().unwrap().len();
    assert_eq!(listed(), 1);
    home.run_ok(&["ingest", "--rebuild"]);
    TranscriptBuilder::new(2).prompt("second").save(&home);
    wait_until("the second session", || listed() == 2);
}

#[test]
fn file_history_is_listed_paged_and_traced_with_secrets_masked() {
    let (secret, path) = ("hK7pQ2vX9mB4tR8wZ3nC", "/work/demo/.env");
    let text = format!("DB_PASSWORD={secret}\n{}again {secret}\n", "filler\n".repeat(2000));
    let transcript = TranscriptBuilder::new(1).prompt(&format!("Store {secret}"));
    let transcript = transcript.tool_call("Write", json!({"file_path": path, "content": text}));
    let home = Home::new();
    transcript.tool_result("File created successfully", false).save(&home);
    home.ingest();
    let fetch_history = |arguments| McpClient::start(&home, &[]).call_tool_ok("file_history", arguments);
    let (listed, traced) =
        (fetch_history(json!({"path": path})), fetch_history(json!({"path": path, "line": 2002})));
    let first = fetch_history(json!({"path": path, "version": 1}));
    let rest = fetch_history(json!({"path": path, "version": 1, "offset": first["next_offset"]}));
    assert_eq!((&listed["versions"][0]["proof"], &traced["written"]), (&json!("exact"), &json!(true)));
    assert_eq!([&first, &rest].map(|page| page["text"].as_str().unwrap()).concat().lines().count(), 2002);
    for reply in [listed, traced, first, rest].map(|reply| reply.to_string()) {
        assert!(!reply.contains(secret) && reply.contains("[redacted:"), "{reply}");
    }
}

#[test]
fn integral_float_is_accepted_as_integer() {
    let home = archive_three_hosts();
    let mut client = McpClient::start(&home, &[]);
    assert_eq!(
        client.call_tool_ok("list_sessions", json!({"limit": 2.0}))["sessions"].as_array().unwrap().len(),
        2
    );
    assert!(client.call_tool("list_sessions", json!({"limit": 2.5})).is_err());
}

#[test]
fn steps_can_be_selected_by_kind() {
    let home = Home::new();
    let transcript = TranscriptBuilder::new(1)
        .prompt("Prune")
        .bash("ls")
        .tool_result("pears", false)
        .reply("Done.")
        .prompt("More");
    let id = transcript.save(&home).id;
    home.ingest();
    let mut client = McpClient::start(&home, &[]);
    let arguments = json!({"session": id, "kinds": ["prompt", "tool_result"], "limit": 2});
    let steps = client.fetch_all_pages("read_conversation", "steps", arguments);
    let found: Vec<_> = steps.iter().map(|step| json!([step["number"], step["text"]])).collect();
    assert_eq!(json!(found), json!([[0, "Prune"], [2, "pears"], [4, "More"]]));
    let error_output =
        client.call_tool("read_conversation", json!({"session": id, "kinds": ["pear"]})).unwrap_err();
    assert!(error_output.contains("unknown kind `pear`"), "{error_output}");
}

#[test]
fn brief_is_complete_and_masks_secret_identified_by_earlier_step() {
    let (home, secret) = (Home::new(), "Zq8vLm2Xw9Rt4Kp7");
    let transcript = TranscriptBuilder::new(1).prompt(&"Prune the pears. ".repeat(300)).bash("cat .env");
    let transcript = transcript
        .tool_result(&format!("DB_PASSWORD={secret}"), false)
        .reply(&format!("I got in with {secret} today."));
    let id = transcript.save(&home).id;
    home.ingest();
    let shown = home.run_ok(&["show", &id, "--brief"]);
    assert!(shown.len() > 5000 && shown.contains(secret));
    let served = McpClient::start(&home, &[]).call_tool_ok("brief", json!({"session": id}));
    let get_sections = |brief: &str| brief.split_once("## Task").unwrap().1.to_owned();
    assert_eq!(
        get_sections(served["brief"].as_str().unwrap()),
        get_sections(&shown).replace(secret, "[redacted:secret]")
    );
}

#[test]
fn replies_warn_of_damaged_files() {
    let home = Home::new();
    let transcript = TranscriptBuilder::new(1)
        .prompt("Count them")
        .bash("ls")
        .tool_result("alder output", true)
        .save(&home);
    let intact = TranscriptBuilder::new(2).prompt("Tell me of birch").save(&home);
    home.ingest();
    std::fs::remove_file(home.get_transcript_path(&transcript.id)).unwrap();
    let copy = home.state_dir.join(format!("mirror/projects/-work-demo/{}.jsonl", transcript.id));
    std::fs::write(copy, transcript.to_jsonl().replace("alder", "elder")).unwrap();

    let mut client = McpClient::start(&home, &[]);
    let calls = [
        ("read_conversation", json!({"session": transcript.id, "limit": 1})),
        ("brief", json!({"session": transcript.id})),
        ("diagnose", json!({"session": transcript.id})),
        ("search", json!({"text": "alder"})),
    ];
    for (tool, arguments) in calls {
        let reply = client.call_tool_ok(tool, arguments);
        assert!(reply["warnings"].to_string().contains("does not match its hash"), "{tool}: {reply}");
        assert_eq!(
            client.call_tool_ok("read_conversation", json!({"session": intact.id}))["warnings"],
            Value::Null
        );
    }
}
