//! The forms in which a value is stored, and what its replacement leaves intact.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn read_copy(home: &Home, id: &str) -> String {
    read_file(&home.get_mirror_path(&home.get_transcript_path(id)))
}

proptest! {
    #![proptest_config(Config { cases: 12, rng_seed: RngSeed::Fixed(24), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_encoding_is_replaced_with_valid_json_of_equal_length(middle in r#"[a-z"\\/%+é😀 &$]{1,8}"#) {
        let value = format!("qx7{middle}9zvk");
        let once = json!({"password": value}).to_string();
        let url = percent_encoding::utf8_percent_encode(&value, percent_encoding::NON_ALPHANUMERIC).to_string();
        let colored = format!("\x1b[1mqx\x1b[0m7{middle}9z\x1b[31mvk");
        let mut transcript = TranscriptBuilder::new(1).prompt("ESCAPED");
        for text in [&value, &once, &json!([once]).to_string(), &url, &colored] {
            transcript = transcript.prompt(&format!("before {text} after"));
        }
        let escaped: String = value.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
        let source = transcript.to_jsonl().replace("ESCAPED", &format!("before {escaped} after"));
        let home = Home::new();
        write_file(&home.get_transcript_path(FIRST_ID), &source);
        let plan = remove_value(home.ingest(), &value);
        prop_assert_eq!(plan.files[0].occurrence_count, 6);

        let copy = read_copy(&home, FIRST_ID);
        prop_assert_eq!(copy.len(), source.len());
        let remainders: Vec<String> = parse_json_lines(&copy).iter()
            .map(|line| line["message"]["content"].as_str().unwrap().replace('*', ""))
            .collect();
        let expected = ["", "", r#"{"password":""}"#, r#"["{\"password\":\"\"}"]"#, "", "\x1b[1m\x1b[0m\x1b[31m"];
        prop_assert_eq!(remainders, expected.map(|text| format!("before {text} after")));

        // The source reveals the value again, in whichever form.
        append_file(&home.get_transcript_path(FIRST_ID), build_transcript(1, &value).to_jsonl());
        prop_assert_eq!(home.ingest().list_files_containing("9zvk"), EMPTY);
        prop_assert_eq!(home.read_versions(FIRST_ID).len(), 1);
    }
}

#[test]
fn wrapped_and_colored_value_is_replaced_in_pane_log() {
    let home = archive_transcripts([build_transcript(1, SECRET)]);
    let pane = home.state_dir.join("panes/aaaaaaaaaaaa.log");
    write_file(&pane, "│ kumquat │\r\n│ 7731zq │\r\n\x1b[1mkum\x1b[22mquat77\r\x1b[1B\x1b[2C31zq.");
    set_mtime(&pane, T0);
    remove_value(&home, SECRET);
    assert_eq!(
        read_file(&pane),
        "│ ******* │\r\n│ ****** │\r\n\x1b[1m***\x1b[22m******\r\x1b[1B\x1b[2C****."
    );
    assert_eq!(get_mtime(&pane), T0 + 1.0);
}

#[test]
fn private_key_is_replaced_in_versions_and_numbered_output() {
    let key = "-----BEGIN KEY-----\nMIIEowIBAAKCAQEA\nq83vEjRWeJCrze8S\n-----END KEY-----";
    let numbered: String = key.lines().zip(1..).map(|(line, number)| format!("{number}\t{line}\n")).collect();
    let home =
        archive_transcripts([build_transcript(1, key).bash("cat -n key").tool_result(&numbered, false)]);
    let plan = home.claude_dir.join("plans/keys.md");
    for text in [format!("{key}\nFirst\n"), format!("{}\n", &key[..36]), format!("Third\n{key}\n")] {
        write_file(&plan, text);
        home.ingest();
    }
    remove_value(&home, key);
    assert_removed(&home, "MIIEowIB");
    assert_removed(&home, "q83vEjRW");
    assert_stable(&home);
}

#[test]
fn record_structure_is_not_replaced() {
    let transcript = TranscriptBuilder::new(1)
        .prompt("assistant, message, 803080 and\never77")
        .tool_call("Unlock", json!({"pin": 803_080, "size": 18_030_801}));
    let home = archive_transcripts([transcript]);
    for value in ["assistant", "message", "803080", "never77"] {
        remove_value(&home, value);
    }
    let lines = parse_json_lines(&read_copy(&home, FIRST_ID));
    assert_eq!(lines[0]["message"]["content"], "*********, *******, ****** and********");
    assert_eq!(lines[1]["type"], "assistant");
    assert_eq!(lines[1]["message"]["content"][0]["input"], json!({"pin": 0, "size": 18_030_801}));
    assert_stable(&home);
}

#[test]
fn only_altered_thinking_block_loses_its_signature() {
    let build_block = |text: &str| json!({"type": "thinking", "thinking": text, "signature": "c2lnbmVk"});
    let transcript = build_transcript(1, "pears").block(build_block(SECRET), "end_turn");
    let home = archive_transcripts([transcript.block(build_block("Pears."), "end_turn")]);
    assert_eq!(remove_value(&home, SECRET).files[0].signature_count, 1);
    let lines = parse_json_lines(&read_copy(&home, FIRST_ID));
    assert_eq!(
        lines[2]["message"]["content"][0],
        json!({"type": "thinking", "thinking": BLANK, "signature": ""})
    );
    assert_eq!(lines[3]["message"]["content"][0], build_block("Pears."));
    assert_stable(&home);
}

#[test]
fn short_value_is_refused() {
    let error =
        archive_transcripts([build_transcript(1, "12345")]).open_archive().plan_secret_removal("12345");
    assert_contains(&error.err().unwrap().to_string(), "fewer than 6 characters");
}
