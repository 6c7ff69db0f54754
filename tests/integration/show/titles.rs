//! Titles that come from prompts.

use crate::support::*;

const TITLES_SQL: &str = "SELECT title FROM sessions ORDER BY id";

fn save_conversation(home: &Home, number: u32, branch: &str, prompts: &[&str]) {
    let mut transcript = TranscriptBuilder::new(number);
    transcript.ts += f64::from(number) * 100.0;
    for prompt in prompts {
        transcript =
            transcript.entry(json!({"type": "user", "gitBranch": branch, "message": {"content": prompt}}));
    }
    transcript.save(home);
}

#[test]
fn paths_and_urls_are_shortened_only_if_title_does_not_fit() {
    let home = Home::new();
    let url = "https://example.com/acme/shop/pull/53";
    save_conversation(&home, 1, "main", &[&format!("Review {url}")]);
    save_conversation(
        &home,
        2,
        "main",
        &[&format!("Review {url} against /home/ann/work/shop/docs/plans/checkout-flow.md today")],
    );
    assert_eq!(
        home.ingest().query_rows(TITLES_SQL),
        [&format!("Review {url}"), "Review shop#53 against …/checkout-flow.md today"]
    );
}

#[test]
fn long_prompt_is_titled_after_its_preamble() {
    let home = Home::new();
    let task = "Move the preferences out of the shared settings file";
    let preambles = [
        "<context>\nRepo: /home/ann/work/shop",
        "Session: 802b09ab-4617 (Codex)\n---",
        "--- LOG ---\n### User:",
    ];
    for (number, preamble) in (1..).zip(preambles) {
        save_conversation(&home, number, "main", &[&format!("{preamble}\n{task} {number} and test it")]);
    }
    assert_eq!(
        home.ingest().query_rows(TITLES_SQL),
        [1, 2, 3].map(|number| format!("{task} {number} and test it"))
    );
}

#[test]
fn shared_title_gains_what_tells_conversations_apart() {
    let home = Home::new();
    let template =
        "You are the reviewer of one package. Report each finding as JSON, and change no file at all.";
    let build_prompt =
        |package: &str| format!("{template}\nid: 9f3c1a7e{package}55\nThe package is {package}");
    save_conversation(&home, 2, "main", &[&build_prompt("billing")]);
    save_conversation(&home, 3, "fix/retries", &[&build_prompt("billing")]);
    let unshared = "You are the reviewer of one package. Report each finding as JSON, and change no…";
    assert_eq!(home.ingest().query_rows(TITLES_SQL), [unshared; 2]);
    save_conversation(&home, 4, "main", &[&build_prompt("search"), "yes", "Also check the tests"]);
    home.ingest();
    save_conversation(&home, 1, "main", &[&build_prompt("search")]);
    let details = ["The package is search", "The package is billing", "fix/retries", "Also check the tests"];
    let expected = details.map(|detail| format!("You are the reviewer of one package. Report… · {detail}"));
    assert_eq!(home.ingest().query_rows(TITLES_SQL), expected);
    home.assert_index_equals_rebuild();
}

#[test]
fn subagent_without_parent_is_titled_by_its_instruction() {
    let (home, parent) = (Home::new(), Rollout::new(1));
    Rollout::with_metadata(2, false, json!({"parent_thread_id": parent.id}))
        .turn("Survey the parsers", "Done.", 1000)
        .save(&home);
    assert_eq!(home.ingest().query_rows(TITLES_SQL), ["Survey the parsers"]);
    parent.turn("Port the parsers", "Done.", 1000).save(&home);
    assert_eq!(home.ingest().query_rows(TITLES_SQL), ["Port the parsers"]);
}
