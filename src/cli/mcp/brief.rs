//! The `brief` tool.

use crate::redaction::reader::RedactingReader;
use anyhow::Result;
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;

use super::reply::Reply;
use super::tools::Tool;
use crate::cli::export_options::render_brief;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Brief {
    /// A conversation id, or any session selector that diagnose accepts.
    session: String,
}

impl Tool for Brief {
    fn call(&self, archive: &RedactingReader) -> Result<Reply> {
        Ok(Reply::new().with_untruncated_field("brief", render_brief(archive, &self.session)?))
    }
}
