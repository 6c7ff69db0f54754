//! Prepares a conversation for its agent to resume.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::RestoreReport;
use super::target::is_transcript;
use crate::agents::locator::Locator;
use crate::error::{ArchiveError, Result};
use crate::index::selector::Target;
use crate::ingest::indexer::IndexUpdater;
use crate::lifecycle::transcript_tail::TranscriptFile;
use crate::operations::in_use::require_not_in_use;
use crate::platform::fs;
use crate::util::command::is_option_like;
use crate::util::relative_path::is_safe_file_name;
use crate::views::working_directory::WorkingDirectory;

#[derive(Clone, Debug, Default)]
pub struct ResumeOptions {
    /// The directory to start in. The default is the conversation's current working directory.
    pub directory: Option<PathBuf>,
    pub dry_run: bool,
}

/// Where and how to resume.
#[derive(Clone, Debug)]
pub struct ResumePlan {
    /// The session that the new one continues, and its tmux name.
    pub session: String,
    pub name: Option<String>,
    pub conversation: String,
    /// The agent's command line.
    pub command: Vec<OsString>,
    /// The directory to start in.
    pub cwd: PathBuf,
    /// `cwd`, with the reason why it was selected.
    pub working_directory: WorkingDirectory,
    /// Whether any file had to be restored.
    pub restored: bool,
    /// The files that were restored, and those that failed.
    pub report: RestoreReport,
}

impl IndexUpdater<'_> {
    /// Restores the missing data of the conversation of `target`, and returns how to resume it.
    pub fn prepare_resume(&mut self, target: &Target, options: &ResumeOptions) -> Result<ResumePlan> {
        let row = self.session(target)?;
        let conversation = self.resolve_conversation(target)?;
        if conversation.path.is_none() {
            return Err(ArchiveError::NoTranscript(conversation.id));
        }
        if !is_safe_file_name(&conversation.id) || is_option_like(&conversation.id) {
            return Err(ArchiveError::InvalidConversationId {
                conversation_id: conversation.id,
                agent: conversation.agent.name(),
            });
        }
        let host_dir = self.state.get_host_dir(&conversation.host);
        self.state.require_configured_directory(&host_dir, conversation.agent)?;
        let root = self.state.resolve_agent_directory(conversation.agent)?;
        require_not_in_use(self, &conversation, &root)?;
        let target_path = conversation.path.as_ref().and_then(|path| path.get_target_path(&root));
        if let Some(obstacle) = target_path
            .as_ref()
            .and_then(|path| conversation.agent.restorer().find_resume_obstacle(path, &conversation.id))
        {
            return Err(ArchiveError::ResumeBlocked(obstacle));
        }
        let working_directory = self.choose_resume_directory(&conversation, options.directory.as_deref())?;
        let requested_cwd = options.directory.as_deref();
        let mut report = self.restore_missing_data(&conversation, requested_cwd, options.dry_run)?;
        if conversation.agent.profile().resumes_in_recorded_directory
            && let Some(recorded) = conversation.cwd.as_deref().map(Path::new).filter(|cwd| cwd.is_dir())
            && options.directory.is_some()
            && fs::resolve_path(recorded) != working_directory.directory
        {
            let (name, recorded) = (conversation.agent.name(), recorded.display());
            report.notes.push(format!(
                "{name} returns to {recorded}, which still exists; use --fresh to work elsewhere"
            ));
        }
        // A conversation can be resumed without a side file or an old version, but not without its
        // transcript.
        let find_existing_transcript = || match &target_path {
            Some(path) => Some(path.resolve_in_agent_dir(&root)).filter(|file| file.is_file()),
            None => Some(
                Locator::new([(conversation.agent, root.as_path())])
                    .find_transcript(&conversation.id, working_directory.directory.to_str())?
                    .1,
            ),
        };
        if let Some(failure) = report.failed.iter().find(|failure| is_transcript(&failure.path))
            && !report.restored.contains(&failure.path.resolve_in_agent_dir(&root))
            && !find_existing_transcript()
                .and_then(|path| TranscriptFile::open(conversation.agent, path))
                .is_some_and(|file| file.has_messages())
        {
            return Err(ArchiveError::RestoreFailed {
                path: failure.path.to_string(),
                cause: failure.cause.clone(),
            });
        }
        // A dry run has not written the transcript, which is the last file to be restored.
        let transcript = report.restored.last().cloned().filter(|_| options.dry_run);
        let transcript = find_existing_transcript().or(transcript);
        Ok(ResumePlan {
            session: row.record.id,
            name: row.record.name,
            command: conversation
                .agent
                .build_resume_arguments(&conversation.id, transcript.as_deref())
                .into(),
            conversation: conversation.id,
            cwd: working_directory.directory.clone(),
            working_directory,
            restored: !report.restored.is_empty(),
            report,
        })
    }
}
