//! What makes one conversation a better answer than another with the same words.

use super::ranking::{assert_ranks_higher, rank_conversations};
use crate::support::*;

fn with_reply(text: &str) -> impl Fn(TranscriptBuilder) -> TranscriptBuilder {
    move |transcript| transcript.prompt("Hello").reply(text)
}

/// Appends `count` replies that have no query word.
fn add_filler(transcript: TranscriptBuilder, count: usize) -> TranscriptBuilder {
    (0..count).fold(transcript, |transcript, index| transcript.reply(&format!("filler number {index}")))
}

#[test]
fn name_ranks_as_unit_and_by_parts() {
    assert_ranks_higher(
        "go-git upgrade",
        &with_reply("upgrade of go-git"),
        &with_reply("upgrade of git, go"),
    );
    assert_ranks_higher(
        "broken retry.policy",
        &with_reply("broken retry.policy"),
        &with_reply("broken policy retry"),
    );
    assert_ranks_higher(
        "broken retry.policy",
        &with_reply("broken policy retry"),
        &with_reply("broken plum fig"),
    );
}

#[test]
fn verbatim_phrase_inside_question_ranks_higher() {
    assert_ranks_higher(
        "where did I ask for inversion of control in the parser",
        &with_reply("parser: inversion of control"),
        &with_reply("parser: inversion or control"),
    );
}

#[test]
fn creating_file_ranks_above_editing_and_mentioning_it() {
    let path = "/work/demo/guard.go";
    let create = |transcript: TranscriptBuilder| transcript.prompt("Hello").write_call(path, None, "a\n");
    let edit =
        |transcript: TranscriptBuilder| transcript.prompt("Hello").edit_call(path, Some("a\n"), "a", "b");
    assert_ranks_higher("guard.go", &create, &with_reply("Have a look at guard.go"));
    assert_ranks_higher("guard.go", &create, &edit);
    assert_ranks_higher("guard.go", &edit, &|transcript| transcript.prompt("Hello").read_call(path, "a", 1));
}

#[test]
fn branch_and_commit_subject_count() {
    let on_branch = |transcript| {
        let mut transcript = with_reply("quince")(transcript);
        for entry in &mut transcript.entries {
            entry["gitBranch"] = json!("fix/quince");
        }
        transcript
    };
    assert_ranks_higher("quince", &on_branch, &with_reply("quince"));
    let run = |command: &'static str| {
        move |transcript: TranscriptBuilder| {
            transcript.prompt("Hello").bash(command).tool_result("[main 1a2b3c4] Graft quince", false)
        }
    };
    assert_ranks_higher("quince", &run("git commit -m 'Graft quince'"), &run("grep -m 'Graft quince'"));
}

#[test]
fn huge_prompt_counts_for_little() {
    let listing = "quince jam and one more line of a generated listing\n".repeat(500);
    assert_ranks_higher("quince jam", &with_reply("jam from a quince"), &|transcript| {
        transcript.prompt("Hello").prompt(&listing)
    });
}

#[test]
fn text_repeated_across_conversations_counts_for_little() {
    let template =
        "Always rotate signing keys, and rotate signing keys again before you finish any task at all";
    for (copy_count, expected_first) in [(2, 2), (6, 99)] {
        let home = Home::new();
        for number in 1..=copy_count {
            let transcript =
                TranscriptBuilder { ts: T0 + f64::from(number) * 100.0, ..TranscriptBuilder::new(number) };
            transcript.prompt("Hello").prompt(template).save(&home);
        }
        with_reply("The keys for signing were rotated")(TranscriptBuilder::new(99)).save(&home);
        let ranked = rank_conversations(home.ingest(), &["rotate signing keys"]);
        assert_eq!((ranked[0], ranked.len()), (expected_first, copy_count as usize + 1));
    }
}

#[test]
fn long_conversation_is_scored_by_best_stretch() {
    let build = |gap: usize| {
        move |transcript: TranscriptBuilder| {
            let transcript = add_filler(transcript.prompt("Hello").reply("quince"), gap).reply("medlar");
            add_filler(add_filler(transcript, gap).reply("damson"), 40 - 2 * gap)
        }
    };
    assert_ranks_higher("quince medlar damson", &build(0), &build(20));
}

#[test]
fn initialism_matches_once_archive_uses_it_with_its_words() {
    let home = Home::new();
    add_filler(TranscriptBuilder::new(1).prompt("Hello"), 30).save(&home);
    TranscriptBuilder::new(2).prompt("Tune the GC").save(&home);
    assert_eq!(rank_conversations(home.ingest(), &["garbage collection"]), [0; 0]);
    let define = |transcript: TranscriptBuilder, index| {
        transcript.reply(&format!("Garbage collection (GC) pause {index}"))
    };
    (0..3).fold(TranscriptBuilder::new(3).prompt("Hello"), define).save(&home);
    assert_eq!(rank_conversations(home.ingest(), &["garbage collection"]), [3, 2]);
}
