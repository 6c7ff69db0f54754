//! Approximate matching, and the order of results.

use crate::support::*;

/// Archives one conversation for each of `builders`, numbered from 1.
pub(super) fn archive_conversations<const N: usize>(
    builders: [&dyn Fn(TranscriptBuilder) -> TranscriptBuilder; N],
) -> Home {
    let home = Home::new();
    for (number, build) in (1..).zip(builders) {
        build(TranscriptBuilder::new(number)).save(&home);
    }
    home.ingest();
    home
}

/// Returns the numbers of the conversations that `search` lists, in order.
pub(super) fn rank_conversations(home: &Home, arguments: &[&str]) -> Vec<u32> {
    let mut ids = get_column(&home.run_json(&[&["search"], arguments].concat()), "conversation_id");
    ids.dedup();
    ids.iter().map(|id| (1..).find(|number| TranscriptBuilder::new(*number).id == *id).unwrap()).collect()
}

/// Asserts that `winner` ranks above `loser` for `query`, regardless of their ids and which is newer.
#[track_caller]
pub(super) fn assert_ranks_higher(
    query: &str,
    winner: &dyn Fn(TranscriptBuilder) -> TranscriptBuilder,
    loser: &dyn Fn(TranscriptBuilder) -> TranscriptBuilder,
) {
    let make_later = |transcript| TranscriptBuilder { ts: T0 + 9000.0, ..transcript };
    let build_unrelated = |transcript: TranscriptBuilder| transcript.prompt("Tend the garden").bash("water");
    assert_eq!(
        rank_conversations(
            &archive_conversations([winner, &|transcript| loser(make_later(transcript)), &build_unrelated]),
            &[query]
        )[..2],
        [1, 2]
    );
    assert_eq!(
        rank_conversations(
            &archive_conversations([loser, &|transcript| winner(make_later(transcript)), &build_unrelated]),
            &[query]
        )[..2],
        [2, 1]
    );
}

#[test]
fn rarity_kind_proximity_title_word_form_and_date_affect_rank() {
    let replying =
        |text: &'static str| move |transcript: TranscriptBuilder| transcript.prompt("Hello").reply(text);
    assert_ranks_higher("quince water", &replying("one quince"), &replying("one water"));
    assert_ranks_higher("quince", &replying("one quince"), &|transcript| {
        transcript.prompt("Hello").bash("ls").tool_result("quince quince", false)
    });
    assert_ranks_higher(
        "quince jam",
        &replying("jam quince then plum fig date lime"),
        &replying("quince then plum fig date lime jam"),
    );
    assert_ranks_higher("quince jam", &replying("quince plum fig jam"), &|transcript| {
        replying("quince plum")(transcript).reply("fig jam")
    });
    assert_ranks_higher("pruning", &replying("pruning today"), &replying("pruned today"));
    let build_titled = |transcript: TranscriptBuilder| {
        replying("plum")(transcript).entry(json!({"type": "custom-title", "customTitle": "quince"}))
    };
    assert_ranks_higher("quince", &build_titled, &|transcript| replying("plum")(transcript).reply("quince"));
    let build_in_march =
        |transcript| replying("quince and plum")(TranscriptBuilder { ts: 1_741_600_000.0, ..transcript });
    assert_ranks_higher("the quince in March 2025", &build_in_march, &replying("quince"));
}

#[test]
fn query_matches_distant_inflected_embedded_or_missing_words() {
    let home = archive_conversations([
        &|transcript| {
            transcript
                .prompt("Why do builds fail with angle brackets?")
                .reply("MDX reads them as tags. I wrote a fix")
        },
        &|transcript| {
            transcript
                .prompt("Tidy up")
                .bash("grep parseHttpHeader max_retry_count")
                .tool_result("src/net.rs", false)
        },
        &|transcript| transcript.prompt("Почему сборка падает? Größe ändern"),
    ]);
    let cases = [
        ("mdx build error angle bracket", 1),
        ("When did we write the fix for failing MDX builds?", 1),
        ("header parsing", 2),
        ("HttpHeader", 2),
        ("maxRetry", 2),
        ("retries", 2),
        ("сборка grosse", 3),
    ];
    for (query, number) in cases {
        assert_eq!(rank_conversations(&home, &[query]), [number], "{query}");
    }
    for query in ["zebra", "what is the recipe for walnut bread with a fix", "2f9c1e7"] {
        assert_eq!(rank_conversations(&home, &[query]), [0; 0], "{query}");
    }
    let hits = home.run_json(&["search", "mdx brackets"]);
    assert_eq!(
        [sort_strings(get_column(&hits, "kind")), get_column(&hits, "exact")],
        [["prompt", "reply"], ["false", "false"]]
    );
    assert_eq!(get_column(&home.run_json(&["search", "angle brackets"]), "exact"), ["true"]);
    assert_eq!(rank_conversations(&home, &["--exact", "angle bracket"]), [0; 0]);
}

#[test]
fn only_words_absent_from_archive_are_corrected() {
    let home = archive_conversations([
        &|transcript| transcript.prompt("Check the certificate rotation in a1b2c3d4"),
        &|transcript| transcript.prompt("A notation for dances"),
    ]);
    for (misspelled, corrected) in [
        ("certifcate", "certificate"),
        ("sertificate", "certificate"),
        ("cretificete", "certificate"),
        ("chekc", "check"),
    ] {
        let output = home.run(&["search", misspelled, "--json"]);
        assert_contains(&output.stdout, &TranscriptBuilder::new(1).id);
        assert_contains(
            &output.stderr,
            &format!("`{misspelled}` is not in the archive; searched for `{corrected}`"),
        );
    }
    home.assert_snapshot("corrected_spelling", 0, &["search", "certifcate"]);
    assert_eq!(rank_conversations(&home, &["notation"]), [2]);
    for query in [&["a1b2c3d5"][..], &["\"certifcate\""], &["certifc*"], &["--exact", "certifcate"]] {
        assert_eq!(rank_conversations(&home, query), [0; 0], "{query:?}");
    }
}

#[test]
fn phrases_prefixes_and_symbols_are_required_terms() {
    let home = archive_conversations([
        &|transcript| {
            transcript.prompt("deploy the server").reply("The connection refused. Use --force on the pruner")
        },
        &|transcript| {
            transcript
                .prompt("deploy the server: refused connection, force, pruned")
                .reply("deploy the server")
        },
    ]);
    for strict in ["\"connection refused\"", "--force", "pruner*"] {
        let hits = home.run_json(&["search", &format!("deploying servers {strict}")]);
        assert_eq!(get_column(&hits, "conversation_id"), [&*TranscriptBuilder::new(1).id; 2], "{strict}");
        assert_eq!(hits[0]["kind"], "reply");
    }
    assert_eq!(rank_conversations(&home, &["deploy server \"refusing connection\""]), [0; 0]);
    // A path is optional like any word, but its components do not match separately.
    let hits = home.run_json(&["search", "deploy force/connection"]);
    assert!(!hits.is_empty() && hits.iter().all(|hit| format_cell(&hit["snippet"]).contains("deploy")));
}

#[test]
fn pasted_error_deep_in_log_ranks_first() {
    let home = Home::new();
    for number in 2..40 {
        TranscriptBuilder::new(number)
            .prompt("open file error: could not the lock")
            .reply("lock error, open file")
            .save(&home);
    }
    let log = format!("{}error: could not open the lock file\n", "compiling one more crate\n".repeat(500));
    TranscriptBuilder::new(1).prompt("Build it").bash("make").tool_result(&log, true).save(&home);
    for limit in ["1", "20", "0"] {
        let hits = home.ingest().run_json(&["search", "error: could not open the lock file", "-l", limit]);
        assert_eq!(
            [&hits[0]["conversation_id"], &hits[0]["exact"]],
            [&json!(TranscriptBuilder::new(1).id), &json!(true)]
        );
        assert_contains(&format_cell(&hits[0]["snippet"]), "could not open the lock file");
    }
}

#[test]
fn default_caps_hits_per_conversation_and_limit_raises_cap() {
    let home = archive_conversations([
        &|transcript| {
            (0..30).fold(transcript, |transcript, index| transcript.prompt(&format!("pruning {index}")))
        },
        &|transcript| transcript.prompt("Hello").reply("pruning with ls -l"),
        &|transcript| transcript.prompt("Hello").reply("pruned"),
    ]);
    let count_hits = |arguments: &[&str]| {
        let ids = get_column(&home.run_json(&[&["search"], arguments].concat()), "conversation_id");
        [1, 2, 3].map(|number| ids.iter().filter(|id| **id == TranscriptBuilder::new(number).id).count())
    };
    assert_eq!(count_hits(&["pruning"]), [3, 1, 1]);
    assert_eq!(count_hits(&["pruning", "-l", "4"]), [3, 1, 0]);
    assert_eq!(count_hits(&["pruning", "-l10"]), [8, 1, 1]);
    assert_eq!(count_hits(&["pruning", "-l", "0"]), [30, 1, 0]);
    assert_eq!(count_hits(&["prunes", "-l", "0"]), [3, 1, 1]);
    assert_eq!(count_hits(&["ls", "-l"]), [0, 1, 0]);
    home.assert_snapshot("hit_in_reply", 0, &["search", "ls"]);
}

#[test]
fn query_with_thousands_of_words_completes() {
    let home = archive_conversations([&|transcript| transcript.prompt(&"x ".repeat(200))]);
    let different: String = (0..1000).map(|index| format!(" getX{index}Y --f{index}")).collect();
    assert_eq!(rank_conversations(&home, &[&"x ".repeat(8000)]), [1]);
    assert_eq!(rank_conversations(&home, &["--exact", &"x ".repeat(8000)]), [1]);
    assert_eq!(rank_conversations(&home, &[&different]), [0; 0]);
}

#[test]
fn incremental_query_treats_last_word_as_prefix() {
    use xa_archive::{Archive, ArchiveConfig, SearchOptions, SearchQuery};
    let home =
        archive_conversations([&|transcript| transcript.prompt("Graft the quinces in src/orchard.rs")]);
    let archive = Archive::open(ArchiveConfig::new(&home.claude_dir, &home.state_dir)).unwrap();
    let list_highlights = |text: &str| {
        let found =
            archive.search_top_hits(&SearchQuery::incremental(text).unwrap(), &SearchOptions::default());
        let hits = found.unwrap().hits;
        Vec::from_iter(
            hits.iter().flat_map(|hit| hit.matches.iter().map(|span| hit.snippet[span.clone()].to_owned())),
        )
    };
    assert_eq!(list_highlights("grafting qui"), ["Graft", "quinces"]);
    assert_eq!(list_highlights("grafting qui "), ["Graft"]);
    assert_eq!(list_highlights("\"src/orch"), ["src/orchard"]);
}

/// Returns recall at rank 1 and at rank 5, in percent.
fn measure_recall(arguments: &[&str]) -> Vec<f64> {
    let mut score = std::process::Command::new("python3");
    let output =
        score.arg(get_shared_dir().join("recall/score.py")).arg(BINARY).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let table = String::from_utf8(output.stdout).unwrap();
    let all = table.lines().last().unwrap().split_whitespace();
    all.filter_map(|word| word.strip_suffix('%')?.parse().ok()).collect()
}

#[test]
#[ignore = "needs ../shared"]
fn recall_on_real_conversations_meets_threshold() {
    let recall = measure_recall(&[]);
    assert!(recall[0] >= 85.0 && recall[1] >= 93.0, "{recall:?}");
}

#[test]
#[ignore = "needs ../shared"]
fn recall_on_locomo_dialogues_meets_threshold() {
    let recall = measure_recall(&["--locomo"]);
    assert!(recall[0] >= 75.0 && recall[1] >= 93.0, "{recall:?}");
}
