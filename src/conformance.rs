//! The conformance suite: what must hold for every registered agent. An agent takes part through its
//! [`Fixture`].

use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use crate::agents::fixture::{CWD, Fixture, Turn};
use crate::model::entry::Part;
use crate::platform::compression;
use crate::platform::random_access::RandomAccessReader;
use crate::{Agent, Archive, ArchiveConfig, ArchiveError, Query, RestoreOptions, SearchOptions, SearchQuery};

const FIRST_ID: &str = "019a0c4e-7d10-7000-8000-00000000aaaa";
const SECOND_ID: &str = "019b1d5f-7d10-7000-8000-00000000bbbb";

/// An archive, and the directory of one agent with two conversations of one turn each.
struct TestArchive {
    agent: Agent,
    fixture: &'static dyn Fixture,
    root: PathBuf,
    archive: Archive,
    _home: TempDir,
}

fn create_turn(conversation_id: &'static str, index: usize, prompt: &str, reply: &str) -> Turn {
    let (input_tokens, output_tokens) = (100 * (index as i64 + 1), 7);
    Turn { conversation_id, index, prompt: prompt.into(), reply: reply.into(), input_tokens, output_tokens }
}

/// Runs `test` for each registered agent, after a first ingest.
fn for_each_agent(test: impl Fn(TestArchive)) {
    for agent in Agent::ALL {
        // Shown only for a failed test, where the last line names the agent that failed.
        println!("agent: {agent}");
        let home = TempDir::new().unwrap();
        let root = home.path().join(agent.profile().default_directory);
        std::fs::create_dir_all(&root).unwrap();
        let mut config = ArchiveConfig::new(home.path().join("unused"), home.path().join("state"));
        config.set_directory(agent, root.clone());
        let (fixture, archive) = (agent.definition().fixture, Archive::open(config).unwrap());
        let mut subject = TestArchive { agent, fixture, root, archive, _home: home };
        subject.write_turn(&create_turn(FIRST_ID, 0, "Prune the pears", "The espalier is pruned."));
        subject.write_turn(&create_turn(SECOND_ID, 0, "Water the quinces", "Irrigation has started."));
        subject.ingest();
        test(subject);
    }
}

impl TestArchive {
    fn write_turn(&self, turn: &Turn) {
        self.fixture.write_turn(&self.root, turn);
    }

    /// Unlike [`Archive::ingest`], this never asks tmux.
    fn ingest(&mut self) {
        assert_eq!(self.archive.mirror(None).unwrap().failed, []);
        assert_eq!(self.archive.refresh().unwrap().problems, 0);
    }

    fn search(&self, words: &str) -> Vec<String> {
        let hits =
            self.archive.search(&SearchQuery::words(words).unwrap(), &SearchOptions::default()).unwrap();
        hits.into_iter().map(|hit| hit.conversation_id).collect()
    }

    fn select(&mut self, sql: &str) -> Vec<Vec<Value>> {
        let mut rows = Vec::new();
        let add_row = |_: &[String], row| {
            rows.push(row);
            Ok::<_, ArchiveError>(())
        };
        self.archive.sql(sql, add_row).unwrap();
        rows
    }

    /// The prompts and replies of a conversation, in order.
    fn read_messages(&self, conversation_id: &str) -> Vec<String> {
        let entries = self.archive.for_session(conversation_id).unwrap().all_entries().unwrap();
        let get_text = |part| match part {
            Part::Prompt(text) | Part::Reply { text, .. } => Some(text),
            _ => None,
        };
        entries.flat_map(|logged| logged.unwrap().entry.parts).filter_map(get_text).collect()
    }

    /// The input and output tokens of a conversation.
    fn sum_tokens(&mut self, conversation_id: &str) -> Vec<Value> {
        let sql = format!(
            "SELECT sum(input_tokens), sum(output_tokens) FROM usage WHERE conversation_id = '{conversation_id}'"
        );
        self.select(&sql).remove(0)
    }

    /// Asserts that the documented views are the same in an index that is built from nothing.
    fn assert_rebuild_is_identical(&mut self) {
        let dump_views = |subject: &mut Self| {
            ["conversations", "messages", "usage"].map(|view| {
                let mut rows: Vec<String> = subject
                    .select(&format!("SELECT * FROM {view}"))
                    .into_iter()
                    .map(|row| Value::from(row).to_string())
                    .collect();
                assert!(!rows.is_empty(), "{view} is empty");
                rows.sort();
                rows
            })
        };
        let incremental = dump_views(self);
        self.archive.discard_index().unwrap();
        self.ingest();
        assert_eq!(incremental, dump_views(self));
    }

    /// The files in the state directory that contain `text`, after decompression.
    fn find_files_containing(&self, text: &str) -> Vec<PathBuf> {
        let contains_text = |path: &Path| {
            let file = RandomAccessReader::open(&compression::get_original_path(path.into())).unwrap();
            memchr::memmem::find(&file.read_range(0..file.len).unwrap(), text.as_bytes()).is_some()
        };
        let paths = walkdir::WalkDir::new(&self.archive.config().state_dir)
            .into_iter()
            .map(|entry| entry.unwrap().into_path());
        paths.filter(|path| path.is_file() && contains_text(path)).collect()
    }
}

#[test]
fn ingest_lists_each_conversation_with_its_agent_and_messages() {
    for_each_agent(|subject| {
        let mut sessions = subject.archive.query(&Query::default()).unwrap();
        sessions.sort_by(|a, b| a.record.id.cmp(&b.record.id));
        let listed: Vec<_> = sessions
            .iter()
            .map(|row| (row.record.id.as_str(), row.agent, row.record.cwd.as_deref()))
            .collect();
        assert_eq!(listed, [FIRST_ID, SECOND_ID].map(|id| (id, subject.agent, Some(CWD))));
        assert_eq!(subject.read_messages(FIRST_ID), ["Prune the pears", "The espalier is pruned."]);
    });
}

#[test]
fn unchanged_source_is_not_copied_again() {
    for_each_agent(|mut subject| {
        assert_eq!(subject.archive.mirror(None).unwrap().changed, []);
        let report = subject.archive.check(false).unwrap();
        assert!(report.faults.is_empty() && report.not_yet_archived == 0, "{report:?}");
    });
}

#[test]
fn search_finds_prompts_and_replies_of_earlier_and_later_turns() {
    for_each_agent(|mut subject| {
        subject.write_turn(&create_turn(SECOND_ID, 1, "Harvest the medlars", "Four crates are full."));
        subject.ingest();
        for (word, expected_id) in
            [("pears", FIRST_ID), ("espalier", FIRST_ID), ("medlars", SECOND_ID), ("crates", SECOND_ID)]
        {
            assert_eq!(subject.search(word), [expected_id], "{word}");
        }
    });
}

#[test]
fn tokens_of_each_reply_are_counted_once() {
    for_each_agent(|mut subject| {
        subject.write_turn(&create_turn(FIRST_ID, 1, "Now the apples", "Those too."));
        subject.ingest();
        subject.ingest();
        assert_eq!(subject.sum_tokens(FIRST_ID), [300, 14]);
        assert_eq!(subject.sum_tokens(SECOND_ID), [100, 7]);
    });
}

#[test]
fn incremental_index_equals_rebuilt_index() {
    for_each_agent(|mut subject| {
        for index in 1..4 {
            subject.write_turn(&create_turn(
                FIRST_ID,
                index,
                &format!("Prompt {index}"),
                &format!("Reply {index}"),
            ));
            subject.ingest();
        }
        subject.assert_rebuild_is_identical();
    });
}

#[test]
fn restore_returns_a_deleted_conversation() {
    for_each_agent(|mut subject| {
        subject.write_turn(&create_turn(FIRST_ID, 1, "Now the apples", "Those too."));
        subject.ingest();
        let original = subject.fixture.read_conversation(&subject.root, FIRST_ID).unwrap();
        for restores_all in [false, true] {
            subject.fixture.delete_conversation(&subject.root, FIRST_ID);
            subject.ingest();
            assert_eq!(subject.search("espalier"), [FIRST_ID]);
            let mut restore = |dry_run| {
                let options = RestoreOptions { dry_run, ..RestoreOptions::default() };
                let report = if restores_all {
                    subject.archive.restore_all(&options)
                } else {
                    subject.archive.restore(FIRST_ID, &options)
                };
                (report.unwrap().restored.len(), subject.fixture.read_conversation(&subject.root, FIRST_ID))
            };
            assert_eq!(restore(true), (1, None));
            assert_eq!(restore(false), (1, Some(original.clone())));
            assert_eq!(restore(false), (0, Some(original.clone())));
        }
    });
}

#[test]
fn forget_removes_one_conversation_permanently() {
    for_each_agent(|mut subject| {
        assert_ne!(subject.find_files_containing("pears"), [] as [PathBuf; 0]);
        let plan = subject.archive.plan_forget(FIRST_ID).unwrap();
        subject.archive.forget(&plan).unwrap();
        subject.write_turn(&create_turn(FIRST_ID, 1, "More pears", "Another espalier."));
        subject.ingest();
        for word in ["pears", "espalier"] {
            assert_eq!(subject.find_files_containing(word), [] as [PathBuf; 0], "{word}");
        }
        assert_eq!(subject.search("quinces"), [SECOND_ID]);
        assert!(subject.archive.check(false).unwrap().faults.is_empty());
    });
}

#[test]
fn removed_secret_stays_out_while_its_conversation_continues() {
    for_each_agent(|mut subject| {
        let plan = subject.archive.plan_secret_removal("espalier").unwrap();
        subject.archive.remove_secret(&plan).unwrap();
        subject.write_turn(&create_turn(FIRST_ID, 1, "More pears", "Another espalier."));
        subject.ingest();
        assert_eq!(subject.find_files_containing("espalier"), [] as [PathBuf; 0]);
        let expected = ["Prune the pears", "The ******** is pruned.", "More pears", "Another ********."];
        assert_eq!(subject.read_messages(FIRST_ID), expected);
        let report = subject.archive.check(false).unwrap();
        assert!(report.faults.is_empty() && report.versions == 0, "{report:?}");
        assert_eq!(subject.archive.restore(FIRST_ID, &RestoreOptions::default()).unwrap().restored.len(), 0);
    });
}

#[test]
fn credentials_are_never_copied() {
    for_each_agent(|mut subject| {
        let secret = "test-credential-7Lm2Xv9Rt4Kb";
        subject.fixture.write_credential(&subject.root, secret);
        subject.write_turn(&create_turn(FIRST_ID, 1, "Now the apples", "Those too."));
        subject.ingest();
        assert_ne!(subject.find_files_containing("apples"), [] as [PathBuf; 0]);
        assert_eq!(subject.find_files_containing(secret), [] as [PathBuf; 0]);
    });
}

#[test]
fn replaced_record_supersedes_the_earlier_one() {
    assert!(Agent::ALL.iter().any(|agent| agent.profile().replaces_records));
    for_each_agent(|mut subject| {
        if !subject.agent.profile().replaces_records {
            return;
        }
        subject.write_turn(&create_turn(FIRST_ID, 1, "Now the apples", "Those too."));
        let replacement = create_turn(FIRST_ID, 0, "Prune the pears", "The cordon is pruned.");
        subject.write_turn(&Turn { output_tokens: 20, ..replacement });
        subject.ingest();
        let expected = ["Prune the pears", "The cordon is pruned.", "Now the apples", "Those too."];
        assert_eq!(subject.read_messages(FIRST_ID), expected);
        assert_eq!(subject.search("cordon"), [FIRST_ID]);
        assert_eq!(subject.search("espalier"), [] as [&str; 0]);
        assert_eq!(subject.sum_tokens(FIRST_ID), [300, 27]);
        // The earlier bytes stay in the archive.
        assert!(
            subject
                .find_files_containing("espalier")
                .iter()
                .any(|path| path.iter().any(|name| name == "mirror"))
        );
        subject.assert_rebuild_is_identical();
    });
}

#[test]
fn directory_is_recognized_as_only_its_own_agents() {
    for_each_agent(|subject| {
        let is_match = |agent: &Agent| agent.storage().is_agent_directory(&subject.root);
        assert_eq!(Vec::from_iter(Agent::ALL.into_iter().filter(is_match)), [subject.agent]);
    });
}

#[test]
fn open_archive_finds_an_agent_that_is_installed_later() {
    for agent in Agent::iter_non_default() {
        let home = TempDir::new().unwrap();
        let root = home.path().join(agent.profile().default_directory);
        let mut config = ArchiveConfig::new(home.path().join("unused"), home.path().join("state"));
        let mut archive = Archive::open(config.clone()).unwrap();
        archive.mirror(None).unwrap();
        config.set_directory(agent, root.clone());
        archive = Archive::open(config).unwrap();
        archive.mirror(None).unwrap();
        std::fs::create_dir_all(&root).unwrap();
        agent.definition().fixture.write_turn(&root, &create_turn(FIRST_ID, 0, "Prune", "Pruned."));
        assert_ne!(archive.mirror(None).unwrap().changed, [], "{agent}");
    }
}
