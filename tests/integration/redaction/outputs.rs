//! Reports, exports and MCP replies contain no secrets.

use crate::support::*;

const NON_SECRETS: [&str; 3] = [
    "9fceb02d0ae598e95dc970b74767f19372d61af8",
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    "5f0c7a52-3d1e-4b8a-9c77-0e6d2f41ab93",
];

/// The prefix, random part length and suffix of each secret. `^` is removed at run time; it keeps secret
/// scanners from flagging this file.
const SECRET_FORMATS: [(&str, usize, &str); 32] = [
    ("sk-^ant-api03-", 90, "AA"),
    ("sk-^proj-", 60, ""),
    ("s^k-", 48, ""),
    ("gh^p_", 36, ""),
    ("github^_pat_", 70, ""),
    ("gl^pat-", 20, ""),
    ("AK^IA", 16, ""),
    ("aws_secret_access_key = ", 40, ""),
    ("AI^za", 35, ""),
    ("ya^29.", 60, ""),
    ("xo^xb-1234567890-", 24, ""),
    ("https://hooks.^slack.com/services/T01/B01/", 24, ""),
    ("sk^_live_", 24, ""),
    ("S^G.aaaaaaaaaaaaaaaaaaaaa1.", 43, ""),
    ("np^m_", 36, ""),
    ("pypi-^AgEIcHlwaS5vcmc", 60, ""),
    ("h^f_", 34, ""),
    ("dckr^_pat_", 27, ""),
    ("ey^JhbGciOiJIUzI1NiJ9.ey^JzdWIiOiIxIn0.", 43, ""),
    ("-----BEGIN RSA PRIV^ATE KEY-----\n", 64, "\nAb==\n-----END RSA PRIV^ATE KEY-----"),
    ("-----BEGIN OPENSSH PRIV^ATE KEY-----\n", 70, ""),
    ("postgres://app:", 16, "@db.internal/shop"),
    ("redis://:", 16, "@cache:6379"),
    ("export DB_PASSWORD=", 14, ""),
    ("{\"client_secret\": \"", 32, "\"}"),
    ("api_key: ", 32, ""),
    ("curl -H 'Authorization: Bearer ", 40, "'"),
    ("Authorization: Basic ", 28, ""),
    ("curl -u admin:", 16, " localhost"),
    ("Account^Key=", 86, "==;"),
    ("https://claude.ai/code/session_01", 22, ""),
    ("mysql --password ", 14, ""),
];

pub struct TestSecret {
    pub text: String,
    pub random: String,
}

pub fn generate_secrets() -> Vec<TestSecret> {
    let generate_secret = |(before, length, pad_secret): (&str, usize, &str)| {
        let mut bytes = vec![0; length];
        blake3::Hasher::new().update(before.as_bytes()).finalize_xof().fill(&mut bytes);
        let to_character = |(index, byte): (usize, &u8)| {
            char::from(if index % 5 == 2 { b'2' + byte % 6 } else { b'A' + byte % 26 })
        };
        let random: String = bytes.iter().enumerate().map(to_character).collect();
        TestSecret { text: format!("{before}{random}{pad_secret}").replace('^', ""), random }
    };
    SECRET_FORMATS.into_iter().map(generate_secret).collect()
}

/// Returns the secrets of which `text` contains ten consecutive characters.
pub fn find_leaks(text: &str) -> Vec<String> {
    let list_fragments = |random: &str| {
        (0..=random.len() - 10).map(|index| random[index..index + 10].to_owned()).collect::<Vec<_>>()
    };
    let is_leaked = |secret: &TestSecret| {
        aho_corasick::AhoCorasick::new(list_fragments(&secret.random)).unwrap().is_match(text)
    };
    generate_secrets().into_iter().filter(is_leaked).map(|secret| secret.text).collect()
}

/// Archives one session for each secret, with the secret in every text field and across excerpt boundaries.
fn archive_secrets() -> Home {
    let home = Home::new();
    for (number, TestSecret { text, .. }) in (1..).zip(generate_secrets()) {
        let pad_secret = |word_count: usize| {
            format!("{}needle {text} {}", "pad ".repeat(word_count), NON_SECRETS.join(" "))
        };
        let transcript = TranscriptBuilder::new(number)
            .prompt(&pad_secret(12))
            .block(json!({"type": "thinking", "thinking": pad_secret(0)}), "tool_use")
            .tool_call("Agent", json!({"prompt": pad_secret(0), "env": {"more": [text]}}))
            .tool_result(&pad_secret(33), false)
            .tool_call(
                "Edit",
                json!({"file_path": "/a", "old_string": pad_secret(0), "new_string": pad_secret(1)}),
            )
            .tool_result(&format!("needle {}{text}", "pad ".repeat(35)), false)
            .reply(&format!("{}\n\n```\n{text}\n```", pad_secret(0)))
            .bash(&pad_secret(118))
            .tool_result(&format!("Exit code 1\n{}", pad_secret(68)), true)
            .save(&home);
        write_subagent(&home, &transcript, 2, &text, &TranscriptBuilder::new(number + 100).reply(&text));
        let pane = format!("{}\r\n\x1b[32m{}\x1b[0m", "─".repeat(80), pad_secret(12).replace('\n', "\r\n"));
        home.log_ended_session_with_url(
            &format!("s{number:02}"),
            &transcript,
            "abrupt",
            &pane,
            Some(&generate_secrets()[30].text),
        );
    }
    home.ingest();
    home.run_ok(&["label", "s01", &generate_secrets()[3].text]);
    home
}

fn collect_outputs(home: &Home, options: &[&str]) -> [(&'static str, String); 5] {
    let run = |arguments: &[&str]| home.run_ok(&[arguments, options].concat());
    run(&["export", "--format", "parquet", "-o", "tables"]);
    let mut client = McpClient::start(home, options);
    let mut replies = vec![client.call_tool_ok("list_sessions", json!({"limit": 100}))];
    for session in (1..=SECRET_FORMATS.len()).map(|number| format!("s{number:02}")) {
        replies.extend([
            client.call_tool_ok("diagnose", json!({"session": session})),
            client.call_tool_ok("search", json!({"text": "needle", "filter": format!("id={session}")})),
            client.call_tool_ok("read_conversation", json!({"session": session})),
            client.call_tool_ok(
                "read_conversation",
                json!({"session": session, "from_char": 20, "max_chars": 30}),
            ),
            client.call_tool_ok("read_conversation", json!({"session": session, "subagent": "a1"})),
        ]);
    }
    [
        ("report", run(&["report", "-o", "-"])),
        ("markdown", run(&["export", "--format", "markdown"])),
        ("jsonl", run(&["export", "--format", "jsonl"])),
        ("parquet", format!("{:?}", read_parquet_rows(&home.path().join("tables")))),
        ("mcp", json!(replies).to_string()),
    ]
}

#[test]
fn outputs_contain_no_secret_without_no_redact() {
    let home = archive_secrets();
    let read_stored_files = || {
        (
            read_tree(&home.state_dir.join("mirror")),
            read_tree(&home.state_dir.join("panes")),
            read_tree(&home.claude_dir),
        )
    };
    let before = read_stored_files();
    for (name, output) in collect_outputs(&home, &[]) {
        assert_eq!(find_leaks(&output), [""; 0], "in {name}");
        for text in &NON_SECRETS {
            assert!(output.contains(text), "{name} lost {text}");
        }
    }
    for (name, output) in collect_outputs(&home, &["--no-redact"]) {
        assert_eq!(find_leaks(&output).len(), SECRET_FORMATS.len(), "in {name}");
    }
    assert!(before == read_stored_files());
}

pub const ALPHANUMERIC: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

pub fn generate_random_string(seed: &str, length: usize, alphabet: &str) -> String {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(seed.as_bytes()).finalize_xof().fill(&mut bytes);
    bytes.iter().map(|byte| char::from(alphabet.as_bytes()[usize::from(*byte) % alphabet.len()])).collect()
}

#[test]
fn tool_argument_is_masked_by_name() {
    let secret = generate_random_string("argument", 24, ALPHANUMERIC);
    let field = json!({"name": "Password", "type": "textbox", "value": secret});
    for input in
        [json!({"password": secret}), json!({"fields": [field]}), json!({"args": ["--token", secret]})]
    {
        let home = Home::new();
        let transcript = TranscriptBuilder::new(1)
            .prompt("Log in")
            .tool_call("mcp__db__connect", input.clone())
            .save(&home);
        home.ingest();
        let mut client = McpClient::start(&home, &[]);
        for output in [
            home.run_ok(&["report", "-o", "-"]),
            home.run_ok(&["export", "--format", "markdown"]),
            home.run_ok(&["export", "--format", "jsonl"]),
            json!(client.call_tool_ok("diagnose", json!({"session": transcript.id}))).to_string(),
            json!(client.call_tool_ok("search", json!({"text": "connect"}))).to_string(),
            json!(client.call_tool_ok("read_conversation", json!({"session": transcript.id}))).to_string(),
        ] {
            assert!(
                output.contains("connect") && !output.contains(&secret),
                "{input}: {}",
                &output[..output.len().min(60)]
            );
        }
    }
}

#[test]
fn token_wrapped_across_indented_rows_is_masked() {
    let token = format!("ghp_{}", generate_random_string("screen", 36, ALPHANUMERIC));
    let home = Home::new();
    let rows =
        (1..token.len()).map(|index| format!("got {}\r\n  {} ok\r\n", &token[..index], &token[index..]));
    let rows: Vec<String> = rows.collect();
    for (number, rows) in (1..).zip(rows.chunks(8)) {
        let pane = format!("{}\r\n{}password: pears\r\n  username: me", "─".repeat(80), rows.concat());
        home.log_ended_session_with_url(
            &format!("s{number}"),
            &TranscriptBuilder::new(number).prompt("hi").save(&home),
            "abrupt",
            &pane,
            Some("ls"),
        );
    }
    home.ingest();
    let contains_fragment =
        |text: &str| (0..=token.len() - 8).any(|index| text.contains(&token[index..index + 8]));
    assert!(contains_fragment(&home.run_ok(&["report", "-o", "-", "--no-redact"])));
    let report = home.run_ok(&["report", "-o", "-"]);
    assert!(!contains_fragment(&report) && report.contains("username: me"));
}

#[test]
fn detected_secret_is_masked_in_every_occurrence() {
    let (home, value) = (Home::new(), "Gl4cier!Moth9");
    let transcript = TranscriptBuilder::new(1)
        .prompt(&format!("needle {value} and marmalade"))
        .bash(&format!("./open {value} https://example.com/Gl4cier%21Moth9"))
        .tool_result(&format!("needle took {value}"), false)
        .reply(&format!("I tried `{value}`."))
        .tool_call(
            "Write",
            json!({"file_path": "/a", "content": format!("DB_PASSWORD={value}\nOLD_PASSWORD=marmalade")}),
        )
        .tool_result("Written", false)
        .bash(&format!("./open {value}"))
        .save(&home);
    home.log_ended_session_with_url(
        "s1",
        &transcript,
        "abrupt",
        &format!("{}\r\ntyped {value}", "─".repeat(80)),
        Some("ls"),
    );
    home.ingest();
    home.run_ok(&["export", "--format", "parquet", "-o", "tables"]);
    // Each request goes to a new server, which has no cached secrets.
    let call_tool =
        |tool, request| json!(McpClient::start(&home, &[]).call_tool_ok(tool, request)).to_string();
    for output in [
        home.run_ok(&["report", "-o", "-"]),
        home.run_ok(&["export", "--format", "markdown"]),
        home.run_ok(&["export", "--format", "jsonl"]),
        format!("{:?}", read_parquet_rows(&home.path().join("tables"))),
        call_tool("list_sessions", json!({})),
        call_tool("diagnose", json!({"session": "s1"})),
        call_tool("search", json!({"text": "needle"})),
        call_tool("read_conversation", json!({"session": "s1", "limit": 1})),
    ] {
        assert!(!output.contains("Gl4cier") && !output.contains("Moth9"), "{output}");
        assert!(
            output.contains("and marmalade"),
            "an ordinary word is masked only where it is named: {output}"
        );
    }
    // A search that matched inside a mask would reveal the secret one character at a time.
    assert!(!call_tool("search", json!({"text": "took Gl4c", "regex": true})).contains("needle"));
    assert!(!call_tool("read_conversation", json!({"session": "s1", "offset": -1})).contains("Moth9"));
}

#[test]
fn report_masks_secrets_from_omitted_conversations() {
    let named = TranscriptBuilder::new(1).prompt("go").reply("DB_PASSWORD=Gl4cier!Moth9");
    let named = (0..9).fold(named, |transcript, _| transcript.reply("And so on."));
    let home = archive_transcripts([named, TranscriptBuilder::new(2).prompt("Open it with Gl4cier!Moth9")]);
    let page = home.run_ok(&["report", "--budget", "0", "-o", "-"]);
    assert!(page.contains("Open it with [redacted:secret]") && !page.contains("Gl4cier"));
}

#[test]
fn running_server_masks_a_value_that_another_process_has_just_indexed() {
    const PASSWORD: &str = "q7Lm2xTz9RbW4kVd";
    let home = Home::new();
    let transcript = TranscriptBuilder::new(1).prompt(&format!("Try {PASSWORD} next")).save(&home);
    let mut client = McpClient::start(home.ingest(), &["--no-refresh"]);
    let mut shows_password = || {
        client
            .call_tool_ok("read_conversation", json!({"session": transcript.id}))
            .to_string()
            .contains(PASSWORD)
    };
    assert!((0..3).all(|_| shows_password()));
    TranscriptBuilder::new(2).prompt(&format!("psql postgres://app:{PASSWORD}@db/shop")).save(&home);
    home.ingest();
    assert!(!shows_password());
}
