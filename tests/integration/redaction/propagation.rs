//! Which values are masked beyond the text that revealed them, and how the scan is kept up to date.

use crate::support::*;

const PASSWORD: &str = "Gl4cier!Moth9";

fn export_markdown(home: &Home, filter: &[&str]) -> String {
    home.run_ok(&[&["export", "--format", "markdown"], filter].concat())
}

#[test]
fn identifier_flag_and_model_name_are_never_masked_elsewhere() {
    let ordinary = "push --force with RefMapping on claude-opus-4-6 to postgres";
    let home = archive_transcripts([
        TranscriptBuilder::new(1).prompt("if (token === '--force') return;").reply(
            "In the first pass: `RefMapping` is built.\n\n| Model | API Key |\n|---|---|\n| a | claude-opus-4-6 |\n\nDB_PASSWORD=postgres",
        ),
        TranscriptBuilder::new(2).prompt(ordinary),
    ]);
    let export = export_markdown(&home, &[]);
    assert_contains_all(
        &export,
        &[&format!("> {ordinary}"), "token === '--force'", "DB_PASSWORD=\\[redacted:password]"],
    );
}

#[test]
fn widespread_value_is_masked_only_where_it_is_assigned() {
    for (conversation_count, is_masked) in [(7, true), (8, false)] {
        let assigning = TranscriptBuilder::new(1)
            .prompt("Go")
            .reply("DB_PASSWORD=orchard2031\nOLD_PASSWORD=orchard#2031");
        let quoting = (2..)
            .map(|number| TranscriptBuilder::new(number).prompt("Deploy to orchard2031 or orchard#2031"));
        let export =
            export_markdown(&archive_transcripts(quoting.take(conversation_count).chain([assigning])), &[]);
        assert_eq!(!export.contains("to orchard2031"), is_masked);
        assert!(!export.contains("=orchard2031") && !export.contains("orchard#2031"), "{export}");
    }
}

#[test]
fn secret_from_any_file_is_masked_in_every_conversation() {
    let revealing = format!("DB_PASSWORD={PASSWORD}");
    let other = || TranscriptBuilder::new(2).prompt("Hello");
    type Writer<'a> = &'a dyn Fn(&Home);
    let writers: [(&str, Writer); 7] = [
        ("history", &|home| {
            write_file(&home.get_history_path(), build_history_line(&other().id, &revealing))
        }),
        ("paste", &|home| write_paste(home, &other().id, "0123456789abcdef", &revealing)),
        ("spilled output", &|home| {
            write_file(&home.get_sidecar_path(&other().save(home).id, "tool-results/a.txt"), &revealing)
        }),
        ("rollout", &|home| drop(Rollout::new(1).turn(&revealing, "Noted.", 10).save(home))),
        ("pane", &|home| {
            home.log_ended_session_with_url("s2", &other().save(home), "abrupt", &revealing, None)
        }),
        ("label", &|home| drop(home.run_ok(&["label", &other().save(home).id, &revealing]))),
        ("earlier version", &|home| {
            other().reply(&revealing).save(home);
            home.ingest();
            TranscriptBuilder::new(2).prompt("Rewritten").save(home);
        }),
    ];
    check_cases(writers, |write| {
        let home =
            archive_transcripts([TranscriptBuilder::new(1).prompt(&format!("Open it with {PASSWORD}"))]);
        let filter = format!("id={FIRST_ID}");
        assert_contains(&export_markdown(&home, &[&filter]), PASSWORD);
        write(&home);
        assert!(!export_markdown(&home, &[&filter]).contains("Moth9"));
    });
}

#[test]
fn response_is_masked_when_it_arrives_after_a_scan() {
    let home = Home::new();
    let asking = TranscriptBuilder::new(1).prompt("Go").reply("What is the database password?").save(&home);
    let printing = TranscriptBuilder::new(2).prompt("Go").bash("printenv DB_PASSWORD").save(&home);
    export_markdown(home.ingest(), &[]);
    asking.block(json!({"type": "thinking", "thinking": "Waiting"}), "end_turn").prompt(PASSWORD).save(&home);
    printing.tool_result("marmalade\n", false).reply("I like marmalade.").save(&home);
    // The first export reads lines that are not archived yet.
    for options in [&["--no-refresh"][..], &[]] {
        let export = export_markdown(&home, options);
        assert!(
            !export.contains("Moth9")
                && export.matches("marmalade").count() == export.matches("like marmalade").count(),
            "{export}"
        );
        assert_contains(&export, "I like marmalade.");
    }
}

#[test]
fn unchanged_file_is_not_scanned_again() {
    let home = archive_transcripts([
        TranscriptBuilder::new(1).prompt(&format!("Open it with {PASSWORD}")),
        TranscriptBuilder::new(2).prompt(&format!("DB_PASSWORD={PASSWORD}")).reply("Noted."),
    ]);
    let is_exported = || export_markdown(&home, &[&format!("id={FIRST_ID}")]).contains(PASSWORD);
    assert!(!is_exported());
    home.open_index()
        .execute("UPDATE secret_scans SET scan_json = json_set(scan_json, '$.secrets', json('[]'))", [])
        .unwrap();
    assert!(is_exported(), "the cached result is used instead of a new scan");
    TranscriptBuilder::new(2)
        .prompt(&format!("DB_PASSWORD={PASSWORD}"))
        .reply("Noted.")
        .prompt("Thanks")
        .save(&home);
    assert!(is_exported(), "a scan continues from where the last one stopped");
    home.open_index().execute("UPDATE secret_scans SET scanner_version = 'earlier'", []).unwrap();
    assert!(!is_exported(), "the result of other rules is not used");
}
