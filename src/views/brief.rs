//! Builds the summary that hands a conversation over to a new one, from the index and the transcript's tail.

use super::Reader;
use crate::agents::handoff;
use crate::agents::registry::Agent;
use crate::analysis::commits::Commit;
use crate::analysis::outline::Outline;
use crate::analysis::steps::{QueuedPrompts, Step, StepBuilder, StepKind};
use crate::error::Result;
use crate::index::conversations::ConversationRow;
use crate::index::progress::ConversationProgress;
use crate::index::selector::{Select, Target};
use crate::lifecycle::transcript_tail::TranscriptFile;
use crate::model::verdict::State;
use crate::model::window::RunWindow;
use crate::search::passage::TextKind;
use crate::util::text::strip_escapes;

/// The limits on the transcript's tail, in entries that have message text and in bytes.
const MAX_TAIL_MESSAGES: usize = 60;
const MAX_TAIL_BYTES: u64 = 32 << 20;
/// How many prompts are read from the prompt history if the transcript is missing.
const MAX_HISTORY_PROMPTS: i64 = 40;
const MAX_CHANGED_FILES: usize = 50;
/// How many fresh starts or forks are followed to find the original task.
const MAX_ANCESTOR_DEPTH: usize = 16;

type Shortener<'a> = &'a dyn Fn(String) -> String;

/// The parts of a handoff, untruncated and unmasked. `show --brief` truncates them.
#[derive(Clone, Debug)]
pub struct Brief {
    /// The conversation.
    pub target: Target,
    pub agent: Agent,
    pub title: Option<String>,
    /// The conversation's current working directory.
    pub directory: Option<String>,
    pub branch: Option<String>,
    /// The task, then later instructions.
    pub prompts: Vec<String>,
    /// How many prompts from the middle of a long conversation are omitted from `prompts`.
    pub prompts_dropped: usize,
    pub summary: Option<String>,
    pub todos: Vec<String>,
    /// The changed files, sorted by path.
    pub files_changed: Vec<String>,
    /// Whether `files_changed` is truncated.
    pub has_more_files: bool,
    /// Whether shell commands ran whose changes no snapshot attributes, so that `files_changed` may lack files.
    pub has_shell_calls: bool,
    pub commits: Vec<Commit>,
    /// Excludes rewound steps and subagent steps.
    pub last_steps: Vec<Step>,
    pub ending: String,
    pub is_live: bool,
}

impl Reader {
    /// Builds the brief of a conversation, or of a session's latest conversation.
    pub fn brief(&self, selector: &(impl Select + ?Sized)) -> Result<Brief> {
        self.build_brief(selector, &|text| text)
    }

    /// Like [`Self::brief`], but applies `shorten` to each prompt as it is read, which bounds memory.
    pub(crate) fn build_brief(&self, selector: &(impl Select + ?Sized), shorten: Shortener) -> Result<Brief> {
        let conversation = self.resolve_conversation(selector)?;
        self.verify_conversation(conversation.conversation_key)?;
        let target = Target::conversation(&conversation.host, &conversation.id);
        // The brief covers the whole conversation, so the ending is that of its latest run.
        let row = self.session(&target)?;
        let progress = self.index.load_progress(&conversation)?;
        let (rewound, last_steps): (Vec<_>, Vec<_>) =
            self.read_last_steps(&conversation).into_iter().partition(|step| step.rewound);
        let list_prompts = |steps: &[Step]| -> Vec<String> {
            let prompts = steps.iter().filter(|step| step.kind == StepKind::Prompt);
            prompts
                .filter_map(|step| step.part.get_text())
                .map(|text| shorten(strip_escapes(text).into()))
                .collect()
        };
        let (rewound_prompts, last_prompts) = (list_prompts(&rewound), list_prompts(&last_steps));
        let mut prompts = self.load_prompts(&conversation, &progress, shorten)?;
        prompts.retain(|text| !rewound_prompts.contains(text) || last_prompts.contains(text));
        drop((rewound, rewound_prompts, last_prompts));
        self.add_prompts_before_fork(&conversation, &mut prompts, shorten)?;
        if let Some(first) = prompts.first_mut() {
            self.resolve_original_task(&conversation.host, first, shorten)?;
        }
        let summary = match progress.summary_key {
            Some(key) => self.find_text_by_key(conversation.conversation_key, TextKind::Note, key)?,
            None if conversation.path.is_none() => self.find_subagent_summary(&target)?,
            None => None,
        };
        let mut files_changed =
            self.index.sample_changed_paths(conversation.conversation_key, MAX_CHANGED_FILES + 1)?;
        files_changed
            .extend(self.index.sample_observed_paths(conversation.conversation_key, MAX_CHANGED_FILES + 1)?);
        files_changed.sort();
        files_changed.dedup();
        let has_more_files = files_changed.len() > MAX_CHANGED_FILES;
        files_changed.truncate(MAX_CHANGED_FILES);
        Ok(Brief {
            directory: self
                .find_working_directory(&conversation)?
                .map(|working_directory| working_directory.directory.to_string_lossy().into()),
            prompts,
            prompts_dropped: progress.dropped_prompt_count,
            summary,
            todos: progress.todos.into_iter().map(|(_, text)| text).collect(),
            files_changed,
            has_more_files,
            has_shell_calls: self
                .index
                .has_unobserved_shell_call(conversation.conversation_key, RunWindow::ALL)?
                || self.index.has_uncertain_change(conversation.conversation_key)?,
            commits: self.index.list_commits(conversation.conversation_key, RunWindow::ALL)?,
            last_steps,
            ending: row.ending(),
            is_live: row.state == State::Live,
            agent: conversation.agent,
            title: conversation.title,
            branch: row.branch,
            target,
        })
    }

    /// Loads the prompts that `progress` lists, or the last ones of the prompt history if there is no
    /// transcript.
    fn load_prompts(
        &self,
        conversation: &ConversationRow,
        progress: &ConversationProgress,
        shorten: Shortener,
    ) -> Result<Vec<String>> {
        if conversation.path.is_none() {
            let history_prompts = self.index.list_last_messages(
                conversation.conversation_key,
                &[TextKind::Prompt],
                RunWindow::ALL,
                MAX_HISTORY_PROMPTS,
            )?;
            return Ok(history_prompts.into_iter().rev().map(|(_, text)| shorten(text)).collect());
        }
        let load_text =
            |key| self.find_text_by_key(conversation.conversation_key, TextKind::Prompt, key).transpose();
        progress
            .prompts
            .iter()
            .filter_map(|prompt| load_text(prompt.0))
            .map(|text| text.map(shorten))
            .collect()
    }

    /// Prepends the prompts of the ancestors of `fork`, whose transcript has only the messages after the fork
    /// point.
    fn add_prompts_before_fork(
        &self,
        fork: &ConversationRow,
        prompts: &mut Vec<String>,
        shorten: Shortener,
    ) -> Result<()> {
        let mut child = fork.clone();
        for _ in 0..MAX_ANCESTOR_DEPTH {
            let Some((parent, from)) = self.index.find_fork_parent(&child)?.zip(child.started) else { break };
            self.verify_conversation(parent.conversation_key)?;
            let later = self.index.list_last_messages(
                parent.conversation_key,
                &[TextKind::Prompt],
                RunWindow { from, ..RunWindow::ALL },
                -1,
            )?;
            let later: Vec<String> = later.into_iter().map(|(_, text)| shorten(text)).collect();
            let mut earlier = self.load_prompts(&parent, &self.index.load_progress(&parent)?, shorten)?;
            earlier.retain(|text| !later.contains(text));
            prompts.splice(..0, earlier);
            child = parent;
        }
        Ok(())
    }

    /// If `task` is a handoff prompt, replaces it with the first prompt of the conversation that it
    /// continues.
    fn resolve_original_task(&self, host: &str, task: &mut String, shorten: Shortener) -> Result<()> {
        for _ in 0..MAX_ANCESTOR_DEPTH {
            let Some(id) = handoff::parse_source_conversation(task) else { break };
            let (host, id) = id.split_once(':').unwrap_or((host, id));
            let Some(earlier) = self.index.find_conversation(host, id)? else { break };
            let Some(first) = self
                .load_prompts(&earlier, &self.index.load_progress(&earlier)?, shorten)?
                .into_iter()
                .next()
            else {
                break;
            };
            *task = first;
        }
        Ok(())
    }

    /// Returns the last compaction summary. The file of the subagent that wrote it can exist without the
    /// transcript.
    fn find_subagent_summary(&self, target: &Target) -> Result<Option<String>> {
        let conversation = self.for_session(target)?;
        let last =
            conversation.steps(None)?.flatten().filter(|step| step.kind == StepKind::Compaction).last();
        Ok(last.and_then(|step| step.part.get_text().map(Into::into)))
    }

    fn find_text_by_key(&self, conversation_key: i64, kind: TextKind, key: i64) -> Result<Option<String>> {
        Ok(self
            .index
            .find_passage_by_text_key(conversation_key, kind, key)?
            .map(|passage| self.read_passage_text(passage)))
    }

    /// Reads the steps in the tail of the archived transcript, except those of subagents.
    fn read_last_steps(&self, conversation: &ConversationRow) -> Vec<Step> {
        let file = TranscriptFile::open_archived(&self.state.get_host_dir(&conversation.host), conversation);
        let mut message_count = 0;
        let tail =
            file.iter().flat_map(|file| file.iter_newest_first(MAX_TAIL_BYTES)).map(|marked| marked.entry);
        let mut entries = Vec::from_iter(tail.take_while(|entry| {
            message_count += usize::from(entry.has_message());
            message_count <= MAX_TAIL_MESSAGES
        }));
        entries.reverse();
        let mut queue = QueuedPrompts::default();
        for entry in &mut entries {
            entry.parts.retain(|part| !queue.check_duplicate(part));
        }
        let mut stepper = StepBuilder::new(Outline::from_entries(entries.iter()), Default::default());
        let steps = entries.into_iter().flat_map(|entry| stepper.build_steps(entry));
        steps.filter(|step| !step.by_subagent).collect()
    }
}
