//! Restores Claude Code's conversations.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Claude;
use super::storage::layout::ArchivePaths;
use crate::agents::line_recovery::{LineRecovery, LinkFormat, Links};
use crate::agents::recovery::{Recovery, replace_field};
use crate::agents::registry::Agent;
use crate::agents::signed_thinking;
use crate::agents::traits::{Restorer, SignedText};
use crate::model::file_kind::FileKind;

impl Restorer for Claude {
    fn get_project_name(&self, cwd: &str) -> Option<String> {
        Some(ArchivePaths::encode_cwd(cwd))
    }

    fn create_recovery(
        &self,
        agent: Agent,
        kind: FileKind,
        _referenced_offsets: &[u64],
    ) -> Box<dyn Recovery> {
        Box::new(LineRecovery::new(agent, kind, Some(LinkFormat { parse_links, set_parent })))
    }

    fn list_signed_texts(&self, record: &[u8]) -> Vec<SignedText> {
        signed_thinking::list_signed_texts(record)
    }
}

fn parse_links(json: &str) -> Links {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct LinkFields {
        uuid: Option<String>,
        parent_uuid: Option<String>,
        logical_parent_uuid: Option<String>,
        is_sidechain: bool,
    }
    let LinkFields { uuid, parent_uuid, logical_parent_uuid, is_sidechain } =
        serde_json::from_str(json).unwrap_or_default();
    Links { uuid, parent_uuid, logical_parent_uuid, is_sidechain, ..Links::default() }
}

/// Returns `record` with `parent` as its `parentUuid`, and its other bytes unchanged.
fn set_parent(record: &[u8], parent: &str) -> Vec<u8> {
    #[derive(Deserialize)]
    struct Parent<'a> {
        #[serde(borrow, rename = "parentUuid")]
        raw: &'a RawValue,
    }
    let old_value = serde_json::from_slice(record).ok().map(|Parent { raw }| raw.get());
    replace_field(record, "parentUuid", old_value, &Value::from(parent).to_string())
}
