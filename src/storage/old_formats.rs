//! Reads what only earlier releases wrote. `docs/format.md` describes each format.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::copy_status::CopyStatus;
use super::listing::is_file_manager_metadata;
use super::origin::{FORMAT_VERSION, Origin};
use super::plan::ArchivedFile;
use super::versions::SharedRange;
use crate::event_log::event::Forgotten;
use crate::model::api_error::{ApiError, Persistence};
use crate::model::verdict::{Cause, EndedBy, LastState, Verdict};

/// In a version header of format 1, the range of the successor that holds the version's last lines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SharedSuffix(Range<u64>);

impl SharedSuffix {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Converts the range to the current format, for a version of `version_len` bytes.
    pub fn to_shared_range(&self, version_len: u64) -> SharedRange {
        let len = self.0.end.saturating_sub(self.0.start);
        SharedRange { version_offset: version_len.saturating_sub(len), successor_offset: self.0.start, len }
    }
}

impl Origin {
    /// Returns this origin in the current format, or `None` if it already is. A file of the earlier format is
    /// valid in the current one, so saving the result is the only step of a migration that must come first.
    pub fn to_current_format(&self) -> Option<Self> {
        let mut upgraded = self.clone();
        upgraded.format = FORMAT_VERSION;
        if self.format < FORMAT_VERSION { Some(upgraded) } else { None }
    }

    /// Returns the status for a lock file with no marker. Format 1 wrote none; in a later format, it was lost
    /// in copying.
    pub fn interpret_unmarked_lock(&self) -> CopyStatus {
        if self.format < FORMAT_VERSION { CopyStatus::Unmarked } else { CopyStatus::CopiedWithIndex }
    }
}

/// Returns `verdict` with the fields that earlier releases did not log, inferred from the others.
pub fn complete_verdict(mut verdict: Verdict) -> Verdict {
    if verdict.api_error == Some(ApiError::Other) && verdict.is_transient.is_none() {
        let message = verdict.evidence.iter().find_map(|line| line.strip_prefix("API: "));
        let persistence = message.map(Persistence::from_message).unwrap_or_default();
        verdict.cause = verdict.cause.or(persistence.get_cause());
        verdict.is_transient = Some(persistence == Persistence::Transient);
    }
    if (verdict.ended_by, verdict.last_state) == (EndedBy::Error, LastState::Interrupted)
        && verdict.headless.is_none()
    {
        verdict.cause.get_or_insert(Cause::TurnLimit);
    }
    verdict
}

/// Whether `archived` is a file manager's metadata, which is no longer archived and may have changed since.
pub fn is_archived_file_manager_metadata(archived: &ArchivedFile) -> bool {
    archived.path.as_str().rsplit('/').next().is_some_and(|name| is_file_manager_metadata(name.as_bytes()))
}

/// For a log that has `forgotten` events and no `forgotten.jsonl`: what each host forgot, with the hosts that
/// keep it. Which hosts had a copy at the time is not known, so all the other present ones keep theirs.
pub fn infer_tombstones(forgotten_by_host: Vec<(String, Forgotten)>) -> Vec<(Forgotten, Vec<String>)> {
    let hosts: Vec<String> = forgotten_by_host.iter().map(|(host, _)| host.clone()).collect();
    let mut tombstones = Vec::new();
    for (host, forgotten) in forgotten_by_host {
        if !forgotten.list_ids().is_empty() {
            tombstones.push((forgotten, hosts.iter().filter(|other| **other != host).cloned().collect()));
        }
    }
    tombstones
}
