//! The `status` tool.

use crate::redaction::reader::RedactingReader;
use anyhow::Result;
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::json;

use super::compact::summarize_session;
use super::reply::{Reply, truncate_fields};
use super::tools::{Tool, clamp_page_size};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {
    /// Sessions per page: 20 by default, 100 at most.
    limit: Option<usize>,
    /// The `next_offset` of the previous page.
    offset: Option<usize>,
}

impl Tool for Status {
    fn call(&self, archive: &RedactingReader) -> Result<Reply> {
        let redaction = archive.redaction();
        let status = archive.status(crate::platform::fs::now())?;
        let (limit, offset) = (clamp_page_size(self.limit), self.offset.unwrap_or(0));
        let rows = status.live.iter().chain(&status.unknown_liveness).chain(&status.unfinished).skip(offset);
        let sessions = rows.map(|row| {
            let mut fields = summarize_session(row);
            fields["state"] = json!(row.state);
            fields["cwd"] = json!(row.record.cwd);
            fields["activity"] = json!(row.activity);
            fields["last_reply"] = json!(row.last_reply);
            Ok(truncate_fields(redaction.mask_json(&fields)))
        });
        let limits = Vec::from_iter(status.limits.iter().map(|window| &window.reading));
        let header = redaction.mask_json(&json!({"warnings": status.warnings, "limits": limits}));
        Reply::new().with_fields(header).with_page("sessions", sessions, offset, limit)
    }
}
