//! Finds the transcripts of a conversation's subagents.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use walkdir::WalkDir;

use super::layout::parse_subagent_id;
use crate::agents::registry::Agent;
use crate::agents::traits::SubagentMetadata;
use crate::model::entry::Entry;
use crate::platform::jsonl::iter_records_with;
use crate::platform::random_access::RandomAccessReader;
use crate::platform::{compression, fs};
use crate::util::file_text::strip_bom;
use crate::util::json::Lenient;

/// Lists the id and file of each subagent in the `subagents` directory of `transcript`, sorted.
pub fn list_subagent_files(transcript: &Path) -> Vec<(String, PathBuf)> {
    let entries = WalkDir::new(transcript.with_extension("").join("subagents")).into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    let mut subagents: Vec<_> = files.filter_map(|file| identify_subagent_file(file.into_path())).collect();
    subagents.sort();
    subagents.dedup();
    subagents
}

/// Like [`list_subagent_files`], for old versions that stored subagents in the same directory as
/// `transcript`.
pub fn iter_legacy_subagent_files(
    transcript: &Path,
    conversation_id: &str,
) -> impl Iterator<Item = (String, PathBuf)> {
    let subagents = fs::iter_dir_entries(fs::get_parent_dir(transcript))
        .filter_map(|sibling| identify_subagent_file(sibling.path()));
    let read_file_owner = |path: &Path| read_owner(RandomAccessReader::open(path).ok()?.read_from(0), path);
    subagents.filter(move |(_, path)| read_file_owner(path).as_deref() == Some(conversation_id))
}

/// Returns the subagent id in the name of `path`, and the path without a compression suffix.
fn identify_subagent_file(path: PathBuf) -> Option<(String, PathBuf)> {
    let path = compression::get_original_path(path);
    Some((parse_subagent_id(path.file_name()?.to_str()?)?.into(), path))
}

/// Reads the conversation id from the first entries of a subagent's `content`. Falls back to the stem of
/// `path` if they have none. Returns `None` if there is no entry.
pub fn read_owner(content: impl Read, path: &Path) -> Option<String> {
    let mut entries =
        iter_records_with(Agent::Claude.create_line_parser::<Entry>(), content).flatten().take(16).peekable();
    entries.peek()?;
    entries.find_map(|entry| entry.session_id).or_else(|| Some(path.file_stem()?.to_string_lossy().into()))
}

/// Reads the `.meta.json` beside `subagent_file`. Older versions write none.
pub fn read_metadata(subagent_file: &Path) -> SubagentMetadata {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Fields {
        description: Lenient<String>,
        tool_use_id: Lenient<String>,
        finished: Lenient<bool>,
    }
    let file = subagent_file.with_extension("meta.json");
    let read_fields = || {
        let text = std::io::read_to_string(RandomAccessReader::open(&file).ok()?.read_from(0)).ok()?;
        serde_json::from_str::<Fields>(strip_bom(&text)).ok()
    };
    let fields = read_fields().unwrap_or_default();
    SubagentMetadata {
        description: fields.description.into_option(),
        tool_use_id: fields.tool_use_id.into_option(),
        is_finished: fields.finished.is_true(),
        file: Some(file),
    }
}
