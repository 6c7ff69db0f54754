//! Builds the resume command that a postmortem suggests.

use super::Postmortem;
use crate::error::Result;
use crate::index::conversations::ConversationRow;
use crate::lifecycle::classifier::NO_TRANSCRIPT;
use crate::model::api_error::ApiError;
use crate::model::verdict::{Cause, State};
use crate::storage::host_dir::{LOCAL_HOST, format_qualified_id};
use crate::util::command::Argument::{Literal, Path, Selector};
use crate::util::command::format_command;
use crate::views::Reader;
use crate::views::working_directory::DirectoryReason;

impl Reader {
    /// Sets `resume_command`, `resume_note` and `cwd_missing`, unless `conversation` is in use or has no
    /// transcript.
    pub(super) fn add_resume_command(
        &self,
        conversation: &ConversationRow,
        postmortem: &mut Postmortem,
    ) -> Result<()> {
        if conversation.path.is_none() {
            postmortem.evidence.retain(|line| line != NO_TRANSCRIPT);
            postmortem
                .evidence
                .push(format!("{NO_TRANSCRIPT}; only subagents, tool output or prompt history remain"));
        }
        if conversation.path.is_none()
            || postmortem.session.state == State::Live
            || !postmortem.in_use_by.is_empty()
        {
            return Ok(());
        }
        let would_fail_again = postmortem.session.api_error == Some(ApiError::ContextOverflow)
            || postmortem.cause == Some(Cause::Rejected);
        // An id that the agent would parse as an option can only be continued from its brief.
        let agent_command = conversation.agent.format_resume_command(&conversation.id);
        let id = format_qualified_id(&conversation.host, &conversation.id);
        let mut arguments = vec![Literal("xa-archive resume"), Selector(&id)];
        if would_fail_again || agent_command.is_none() {
            arguments.push(Literal("--fresh"));
        }
        let archive_command = format_command(&arguments);
        // A transcript with earlier versions may be truncated, which only `xa-archive resume` repairs.
        let archived =
            conversation.path.as_ref().map(|path| self.index.find_archived_file(&conversation.host, path));
        let is_complete = archived.transpose()?.flatten().is_some_and(|file| file.versions == 0);
        // A fork or a reverted thread may have lost its earlier history, which only `xa-archive resume`
        // restores.
        let is_complete = is_complete && self.index.list_base_segments(conversation)?.is_empty();
        // Another host may have more turns.
        let is_complete =
            is_complete && self.index.list_on_other_hosts(&conversation.host, &conversation.id)?.is_empty();
        let is_in_agent_directory =
            is_complete && postmortem.session.at_vendor == Some(true) && conversation.host == LOCAL_HOST;
        let working_directory = self.find_working_directory(conversation)?;
        // Only `xa-archive resume` warns that it starts in a fallback directory.
        let is_expected_directory =
            working_directory.as_ref().is_none_or(|working_directory| !working_directory.is_fallback());
        let resume = match agent_command {
            Some(command) if is_in_agent_directory && is_expected_directory && !would_fail_again => command,
            _ => archive_command.clone(),
        };
        let Some(working_directory) = working_directory else {
            postmortem.resume_command = Some(resume);
            return Ok(());
        };
        postmortem.cwd_missing = working_directory.reason == DirectoryReason::Missing
            && self.state.get_host_dir(&conversation.host).is_on_this_machine();
        postmortem.resume_note = match working_directory.reason {
            _ if postmortem.cwd_missing => {
                Some(format!("that directory is missing; specify another: {archive_command} --in DIR"))
            }
            DirectoryReason::Started | DirectoryReason::Missing => None,
            _ => Some(working_directory.describe_reason()),
        };
        let change_directory =
            format_command(&[Literal("cd"), Path(&working_directory.directory.to_string_lossy())]);
        postmortem.resume_command = Some(format!("{change_directory} && {resume}"));
        Ok(())
    }
}
