//! Finds what a forgotten conversation has written after it was resumed, in files whose paths do not name it.

use std::collections::BTreeSet;

use crate::agents::registry::Agent;
use crate::error::Result;
use crate::event_log::event::Forgotten;
use crate::index::Index;
use crate::model::entry::Entry;
use crate::model::file_kind::FileKind;
use crate::platform::jsonl::iter_records_reversed_with;
use crate::platform::random_access::RandomAccessReader;
use crate::storage::host_dir::{HostDir, LOCAL_HOST};
use crate::storage::owner::read_archived_pastes;
use crate::storage::source::MirrorSource;
use crate::util::relative_path::RelPath;

/// How much of the end of a transcript is searched for the name of its plan.
const PLAN_SEARCH_BYTES: u64 = 1 << 20;

/// Returns the event that forgets the archived plans, pastes and subagent ids of `host_dir` that belong
/// only to forgotten conversations. `plan_slugs` names the plans that those had when they were forgotten.
pub fn find_late_files(
    index: &Index,
    host_dir: &HostDir,
    mut plan_slugs: BTreeSet<String>,
) -> Result<Option<Forgotten>> {
    let forgotten = index.load_forgotten(&host_dir.host)?;
    if forgotten.conversations.is_empty() {
        return Ok(None);
    }
    let mut event = Forgotten {
        host: (host_dir.host != LOCAL_HOST).then(|| host_dir.host.clone()),
        ..Forgotten::default()
    };
    if let Some(source) = MirrorSource::from_host_dir(host_dir) {
        for (path, _) in source.list_files(&Forgotten::default()).files {
            let is_archived = || index.find_archived_file(&host_dir.host, &path).map(|line| line.is_some());
            match path.classify() {
                FileKind::Transcript { .. } if forgotten.covers_file(&path) => {
                    plan_slugs.extend(read_plan_slug(&source, &path));
                }
                // Only a subagent that prompt history lists has left anything in the archive.
                FileKind::Transcript { conversation: id }
                    if !is_archived()?
                        && index.find_conversation(&host_dir.host, id)?.is_some()
                        && source.is_forgotten(&path, &forgotten) =>
                {
                    event.conversations.push(id.into());
                }
                _ if path.is_paste() && source.is_forgotten(&path, &forgotten) && is_archived()? => {
                    event.files.push(path.to_string());
                }
                _ => {}
            }
        }
    }
    if !event.files.is_empty() {
        // A line that has been trimmed from the source's history may use the same paste.
        let pastes = read_archived_pastes(host_dir)?;
        event.files.retain(|path| pastes.iter_references(&path.as_str().into()).next().is_none());
    }
    for slug in plan_slugs {
        for attachments in Agent::ALL.into_iter().filter_map(|agent| agent.storage().attachments()) {
            let plan = attachments.get_plan_path(&slug, None);
            if !index.list_attachment_files(&host_dir.host, &plan)?.is_empty()
                && index.list_conversations_with_plan(&host_dir.host, &slug)?.is_empty()
            {
                event.files.push(plan.to_string());
            }
        }
    }
    if event.files.is_empty() && event.conversations.is_empty() { Ok(None) } else { Ok(Some(event)) }
}

fn read_plan_slug(source: &MirrorSource, transcript: &RelPath) -> Option<String> {
    let content = RandomAccessReader::open(&source.get_source_path(transcript)).ok()?;
    iter_records_reversed_with(transcript.agent().create_line_parser::<Entry>(), &content, PLAN_SEARCH_BYTES)
        .find_map(|entry| entry.plan)
}
