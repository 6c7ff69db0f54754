//! The state that is needed to continue a conversation, collected while its transcript is indexed. Its size
//! is bounded, so neither a brief nor a resume has to read a long conversation.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::Index;
use super::conversations::ConversationRow;
use super::files::IndexCheckpoint;
use super::passages::Passage;
use crate::agents::conventions::parse_task_change;
use crate::error::Result;
use crate::model::entry::{Entry, Part};
use crate::model::file_kind::FileKind;
use crate::model::progress::{DirectoryChange, Rewind, TaskChange};
use crate::model::tool_call::Action;
use crate::search::passage::TextKind;
use crate::util::relative_path::RelPath;
use crate::util::text::{hash_trimmed_text, truncate_to_line};

const MAX_DIRECTORIES: usize = 8;
/// Beyond this many prompts, the first [`FIRST_PROMPT_COUNT`] and the latest ones are kept.
const MAX_PROMPTS: usize = 40;
const FIRST_PROMPT_COUNT: usize = 10;
const MAX_TODOS: usize = 30;
const MAX_TODO_CHARS: usize = 200;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ConversationProgress {
    /// The most recent distinct working directories, newest last.
    pub directories: Vec<String>,
    pub last_move: Option<DirectoryChange>,
    /// The distinct prompts that were not rewound or withdrawn, in order.
    pub prompts: Vec<PromptKeys>,
    pub dropped_prompt_count: usize,
    /// The text key of the last compaction's summary.
    pub summary_key: Option<i64>,
    /// The open tasks, each with its id if the list has ids.
    pub todos: Vec<(Option<String>, String)>,
    summary_position: Position,
    todos_position: Position,
    /// The position of the last entry.
    position: Position,
    /// How many of the previous segment's entries this one continues.
    #[serde(skip_serializing_if = "Option::is_none")]
    base_ordinal: Option<i64>,
}

/// The key of a prompt's text, the key of its parent entry, and its position.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PromptKeys(pub i64, Option<i64>, Position);

/// The number of prompts up to and including an entry, and its ordinal or -1.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Position(usize, i64);

impl ConversationProgress {
    /// Updates the directories, prompts, summary and tasks with `entry`. Ignores subagent entries.
    pub fn add_entry(&mut self, entry: &Entry) {
        if entry.sidechain {
            return;
        }
        if let Some(rewind) = entry.rewind {
            self.apply_rewind(rewind);
        }
        let has_prompt = entry.parts.iter().any(|part| matches!(part, Part::Prompt(_)));
        self.position = Position(self.position.0 + usize::from(has_prompt), entry.ordinal.unwrap_or(-1));
        if let Some(moved) = &entry.directory_change {
            // Entering a worktree is recorded twice, and only one record identifies it as a worktree.
            if moved.worktree_of.is_some() || self.last_move.as_ref().is_none_or(|last| last.to != moved.to) {
                self.last_move = Some(DirectoryChange::clone(moved));
            }
            self.add_directory(&moved.to);
        } else if let Some(cwd) = &entry.cwd {
            self.add_directory(cwd);
        }
        for part in &entry.parts {
            let text_key = || part.get_searchable_text().map(|(_, text)| hash_trimmed_text(&text));
            match part {
                Part::Prompt(_) | Part::Queued(_) if let Some(text) = text_key() => {
                    self.add_prompt(
                        PromptKeys(text, entry.parent.as_deref().map(hash_trimmed_text), self.position),
                        &entry.parts[0] == part,
                    );
                }
                Part::TakenBack(_) if self.prompts.last().map(|last| last.0) == text_key() => {
                    self.prompts.pop();
                }
                Part::Compaction(_) if let Some(key) = text_key() => {
                    (self.summary_key, self.summary_position) = (Some(key), self.position);
                }
                Part::ToolCall(call) if let Action::Todos(checklist) = &call.action => {
                    self.todos_position = self.position;
                    let open = checklist.lines().filter_map(|line| line.strip_prefix("- [ ] "));
                    self.todos = open
                        .take(MAX_TODOS)
                        .map(|text| (None, truncate_to_line(text, MAX_TODO_CHARS)))
                        .collect();
                }
                _ if let Some(change) = parse_task_change(part) => self.apply_task_change(change),
                _ => {}
            }
        }
    }

    /// Drops the prompts, the summary and the tasks that `rewind` removes.
    fn apply_rewind(&mut self, rewind: Rewind) {
        match rewind {
            Rewind::Prompts(count) => self.position.0 = self.position.0.saturating_sub(count),
            Rewind::ToOrdinal(end) => self.base_ordinal = Some(end),
        }
        let kept_count = self.position.0;
        let is_kept = |Position(prompt_count, ordinal)| match rewind {
            Rewind::Prompts(_) => prompt_count <= kept_count,
            Rewind::ToOrdinal(end) => ordinal < end,
        };
        self.prompts.retain(|prompt| is_kept(prompt.2));
        self.summary_key = self.summary_key.filter(|_| is_kept(self.summary_position));
        if !is_kept(self.todos_position) {
            self.todos.clear();
        }
    }

    /// Returns the progress after `later`, the next segment of the conversation.
    fn append_segment(mut self, mut later: Self) -> Self {
        self.apply_rewind(Rewind::ToOrdinal(later.base_ordinal.unwrap_or(0)));
        for prompt in std::mem::take(&mut later.prompts) {
            self.add_prompt(prompt, false);
        }
        if later.summary_key.is_none() {
            (later.summary_key, later.summary_position) = (self.summary_key, self.summary_position);
        }
        if later.todos_position.1 <= 0 {
            (later.todos, later.todos_position) = (self.todos, self.todos_position);
        }
        later.dropped_prompt_count += self.dropped_prompt_count;
        Self { prompts: self.prompts, ..later }
    }

    /// Moves or appends `directory` to the end of `directories`.
    fn add_directory(&mut self, directory: &String) {
        if self.directories.last() != Some(directory) {
            self.directories.retain(|earlier| earlier != directory);
            self.directories.drain(..self.directories.len().saturating_sub(MAX_DIRECTORIES - 1));
            self.directories.push(directory.clone());
        }
    }

    /// Appends `prompt`. If it is the first part of its entry and has the same parent as an earlier prompt,
    /// the conversation was rewound, and it replaces that prompt and all later ones.
    fn add_prompt(&mut self, prompt: PromptKeys, is_first_part: bool) {
        if self.prompts.iter().any(|earlier| (earlier.0, earlier.1) == (prompt.0, prompt.1)) {
            return;
        }
        let has_same_parent =
            |earlier: &PromptKeys| is_first_part && prompt.1.is_some() && earlier.1 == prompt.1;
        if let Some(rewound) = self.prompts.iter().position(has_same_parent) {
            self.prompts.truncate(rewound);
        }
        match self.prompts.iter().position(|earlier| earlier.0 == prompt.0) {
            Some(0) => return,
            Some(repeated) => drop(self.prompts.remove(repeated)),
            None if self.prompts.len() >= MAX_PROMPTS => {
                self.prompts.remove(FIRST_PROMPT_COUNT);
                self.dropped_prompt_count += 1;
            }
            None => {}
        }
        self.prompts.push(prompt);
    }

    fn apply_task_change(&mut self, change: TaskChange) {
        let (TaskChange::Added { id, .. } | TaskChange::TextChanged { id, .. } | TaskChange::Closed { id }) =
            change;
        match (self.todos.iter().position(|(todo_id, _)| todo_id.as_deref() == Some(id)), change) {
            (Some(index), TaskChange::Closed { .. }) => drop(self.todos.remove(index)),
            (Some(index), TaskChange::Added { text, .. } | TaskChange::TextChanged { text, .. }) => {
                self.todos[index].1 = truncate_to_line(text, MAX_TODO_CHARS);
            }
            (None, TaskChange::Added { text, .. }) if self.todos.len() < MAX_TODOS => {
                self.todos.push((Some(id.into()), truncate_to_line(text, MAX_TODO_CHARS)));
            }
            (None, _) => {}
        }
    }
}

impl Index {
    /// Loads the progress of `conversation`, which is empty if it has no transcript.
    pub fn load_progress(&self, conversation: &ConversationRow) -> Result<ConversationProgress> {
        if conversation.path.as_ref().is_some_and(|path| path.get_later_segment_id().is_some()) {
            return self.load_progress_of_segments(conversation);
        }
        let select = "SELECT checkpoint FROM files JOIN index_checkpoints USING (file_key)
            WHERE host = ? AND path = ?";
        let checkpoint = self.query_json::<IndexCheckpoint>(
            select,
            params![conversation.host, conversation.path.as_ref().map(RelPath::as_str)],
        )?;
        Ok(checkpoint.into_iter().next().map(|checkpoint| checkpoint.summary.progress).unwrap_or_default())
    }

    /// Loads the progress of a `conversation` whose history is in several segments.
    fn load_progress_of_segments(&self, conversation: &ConversationRow) -> Result<ConversationProgress> {
        let mut files = self.load_file_summaries(conversation.conversation_key)?;
        files.retain(|(archived, _)| {
            matches!(archived.path.classify_for_conversation(&conversation.id), FileKind::Transcript { .. })
        });
        let segments = files.chunk_by(|(a, _), (b, _)| a.path.get_segment_id() == b.path.get_segment_id());
        let latest_copies = segments.filter_map(|copies| {
            copies.iter().rev().find_map(|(_, summary)| Some(summary.as_ref()?.progress.clone()))
        });
        Ok(latest_copies.reduce(ConversationProgress::append_segment).unwrap_or_default())
    }

    /// Lists up to `limit` paths that a conversation changed. It seeks from file to file, so unlike
    /// [`Self::list_changed_files`] it does not read every edit.
    pub fn sample_changed_paths(&self, conversation_key: i64, limit: usize) -> Result<Vec<String>> {
        self.query_column(
            "WITH RECURSIVE visited(workspace_file_key) AS (
               SELECT max(workspace_file_key) FROM file_operations WHERE conversation_key = ?1
               UNION ALL SELECT (SELECT max(workspace_file_key) FROM file_operations
                 WHERE conversation_key = ?1 AND workspace_file_key < visited.workspace_file_key)
                 FROM visited WHERE workspace_file_key IS NOT NULL)
             SELECT (SELECT path FROM workspace_files
               WHERE workspace_file_key = visited.workspace_file_key) FROM visited
             WHERE EXISTS (SELECT 1 FROM transcript_changes WHERE conversation_key = ?1
               AND workspace_file_key = visited.workspace_file_key) LIMIT ?2",
            params![conversation_key, limit as i64],
        )
    }

    pub fn find_passage_by_text_key(
        &self,
        conversation_key: i64,
        kind: TextKind,
        text_key: i64,
    ) -> Result<Option<Passage>> {
        let select = "SELECT passage_key FROM passages WHERE conversation_key = ? AND from_history = 0
            AND kind = ? AND text_key = ?";
        match self.query_value(select, params![conversation_key, kind.as_str(), text_key])? {
            Some(passage_key) => self.find_passage(passage_key),
            None => Ok(None),
        }
    }
}
