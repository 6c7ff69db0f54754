//! The `diff` tool.

use anyhow::Result;
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;

use super::reply::Reply;
use super::tools::Tool;
use crate::cli::commands::diff::write_session_diff;
use crate::redaction::reader::RedactingReader;
use crate::util::text::strip_escapes;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Diff {
    /// A conversation id, or any session selector that diagnose accepts.
    session: String,
    /// The `next_offset` of the previous page.
    offset: Option<usize>,
}

impl Tool for Diff {
    fn call(&self, archive: &RedactingReader) -> Result<Reply> {
        let mut output = Vec::new();
        write_session_diff(archive, &self.session, archive.redaction(), &mut output)?;
        // The environment can force colours. `strip_escapes` would replace the tabs.
        let output = String::from_utf8(output)?;
        let text = Vec::from_iter(output.split('\t').map(strip_escapes)).join("\t");
        Ok(Reply::new().with_text_page("diff", &text, self.offset.unwrap_or(0)))
    }
}
