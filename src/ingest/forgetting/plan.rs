//! Determines what belongs to the sessions and conversations that are to be forgotten.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;

use crate::agents::traits::Attachments;
use crate::error::Result;
use crate::event_log::event::Forgotten;
use crate::index::Index;
use crate::index::conversations::ConversationRow;
use crate::index::rows::UNATTRIBUTED_HISTORY_ID;
use crate::model::file_kind::FileKind;
use crate::model::window::RunWindow;
use crate::platform::random_access::RandomAccessReader;
use crate::search::passage::TextKind;
use crate::storage::host_dir::{HostDir, LOCAL_HOST, LOG_FILE, get_relative_pane_path};
use crate::storage::owner::read_archived_pastes;
use crate::storage::pastes::PasteReference;
use crate::storage::source::MirrorSource;
use crate::storage::torn_lines::{hash_fragment, is_fragment_of, list_fragments};
use crate::util::relative_path::RelPath;

/// What forgetting a session would remove, and what would still hold its text.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ForgetPlan {
    pub host: String,
    /// Every run of its conversations, since each pane log shows their text.
    pub sessions: Vec<String>,
    pub conversations: Vec<String>,
    pub files: Vec<RelPath>,
    /// Other conversations that copied some of its entries.
    pub forks: Vec<String>,
    /// Its plans, team tasks and pastes that stay, because another conversation uses them too.
    pub shared_files: Vec<RelPath>,
    /// The other hosts that have it too, and keep it.
    pub kept_on: Vec<String>,
    /// The agent's own files, which are never deleted.
    #[serde(rename = "vendor_files")]
    pub source_files: Vec<PathBuf>,
    /// How many torn lines of prompt history stay, because nothing ties them to its conversations.
    pub unattributed_line_count: usize,
    #[serde(skip)]
    prompts: Vec<i64>,
    /// The hashes of the torn lines of prompt history that are to be blanked.
    #[serde(skip)]
    torn_lines: Vec<String>,
    /// The ids of its subagents, where the agent lists them like conversations.
    #[serde(skip)]
    subagent_ids: Vec<String>,
    /// The names under which its conversations write their plans.
    #[serde(skip)]
    pub(crate) plan_slugs: Vec<String>,
    /// The [attachments](RelPath::get_attachment) to delete, including any file that is added to them later.
    #[serde(skip)]
    attachments: Vec<RelPath>,
}

impl ForgetPlan {
    /// Plans the removal of `sessions` and `conversations` from `host_dir`.
    pub fn new(
        index: &Index,
        host_dir: &HostDir,
        sessions: Vec<String>,
        conversations: Vec<String>,
    ) -> Result<Self> {
        let mut plan = Self { host: host_dir.host.clone(), sessions, conversations, ..Self::default() };
        plan.add_sessions(index)?;
        let mut conversation_keys = Vec::new();
        for id in plan.conversations.clone() {
            if let Some(conversation_row) = index.find_conversation(&host_dir.host, &id)? {
                plan.add_conversation(index, &conversation_row)?;
                conversation_keys.push(conversation_row.conversation_key);
            }
        }
        for owner in plan.conversations.iter().chain(&plan.sessions) {
            plan.files
                .extend(index.list_snapshot_files(&plan.host, owner)?.into_iter().map(|(path, _)| path));
        }
        for fork in index
            .list_forks(&conversation_keys)?
            .into_iter()
            .filter(|fork| fork.id != UNATTRIBUTED_HISTORY_ID)
        {
            plan.forks.push(if fork.host == plan.host {
                fork.id
            } else {
                format!("{}:{}", fork.host, fork.id)
            });
        }
        plan.add_pastes(index, host_dir)?;
        plan.add_torn_lines(index, host_dir)?;
        for ids in [&mut plan.sessions, &mut plan.forks, &mut plan.subagent_ids] {
            sort_and_dedup(ids);
        }
        for paths in [&mut plan.files, &mut plan.shared_files, &mut plan.attachments] {
            sort_and_dedup(paths);
        }
        plan.shared_files.retain(|path| plan.files.binary_search(path).is_err());
        for host in index.list_hosts()?.into_iter().filter(|host| *host != host_dir.host) {
            if plan.exists_on_host(index, &host)? {
                plan.kept_on.push(host);
            }
        }
        plan.source_files = plan.list_source_files(host_dir);
        Ok(plan)
    }

    /// Builds the `forgotten` event that records this plan.
    pub fn to_event(&self) -> Forgotten {
        let forgotten_ids: BTreeSet<&str> = self.conversations.iter().map(String::as_str).collect();
        let is_forgotten = |id: &str| forgotten_ids.contains(id);
        let paths_without_id = self.files.iter().filter(|path| {
            !path.is_snapshot_file() && !path.classify().conversation().is_some_and(is_forgotten)
        });
        let files: BTreeSet<String> =
            paths_without_id.chain(&self.attachments).map(RelPath::to_string).collect();
        Forgotten {
            host: (self.host != LOCAL_HOST).then(|| self.host.clone()),
            sessions: self.sessions.clone(),
            conversations: [&self.conversations[..], &self.subagent_ids].concat(),
            prompts: self.prompts.clone(),
            torn_lines: self.torn_lines.clone(),
            files: files.into_iter().collect(),
        }
    }

    /// Adds every session that ran one of the plan's conversations.
    fn add_sessions(&mut self, index: &Index) -> Result<()> {
        // A host that forgot a conversation itself no longer says in its log which sessions ran it.
        for forgotten in index.list_forgotten_remotely(&self.host)? {
            if forgotten.conversations.iter().any(|id| self.conversations.contains(id)) {
                self.sessions.extend(forgotten.sessions);
            }
        }
        for id in &self.conversations {
            for (_, session) in index.list_sessions_for_conversation(&self.host, id)? {
                let split_from = session.facts.and_then(|facts| facts.split_from);
                self.files.extend(split_from.as_deref().map(get_relative_pane_path));
                self.sessions.push(session.id);
            }
        }
        Ok(())
    }

    /// Adds the files, prompts and attachments of `conversation_row`.
    fn add_conversation(&mut self, index: &Index, conversation_row: &ConversationRow) -> Result<()> {
        let files: Vec<RelPath> = index
            .list_conversation_files(conversation_row.conversation_key)?
            .into_iter()
            .map(|archived| archived.path)
            .collect();
        self.prompts.extend(index.list_unattributed_prompt_times(conversation_row)?);
        for path in &files {
            if let FileKind::Transcript { conversation: id } = path.classify()
                && !path.is_transcript_of(&conversation_row.id)
            {
                self.subagent_ids.push(id.into());
            }
        }
        if let Some(attachments) = conversation_row.agent.storage().attachments() {
            let (task_list, id_prefix) = attachments.get_task_list(&conversation_row.id);
            let is_shared = self.has_other_conversations(
                &index.list_conversations_with_id_prefix(&conversation_row.host, id_prefix)?,
            );
            self.add_attachment(index, task_list, is_shared)?;
            if let Some(slug) = &conversation_row.plan {
                self.add_plan(index, attachments, slug, &files)?;
            }
        }
        self.files.extend(files);
        Ok(())
    }

    /// Adds the plan named `slug` of the conversation that has `files`.
    fn add_plan(
        &mut self,
        index: &Index,
        attachments: &dyn Attachments,
        slug: &str,
        files: &[RelPath],
    ) -> Result<()> {
        self.plan_slugs.push(slug.into());
        let is_shared = self.has_other_conversations(&index.list_conversations_with_plan(&self.host, slug)?);
        let plan = attachments.get_plan_path(slug, None);
        let plan_files = index.list_attachment_files(&self.host, &plan)?;
        // A subagent's plan belongs only to its own conversation, even if the main plan is shared.
        for path in files {
            if let FileKind::Subagent { agent, .. } = path.classify() {
                let subagent_plan = attachments.get_plan_path(slug, Some(agent));
                if plan_files.iter().any(|archived| archived.path == subagent_plan) {
                    self.files.push(subagent_plan);
                }
            }
        }
        // A slug is a few words, so one that names no plan yet is left for others to use.
        if plan_files.is_empty() { Ok(()) } else { self.add_attachment(index, plan, is_shared) }
    }

    fn add_pastes(&mut self, index: &Index, host_dir: &HostDir) -> Result<()> {
        let pastes = read_archived_pastes(host_dir)?.find_referenced(|reference| match reference {
            PasteReference::Conversation(id) => self.conversations.contains(id),
            PasteReference::Prompt(time) => self.prompts.contains(time),
        });
        for (paste, is_shared) in pastes {
            self.add_attachment(index, paste, is_shared)?;
        }
        Ok(())
    }

    fn add_torn_lines(&mut self, index: &Index, host_dir: &HostDir) -> Result<()> {
        let fragments = list_fragments(host_dir)?;
        if fragments.is_empty() {
            return Ok(());
        }
        let mut prompts = Vec::new();
        for id in &self.conversations {
            if let Some(conversation_row) = index.find_conversation(&self.host, id)? {
                prompts.extend(index.list_last_messages(
                    conversation_row.conversation_key,
                    &[TextKind::Prompt, TextKind::Command],
                    RunWindow::ALL,
                    i64::MAX,
                )?);
            }
        }
        for fragment in fragments {
            let text = String::from_utf8_lossy(&fragment);
            if prompts.iter().any(|(ts, prompt)| is_fragment_of(&fragment, prompt, *ts)) {
                self.torn_lines.push(hash_fragment(&fragment));
            } else if !self.conversations.iter().any(|id| text.contains(id)) {
                self.unattributed_line_count += 1;
            }
        }
        Ok(())
    }

    /// Adds the files of `attachment` to those to delete, or if `is_shared`, to those that stay.
    fn add_attachment(&mut self, index: &Index, attachment: RelPath, is_shared: bool) -> Result<()> {
        let files =
            index.list_attachment_files(&self.host, &attachment)?.into_iter().map(|archived| archived.path);
        if is_shared {
            self.shared_files.extend(files);
        } else {
            self.files.extend(files);
            self.attachments.push(attachment);
        }
        Ok(())
    }

    /// Whether any of `conversations` is not being forgotten.
    fn has_other_conversations(&self, conversations: &[ConversationRow]) -> bool {
        conversations.iter().any(|conversation| !self.conversations.contains(&conversation.id))
    }

    /// Whether `host` has any of the plan's sessions or conversations.
    fn exists_on_host(&self, index: &Index, host: &str) -> Result<bool> {
        for id in self.sessions.iter().chain(&self.conversations) {
            if index.find_session(host, id)?.is_some()
                || index.find_conversation(host, id)?.is_some()
                || !index.list_session_starts(host, id)?.is_empty()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Lists the files in the source of `host_dir` that still hold the text of the plan's conversations.
    fn list_source_files(&self, host_dir: &HostDir) -> Vec<PathBuf> {
        let Some(source) = MirrorSource::from_host_dir(host_dir).filter(|_| !self.conversations.is_empty())
        else {
            return Vec::new();
        };
        let agent = self.files.iter().map(RelPath::agent).max().unwrap_or_default();
        let mut shared_paths: Vec<RelPath> = agent.iter_history_paths().collect();
        if source.archive.is_some() {
            shared_paths
                .extend(self.sessions.iter().map(|id| get_relative_pane_path(id)).chain([LOG_FILE.into()]));
        }
        self.files
            .iter()
            .chain(&shared_paths)
            .filter_map(|path| RandomAccessReader::find_on_disk(&source.get_source_path(path)))
            .collect()
    }
}

fn sort_and_dedup<T: Ord>(list: &mut Vec<T>) {
    list.sort();
    list.dedup();
}
