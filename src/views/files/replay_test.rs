//! Tests on real conversations that replaying an edit on the previous version gives the next recorded
//! version.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use super::FileHistory;
use super::timeline::PathState;
use crate::index::file_change_rows::FileOperationKind;
use crate::model::file_event::PreviousContent;
use crate::{Archive, ArchiveConfig, Query};

const MATCHES: &str = "agrees";
const UNEXPLAINED: &str = "differs, with no known cause";

/// Compares the replayed edit at `index` with the next recorded version. `history` covers one conversation.
fn classify_replay(history: &FileHistory, index: usize) -> &'static str {
    let (accesses, transition) = (&history.accesses, history.timeline.transitions[index]);
    let edit = &accesses[index].operation;
    let PathState::Version(result_index) = transition.after else {
        let has_text = matches!(edit.before, PreviousContent::Text(_));
        return if has_text {
            "not replayed: it does not fit the text recorded with it"
        } else {
            "not replayed: no version before it"
        };
    };
    if history.timeline.versions[result_index].follows_gap {
        return "not compared: the version before it is known to lack a change";
    }
    // Consecutive edits with no recorded text are replayed in sequence, so only the last result is compared.
    let mut last = result_index;
    for (row, transition) in accesses.iter().zip(&history.timeline.transitions).skip(index + 1) {
        let next = &row.operation;
        let recorded = match (next.kind, &next.before, transition.after) {
            (FileOperationKind::Read, ..) => next.after,
            (_, PreviousContent::Text(text), _) => Some(*text),
            (FileOperationKind::Edit, _, PathState::Version(next_index))
                if !history.timeline.versions[next_index].follows_gap =>
            {
                last = next_index;
                continue;
            }
            (FileOperationKind::Backup | FileOperationKind::Absent, ..) => continue,
            _ => break,
        };
        if recorded == Some(history.timeline.versions[last].fingerprint) {
            return MATCHES;
        }
        if next.context.untracked_change_count != edit.context.untracked_change_count {
            return "differs, after a shell command or the like";
        }
        if next.context.prompt_key != edit.context.prompt_key {
            return "differs, after the user had a turn";
        }
        println!(
            "{UNEXPLAINED}: {} in {}, {} then {}",
            row.path, row.conversation, accesses[index].id, row.id
        );
        return UNEXPLAINED;
    }
    "no later version is recorded"
}

#[test]
#[ignore = "needs ../shared"]
fn real_edits_replay_to_the_next_recorded_version() {
    let shared = std::env::var_os("XA_SHARED").map_or_else(|| PathBuf::from("../shared"), Into::into);
    let home = tempfile::tempdir().unwrap();
    let claude = home.path().join("claude");
    std::fs::create_dir(&claude).unwrap();
    let corpus = shared.join("recall/corpus.tar.xz");
    assert!(Command::new("tar").arg("xf").arg(corpus).arg("-C").arg(&claude).status().unwrap().success());
    let mut archive = Archive::open(ArchiveConfig::new(claude, home.path().join("state"))).unwrap();
    archive.ingest().unwrap();

    let (mut outcomes, mut proofs) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, usize>::new());
    for session in archive.query(&Query { limit: 0, ..Query::default() }).unwrap() {
        let conversation_key = archive
            .index
            .find_conversation(&session.host, &session.record.id)
            .unwrap()
            .unwrap()
            .conversation_key;
        let mut by_path = BTreeMap::<_, Vec<_>>::new();
        for row in archive.index.list_conversation_operations(conversation_key).unwrap() {
            by_path.entry(row.path.clone()).or_default().push(row);
        }
        for (path, accesses) in by_path {
            let history = FileHistory::new(&archive, path, accesses);
            for index in (0..history.accesses.len())
                .filter(|index| history.accesses[*index].operation.kind == FileOperationKind::Edit)
            {
                *outcomes.entry(classify_replay(&history, index)).or_default() += 1;
            }
            for version in history.versions().unwrap() {
                history.inexact_bytes(version.version).unwrap();
                *proofs.entry(version.proof.to_string()).or_default() += 1;
            }
        }
    }
    println!("edits: {outcomes:#?}\nversions: {proofs:#?}");
    let compared_count: usize = outcomes
        .iter()
        .filter(|(description, _)| !description.starts_with("no"))
        .map(|(_, count)| count)
        .sum();
    assert!(compared_count > 250 && outcomes[MATCHES] * 100 >= compared_count * 95, "{outcomes:#?}");
    assert_eq!(outcomes.get(UNEXPLAINED), None);
}
