//! The only code path that deletes archived bytes.
//!
//! The `forgotten` event is logged first and `purged` last, so the next command finishes a deletion that was
//! interrupted between them.

mod forks;

use super::in_use::require_plan_not_in_use;
use crate::error::{ArchiveError, Result};
use crate::event_log::event::OwnEvent;
use crate::index::Index;
use crate::index::rows::UNATTRIBUTED_HISTORY_ID;
use crate::index::selector::{MatchKind, Target, deduplicate_targets};
use crate::ingest::ArchiveWriter;
pub use crate::ingest::forgetting::plan::ForgetPlan;
use crate::ingest::pipeline::IngestScope;
use crate::ingest::report::IngestReport;
use crate::storage::scrub::list_history_paths;
use crate::views::Reader;
use crate::views::select::{create_ambiguity_error, list_conversation_ids};

/// Computes what forgetting `selector` would remove. Fails if it is ambiguous or in use.
pub fn plan_forget(reader: &Reader, selector: &str, with_forks: bool) -> Result<ForgetPlan> {
    reader.state.require_ownership()?;
    let candidates = find_all_matches(&reader.index, selector)?;
    let target = candidates.first().ok_or_else(|| ArchiveError::NotFound(selector.into()))?;
    for other in &candidates[1..] {
        if !has_same_conversations(&reader.index, other, target)? {
            return Err(create_ambiguity_error(&reader.index, selector, &candidates)?);
        }
    }
    let mut conversations = list_conversation_ids(&reader.index, target)?;
    if conversations.iter().any(|id| id == UNATTRIBUTED_HISTORY_ID) {
        return Err(ArchiveError::HistoryIsNotAConversation);
    }
    if with_forks {
        conversations.extend(forks::list_dependent_forks(&reader.index, &target.host, &conversations)?);
    }
    forks::require_no_dependent_forks(&reader.index, &target.host, &conversations)?;
    let sessions = target.session.iter().cloned().collect();
    let plan =
        ForgetPlan::new(&reader.index, &reader.state.get_host_dir(&target.host), sessions, conversations)?;
    require_plan_not_in_use(reader, &plan)?;
    Ok(plan)
}

impl ArchiveWriter<'_> {
    /// Permanently deletes what `plan` lists, after checking again that none of it is in use.
    pub fn forget(&mut self, plan: &ForgetPlan) -> Result<()> {
        self.finish_pending_work(IngestScope::Index, &mut IngestReport::default())?;
        require_plan_not_in_use(self, plan)?;
        forks::require_no_dependent_forks(&self.index, &plan.host, &plan.conversations)?;
        // Once the event is logged, every command has to finish the work, so fail before that.
        for host_dir in self.state.list_host_dirs() {
            crate::ingest::forgetting::purge::StoredPathSet::from_host_dir(&host_dir)?;
        }
        self.import_inboxes(&mut IngestReport::default());
        // Repair a damaged prompt history first: once lines are blanked in it, its source no longer matches.
        self.repair_files(
            &self.state.get_host_dir(&plan.host),
            &list_history_paths(),
            &mut IngestReport::default(),
        )?;
        self.backfill_tombstones()?;
        super::restore::fresh::remove_briefs(self.state.path())?;
        crate::ingest::forgetting::tombstones::Tombstone::from_plan(plan).save(self.state.path())?;
        self.append_own_event(OwnEvent::Forgotten(plan.to_event()))?;
        self.ingest(IngestScope::Index).map(drop)
    }
}

/// Finds every target that `selector` could name. Other subcommands take the most likely one, but a deletion
/// must not guess.
fn find_all_matches(index: &Index, selector: &str) -> Result<Vec<Target>> {
    for match_kinds in [
        &[MatchKind::SessionId, MatchKind::ConversationId][..],
        &[MatchKind::Name, MatchKind::Label],
        &[MatchKind::Prefix],
    ] {
        let matches =
            match_kinds.iter().map(|kind| index.find_matches(selector, *kind)).collect::<Result<Vec<_>>>()?;
        let targets = deduplicate_targets(matches.concat());
        if !targets.is_empty() {
            return Ok(targets);
        }
    }
    Ok(Vec::new())
}

/// Whether forgetting `first` or `second` removes the same conversations, as with two runs of one
/// conversation.
fn has_same_conversations(index: &Index, first: &Target, second: &Target) -> Result<bool> {
    let conversations = list_conversation_ids(index, first)?;
    Ok(first.host == second.host
        && !conversations.is_empty()
        && conversations == list_conversation_ids(index, second)?)
}
