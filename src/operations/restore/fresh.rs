//! Prepares a new conversation that starts from the brief of an old one.

use std::path::Path;

use super::RestoreReport;
use super::resume::{ResumeOptions, ResumePlan};
use crate::agents::handoff;
use crate::agents::registry::Agent;
use crate::error::{IoResultExt, Result};
use crate::index::selector::Target;
use crate::platform::fs;
use crate::storage::host_dir::{BRIEFS_DIR, format_qualified_id};
use crate::util::text::hash_trimmed_text;
use crate::views::Reader;

/// Writes `brief` to a file, and returns the plan that starts `agent` with it in the working directory of
/// `target`.
pub fn prepare_fresh_start(
    reader: &Reader,
    target: &Target,
    agent: Agent,
    brief: &str,
    options: &ResumeOptions,
) -> Result<ResumePlan> {
    let row = reader.session(target)?;
    let conversation = reader.resolve_conversation(target)?;
    let working_directory = reader.choose_resume_directory(&conversation, options.directory.as_deref())?;
    let directory = if reader.config().is_read_only() && !options.dry_run {
        tempfile::tempdir().with_path(&std::env::temp_dir())?.keep().join(BRIEFS_DIR)
    } else {
        reader.state.path().join(BRIEFS_DIR)
    };
    let file = directory.join(format!("{:016x}.md", hash_trimmed_text(brief)));
    if !options.dry_run {
        fs::write_atomically(&file, brief.as_bytes()).with_path(&file)?;
    }
    Ok(ResumePlan {
        session: row.record.id,
        name: row.record.name,
        command: handoff::build_command(
            agent,
            &format_qualified_id(&conversation.host, &conversation.id),
            &file,
        )
        .into_iter()
        .map(Into::into)
        .collect(),
        conversation: conversation.id,
        cwd: working_directory.directory.clone(),
        working_directory,
        restored: false,
        report: RestoreReport::default(),
    })
}

/// Deletes all saved briefs, since any of them may quote a conversation that is being forgotten.
pub fn remove_briefs(state_dir: &Path) -> Result<()> {
    let directory = state_dir.join(BRIEFS_DIR);
    fs::ignore_not_found(std::fs::remove_dir_all(&directory)).map(drop).with_path(&directory)
}
