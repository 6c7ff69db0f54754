//! Scores every conversation from postings alone.
//!
//! A conversation's score is the BM25 score of its message text plus that of its best passage, and more if
//! a tool call failed with the query's words. The parameters are in `weights`.

use std::cmp::Reverse;

use super::catalog::{Catalog, MessageStats, PassageInfo, PassageRun};
use super::passage::TextKind;
use super::planner::{MAX_TERMS, Plan, QueryTerm, TermMask, TermRole};
use super::postings::Posting;
use super::stretch;
use super::weights::{self, CorpusStats, Mentions};

/// Set in a passage's term mask if it may match exactly.
pub const MAY_BE_EXACT: TermMask = 1 << MAX_TERMS;
/// Set in a passage's term mask if it may have the whole query as a phrase.
pub const MAY_HAVE_FULL_PHRASE: TermMask = 2 << MAX_TERMS;

/// The passages that a search covers.
pub struct Scope<'a> {
    pub catalog: &'a Catalog,
    /// Empty means every kind.
    pub kinds: &'a [TextKind],
    /// Row numbers, or `None` for every conversation.
    pub conversations: Option<Vec<u32>>,
}

impl Scope<'_> {
    /// Yields the `postings` whose passage exists and has a selected kind, each with that passage's info.
    pub(super) fn filter_by_kind(
        &self,
        postings: &[Posting],
    ) -> impl Iterator<Item = (Posting, PassageInfo)> {
        let with_info =
            postings.iter().map(|posting| (*posting, self.catalog.get_passage_info(posting.passage)));
        with_info.filter(|(_, info)| {
            info.kind().is_some_and(|kind| self.kinds.is_empty() || self.kinds.contains(&kind))
        })
    }
}

/// A conversation's score from the index, before any of its text is read.
#[derive(Clone, Copy, Debug, Default)]
pub struct ConversationScore {
    /// The conversation's row number.
    pub conversation: u32,
    pub terms: TermMask,
    /// The query terms that occur in its message text.
    message_terms: TermMask,
    conversation_score: f32,
    best_passage_score: f32,
    failure_score: f32,
    /// The score of its labels and best stretch, which only the best conversations get.
    pub detail_score: f32,
    last_message_time: u32,
    tie_breaker: u32,
}

impl ConversationScore {
    pub fn total_score(&self) -> f32 {
        self.conversation_score + self.best_passage_score + self.failure_score + self.detail_score
    }
}

/// A passage that may be a hit.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub passage: u32,
    pub terms: TermMask,
    pub score: f32,
    pub info: PassageInfo,
}

/// The scores of all conversations and passages for one query.
pub struct Ranking<'a> {
    plan: &'a Plan<'a>,
    scope: Scope<'a>,
    /// The weight of each query term.
    pub term_weights: Vec<f32>,
    /// Each passage's score and term mask, by passage number. Memory pages that stay zero are never
    /// committed.
    passage_scores: Vec<(f32, TermMask)>,
    /// Indexed by row number, as is `message_stats`.
    conversation_scores: Vec<ConversationScore>,
    message_stats: Vec<Option<MessageStats>>,
    /// Sorted by conversation.
    runs: Vec<&'a PassageRun>,
}

impl<'a> Ranking<'a> {
    /// Scores the conversations and passages in `scope` against `plan`.
    pub fn new(plan: &'a Plan, scope: Scope<'a>) -> Self {
        let message_stats = scope.catalog.sum_message_stats();
        let mut runs: Vec<&PassageRun> = scope.catalog.runs.iter().collect();
        runs.sort_by_key(|run| run.origin.conversation);
        let mut conversation_scores = vec![ConversationScore::default(); message_stats.len()];
        for PassageRun { origin, .. } in &runs {
            let entry = &mut conversation_scores[origin.conversation as usize];
            entry.conversation = origin.conversation;
            entry.tie_breaker = entry.tie_breaker.max(origin.key);
            entry.last_message_time =
                message_stats[origin.conversation as usize].map_or(0, |stats| stats.last_time);
        }
        let totals = CorpusStats {
            passage_count: scope.catalog.count_passages() as f32,
            conversation_count: message_stats.iter().flatten().count() as f32,
            message_word_count: message_stats
                .iter()
                .flatten()
                .map(|stats| u64::from(stats.word_count))
                .sum::<u64>() as f32,
        };
        let passage_scores = vec![(0.0, 0); scope.catalog.passage_range().end as usize];
        let mut ranking = Self {
            plan,
            scope,
            term_weights: Vec::new(),
            passage_scores,
            conversation_scores,
            message_stats,
            runs,
        };
        for term in &plan.terms {
            ranking.score_term(term, &totals);
        }
        ranking.score_failures();
        ranking.score_dates(&totals);
        ranking.score_exact_matches();
        ranking
    }

    /// Computes the weight of `term`, and adds its BM25 score to each conversation and passage that has it.
    fn score_term(&mut self, term: &QueryTerm, totals: &CorpusStats) {
        let catalog = self.scope.catalog;
        let bit = 1 << self.term_weights.len();
        let mut mentions = vec![Mentions::default(); self.message_stats.len()];
        let mut passage_count = 0;
        for (conversation, postings) in catalog.group_by_conversation(&term.postings) {
            for (posting, info) in self.scope.filter_by_kind(postings) {
                mentions[conversation].add(term.get_frequency(posting), info);
                passage_count += 1;
            }
        }
        let weight = totals.compute_term_weight(term.role, &mentions, passage_count);
        self.term_weights.push(weight);
        for ((entry, stats), mentions) in
            self.conversation_scores.iter_mut().zip(&self.message_stats).zip(mentions)
        {
            let word_count = stats.map_or(0, |stats| stats.word_count);
            entry.conversation_score += weight * totals.score_conversation(mentions, word_count);
            entry.message_terms |= bit * TermMask::from(mentions.message_frequency > 0.0);
        }
        self.update_passages(&term.postings, bit, |score, posting, info| {
            score + weight * weights::score_passage(term.get_frequency(posting), info)
        });
    }

    /// Scores the conversations in which the output of a failed tool call has every primary term.
    fn score_failures(&mut self) {
        let plan = self.plan;
        let primary_terms = plan.select_terms(|term| term.role == TermRole::Primary);
        let Some(first) = plan.terms.iter().find(|term| term.role == TermRole::Primary) else { return };
        for (conversation, postings) in self.scope.catalog.group_by_conversation(&first.postings) {
            let entry = &mut self.conversation_scores[conversation];
            for (posting, _) in self.scope.filter_by_kind(postings).filter(|(_, info)| info.is_failure()) {
                let (score, terms) = self.passage_scores[posting.passage as usize];
                if terms & primary_terms == primary_terms {
                    let score = weights::score_failure(score, plan.may_be_consecutive(posting));
                    entry.failure_score = entry.failure_score.max(score);
                }
            }
        }
    }

    /// Scores each date in the query like a term that occurs in the conversations active at that time.
    fn score_dates(&mut self, totals: &CorpusStats) {
        let dated = || self.message_stats.iter().flatten().filter(|stats| stats.first_time > 0);
        let Some(from) = dated().map(|stats| stats.first_time).min() else { return };
        let Some(until) = dated().map(|stats| stats.last_time).max() else { return };
        for date in &self.plan.query.dates {
            let spans = date.to_time_ranges(from, until);
            let overlaps_date = |stats: &MessageStats| {
                spans.iter().any(|span| stats.first_time < span.end && span.start <= stats.last_time)
            };
            let weight = totals.compute_date_weight(dated().filter(|stats| overlaps_date(stats)).count());
            for (entry, stats) in self.conversation_scores.iter_mut().zip(&self.message_stats) {
                if stats.as_ref().is_some_and(overlaps_date) {
                    entry.conversation_score += weight;
                }
            }
        }
    }

    /// Boosts and flags the passages that may match exactly, and flags those that may have the full phrase.
    fn score_exact_matches(&mut self) {
        let plan = self.plan;
        let boost = |score: f32, _: Posting, info| {
            if plan.terms.is_empty() {
                // A query without terms, such as a regular expression, ranks passages by their kind.
                weights::get_passage_weight(info)
            } else if plan.query.phrases.len() == 1 && !plan.is_exact {
                score + weights::SINGLE_PHRASE_EXACT_BONUS
            } else {
                score * weights::EXACT_MATCH_FACTOR
            }
        };
        match &plan.exact_candidates {
            Some(postings) => self.update_passages(postings, MAY_BE_EXACT, boost),
            None => {
                let all = self.scope.catalog.passage_range().map(|passage| Posting {
                    passage,
                    count: 1,
                    followers: 0,
                });
                self.update_passages(&all.collect::<Vec<_>>(), MAY_BE_EXACT, boost);
            }
        }
        if let Some(full_phrase) = &plan.full_phrase {
            self.update_passages(&full_phrase.candidates, MAY_HAVE_FULL_PHRASE, |score, _, _| score);
        }
    }

    /// Sets `bit` and applies `new_score` for each passage in `postings`, and updates its conversation's term
    /// mask and best passage score.
    fn update_passages(
        &mut self,
        postings: &[Posting],
        bit: TermMask,
        new_score: impl Fn(f32, Posting, PassageInfo) -> f32,
    ) {
        for (conversation, postings) in self.scope.catalog.group_by_conversation(postings) {
            let entry = &mut self.conversation_scores[conversation];
            for (posting, info) in self.scope.filter_by_kind(postings) {
                let (score, terms) = &mut self.passage_scores[posting.passage as usize];
                *score = new_score(*score, posting, info);
                *terms |= bit;
                entry.best_passage_score = entry.best_passage_score.max(*score);
                entry.terms |= bit;
            }
        }
    }

    /// Returns the conversations that may have hits, best first, with ties going to the latest. Keeps only
    /// possible exact matches if `only_exact` is set or no conversation has enough of the terms.
    pub fn rank_conversations(&self, only_exact: bool) -> Vec<ConversationScore> {
        let mut ranked: Vec<ConversationScore> = match &self.scope.conversations {
            Some(rows) => {
                rows.iter().filter_map(|row| self.conversation_scores.get(*row as usize)).copied().collect()
            }
            None => self.conversation_scores.clone(),
        };
        ranked.retain(|conversation| {
            conversation.terms != 0
                && conversation.terms & self.plan.required_terms == self.plan.required_terms
        });
        if only_exact || !ranked.iter().any(|conversation| self.has_enough_terms(conversation)) {
            ranked.retain(|conversation| conversation.terms & MAY_BE_EXACT != 0);
        }
        ranked.sort_unstable_by_key(|conversation| {
            Reverse((
                conversation.total_score().to_bits(),
                conversation.last_message_time,
                conversation.tie_breaker,
            ))
        });
        ranked
    }

    /// Whether a conversation has too many of the query's terms for a chance match: two thirds of them
    /// anywhere, or, in its message text and without spelling corrections, two fifths or three terms.
    fn has_enough_terms(&self, entry: &ConversationScore) -> bool {
        let primary_terms = || (0..).zip(&self.plan.terms).filter(|(_, term)| term.role == TermRole::Primary);
        let matched_count = primary_terms().filter(|(index, _)| entry.terms & 1 << index != 0).count();
        let message_count = primary_terms()
            .filter(|(index, term)| entry.message_terms & 1 << index != 0 && term.unknown.is_none())
            .count();
        3 * matched_count >= 2 * primary_terms().count()
            || 5 * message_count >= 2 * primary_terms().count()
            || message_count >= 3
    }

    /// Returns the runs of `conversation`, in passage order.
    fn get_runs(&self, conversation: u32) -> &[&'a PassageRun] {
        let start = self.runs.partition_point(|run| run.origin.conversation < conversation);
        let end = self.runs.partition_point(|run| run.origin.conversation <= conversation);
        &self.runs[start..end]
    }

    /// Returns the score of the best stretch in any file of `conversation`.
    pub fn score_best_stretch(&self, conversation: u32) -> f32 {
        let mut runs = self.get_runs(conversation).to_vec();
        runs.sort_by_key(|run| run.origin.key);
        let files = runs.chunk_by(|a, b| a.origin == b.origin);
        files
            .map(|runs| stretch::score_best_stretch(runs, self.plan, &self.term_weights, &self.scope))
            .fold(0.0, f32::max)
    }

    /// Returns the passages of `conversation` that have any of `terms`, grouped by file, latest first within
    /// each.
    pub fn list_candidates(&self, conversation: u32, terms: TermMask) -> Vec<Candidate> {
        let mut runs_of_conversation = self.get_runs(conversation).to_vec();
        runs_of_conversation.sort_by_key(|run| Reverse((run.origin.key, run.start)));
        let iter_run = |run: &'a PassageRun| {
            run.passage_range().rev().map(|passage| {
                let (score, terms) = self.passage_scores[passage as usize];
                Candidate { passage, terms, score, info: self.scope.catalog.get_passage_info(passage) }
            })
        };
        runs_of_conversation
            .into_iter()
            .flat_map(iter_run)
            .filter(|candidate| candidate.terms & terms != 0)
            .collect()
    }
}
