//! Exports in JSON Lines, Parquet and Markdown.

use std::os::unix::fs::PermissionsExt;

use parquet::record::Field;
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag};

use super::TABLES;

use crate::support::*;

fn export_jsonl(home: &Home, arguments: &[&str]) -> Vec<serde_json::Value> {
    parse_json_lines(&home.run_ok(&[&["export", "--format", "jsonl"], arguments].concat()))
}

#[test]
fn session_option_exports_one_session_even_if_hidden() {
    let home = archive_transcripts([build_transcript(1, "alder"), build_transcript(2, "birch")]);
    home.run_ok(&["label", FIRST_ID, "chosen"]);
    home.run_ok(&["hide", FIRST_ID]);
    for format in ["markdown", "jsonl"] {
        let output = home.run_ok(&["export", "--session", "chosen", "--format", format]);
        assert!(output.contains("alder") && !output.contains("birch"), "{output}");
    }
    assert_eq!(home.run(&["export", "--session", "nobody", "--format", "jsonl"]).status, Some(1));
    assert_eq!(home.run(&["export", "failed", "--session", "chosen", "--format", "jsonl"]).status, Some(2));
}

#[test]
fn jsonl_and_parquet_contain_every_public_column_and_row() {
    const PRIVATE_COLUMNS: [&str; 11] = [
        "session_key",
        "log_offset",
        "name_log_offset",
        "is_open",
        "tmux_created",
        "gone_forensics",
        "facts",
        "tmux_name",
        "has_label",
        "quiet_since",
        "activity",
    ];
    let home = archive_three_hosts();
    home.run_ok(&["export", "--format", "parquet", "-o", "out"]);
    for table in TABLES.map(String::from) {
        let (rows, lines) = (
            home.run_json(&["sql", &format!("SELECT * FROM {table}")]),
            export_jsonl(&home, &["--table", &table]),
        );
        assert_eq!(lines.len(), rows.len(), "{table}");
        assert_eq!(read_parquet_rows(&home.path().join("out").join(&table)).len(), rows.len(), "{table}");
        for column in rows[0].as_object().unwrap().keys() {
            assert_eq!(
                lines[0].get(column).is_none(),
                PRIVATE_COLUMNS.contains(&&**column),
                "{table}.{column}"
            );
        }
    }
}

#[test]
fn parquet_is_private_partitioned_and_uses_timestamp_type() {
    let home = archive_three_hosts();
    home.run_ok(&["export", "--format", "parquet", "--as-host", "desk", "-o", "out"]);
    let out = home.path().join("out");
    let directories: Vec<_> =
        read_tree(&out.join("usage")).into_keys().map(|file| file.parent().unwrap().to_owned()).collect();
    for directory in ["host=ci/month=2026-06", "host=desk/month=2026-06", "host=laptop/month=2026-07"] {
        assert!(directories.contains(&directory.into()), "{directories:?}");
    }
    let session = &read_parquet_rows(&out.join("sessions/host=ci/month=2026-06"))[0];
    let created = session.get_column_iter().find(|(name, _)| *name == "created").unwrap().1;
    assert_eq!(*created, Field::TimestampMicros((T0 as i64 + 1) * 1_000_000));
    let get_mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert!(get_mode(&out) == 0o700 && read_tree(&out).keys().all(|file| get_mode(&out.join(file)) == 0o600));
}

#[test]
fn filter_and_hidden_flag_select_rows_of_every_table() {
    let home = archive_three_hosts();
    let count_tables = |arguments: &[&str]| {
        let matching_rows =
            export_jsonl(&home, arguments).into_iter().filter(|row| row.to_string().contains("00000002-"));
        let mut count_tables: Vec<_> = matching_rows.map(|row| row["table"].clone()).collect();
        count_tables.dedup();
        count_tables.len()
    };
    assert!(export_jsonl(&home, &["label=orchard"]).iter().all(|row| row.to_string().contains("00000002-")));
    assert_eq!((count_tables(&["label=orchard"]), count_tables(&["host=ci"])), (9, 0));
    let other_row_count = export_jsonl(&home, &["not label=orchard"]).len();
    home.run_ok(&["hide", "orchard"]);
    assert_eq!(
        (count_tables(&[]), count_tables(&["--all"]), export_jsonl(&home, &[]).len()),
        (0, 9, other_row_count)
    );
}

#[test]
fn empty_table_has_parquet_file() {
    let home = Home::new();
    home.run_ok(&["export", "--format", "parquet", "-o", "out"]);
    assert_eq!(read_tree(&home.path().join("out")).len(), TABLES.len());
    assert!(read_parquet_rows(&home.path().join("out")).is_empty());
}

#[test]
fn only_previous_export_is_overwritten() {
    let home = archive_three_hosts();
    let export =
        |extra: &[&str]| home.run(&[&["export", "--format", "parquet", "-o", "out"], extra].concat());
    assert_eq!((export(&[]).status, export(&["host=ci"]).status), (Some(0), Some(0)));
    assert_eq!(read_parquet_rows(&home.path().join("out/sessions")).len(), 2);
    for unrelated_path in ["usage/host=elsewhere/month=2026-06/part-0.parquet", "notes.txt"] {
        let path = home.path().join("out").join(unrelated_path);
        write_file(&path, "keep");
        assert!(export(&[]).stderr.contains(unrelated_path));
        std::fs::remove_file(path).unwrap();
    }
    assert!(
        home.run(&["export", "--format", "jsonl", "-o", ".xa/events.jsonl"]).stderr.contains("is inside")
    );
    assert_eq!(home.run(&["export", "--format", "parquet"]).status, Some(2));
}

#[test]
fn failed_export_keeps_previous_output() {
    let noise: String =
        (0..4000u32).map(|number| blake3::hash(&number.to_le_bytes()).to_string() + " ").collect();
    let home = archive_transcripts([
        TranscriptBuilder::new(1).prompt("small"),
        TranscriptBuilder::new(2).prompt(&noise),
    ]);
    for subcommand in
        ["export --format jsonl", "export --format markdown", "export --format parquet", "report"]
    {
        let directory = tempfile::tempdir().unwrap();
        let run_shell = |script: String| {
            home.build_command("sh")
                .args(["-c", &script, BINARY])
                .current_dir(directory.path())
                .output()
                .unwrap()
        };
        assert!(run_shell(format!("\"$0\" {subcommand} title=small -o out")).status.success());
        let before = read_tree(directory.path());
        // A file size limit simulates a full disk.
        let failed =
            run_shell(format!("trap '' XFSZ; ulimit -f 100; \"$0\" --no-refresh {subcommand} -o out"));
        assert!(
            String::from_utf8_lossy(&failed.stderr).contains("xa-archive: out: "),
            "{subcommand}: {failed:?}"
        );
        assert!(
            read_tree(directory.path()) == before && directory.path().read_dir().unwrap().count() == 1,
            "{subcommand}"
        );
    }
}

#[test]
fn markdown_keeps_formatting_and_escapes_html_and_links() {
    let markup =
        "<script>x()</script>\n\n![a](http://x/a.png) [b](javascript:x()) \\\\<b>\n\n\x1b[31m\n\n````\nopen";
    let home = Home::new();
    let transcript = TranscriptBuilder::new(1)
        .prompt(markup)
        .reply("Use **`Vec<u8>`** here")
        .tool_call("Agent", json!({"prompt": markup}))
        .tool_result(markup, true)
        .reply("a|b\n-|-\n`|<img src=x>`|\n\n<div>\n`\n\n<i>`")
        .tool_call("Edit", json!({"file_path": "/a`b", "old_string": "one\ntwo", "new_string": "one\nthree"}))
        .save(&home);
    write_subagent(&home, &transcript, 2, "<i>scout</i>", &TranscriptBuilder::new(2).reply("Found it"));
    home.ingest();
    let markdown = home.run_ok(&["export", "--format", "markdown"]);
    for text in
        ["> Use **`Vec<u8>`** here", "```diff\n one\n-two\n+three\n```", "## Subagent a1", "> Found it"]
    {
        assert!(markdown.contains(text) && !markdown.contains('\x1b'), "{text} in {markdown}");
    }
    let events: Vec<_> = Parser::new_ext(&markdown, Options::ENABLE_TABLES).collect();
    let is_active = |event: &Event| {
        matches!(
            event,
            Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. } | Tag::Image { .. })
        )
    };
    let is_turn =
        |event: &&Event| matches!(event, Event::Start(Tag::Heading { level: HeadingLevel::H3, .. }));
    assert_eq!((events.iter().any(is_active), events.iter().filter(is_turn).count()), (false, 4));
}
