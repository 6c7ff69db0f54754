//! The `file_history` tool. The doc comments on its fields are the parameter descriptions that an agent
//! reads.

use crate::redaction::reader::RedactingReader;
use anyhow::Result;
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::json;

use super::reply::{Reply, truncate_fields};
use super::tools::{Tool, clamp_page_size};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileHistory {
    /// The file's path: absolute, or relative to the server's working directory. The file may have been
    /// deleted.
    path: String,
    /// Return the text of this version (1 is the oldest).
    version: Option<usize>,
    /// Return the session that wrote this line of `version`, or by default of the last version.
    line: Option<usize>,
    /// Versions per page: 20 by default, 100 at most.
    limit: Option<usize>,
    /// The `next_offset` of the previous page of versions or of text.
    offset: Option<usize>,
}

impl Tool for FileHistory {
    fn call(&self, archive: &RedactingReader) -> Result<Reply> {
        let redaction = archive.redaction();
        let history = archive.file_history(&self.path, &std::env::current_dir().unwrap_or_default())?;
        let describe = |number| {
            let mut fields = redaction.mask_json(&history.version(number)?);
            // Only a version from another worktree has another path.
            if fields["path"] == *redaction.mask_text(&history.path) {
                fields["path"].take();
            }
            anyhow::Ok(truncate_fields(fields))
        };
        let offset = self.offset.unwrap_or(0);
        let reply = Reply::new().with_fields(redaction.mask_json(&json!({"path": history.path})));
        match (self.line, self.version) {
            (Some(line), version) => {
                let origin = history.line_origin(line, version, None)?;
                // A line of a private key is recognizable only in its whole file, so mask that first to learn
                // it.
                let counted_in = origin.counted_in.unwrap_or(1);
                redaction.mask_text(&history.text(counted_in)?);
                Ok(reply.with_fields(redaction.mask_json(&history.line_origin(line, version, None)?)))
            }
            (None, Some(number)) => {
                let reply = reply.with_fields(describe(number)?);
                let text = history.text(number)?;
                Ok(reply.with_text_page("text", &redaction.mask_text(&text), offset))
            }
            (None, None) => {
                let version_count = history.version_count();
                let reply = reply.with_fields(
                    json!({"total": version_count, "unknown_results": history.count_unknown_results()}),
                );
                let versions = (1..=version_count).skip(offset).map(describe);
                reply.with_page("versions", versions, offset, clamp_page_size(self.limit))
            }
        }
    }
}
