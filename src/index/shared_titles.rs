//! Extends the titles that several conversations share. Each is compared with the earliest of them, so the
//! result does not depend on the order of indexing.

use rusqlite::{Params, params};

use super::{Index, IndexWriter};
use crate::analysis::shared_title::{MIN_SHARING_COUNT, TitleDetails, extend_title};
use crate::error::Result;
use crate::search::passage::TextKind;
use crate::util::text::hash_trimmed_text;

/// A conversation with a given `prompt_title`.
struct Member {
    conversation_key: i64,
    id: String,
    title: Option<String>,
    prompt_key: Option<i64>,
    branch: Option<String>,
    follow_up: Option<String>,
    comparison_key: i64,
}

impl Index {
    /// Selects the conversations on host `?1` whose prompt gives the title `?2`. `clauses` ends the query.
    fn select_members(&self, clauses: &str, parameters: impl Params) -> Result<Vec<Member>> {
        const SELECT: &str =
            "SELECT conversation_key, id, title, title_prompt_key, git_branch, follow_up_title,
            title_comparison_key FROM all_conversations WHERE host = ?1 AND prompt_title = ?2 ";
        self.query_rows(&[SELECT, clauses].concat(), parameters, |row| {
            let (conversation_key, id, title, prompt_key, branch, follow_up, comparison_key) =
                row.try_into()?;
            Ok(Member { conversation_key, id, title, prompt_key, branch, follow_up, comparison_key })
        })
    }

    fn load_title_details(&self, member: &Member) -> Result<TitleDetails> {
        let prompt = match member.prompt_key {
            Some(key) => self.find_passage_by_text_key(member.conversation_key, TextKind::Prompt, key)?,
            None => None,
        };
        Ok(TitleDetails {
            branch: member.branch.clone(),
            prompt: prompt.and_then(|passage| passage.text).unwrap_or_default(),
            follow_up: member.follow_up.clone(),
        })
    }
}

impl IndexWriter<'_> {
    /// Updates the titles of the conversations on `host` whose prompt gives `prompt_title`. Call it after any
    /// of them has been refreshed.
    pub fn update_shared_title(&self, host: &str, prompt_title: &str) -> Result<()> {
        let earliest = self.select_members(
            "ORDER BY started, id LIMIT ?3",
            params![host, prompt_title, MIN_SHARING_COUNT as i64],
        )?;
        let references = if earliest.len() < MIN_SHARING_COUNT { &[] } else { &earliest[..2] };
        if references.is_empty() && earliest.iter().all(|member| member.comparison_key == 0) {
            return Ok(());
        }
        let comparison_key =
            references.iter().fold(0, |key, Member { id, prompt_key, branch, follow_up, .. }| {
                hash_trimmed_text(&format!("{key} {id} {prompt_key:?} {branch:?} {follow_up:?}"))
            });
        let details: Vec<_> =
            references.iter().map(|member| self.load_title_details(member)).collect::<Result<_>>()?;
        let is_outdated = "AND title_comparison_key <> ?3 AND NOT has_own_title AND external_name IS NULL";
        for member in self.select_members(is_outdated, params![host, prompt_title, comparison_key])? {
            let title = match references.iter().zip(&details).find(|(other, _)| other.id != member.id) {
                Some((_, other)) => extend_title(prompt_title, &self.load_title_details(&member)?, other),
                None => prompt_title.into(),
            };
            self.execute(
                "UPDATE OR FAIL all_conversations SET title = ?, title_comparison_key = ? WHERE conversation_key = ?",
                params![title, comparison_key, member.conversation_key],
            )?;
            if member.title.as_ref() != Some(&title) {
                self.set_session_titles(host, &member.id, Some(&title))?;
            }
        }
        Ok(())
    }
}
