//! What the subcommand prints and asks, and a kill while it runs.

use std::time::Instant;

use super::*;

const TOKEN: &str = concat!("ghp_", "R7kPz2XwQ9mVb4LnT6yHc8JdF3sGa5UeW1oN");

fn list_secret_ids(home: &Home) -> Vec<String> {
    home.run_json(&["secrets"]).iter().map(|row| row["id"].as_str().unwrap().into()).collect()
}

#[test]
fn plan_is_shown_before_confirmation() {
    let home = archive_transcripts([build_transcript(1, TOKEN)]);
    let id = list_secret_ids(&home).remove(0);
    let run_with_answer =
        |answer| run_with_stdin(&mut home.build_cli_command(&["secrets", "--remove", &id]), answer);

    let declined = run_with_answer("n\n");
    assert_contains(&declined.stdout, &format!("mirror/projects/-work-demo/{FIRST_ID}.jsonl (1 occurrence)"));
    assert_contains(&declined.stderr, "nothing was removed");
    assert_eq!((declined.status, list_secret_ids(&home).len()), (Some(1), 1));

    let accepted = run_with_answer("y\n");
    let source = home.get_transcript_path(FIRST_ID).canonicalize().unwrap();
    assert_contains(&accepted.stdout, &format!("Still at its source: {}", source.display()));
    assert!(!(accepted.stdout + &accepted.stderr).contains(TOKEN));
    assert_eq!(list_secret_ids(&home), EMPTY);
    assert_removed(&home, TOKEN);
}

/// `XA_KILLS` sets how many runs are killed after the removal has begun.
#[test]
fn next_run_finishes_killed_removal() {
    let prepare_archive = || {
        let home = Home::new();
        archive_value_everywhere(&home, TOKEN);
        home.backdate_sources().ingest();
        // Only the archive's own files can reveal the value.
        home.clear_claude_dir();
        let id = list_secret_ids(home.ingest()).remove(0);
        (home, id)
    };
    let (home, id) = prepare_archive();
    let start = Instant::now();
    home.run_ok(&["secrets", "--remove", &id, "--yes"]);
    let mut duration = start.elapsed();
    let expected = (home.read_mirror(), home.read_versions(FIRST_ID), list_stored_hashes(&home));

    let kill_count = std::env::var("XA_KILLS").map_or(4, |count| count.parse().unwrap());
    let (mut killed_count, mut fraction) = (0, 0.0_f64);
    while killed_count < kill_count {
        // Steps of the golden ratio spread any number of points evenly.
        fraction = (fraction + 0.618_033_988_75).fract();
        let (home, id) = prepare_archive();
        if !kill_after(&home, &["secrets", "--remove", &id, "--yes"], duration.mul_f64(fraction)) {
            duration = duration.mul_f64(0.85);
            continue;
        }
        let names = read_tree(&home.state_dir.join("removals")).into_keys();
        if names.into_iter().any(|name| name.to_str().unwrap().starts_with("removal-")) {
            killed_count += 1;
            home.run_ok(&["query"]);
        } else {
            duration = duration.mul_f64(1.05);
            home.run_ok(&["secrets", "--remove", &id, "--yes"]);
        }
        assert_removed(&home, TOKEN);
        assert!((home.read_mirror(), home.read_versions(FIRST_ID), list_stored_hashes(&home)) == expected);
    }
}

#[test]
fn id_of_removed_secret_does_not_name_another() {
    let other = TOKEN.replace("R7kP", "x3Vb");
    let home = archive_transcripts([build_transcript(1, &format!("{TOKEN} and {other}"))]);
    for id in list_secret_ids(&home) {
        home.run_ok(&["secrets", "--remove", &id, "--yes"]);
        assert_contains(&home.run_failing(&["secrets", "--remove", &id, "--yes"]), &id);
    }
    assert_removed(&home, "ghp_");
}

#[test]
fn running_server_does_not_put_removed_secret_back() {
    let transcript = build_transcript(1, TOKEN).reply("Noted.").prompt("Thanks");
    let home = Home::new();
    let transcript = transcript.save(&home);
    let mut client = McpClient::start(home.ingest(), &[]);
    client.call_tool_ok("list_sessions", json!({}));
    home.run_ok(&["secrets", "--remove", &list_secret_ids(&home)[0], "--yes"]);
    transcript.reply("You are welcome.").save(&home);
    wait_until("a refresh", || {
        client.call_tool_ok("search", json!({"text": "welcome"}))["hits"] != json!([])
    });
    assert_removed(&home, "ghp_");
}
