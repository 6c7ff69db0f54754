//! Restores Copilot's conversations.

use serde::Deserialize;

use super::Copilot;
use crate::agents::line_recovery::{LineRecovery, LinkFormat, Links};
use crate::agents::recovery::{Recovery, set_parent_id};
use crate::agents::registry::Agent;
use crate::agents::traits::Restorer;
use crate::model::file_kind::FileKind;

impl Restorer for Copilot {
    fn create_recovery(
        &self,
        agent: Agent,
        kind: FileKind,
        _referenced_offsets: &[u64],
    ) -> Box<dyn Recovery> {
        Box::new(LineRecovery::new(agent, kind, Some(LinkFormat { parse_links, set_parent: set_parent_id })))
    }
}

fn parse_links(json: &str) -> Links {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Event {
        r#type: String,
        id: Option<String>,
        parent_id: Option<String>,
        data: Data,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Data {
        info_type: String,
    }
    let Event { r#type: kind, id, parent_id, data } = serde_json::from_str(json).unwrap_or_default();
    let marks_removal = data.info_type == "rewind" || kind == "session.journal_link";
    Links { uuid: id, parent_uuid: parent_id, marks_removal, ..Links::default() }
}
