//! The content of the HTML report. `tests/browser` tests it in a browser.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn parse_json_block(page: &str, name: &str) -> Value {
    let json = page.split_once(&format!("id=\"{name}\">")).and_then(|(_, rest)| rest.split_once("</script>"));
    json.map_or(Value::Null, |(json, _)| serde_json::from_str(json).unwrap())
}

fn render_report(home: &Home, arguments: &[&str]) -> String {
    home.run_ok(&[&["report", "-o", "-"], arguments].concat())
}

#[test]
fn overview_is_private_and_matches_stats() {
    let home = archive_three_hosts();
    home.run_ok(&["report", "-o", "all.html"]);
    let path = home.path().join("all.html");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let count_sessions_and_tokens = |page: &str| {
        let usage = parse_json_block(page, "about")["usage"].as_array().unwrap().clone();
        assert!(usage.iter().all(|row| row["session"].is_u64()), "{usage:?}");
        let tokens: i64 = usage.iter().map(|row| row["input_tokens"].as_i64().unwrap()).sum();
        (page.matches("data-session>").count(), tokens)
    };
    // Four conversations of two replies each, though one of them is on three hosts.
    assert_eq!(count_sessions_and_tokens(&std::fs::read_to_string(path).unwrap()), (6, 80));
    home.run_ok(&["hide", "orchard"]);
    assert_eq!(count_sessions_and_tokens(&render_report(&home, &[])), (5, 60));
    assert_eq!(count_sessions_and_tokens(&render_report(&home, &["--all"])), (6, 80));
}

#[test]
fn budget_prefers_abnormal_endings_and_is_ignored_for_single_session() {
    let home = Home::new();
    let build_conversation = |number| {
        TranscriptBuilder::new(number).prompt("go").reply(&"word ".repeat(120_000)).prompt("on").save(&home)
    };
    build_conversation(1);
    home.log_ended_session("died", &build_conversation(2), "abrupt", "\x1b[31mKilled");
    home.ingest();
    let list_embedded = |arguments: &[&str]| {
        let about = parse_json_block(&render_report(&home, arguments), "about");
        about["conversations"]
            .as_object()
            .unwrap()
            .keys()
            .map(|key| key[13..14].to_owned())
            .collect::<String>()
    };
    assert_eq!(
        [
            list_embedded(&["--budget", "0"]),
            list_embedded(&["--budget", "1"]),
            list_embedded(&[]).len().to_string()
        ],
        ["", "2", "2"]
    );
    assert_eq!(
        [list_embedded(&["id=died", "--budget", "0"]), list_embedded(&["--session", "00000001"])],
        ["2", "1"]
    );
    let screen = parse_json_block(&render_report(&home, &["--session", "died"]), "screen-0");
    assert_eq!(
        (&screen[0][0]["text"], &screen[0][0]["style"]["foreground"]),
        (&json!("Killed"), &json!({"Indexed": 1}))
    );
    assert_eq!(home.run(&["report", "--session", "nobody", "-o", "x.html"]).status, Some(1));
    assert!(!home.path().join("x.html").exists());
}

#[test]
fn short_pane_logs_leave_budget_for_conversations() {
    let home = Home::new();
    for number in 1..=10 {
        home.log_ended_session(
            &format!("s{number}"),
            &TranscriptBuilder::new(number).prompt("go").save(&home),
            "abrupt",
            "Killed",
        );
    }
    home.ingest();
    let about = parse_json_block(&render_report(&home, &["--budget", "1"]), "about");
    assert_eq!(about["conversations"].as_object().unwrap().len(), 10);
}

#[test]
fn session_report_includes_each_conversation() {
    let home = Home::new();
    let (first, second) = (
        TranscriptBuilder::new(1).prompt("before").save(&home),
        TranscriptBuilder::new(2).prompt("after").save(&home),
    );
    home.log_ended_session("s", &first, "abrupt", "");
    let cleared =
        json!({"ts": T0, "event": "url_acquired", "id": "s", "name": "s", "claude_session_id": second.id});
    append_file(&home.get_log_path(), format_json_lines(&[cleared]));
    home.ingest();
    let page = render_report(&home, &["--session", "s"]);
    let get_first_text = |name| parse_json_block(&page, name)[0]["text"].clone();
    assert_eq!([get_first_text("conversation-0"), get_first_text("conversation-1")], ["before", "after"]);
}

#[test]
fn secret_is_masked_before_line_that_identifies_it() {
    let transcript = TranscriptBuilder::new(1)
        .prompt("go")
        .reply("Try pear-tree-41x.")
        .reply("postgres://app:pear-tree-41x@db/shop");
    let page = render_report(&archive_transcripts([transcript]), &[]);
    assert!(page.contains("Try [redacted:secret].") && !page.contains("pear-tree"));
}

#[test]
fn archived_markup_is_escaped() {
    let markup = "</script><!-- <img src=x onerror=x()> [a](javascript:x()) ![b](http://x/b.png)";
    let reply = format!("**bold** ![b](http://x/b.png) <http://x> <b>\n\n{markup}");
    let page =
        render_report(&archive_transcripts([TranscriptBuilder::new(1).prompt(markup).reply(&reply)]), &[]);
    assert!(!page.contains("<img") && !page.contains("<!--") && !page.contains("\nimport "));
    let steps = parse_json_block(&page, "conversation-0");
    assert_eq!(steps[0]["text"], markup);
    let html = steps[1]["text"].as_str().unwrap();
    assert!(
        html.starts_with(
            "<p><strong>bold</strong> b (http://x/b.png) http://x &lt;b&gt;</p>\n<p>&lt;/script&gt;"
        ),
        "{html}"
    );
}
