//! Restores and resumes Codex's threads.

pub mod recovery;

use std::path::Path;

use self::recovery::RolloutRecovery;
use super::Codex;
use super::storage::layout::{ARCHIVED, SESSIONS};
use crate::agents::line_recovery::LineRecovery;
use crate::agents::recovery::Recovery;
use crate::agents::registry::Agent;
use crate::agents::traits::Restorer;
use crate::model::file_kind::FileKind;
use crate::util::command::Argument::{Literal, Operand};
use crate::util::command::format_command;
use crate::util::relative_path::RelPath;

impl Restorer for Codex {
    fn get_target_path(&self, file: &RelPath, root: &Path) -> Option<RelPath> {
        Some(find_restore_path(file, root))
    }

    fn create_recovery(&self, agent: Agent, kind: FileKind, referenced_offsets: &[u64]) -> Box<dyn Recovery> {
        match kind {
            FileKind::History => Box::new(LineRecovery::new(agent, kind, None)),
            _ => Box::new(RolloutRecovery::new(referenced_offsets)),
        }
    }

    fn find_resume_obstacle(&self, path: &RelPath, conversation_id: &str) -> Option<String> {
        if !path.strip_agent_prefix().starts_with(ARCHIVED) {
            return None;
        }
        let command = format_command(&[Literal("codex unarchive"), Operand(conversation_id)]);
        Some(format!("Codex has archived it; first run: {command}"))
    }
}

/// Returns the path at which `codex_dir` has `file` now, plain or compressed. Otherwise returns the path from
/// which Codex can resume it: the directory for the date in its name.
fn find_restore_path(file: &RelPath, codex_dir: &Path) -> RelPath {
    let name = file.as_str().rsplit('/').next().unwrap_or_default();
    let active_path = match name.strip_prefix("rollout-").and_then(|rest| rest.get(.."2027-01-02".len())) {
        Some(date) if file.strip_agent_prefix().starts_with(ARCHIVED) => {
            Agent::Codex.to_mirror_path(&format!("{SESSIONS}/{}/{name}", date.replace('-', "/")))
        }
        _ => file.clone(),
    };
    let archived_path = Agent::Codex.to_mirror_path(&format!("{ARCHIVED}/{name}"));
    let exists =
        |path: &RelPath| path.resolve_in_agent_dir(codex_dir).exists() || path.is_compressed_in(codex_dir);
    if !exists(&active_path) && exists(&archived_path) { archived_path } else { active_path }
}
