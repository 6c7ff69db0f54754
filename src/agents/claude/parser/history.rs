//! Parses Claude Code's prompt history.

use super::user_text::is_slash_command;
use super::wire::HistoryLine;
use crate::agents::claude::storage::attachments::get_paste_path;
use crate::model::entry::{Entry, HistoryEntry, Part};
use crate::util::relative_path::is_safe_file_name;

/// Parses one line of `history.jsonl`. Inline pastes are appended to the text; the others are listed by path.
pub fn parse_entry(json: &str) -> serde_json::Result<HistoryEntry> {
    let line: HistoryLine = serde_json::from_str(json)?;
    let pasted = line.pasted_contents.as_object().into_iter().flat_map(|pastes| pastes.values());
    let hashes = pasted.clone().filter_map(|paste| paste["contentHash"].as_str());
    let pastes = hashes.filter(|hash| is_safe_file_name(hash)).map(get_paste_path).collect();
    let mut parts = Vec::new();
    if let Some(mut text) = line.display.into_non_empty_string() {
        for content in pasted.filter_map(|paste| paste["content"].as_str()) {
            text.extend(["\n", content]);
        }
        let is_command = is_slash_command(&text) || text.starts_with('!');
        parts = vec![if is_command { Part::Command(text) } else { Part::Prompt(text) }];
    }
    let entry = Entry {
        ts: line.timestamp.into_option().map(|millis| millis / 1000.0),
        session_id: line.session_id.into_non_empty_string(),
        cwd: line.project.into_non_empty_string(),
        parts,
        ..Entry::default()
    };
    Ok(HistoryEntry { entry, pastes })
}
