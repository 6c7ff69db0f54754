//! The word index is only an optimization: it hides no match, however it was built.

use std::fs;

use xa_archive::{Archive, ArchiveConfig, Hit, SearchOptions, SearchQuery};

use crate::support::*;

const WORDS: [&str; 16] = [
    "pear",
    "pears",
    "Pearl",
    "spear",
    "pearTree",
    "tree",
    "the",
    "E0502",
    "x",
    "café",
    "cafe\u{301}s",
    "ЁЛКА",
    "数据库",
    "running",
    "ran",
    "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaapear",
];

const SEPARATORS: [&str; 6] = [" ", " ", "_", "::", "\n", "—"];

fn generate_text(seed: usize) -> String {
    let get_random_index =
        |index: usize| xxhash_rust::xxh3::xxh3_64(&(seed * 100 + index).to_le_bytes()) as usize;
    (0..4)
        .flat_map(|index| {
            [
                WORDS[get_random_index(index) % WORDS.len()],
                SEPARATORS[get_random_index(index + 50) % SEPARATORS.len()],
            ]
        })
        .collect()
}

/// Ingests three conversations one turn at a time. Also returns the text of every passage.
fn build_index_incrementally() -> (Home, Archive, Vec<String>) {
    let home = Home::new();
    let mut archive = Archive::open(ArchiveConfig::new(&home.claude_dir, &home.state_dir)).unwrap();
    let (mut transcripts, mut history) = (
        vec![TranscriptBuilder::new(1), TranscriptBuilder::new(2), TranscriptBuilder::new(3)],
        String::new(),
    );
    let texts: Vec<String> = (0..120).map(generate_text).collect();
    for turn in texts.chunks(4) {
        let transcript = transcripts
            .remove(0)
            .prompt(&turn[0])
            .bash(&turn[1])
            .tool_result(&turn[2], false)
            .reply(&turn[3]);
        history += &build_history_line(&transcript.id, &turn[0]);
        write_file(&home.get_history_path(), &history);
        transcripts.push(transcript.save(&home));
        archive.ingest().unwrap();
    }
    (home, archive, texts)
}

fn search_archive(archive: &Archive, query: Result<SearchQuery, String>, limit: usize) -> Vec<Hit> {
    archive.search(&query.unwrap(), &SearchOptions { limit, ..SearchOptions::default() }).unwrap()
}

#[test]
fn regex_search_equals_full_scan() {
    let (_home, archive, texts) = build_index_incrementally();
    let patterns = [
        "pear",
        "ear_",
        "_pear_",
        "::pea",
        r"\bpear\b",
        r"ears?\s+t",
        "(pear|ran)::(x|tree)",
        "pear|.",
        "a+pear",
        "(?-i)Pearl",
        "(?i)[Pp]EAR[_:]+the",
        r"E0\d{3}",
        "0502",
        "afé",
        "e\u{301}s",
        "\u{301}s ",
        "ёлк",
        "据库",
        "—ran",
        "(tree)?ran",
        "x{0}the",
        "^the$",
    ];
    for pattern in patterns {
        let regex =
            regex::RegexBuilder::new(pattern).case_insensitive(true).multi_line(true).build().unwrap();
        // A command is indexed with a trailing newline.
        let searched = texts
            .iter()
            .enumerate()
            .map(|(index, text)| format!("{text}{}", if index % 4 == 1 { "\n" } else { "" }));
        let expected = searched.filter(|text| regex.is_match(text)).count();
        assert_eq!(search_archive(&archive, SearchQuery::regex(pattern), 0).len(), expected, "{pattern}");
    }
}

#[test]
fn every_phrase_of_text_finds_it() {
    let (_home, archive, texts) = build_index_incrementally();
    for text in &texts {
        let copies = texts.iter().filter(|other| *other == text).count();
        let bare = text.trim_end_matches(|c: char| !c.is_alphanumeric());
        for query in [
            format!("\"{bare}\""),
            format!("\"{}\"*", &bare[..bare.char_indices().last().unwrap().0.max(1)]),
            bare.into(),
        ] {
            let found = search_archive(&archive, SearchQuery::words(&query), 0);
            assert!(found.len() >= copies && found.iter().all(|hit| hit.exact), "{query}");
            assert_eq!(found.len(), search_archive(&archive, SearchQuery::exact(&query), 0).len(), "{query}");
        }
    }
}

#[test]
fn incremental_index_ranks_like_rebuilt_index() {
    let (home, mut archive, texts) = build_index_incrementally();
    let segments: usize = home.query_rows("SELECT count(*) FROM segments")[0].parse().unwrap();
    assert!((2..15).contains(&segments), "30 turns left {segments} segments");
    let collect_outputs =
        |archive: &Archive| {
            let queries =
                WORDS.into_iter().chain(texts[..20].iter().map(String::as_str)).chain(["run trees", "peer"]);
            Vec::from_iter(queries.flat_map(|text| {
                [0, 7].map(|limit| search_archive(archive, SearchQuery::words(text), limit))
            }))
        };
    let before = collect_outputs(&archive);
    archive.rebuild().unwrap();
    assert!(before == collect_outputs(&archive));
}

#[test]
fn damaged_word_index_is_rebuilt_or_returns_fewer_hits() {
    let home = Home::new();
    build_transcript(1, "alder birch").save(&home);
    let intact = fs::read(home.ingest().state_dir.join("index.db")).unwrap();
    let damage_kinds = [
        ("segments SET passage_runs = x'ffffffff' || substr(passage_runs, 5)", true),
        ("segments SET passage_info = x''", true),
        ("word_blocks SET words = x'ff'", true),
        ("postings SET lists = x'06ffffffff7f0106ffffffff7f01ff'", false),
    ];
    for (damage, is_detected) in damage_kinds {
        home.delete_index();
        write_file(&home.state_dir.join("index.db"), &intact);
        home.open_index().execute(&format!("UPDATE {damage}"), []).unwrap();
        let found = home.run(&["search", "alder birch", "--json"]);
        assert_eq!(found.status, Some(0), "{damage}: {}", found.stderr);
        assert!(!is_detected || found.stdout.contains("alder"), "{damage}");
    }
}
