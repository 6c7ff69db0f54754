//! An ingest of many new files, which indexes the first while it copies the rest.

use std::collections::BTreeSet;

use crate::support::*;

/// Writes four conversations, in more than one batch of copies. Their side files are newer than every transcript,
/// and a paste is newer than its history line. Returns their ids.
fn write_large_source(home: &Home, oldest_mtime: f64) -> Vec<String> {
    let words = ["alder", "birch", "cedar", "damson"];
    let ids =
        Vec::from_iter((1..).zip(words).map(|(number, word)| write_full_conversation(home, number, word).id));
    write_paste(home, &TranscriptBuilder::new(9).id, "0123456789abcdef", "pasted quince");
    set_mtime(&home.get_history_path(), oldest_mtime);
    for (number, id) in (1..).zip(&ids) {
        append_file(&home.get_transcript_path(id), build_filler(number, 3 << 10));
        set_mtime(&home.get_transcript_path(id), oldest_mtime + number as f64);
    }
    ids
}

#[test]
fn index_equals_rebuild_for_recent_and_for_compressed_files() {
    for oldest_mtime in [xa_archive::now() - 60.0, T0] {
        let home = Home::new();
        let ids = write_large_source(&home, oldest_mtime);
        home.ingest();
        assert_eq!(BTreeSet::from_iter(home.search_conversation_ids("damson")), [ids[3].clone()].into());
        assert_eq!(home.search_conversation_ids("quince"), [TranscriptBuilder::new(9).id]);
        home.assert_index_equals_rebuild();
        home.run_ok(&["check"]);
    }
}
