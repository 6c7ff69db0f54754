//! A running summary of one file, from which the metadata of its conversation is computed.

use serde::{Deserialize, Serialize};

use super::coverage::UnrecognizedCounts;
use super::progress::ConversationProgress;
use crate::agents::conventions::find_accepted_plan;
use crate::analysis::steps::QueuedPrompts;
use crate::analysis::title::TitleBuilder;
use crate::model::entry::{Entry, Part};
use crate::model::typed_input::{SessionCommand, parse_session_command};
use crate::model::usage::ReplyKeyGenerator;
use crate::util::json::is_default;
use crate::util::text::{hash_trimmed_text, truncate_to_line};
use crate::util::time::{max_time, min_time};

/// The metadata collected from a file's entries so far. It is saved in the file's checkpoint, so that
/// indexing can resume.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FileSummary {
    /// The first entry's working directory; later entries follow `cd`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git_branch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote_key: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entrypoint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custom_title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ai_title: Option<String>,
    /// The title to use if the transcript records none.
    pub fallback_title: TitleBuilder,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_activity: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// When this conversation was started by clearing another one or by accepting its plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cleared_at: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub headless: bool,
    /// Whether the file has any message text, and not only metadata records.
    #[serde(skip_serializing_if = "is_default")]
    pub has_message_text: bool,
    /// Whether the last message is older than earlier entries, as when a compaction writes old entries again.
    #[serde(skip_serializing_if = "is_default")]
    pub has_rewritten_entries: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_entry_key: Option<i64>,
    pub queue: QueuedPrompts,
    pub progress: ConversationProgress,
    pub reply_keys: ReplyKeyGenerator,
    #[serde(skip_serializing_if = "UnrecognizedCounts::is_empty")]
    pub unrecognized: UnrecognizedCounts,
}

impl FileSummary {
    /// Updates the summary with the next `entry` of the file.
    pub fn add_entry(&mut self, entry: &Entry) {
        let update_if_set = |field: &mut Option<String>, value: &Option<String>| {
            if value.is_some() && field != value {
                field.clone_from(value);
            }
        };
        if self.cwd.is_none() {
            self.cwd.clone_from(&entry.cwd);
        }
        update_if_set(&mut self.git_branch, &entry.git_branch);
        update_if_set(&mut self.version, &entry.version);
        update_if_set(&mut self.entrypoint, &entry.entrypoint);
        update_if_set(&mut self.plan, &entry.plan);
        self.remote_key = self.remote_key.or(entry.remote_key);
        if let Some(usage) = &entry.usage
            && !usage.relayed
            && (!entry.sidechain || self.model.is_none())
        {
            update_if_set(&mut self.model, &usage.model);
        }
        for record_type in &entry.unrecognized {
            self.unrecognized.add_record(record_type);
        }
        if !entry.sidechain
            && entry
                .parts
                .iter()
                .any(|part| matches!(part, Part::Reply { .. } | Part::ToolCall(_) | Part::Prompt(_)))
        {
            self.has_rewritten_entries = entry.ts.is_some() && entry.ts < self.last_activity;
        }
        self.progress.add_entry(entry);
        self.started = min_time(self.started, entry.ts);
        self.last_activity = max_time(self.last_activity, entry.ts);
        self.last_entry_key = entry.uuid.as_deref().map(hash_trimmed_text).or(self.last_entry_key);
        if entry.uuid.is_some() || entry.entrypoint.is_some() {
            self.headless = entry.headless;
        }
        for part in &entry.parts {
            if entry.sidechain {
                self.fallback_title.add_subagent_part(part);
            } else {
                self.fallback_title.add_part(part);
            }
            self.add_part(part, entry.ts);
        }
    }

    fn add_part(&mut self, part: &Part, ts: Option<f64>) {
        match part {
            Part::Title { text, by_user: true } => self.custom_title = Some(truncate_to_line(text, 200)),
            Part::Title { text, by_user: false } => self.ai_title = Some(truncate_to_line(text, 200)),
            Part::Closed { cost, .. } => self.cost = cost.or(self.cost),
            Part::Command(text)
                if parse_session_command(text) == Some(SessionCommand::Clear) && !self.has_message_text =>
            {
                self.cleared_at = ts
            }
            Part::Prompt(text)
                if find_accepted_plan(text).is_some() && ts <= self.started.map(|start| start + 2.0) =>
            {
                self.cleared_at = ts
            }
            _ => {}
        }
        self.has_message_text |= part.is_message();
    }

    /// Merges the summary of a `later` copy of the same transcript into this one.
    pub fn merge(self, later: Self) -> Self {
        Self {
            cwd: self.cwd.or(later.cwd),
            fallback_title: self.fallback_title.merge(later.fallback_title),
            cleared_at: self.cleared_at.or(later.cleared_at),
            git_branch: later.git_branch.or(self.git_branch),
            remote_key: self.remote_key.or(later.remote_key),
            version: later.version.or(self.version),
            entrypoint: later.entrypoint.or(self.entrypoint),
            model: later.model.or(self.model),
            plan: later.plan.or(self.plan),
            custom_title: later.custom_title.or(self.custom_title),
            ai_title: later.ai_title.or(self.ai_title),
            cost: later.cost.or(self.cost),
            started: min_time(self.started, later.started),
            last_activity: max_time(self.last_activity, later.last_activity),
            has_message_text: self.has_message_text || later.has_message_text,
            ..later
        }
    }
}
