//! After any sequence of changes to the event log, the index equals a rebuilt one.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use xa_archive::{Archive, ArchiveError, Field, Filter, Query, SearchOptions, SearchQuery, Sort};

use crate::support::*;

#[derive(Clone, Debug)]
enum Step {
    Append(Vec<String>),
    /// Appends a line up to the index, ingests, and appends the rest if the flag is set.
    Tear(String, Index, bool),
    Truncate(Index),
    Replace(Vec<String>),
}

fn generate_line() -> impl Strategy<Value = String> {
    let generate_name = || select(vec!["pear", "plum", "s1"]);
    let ids = select(vec!["s0", "s1", "s2", "s3"]);
    (0..16, ids, generate_name(), 1..4u32, 0..2000u32, any::<bool>()).prop_map(|(kind, id, name, conversation_number, position, flag)| {
        let conversation = TranscriptBuilder::new(conversation_number).id;
        let key = [id, name, name, &conversation][position as usize % 4];
        let event = match kind {
            0..4 => build_created_event(id, name, position.into()),
            4 => build_url_acquired_event(id, &conversation),
            5 => merge_json(build_gone_event(id, "abrupt"), json!({"forensics": flag.then(|| json!({"last_tool_name": name}))})),
            6..9 => json!({"event": "labeled", "id": key, "label": if flag { position.to_string() } else { String::new() }}),
            9 => json!({"event": "hidden", "id": key, "hidden": flag}),
            10 => json!({"ts": T0 + f64::from(position), "event": "started", "session": if flag { id } else { &conversation },
                "conversation": conversation, "has_terminal": flag}),
            11 => json!({"ts": T0, "event": "revived", "session": id}),
            12 => json!({"event": "annotated", "session": conversation, "label": name}),
            13 => json!({"event": "linked", "session": id, "conversations": [TranscriptBuilder::new(1).id, conversation]}),
            14 => json!({"event": "merged", "session": conversation}),
            _ => return ["oops\n", "\n", "\0\0\0", "[1]\r\n", "\u{feff}"][position as usize % 5].into(),
        };
        format_json_lines(&[event])
    })
}

fn generate_step() -> impl Strategy<Value = Step> {
    let generate_batch = || prop::collection::vec(generate_line(), 1..8);
    prop_oneof![
        6 => generate_batch().prop_map(Step::Append),
        3 => (generate_line(), any::<Index>(), any::<bool>()).prop_map(|(line, position, finish)| Step::Tear(line, position, finish)),
        1 => any::<Index>().prop_map(Step::Truncate),
        1 => generate_batch().prop_map(Step::Replace),
    ]
}

fn dump_archive(archive: &mut Archive) -> Vec<Value> {
    archive.update_index().unwrap();
    let sort_by_field = |field| Some(Sort { field, descending: false });
    let orders = [(None, 0), (None, 3), (sort_by_field(Field::Name), 0), (sort_by_field(Field::State), 3)];
    let list_rows =
        |(sort, limit)| archive.query(&Query { sort, limit, ..Query::every(Filter::default()) }).unwrap();
    let mut all: Vec<Value> = orders.into_iter().flat_map(list_rows).map(|row| json!(row)).collect();
    all.extend(["pear", "plum"].map(|name| json!(archive.session(name).ok())));
    all.extend([json!(archive.records().unwrap()), json!(archive.overlays().unwrap())]);
    all.push(json!(
        archive.search(&SearchQuery::words("plums").unwrap(), &SearchOptions::default()).unwrap()
    ));
    for sql in [
        "SELECT path, offset, cause FROM problems ORDER BY 1, 2, 3",
        "SELECT session_id, last_tool_name FROM forensics ORDER BY 1",
        "SELECT session_id, conversation_id FROM session_conversations ORDER BY 1, 2",
    ] {
        let visit = |_: &[String], row| {
            all.push(json!(row));
            Ok::<_, ArchiveError>(())
        };
        archive.sql(sql, visit).unwrap();
    }
    all
}

#[track_caller]
fn assert_equals_rebuild(archive: &mut Archive) {
    let incremental = dump_archive(archive);
    archive.discard_index().unwrap();
    let rebuilt = dump_archive(archive);
    for (incremental, rebuilt) in incremental.iter().zip(&rebuilt) {
        assert_eq!(incremental, rebuilt);
    }
    assert_eq!(incremental.len(), rebuilt.len());
}

proptest! {
    #![proptest_config(Config { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 40, ..Config::default() })]

    /// `is_long` makes the rebuild use the bulk code path for long logs.
    #[test]
    fn incremental_ingest_equals_rebuild(steps in prop::collection::vec(generate_step(), 1..14), is_long: bool) {
        let home = Home::new();
        build_idle_transcript().save(&home);
        TranscriptBuilder::new(2).prompt("Pick the plums").save(&home);
        let mut archive = home.open_archive();
        archive.ingest().unwrap();
        let padding = format_json_lines(&[json!({"event": "noted", "text": "x".repeat(if is_long { 300_000 } else { 0 })})]);
        write_file(&home.get_log_path(), &padding);
        for step in steps {
            archive.update_index().unwrap();
            match step {
                Step::Append(lines) => append_file(&home.get_log_path(), lines.concat()),
                Step::Replace(lines) => write_file(&home.get_log_path(), padding.clone() + &lines.concat()),
                Step::Truncate(position) => {
                    let log = std::fs::read(home.get_log_path()).unwrap();
                    write_file(&home.get_log_path(), &log[..padding.len() + position.index(log.len() - padding.len() + 1)]);
                }
                Step::Tear(line, position, finish) => {
                    // Half of the split points leave a complete record that lacks only its newline.
                    let (start, rest) = line.as_bytes().split_at(position.index(2 * line.len()).min(line.len() - 1));
                    append_file(&home.get_log_path(), start);
                    archive.update_index().unwrap();
                    append_file(&home.get_log_path(), if finish { rest } else { b"" });
                }
            }
        }
        assert_equals_rebuild(&mut archive);
    }
}

#[test]
fn sessions_with_equal_start_time_have_stable_order() {
    let home = Home::new();
    let mut archive = home.open_archive();
    for (number, session) in [(3, SESSION_B), (1, SESSION_A), (2, "c")] {
        let conversation_number = TranscriptBuilder::new(number).prompt("Pick the plums").save(&home);
        // A rebuild reads files oldest first, which is not the order in which these arrive.
        set_mtime(&home.get_transcript_path(&conversation_number.id), T0 + f64::from(number));
        archive.ingest().unwrap();
        let start_ts = archive.session(&conversation_number.id).unwrap().record.created;
        append_file(
            &home.get_log_path(),
            format_json_lines(&[merge_json(
                build_created_event(session, "pear", 0.0),
                json!({"ts": start_ts}),
            )]),
        );
    }
    assert_equals_rebuild(&mut archive);
}

#[test]
fn conversation_unlinked_from_session_is_listed_again() {
    let id = build_idle_transcript().id;
    let started =
        json!({"ts": T0, "event": "started", "session": SESSION_A, "conversation": id, "has_terminal": true});
    let relinked =
        json!({"event": "linked", "session": SESSION_A, "conversations": [TranscriptBuilder::new(2).id]});
    for unlink_event in [relinked, json!({"event": "merged", "session": SESSION_A})] {
        let home = Home::new();
        build_idle_transcript().save(&home);
        let mut archive = home.open_archive();
        archive.ingest().unwrap();
        let mut is_listed_after = |event: &Value| {
            append_file(&home.get_log_path(), format_json_lines(std::slice::from_ref(event)));
            archive.update_index().unwrap();
            archive.query(&Query::default()).unwrap().iter().any(|row| row.record.id == id)
        };
        assert_eq!(
            [is_listed_after(&started), is_listed_after(&unlink_event)],
            [false, true],
            "{unlink_event}"
        );
    }
}

#[test]
fn labels_follow_names_across_thousands_of_sessions() {
    let home = Home::new();
    let mut archive = home.open_archive();
    let build_label_event = |key: &str, build_label_event: &str| json!({"event": "labeled", "id": key, "label": build_label_event});
    let many_sessions: Vec<Value> =
        (0..4500).map(|number| build_created_event(&format!("s{number}"), "quince", -1.0)).collect();
    let batches = [
        vec![
            build_created_event(SESSION_A, "pear", 0.0),
            build_created_event(SESSION_B, "pear", 1.0),
            build_label_event("pear", "second"),
        ],
        many_sessions,
        vec![
            build_gone_event(SESSION_A, "abrupt"),
            build_created_event(SESSION_B, "plum", 1.0),
            build_label_event("quince", "last"),
        ],
        vec![build_label_event("pear", "first"), build_created_event("c", "pear", 2.0)],
    ];
    for batch in batches {
        append_file(&home.get_log_path(), format_json_lines(&batch));
        archive.update_index().unwrap();
    }
    assert_equals_rebuild(&mut archive);
    let labelled = archive.records().unwrap().into_iter().filter(|record| record.label.is_some());
    let expected =
        json!([{"id": SESSION_B, "label": "second"}, {"id": SESSION_A, "label": "first"}, {"id": "s4499"}]);
    assert_json_includes(labelled.collect::<Vec<_>>(), expected);
}
