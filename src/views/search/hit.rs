//! A search hit, and the session that it is attributed to.

use std::ops::Range;
use std::path::PathBuf;

use serde::Serialize;

use crate::agents::registry::Agent;
use crate::error::Result;
use crate::index::passages::Passage;
use crate::index::query::SessionRow;
use crate::search::matching::Match;
use crate::search::passage::TextKind;
use crate::search::ranking::Candidate;
use crate::views::Reader;
use crate::views::passage_reader::PassageReader;

/// A passage that matches a query.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Hit {
    /// The session that was running the conversation at the time of the passage.
    pub session_id: String,
    pub conversation_id: String,
    pub kind: TextKind,
    pub ts: Option<f64>,
    pub snippet: String,
    /// Byte ranges of the matches within the snippet.
    pub matches: Vec<Range<usize>>,
    /// This passage has every word as typed.
    pub exact: bool,
    pub host: String,
    pub agent: Agent,
    pub title: Option<String>,
    pub project: Option<String>,
    /// How the conversation's last session ended, in plain words.
    pub ending: Option<String>,
    /// The subagent whose transcript has the passage.
    pub agent_id: Option<String>,
    /// The archived file that has the passage, if it is tool output that was too large for the transcript.
    pub spilled_to: Option<PathBuf>,
}

/// A passage whose text was read and matches the query.
pub(super) struct MatchedPassage {
    pub candidate: Candidate,
    pub passage: Passage,
    pub text_match: Match,
}

/// Builds hits. It caches the last conversation's sessions, since hits are grouped by conversation.
pub(super) struct HitBuilder<'a> {
    reader: &'a Reader,
    /// The host and ID of the conversation that `sessions` belongs to.
    conversation: (String, String),
    sessions: Vec<SessionRow>,
}

impl<'a> HitBuilder<'a> {
    pub fn new(reader: &'a Reader) -> Self {
        Self { reader, conversation: Default::default(), sessions: Vec::new() }
    }

    /// Converts a matched passage to a hit, attributed to the last session that started at or before it.
    pub fn build_hit(&mut self, MatchedPassage { passage, text_match, .. }: MatchedPassage) -> Result<Hit> {
        if (&passage.host, &passage.conversation) != (&self.conversation.0, &self.conversation.1) {
            self.sessions =
                self.reader.index.list_session_rows_for_conversation(&passage.host, &passage.conversation)?;
            self.conversation = (passage.host.clone(), passage.conversation.clone());
        }
        let session =
            self.sessions.iter().rfind(|row| row.record.created <= passage.ts).or(self.sessions.first());
        Ok(Hit {
            spilled_to: PassageReader::new(self.reader.state.path()).find_spilled_file(&passage),
            session_id: session.map_or(&passage.conversation, |row| &row.record.id).clone(),
            conversation_id: passage.conversation,
            kind: passage.kind,
            ts: passage.ts,
            snippet: text_match.snippet,
            matches: text_match.highlights,
            exact: text_match.is_exact,
            agent: passage.path.agent(),
            host: passage.host,
            title: passage.title,
            project: session.and_then(|row| row.project.clone()),
            ending: self.sessions.last().map(SessionRow::ending),
            agent_id: passage.agent,
        })
    }
}
