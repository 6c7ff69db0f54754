//! Reorders the best conversations by evidence that costs too much to compute for all of them. The counts do
//! not depend on the limit, so the results for a lower limit are a prefix of those for a higher one.

use std::cmp::Reverse;

use super::Search;
use super::shortlist::ConversationHits;
use crate::error::Result;
use crate::search::full_phrase::PhraseMatch;
use crate::search::ranking::{Candidate, ConversationScore, MAY_HAVE_FULL_PHRASE};

/// This many conversations are reranked by their labels and best stretch.
const DETAIL_COUNT: usize = 40;
/// This many conversations are reranked by their text.
pub(super) const RERANK_COUNT: usize = 10;
/// The most passages that are read to look for the full phrase. A passage counts once more per 1,000 words.
const FULL_PHRASE_READ_BUDGET: usize = 24;
/// The most conversations in which the full phrase is looked for.
const MAX_FULL_PHRASE_CONVERSATIONS: usize = 200;

impl Search<'_> {
    /// Adds the scores of labels and best stretch to the first [`DETAIL_COUNT`] of `scores`, and sorts those.
    pub(super) fn rerank_by_details(&self, scores: &mut [ConversationScore]) -> Result<()> {
        let count = if self.plan.terms.is_empty() { 0 } else { scores.len().min(DETAIL_COUNT) };
        for entry in &mut scores[..count] {
            let labels = self.reader.index.load_labels(entry.conversation)?;
            entry.detail_score = self.ranking.score_best_stretch(entry.conversation)
                + labels
                    .compute_score(self.plan, &self.ranking.term_weights, |text| (self.reader.mask)(text));
        }
        scores[..count].sort_by_key(|entry| Reverse(entry.total_score().to_bits()));
        Ok(())
    }

    /// Sorts the first [`RERANK_COUNT`] of `conversations` by how their hits match the full phrase, then by
    /// their score with that for proximity.
    pub(super) fn rerank_by_text(&self, conversations: &mut [ConversationHits]) {
        let count = conversations.len().min(RERANK_COUNT);
        conversations[..count].sort_by_cached_key(|ConversationHits { score, hits, .. }| {
            let matches = hits.iter().map(|matched| (matched.candidate.info, &matched.text_match));
            let full_phrase = matches
                .clone()
                .filter(|(info, _)| !info.is_template())
                .map(|(_, found)| found.full_phrase)
                .max();
            let final_score =
                score.total_score() + self.plan.score_proximity(&self.ranking.term_weights, matches);
            Reverse((full_phrase.unwrap_or_default(), final_score.to_bits()))
        });
    }

    /// Moves to the front of `scores` the conversations that have the whole query as a phrase, other than in a
    /// template. Returns the passages that have it.
    pub(super) fn promote_full_phrase_matches(&self, scores: &mut [ConversationScore]) -> Result<Vec<u32>> {
        let mut likely = Vec::new();
        for (rank, entry) in scores
            .iter()
            .enumerate()
            .filter(|(_, entry)| entry.terms & MAY_HAVE_FULL_PHRASE != 0)
            .take(MAX_FULL_PHRASE_CONVERSATIONS)
        {
            let mut candidates = self.ranking.list_candidates(entry.conversation, MAY_HAVE_FULL_PHRASE);
            candidates.retain(|candidate| !candidate.info.is_template());
            candidates.sort_by_key(|candidate| Reverse(candidate.score.to_bits()));
            for (index, candidate) in candidates.into_iter().take(FULL_PHRASE_READ_BUDGET).enumerate() {
                let has_priority = index == 0 && rank < RERANK_COUNT;
                likely.push((has_priority, entry.conversation, candidate));
            }
        }
        // The index's false positives are mostly long passages, which score low.
        likely
            .sort_by_key(|(has_priority, _, candidate)| Reverse((*has_priority, candidate.score.to_bits())));
        let mut cost = 0;
        let is_within_budget = |candidate: &Candidate| {
            cost += 1 + candidate.info.word_count() as usize / 1000;
            cost <= FULL_PHRASE_READ_BUDGET
        };
        let batch: Vec<Candidate> =
            likely.iter().map(|(.., candidate)| *candidate).take_while(is_within_budget).collect();
        let plan = self.plan;
        let levels = self.read_passages(&batch, |_, _, text| {
            Some(plan.find_full_phrase(text.ok()?).0).filter(|level| *level != PhraseMatch::None)
        })?;
        let found: Vec<(u32, u32, PhraseMatch)> = likely
            .iter()
            .zip(levels)
            .filter_map(|((_, conversation, candidate), level)| {
                Some((*conversation, candidate.passage, level?))
            })
            .collect();
        scores.sort_by_cached_key(|entry| {
            let own = found.iter().filter(|(conversation, ..)| *conversation == entry.conversation);
            Reverse(own.map(|(.., level)| *level).max())
        });
        Ok(found.into_iter().map(|(_, passage, _)| passage).collect())
    }
}
