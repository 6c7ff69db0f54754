//! Restores pi's conversations.

use serde::Deserialize;

use super::Pi;
use crate::agents::line_recovery::{LineRecovery, LinkFormat, Links};
use crate::agents::recovery::{Recovery, set_parent_id};
use crate::agents::registry::Agent;
use crate::agents::signed_thinking;
use crate::agents::traits::{Restorer, SignedText};
use crate::model::file_kind::FileKind;

impl Restorer for Pi {
    fn get_project_name(&self, cwd: &str) -> Option<String> {
        let relative = cwd.strip_prefix(['/', '\\']).unwrap_or(cwd);
        Some(format!("--{}--", relative.replace(['/', '\\', ':'], "-")))
    }

    fn create_recovery(
        &self,
        agent: Agent,
        kind: FileKind,
        _referenced_offsets: &[u64],
    ) -> Box<dyn Recovery> {
        Box::new(LineRecovery::new(agent, kind, Some(LinkFormat { parse_links, set_parent: set_parent_id })))
    }

    fn list_signed_texts(&self, record: &[u8]) -> Vec<SignedText> {
        signed_thinking::list_signed_texts(record)
    }
}

fn parse_links(json: &str) -> Links {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct LinkFields {
        r#type: String,
        id: Option<String>,
        parent_id: Option<String>,
        timestamp: Option<String>,
    }
    let LinkFields { r#type: kind, id, parent_id, timestamp } =
        serde_json::from_str(json).unwrap_or_default();
    Links {
        uuid: id.filter(|_| kind != "session"),
        parent_uuid: parent_id,
        // The migration from format 1 assigns the ids.
        stable_id: timestamp.map(|timestamp| timestamp + &kind),
        ..Links::default()
    }
}
