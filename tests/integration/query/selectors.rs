//! Selecting, labelling and hiding sessions.

use crate::support::*;

#[test]
fn hook_session_is_selected_by_tmux_name() {
    let started = json!({"ts": T0, "event": "started", "session": SESSION_A, "conversation": "c", "pane_of": [1, "my_work"]});
    assert_eq!(Home::with_ingested_log(&[started]).fetch_info("my.work")["id"], SESSION_A);
}

#[test]
fn session_is_selected_by_id_name_label_and_conversation() {
    let home = archive_three_sessions();
    let conversation = build_idle_transcript().save(&home).id;
    home.append_events(&[build_url_acquired_event(SESSION_A, &conversation)]);
    home.append_events(&build_ended_session("c9", "quince", 9.0, "abrupt"));
    home.append_events(&build_ended_session("d9", SESSION_B, 9.0, "abrupt"));
    home.run_ok(&["label", "pear", "the", "keeper"]);
    let cases = [
        (SESSION_A, SESSION_A),
        ("0a1b2", SESSION_A),
        ("the keeper", SESSION_A),
        (&conversation, SESSION_A),
        ("000000", SESSION_A),
        ("quince", "c9"),
        (SESSION_B, SESSION_B),
    ];
    check_cases(cases.map(|case| (case.0, case)), |(selector, id)| {
        assert_eq!(home.fetch_info(selector)["id"], id)
    });
    home.assert_snapshot("ambiguous_id_prefix", 1, &["info", "0a1b"]);
    assert_eq!(home.run(&["info", "%"]).status, Some(1));
}

#[test]
fn clear_flag_removes_label_and_hidden_state() {
    let home = archive_three_sessions();
    home.run_ok(&["label", SESSION_A, "keeper"]);
    home.run_ok(&["hide", "keeper"]);
    assert_json_includes(
        [home.read_events("labeled"), home.read_events("hidden")].concat(),
        json!([{"id": SESSION_A}, {"id": SESSION_A}]),
    );
    assert_eq!((home.run_json(&["query"]).len(), home.list_sessions().len()), (2, 3));
    assert_json_includes(home.run_json(&["query", "hidden"]), json!([{"id": SESSION_A, "label": "keeper"}]));
    home.run_ok(&["hide", "keeper", "--clear"]);
    home.run_ok(&["label", "keeper", "--clear"]);
    assert_json_includes(home.run_json(&["query", "name=pear"]), json!([{"label": null, "hidden": false}]));
}

#[test]
fn label_follows_conversation_without_creating_python_xa_session() {
    let home = Home::new();
    let id = build_idle_transcript().save(&home).id;
    home.ingest();
    home.run_ok(&["label", &id, "keeper"]);
    home.run_ok(&["hide", &id]);
    assert!(parse_json_lines(&home.read_log()).iter().all(|event| event.get("id").is_none()));
    home.append_events(&[
        build_created_event(SESSION_A, "pear", 0.0),
        build_url_acquired_event(SESSION_A, &id),
    ]);
    let expected = json!([{"id": SESSION_A, "label": "keeper", "hidden": true}]);
    assert_json_includes(home.list_sessions(), expected.clone());
    home.append_events(&[build_url_acquired_event(
        SESSION_A,
        &TranscriptBuilder::new(2).prompt("After /clear").save(&home).id,
    )]);
    assert_json_includes(home.list_sessions(), expected);
}

#[test]
fn overlays_apply_by_id_then_name_then_conversation() {
    let build_label_event = |key: &str, build_label_event: &str| json!({"event": "labeled", "id": key, "label": build_label_event});
    let home = Home::with_ingested_log(&[
        build_created_event(SESSION_A, "pear", 0.0),
        build_url_acquired_event(SESSION_A, "u"),
        build_gone_event(SESSION_A, "abrupt"),
    ]);
    let steps = [
        ("u", "by uuid", Some("by uuid")),
        ("pear", "by name", Some("by name")),
        ("u", "masked", Some("by name")),
        (SESSION_A, "", None),
    ];
    for (key, text, shown) in steps {
        home.append_events(&[build_label_event(key, text)]);
        assert_json_includes(home.list_sessions(), json!([{"label": shown}]));
    }
    home.append_events(&build_ended_session(SESSION_B, "pear", 9.0, "abrupt"));
    assert_json_includes(home.fetch_info(SESSION_B), json!({"label": null}));
}
