//! Discovers and classifies the files in Codex's directory.

mod imports;
pub mod layout;

use std::io::Read;
use std::path::{Path, PathBuf};

use self::layout::{ARCHIVED, SESSIONS, THREAD_NAMES};
use super::Codex;
use super::parser::sequence::SequenceHint;
use crate::agents::registry::Agent;
use crate::agents::traits::Storage;
use crate::model::entry::Entry;
use crate::model::file_kind::FileKind;
use crate::platform::fs;
use crate::platform::jsonl::LineReader;
use crate::util::jsonl_recovery::LineItem;
use crate::util::relative_path::RelPath;

/// How many bytes of a damaged rollout are searched for its first record.
const MAX_HEADER_SCAN_BYTES: u64 = 1 << 20;

impl Storage for Codex {
    fn is_agent_directory(&self, directory: &Path) -> bool {
        is_codex_directory(directory)
    }

    fn discover_directories(&self, home: &Path) -> Vec<PathBuf> {
        let mut directories = fs::find_named_in_home(home, "codex");
        directories.retain(|directory| is_codex_directory(directory));
        directories
    }

    fn classify_path<'a>(&self, path: &'a str) -> FileKind<'a> {
        layout::classify_path(path)
    }

    /// A subagent's rollout is named like any other.
    fn is_owner_in_content(&self, kind: FileKind) -> bool {
        matches!(kind, FileKind::Transcript { .. })
    }

    fn read_owner(&self, content: &mut dyn Read, path: &RelPath) -> Option<String> {
        read_rollout_owner(content, path.classify().conversation()?)
    }

    /// A turn can start a subagent, whose rollout is named like any other, in the directory of that day.
    fn list_turn_paths(&self, root: &Path, _conversation_id: &str) -> Option<Vec<RelPath>> {
        let iter_latest_first = |directory: RelPath| {
            let entries = fs::iter_dir_entries(&directory.resolve_under(root));
            let mut paths: Vec<_> = entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
                .map(|entry| directory.join_name(&entry.file_name()))
                .collect();
            paths.sort();
            paths.into_iter().rev()
        };
        let is_date = |path: &RelPath| path.as_str().ends_with(|c: char| c.is_ascii_digit());
        let days = iter_latest_first(SESSIONS.into()).flat_map(iter_latest_first).flat_map(iter_latest_first);
        // A turn can last past midnight.
        let paths = days.filter(is_date).take(2).flat_map(iter_latest_first);
        Some(paths.filter(|path| layout::classify_path(path.as_str()) != FileKind::Other).collect())
    }

    fn find_import_source(&self, root: &Path, conversation_id: &str) -> Option<String> {
        imports::find_source_id(root, conversation_id)
    }

    fn get_segment_id<'a>(&self, path: &'a str) -> Option<&'a str> {
        layout::get_rollout_id(path)
    }
}

/// Whether `directory` has Codex's layout. Claude Code's also has `sessions`, but with no subdirectory for
/// each year.
pub fn is_codex_directory(directory: &Path) -> bool {
    let is_year = |name: &[u8]| name.len() == 4 && name.iter().all(u8::is_ascii_digit);
    let mut entries = std::fs::read_dir(directory.join(SESSIONS)).into_iter().flatten().flatten();
    entries.any(|entry| is_year(entry.file_name().as_encoded_bytes()))
        || [ARCHIVED, THREAD_NAMES].iter().any(|name| directory.join(name).exists())
}

/// Reads the id of the conversation that owns the `rollout` of `thread_id`: the parent's for a subagent, else
/// `thread_id`. Returns `None` until `rollout` has a line. A rollout with no valid record owns itself, so
/// that its damage is reported.
pub fn read_rollout_owner(rollout: impl Read, thread_id: &str) -> Option<String> {
    let mut lines = LineReader::new(rollout, 0.into());
    let mut first_hint = None;
    while first_hint.is_none() && lines.position.offset < MAX_HEADER_SCAN_BYTES {
        let has_more = lines.read_next_records_with(&Agent::Codex.create_line_parser::<Entry>(), |piece| {
            if let LineItem::Record { record: entry, .. } = piece {
                first_hint.get_or_insert_with(|| SequenceHint::from_entry(&entry).clone());
            }
        });
        if !has_more.ok()? {
            break;
        }
    }
    match first_hint {
        Some(SequenceHint::Header(header)) => header.subagent_of.or(Some(thread_id.into())),
        _ if lines.position.offset > 0 => Some(thread_id.into()),
        _ => None,
    }
}
