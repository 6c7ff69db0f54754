//! Reads Codex's list of the sessions that it imported from other agents.

use std::path::Path;

use serde_json::Value;

use crate::platform::fs;
use crate::util::project::get_base_name;

const IMPORTS: &str = "external_agent_session_imports.json";

/// Returns the id of the session that the Codex in `root` imported as `thread_id`, which is its file's name.
pub fn find_source_id(root: &Path, thread_id: &str) -> Option<String> {
    let imports: Value = fs::read_json(&root.join(IMPORTS)).ok()?;
    let record =
        imports["records"].as_array()?.iter().find(|record| record["imported_thread_id"] == thread_id)?;
    Some(get_base_name(record["source_path"].as_str()?).trim_suffix(".jsonl").into())
}
