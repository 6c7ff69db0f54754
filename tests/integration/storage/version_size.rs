//! The size of a stored version is proportional to the change.

use crate::support::*;

/// Mirrors each of `contents` in turn. Returns how many bytes the later ones added to the manifest and
/// `versions/`.
fn measure_version_bytes(path: &str, contents: impl Iterator<Item = String>) -> usize {
    let home = Home::new();
    let mut sizes = Vec::new();
    for content in contents {
        write_file(&home.claude_dir.join(path), &content);
        home.run_ok(&["mirror"]);
        let manifest = home.state_dir.join("manifest.jsonl").metadata().unwrap().len() as usize;
        sizes.push(
            manifest + read_tree(&home.state_dir.join("versions")).values().map(Vec::len).sum::<usize>(),
        );
    }
    assert_eq!(home.run_json(&["check"])[0]["versions"], sizes.len() - 1);
    sizes[sizes.len() - 1] - sizes[0]
}

fn measure_last_line_rewrites(kibibytes: usize, rewrites: u64) -> usize {
    let body = build_filler(0, kibibytes);
    measure_version_bytes(
        "projects/p/1.jsonl",
        (0..=rewrites).map(|seed| body.clone() + &build_filler(seed + 1, 1)),
    )
}

#[test]
fn version_size_is_proportional_to_change() {
    let body = build_filler(0, 1024);
    let edited_near_the_start =
        (1..5).map(|seed| build_filler(9, 1) + &build_filler(seed, seed as usize) + &body);
    let prompts: Vec<String> = body.lines().map(|line| build_history_line("1", &line[30..])).collect();
    let trimmed_and_grown = (0..4).map(|round| prompts[round * 5..1000 + round * 5].concat());
    let byte_counts = [
        measure_last_line_rewrites(1024, 3),
        measure_version_bytes("projects/p/1.jsonl", edited_near_the_start),
        measure_version_bytes("history.jsonl", trimmed_and_grown),
    ];
    assert!(byte_counts.iter().all(|byte_count| *byte_count < 20_000), "{byte_counts:?}");
}

#[test]
#[ignore = "needs a minute or more, to write and hash several gigabytes"]
fn rewriting_the_last_line_of_20_mb_100_times_adds_under_2_mb() {
    let byte_count = measure_last_line_rewrites(20_000, 100);
    println!("{byte_count} bytes");
    assert!(byte_count < 2_000_000);
}

#[test]
fn version_size_is_independent_of_distance_between_edits() {
    let home = Home::new();
    let transcript = TranscriptBuilder::new(1);
    let build_draft = |number: usize| {
        let build_note = |location| {
            format_json_lines(&[json!({"type": "note", "text": format!("{location} {number:06}")})])
        };
        [
            build_note("first"),
            build_filler(1, 300),
            build_note("middle"),
            build_filler(2, 300),
            build_note("last"),
        ]
        .concat()
        .into_bytes()
    };
    let drafts: Vec<_> = (0..5).map(build_draft).collect();
    for build_draft in &drafts {
        write_file(&home.get_transcript_path(&transcript.id), build_draft);
        home.ingest();
    }
    let kept: usize = read_tree(&home.state_dir.join("versions")).values().map(Vec::len).sum();
    assert!(kept < 4 * 500, "four versions take {kept} bytes");
    write_file(&home.get_transcript_path(&transcript.id), "");
    assert!(home.ingest().read_versions(&transcript.id) == [&drafts[..], &[Vec::new()]].concat());
}
