//! Reads the best passages of the best conversations until there are enough hits, then orders them.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::hit::MatchedPassage;
use super::rerank::RERANK_COUNT;
use super::{BATCH_SIZE, Search};
use crate::error::Result;
use crate::search::planner::TermMask;
use crate::search::ranking::{Candidate, ConversationScore, MAY_BE_EXACT, MAY_HAVE_FULL_PHRASE};

const HITS_PER_CONVERSATION: usize = 3;
/// A conversation is not read further after this many passages that repeat the snippet of one of its hits.
const MAX_REPEATED_SNIPPETS: usize = 6;
/// An inexact passage is dropped if its conversation's best passage scores more than this many times as much.
const MAX_SCORE_RATIO: f32 = 3.0;
/// The most candidates that are matched before any result is used.
const MAX_ROUND_CANDIDATES: usize = 16 * BATCH_SIZE;
/// An incremental search stops after it has read and discarded this many passages.
const MAX_INCREMENTAL_MISSES: usize = 300;

/// The conversations whose text was read and has hits, and the rest of the ranking.
#[derive(Default)]
pub(super) struct Shortlist {
    pub conversations: Vec<ConversationHits>,
    /// Best first.
    pub unread_conversations: Vec<ConversationScore>,
    /// The snippets of the hits.
    pub snippets: HashSet<String>,
}

impl Shortlist {
    /// Appends `conversation` without the hits whose snippet is already listed. If that is all of them, or the
    /// first has the whole query and no other does, it keeps only that one.
    fn push(&mut self, mut conversation: ConversationHits) {
        let hits = std::mem::take(&mut conversation.hits).into_iter();
        let (new, mut repeated): (Vec<_>, Vec<_>) =
            hits.partition(|matched| self.snippets.insert(matched.text_match.snippet.clone()));
        repeated.truncate(1);
        let get_level = |hits: &[MatchedPassage]| hits.first().map(|matched| matched.text_match.full_phrase);
        if get_level(&repeated) > get_level(&new) {
            new.iter().for_each(|matched| _ = self.snippets.remove(&matched.text_match.snippet));
            conversation.hits = repeated;
        } else {
            conversation.hits = new;
        }
        self.conversations.push(conversation);
    }

    pub fn count_hits(&self) -> usize {
        self.conversations.iter().map(|conversation| conversation.hits.len()).sum()
    }
}

/// A conversation's confirmed hits, and its candidate passages that have not been read.
pub(super) struct ConversationHits {
    pub score: ConversationScore,
    pub hits: Vec<MatchedPassage>,
    /// Sorted with the best last.
    unread: Vec<Candidate>,
    /// The required terms that no hit has yet.
    missing_terms: TermMask,
    /// The number of passages that were dropped because a hit has the same snippet.
    repeat_count: usize,
}

impl ConversationHits {
    /// Sorts the candidates in `unread` into reading order, `full_phrase_passages` first, and drops those
    /// that score too low. `required` has the terms that the hits must cover.
    fn new(
        score: ConversationScore,
        mut unread: Vec<Candidate>,
        required: TermMask,
        full_phrase_passages: &[u32],
    ) -> Self {
        unread.sort_by_key(|candidate| {
            Reverse((full_phrase_passages.contains(&candidate.passage), candidate.score.to_bits()))
        });
        // If the terms are spread over several messages, the second hit shows terms that the first lacks.
        if let Some(best) = unread.first().copied() {
            unread.retain(|candidate| {
                candidate.terms & (MAY_BE_EXACT | required) != 0
                    || candidate.score * MAX_SCORE_RATIO >= best.score
            });
            let adds_terms = |candidate: &Candidate| {
                candidate.terms & !best.terms & !(MAY_BE_EXACT | MAY_HAVE_FULL_PHRASE) != 0
            };
            if !full_phrase_passages.contains(&best.passage)
                && let Some(index) = unread.iter().position(adds_terms)
            {
                unread[1..=index].rotate_right(1);
            }
        }
        unread.reverse();
        Self { score, hits: Vec::new(), unread, missing_terms: required, repeat_count: 0 }
    }

    /// Removes and returns up to `count` candidates to read next, best first. Returns none once the hits are
    /// complete.
    fn take_next_candidates(&mut self, count: usize) -> Vec<Candidate> {
        let missing_terms = self.missing_terms;
        if missing_terms == 0 {
            let is_complete =
                self.hits.len() >= HITS_PER_CONVERSATION || self.repeat_count >= MAX_REPEATED_SNIPPETS;
            let count = if is_complete { 0 } else { count };
            return self.unread.drain(self.unread.len().saturating_sub(count)..).rev().collect();
        }
        let useful = self
            .unread
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, candidate)| candidate.terms & missing_terms != 0);
        let start_index = useful.take(count).last().map_or(self.unread.len(), |(index, _)| index);
        let mut taken: Vec<_> =
            self.unread.extract_if(start_index.., |candidate| candidate.terms & missing_terms != 0).collect();
        taken.reverse();
        taken
    }

    /// Keeps `matched` as a hit if it has a missing term, or if none is missing, more hits are needed and its
    /// snippet is new. Returns whether it was kept.
    fn add_hit(&mut self, matched: MatchedPassage) -> bool {
        let has_missing_term = matched.text_match.matched_terms & self.missing_terms != 0;
        let is_repeat = self.hits.iter().any(|hit| hit.text_match.snippet == matched.text_match.snippet);
        self.repeat_count += usize::from(is_repeat);
        let is_kept = has_missing_term
            || self.missing_terms == 0 && self.hits.len() < HITS_PER_CONVERSATION && !is_repeat;
        self.missing_terms &= !matched.text_match.matched_terms;
        if is_kept {
            self.hits.push(matched);
        }
        is_kept
    }
}

impl Search<'_> {
    /// Reads the best conversations until they have `min_hits` hits or none is left, and reranks the top
    /// ones.
    pub(super) fn build_shortlist(&self, min_hits: usize, only_exact: bool) -> Result<Shortlist> {
        let mut pending = self.ranking.rank_conversations(only_exact);
        self.rerank_by_details(&mut pending)?;
        let full_phrase_passages = self.promote_full_phrase_matches(&mut pending)?;
        let mut shortlist = Shortlist::default();
        let mut best = Vec::new();
        let mut pending = &pending[..];
        let mut hitless_count = 0;
        // The batch grows with the number of conversations that had no hit.
        let mut read_next = |needed_count: usize| -> Result<Option<Vec<ConversationHits>>> {
            if needed_count == 0 || pending.is_empty() || self.is_over_budget() {
                return Ok(None);
            }
            let batch;
            (batch, pending) =
                pending.split_at((needed_count + hitless_count).min(BATCH_SIZE / 8).min(pending.len()));
            let with_hits = self.collect_hits(batch, &full_phrase_passages, only_exact)?;
            hitless_count += batch.len() - with_hits.len();
            Ok(Some(with_hits))
        };
        while let Some(with_hits) = read_next(RERANK_COUNT.saturating_sub(best.len()))? {
            best.extend(with_hits);
        }
        self.rerank_by_text(&mut best);
        let mut next = Some(best);
        while let Some(conversations) = next {
            for conversation in conversations {
                shortlist.push(conversation);
            }
            next =
                read_next(min_hits.saturating_sub(shortlist.count_hits()).div_ceil(HITS_PER_CONVERSATION))?;
        }
        shortlist.unread_conversations = pending.to_vec();
        Ok(shortlist)
    }

    /// Reads the best passages of the conversations in `scores`, in shared batches so that threads can divide
    /// the work. Returns the conversations that have hits.
    fn collect_hits(
        &self,
        scores: &[ConversationScore],
        full_phrase_passages: &[u32],
        only_exact: bool,
    ) -> Result<Vec<ConversationHits>> {
        let (selected_terms, required) =
            if only_exact { (MAY_BE_EXACT, 0) } else { (TermMask::MAX, self.plan.required_terms) };
        let start_conversation = |entry: &ConversationScore| {
            ConversationHits::new(
                *entry,
                self.ranking.list_candidates(entry.conversation, selected_terms),
                required,
                full_phrase_passages,
            )
        };
        let mut conversations: Vec<ConversationHits> = scores.iter().map(start_conversation).collect();
        let mut count = HITS_PER_CONVERSATION;
        while !self.is_over_budget() {
            let mut owners = Vec::new();
            let mut batch = Vec::new();
            for (index, conversation) in conversations.iter_mut().enumerate() {
                for candidate in conversation.take_next_candidates(count) {
                    owners.push(index);
                    batch.push(candidate);
                }
            }
            if batch.is_empty() {
                break;
            }
            for (owner, matched) in owners.iter().zip(self.match_candidates(&batch, only_exact)?) {
                let is_kept = matched.is_some_and(|matched| conversations[*owner].add_hit(matched));
                self.miss_count.set(self.miss_count.get() + usize::from(!is_kept));
            }
            let conversation_count = owners.chunk_by(|a, b| a == b).count();
            // After this many misses, most candidates will be read, and few large rounds read them faster.
            count = if only_exact && self.miss_count.get() > BATCH_SIZE {
                MAX_ROUND_CANDIDATES / conversation_count
            } else {
                (count * 2).min(BATCH_SIZE / conversation_count)
            };
        }
        conversations.retain(|conversation| conversation.missing_terms == 0 && !conversation.hits.is_empty());
        for conversation in &mut conversations {
            conversation.unread = Vec::new();
            conversation.hits.sort_by_key(|matched| Reverse(matched.text_match.full_phrase));
        }
        Ok(conversations)
    }

    /// Whether an incremental search has discarded too many passages and should stop.
    pub(super) fn is_over_budget(&self) -> bool {
        self.plan.query.is_incremental && self.miss_count.get() > MAX_INCREMENTAL_MISSES
    }
}
