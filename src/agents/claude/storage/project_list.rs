//! `sessions-index.json`, in which some versions list a project's conversations with their first prompts.

use memchr::memmem;
use serde_json::Value;

pub const FILE_NAME: &str = "sessions-index.json";

/// Returns `list` without the entries for `conversation_ids`, padded with spaces to its original length. The
/// result is all spaces if an id would remain elsewhere in it. Returns `None` if `list` has none of the ids.
pub fn remove_conversations(list: &[u8], conversation_ids: &[String]) -> Option<Vec<u8>> {
    let contains_id =
        |bytes: &[u8]| conversation_ids.iter().any(|id| memmem::find(bytes, id.as_bytes()).is_some());
    if !contains_id(list) {
        return None;
    }
    let mut json: Value = serde_json::from_slice(list).unwrap_or_default();
    if let Some(entries) = json.get_mut("entries").and_then(Value::as_array_mut) {
        entries.retain(|entry| !contains_id(entry.to_string().as_bytes()));
    }
    let mut output = json.to_string().into_bytes();
    if output.len() > list.len() || contains_id(&output) {
        output.clear();
    }
    output.resize(list.len(), b' ');
    Some(output)
}
