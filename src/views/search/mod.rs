//! Search. The index ranks every conversation, and only the passages that may be shown are read.

mod hit;
mod occurrences;
mod rerank;
mod shortlist;

use std::cell::{Cell, OnceCell};

use foldhash::HashSet;
use rayon::prelude::*;

pub use self::hit::Hit;
use self::hit::MatchedPassage;
use self::occurrences::MaskedDictionary;
pub(crate) use self::occurrences::MaskedWords;
use self::shortlist::{ConversationHits, Shortlist};
use super::Reader;
use super::passage_reader::PassageReader;
use crate::error::{ArchiveError, Result};
use crate::index::filter::Filter;
use crate::index::passages::Passage;
use crate::search::matching::Match;
use crate::search::passage::TextKind;
use crate::search::planner::Plan;
use crate::search::postings::Postings;
use crate::search::query::SearchQuery;
use crate::search::ranking::{Candidate, ConversationScore, MAY_BE_EXACT, Ranking, Scope};
use crate::search::spelling::UnknownWord;

/// Passages are read this many at a time, which bounds the memory of any search.
const BATCH_SIZE: usize = 2048;
/// Fewer passages than this are read faster on one thread.
const MIN_PARALLEL_PASSAGES: usize = 128;
/// Reading this many passages costs about as much as a scan of the word list, which may rule out the rest.
const MAX_UNFILTERED_READS: usize = 256;
/// Caps the inexact hits of a search with no limit, since they have no natural cutoff.
const MAX_INEXACT_HITS: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct SearchOptions {
    /// Searches only the conversations of the sessions that match.
    pub filter: Filter,
    /// Empty means every kind.
    pub kinds: Vec<TextKind>,
    /// The maximum number of hits. Each conversation gets up to three, and further exact hits fill the
    /// remainder. A snippet is repeated only as the one hit of a conversation that has no other. 0 means every
    /// exact hit, or inexact hits if there is no exact one.
    pub limit: usize,
}

/// The result of a search.
#[derive(Clone, Debug, Default)]
pub struct SearchResults {
    /// Grouped by conversation, best conversation first.
    pub hits: Vec<Hit>,
    pub unknown_words: Vec<UnknownWord>,
    /// An [incremental](SearchQuery::incremental) search stopped early.
    pub is_partial: bool,
}

impl Reader {
    /// Returns the best hits for `query`, grouped by conversation.
    pub fn search(&self, query: &SearchQuery, options: &SearchOptions) -> Result<Vec<Hit>> {
        let mut hits = Vec::new();
        self.for_each_hit(query, options, collect_into(&mut hits))?;
        Ok(hits)
    }

    /// Like [`search`](Self::search), but passes each hit to `visit`, so that memory stays bounded. Returns
    /// the query words that are not in the archive.
    pub fn for_each_hit<E: From<ArchiveError>>(
        &self,
        query: &SearchQuery,
        options: &SearchOptions,
        mut visit: impl FnMut(Hit) -> Result<(), E>,
    ) -> Result<Vec<UnknownWord>, E> {
        self.with_search(query, options, |search| {
            if options.limit > 0 {
                return search.emit_hits(
                    search.build_shortlist(options.limit, search.plan.is_exact)?,
                    options.limit,
                    &mut visit,
                );
            }
            let exact = search.build_shortlist(1, true)?;
            if exact.conversations.is_empty() && !search.plan.is_exact {
                return search.emit_best_hits(MAX_INEXACT_HITS, &mut visit);
            }
            search.emit_hits(exact, usize::MAX, &mut visit)
        })
    }

    /// Returns only the best few hits of each of the best conversations, for a list that people read.
    pub fn search_top_hits(&self, query: &SearchQuery, options: &SearchOptions) -> Result<SearchResults> {
        self.with_search(query, options, |search| {
            let limit = if options.limit == 0 { MAX_INEXACT_HITS } else { options.limit };
            let mut hits = Vec::new();
            let unknown_words = search.emit_best_hits(limit, &mut collect_into(&mut hits))?;
            Ok(SearchResults { hits, unknown_words, is_partial: search.is_over_budget() })
        })
    }

    /// Plans and ranks `query` in one read transaction, and calls `run` with the prepared search.
    fn with_search<T, E: From<ArchiveError>>(
        &self,
        query: &SearchQuery,
        options: &SearchOptions,
        run: impl FnOnce(&Search) -> Result<T, E>,
    ) -> Result<T, E> {
        let _transaction = self.index.begin_read_transaction()?;
        let catalog = self.index.load_catalog()?;
        let plan = match &self.masked_words {
            Some(masked_words) => {
                Plan::new(query, &MaskedDictionary { reader: self, masked_words }, &catalog)?
            }
            None => Plan::new(query, &self.index, &catalog)?,
        };
        let conversations = self.index.list_conversation_keys(&options.filter)?;
        let ranking = Ranking::new(&plan, Scope { catalog: &catalog, kinds: &options.kinds, conversations });
        run(&Search {
            reader: self,
            plan: &plan,
            ranking,
            miss_count: Cell::new(0),
            read_count: Cell::new(0),
            possible_matches: OnceCell::new(),
        })
    }
}

/// Returns a visitor that appends each hit to `hits`.
fn collect_into(hits: &mut Vec<Hit>) -> impl FnMut(Hit) -> Result<()> {
    |hit| {
        hits.push(hit);
        Ok(())
    }
}

type HitVisitor<'a, E> = &'a mut dyn FnMut(Hit) -> Result<(), E>;

/// The state of one running search.
struct Search<'a> {
    reader: &'a Reader,
    plan: &'a Plan<'a>,
    ranking: Ranking<'a>,
    /// The number of passages that were read and then discarded.
    miss_count: Cell<usize>,
    read_count: Cell<usize>,
    /// A cache of [`SearchQuery::find_possible_matches`].
    possible_matches: OnceCell<Option<Postings>>,
}

impl Search<'_> {
    /// Returns the only passages that are worth reading, before `count` more are read. `None` means all.
    fn get_possible_matches(&self, count: usize) -> Result<Option<&Postings>> {
        self.read_count.update(|read_count| read_count + count);
        if self.read_count.get() > MAX_UNFILTERED_READS && self.possible_matches.get().is_none() {
            let _ = self.possible_matches.set(self.plan.query.find_possible_matches(&self.reader.index)?);
        }
        Ok(self.possible_matches.get().and_then(Option::as_ref))
    }

    /// Reads each of `candidates` and returns the results of `check`, which gets the masked text, or a
    /// placeholder as `Err` if the text is unreadable.
    fn read_passages<T: Send>(
        &self,
        candidates: &[Candidate],
        check: impl Fn(Candidate, Passage, Result<&str, String>) -> Option<T> + Sync,
    ) -> Result<Vec<Option<T>>> {
        let Reader { state, mask, unreadable, index, .. } = self.reader;
        let read = |texts: &mut PassageReader, (passage, candidate): (Option<Passage>, &Candidate)| {
            let mut passage = passage?;
            match texts.read_text(&mut passage) {
                Ok(text) => check(*candidate, passage, Ok(&mask(&text))),
                Err(error) => check(*candidate, passage, Err(unreadable.record_error(error))),
            }
        };
        let possible_matches = self.get_possible_matches(candidates.len())?;
        let find_passage = |&Candidate { passage, .. }| match possible_matches {
            Some(postings) if postings.binary_search_by_key(&passage, |posting| posting.passage).is_err() => {
                Ok(None)
            }
            _ => index.find_passage(passage),
        };
        let passages = candidates.iter().map(find_passage).collect::<Result<Vec<_>>>()?;
        let state_dir = state.path();
        Ok(if passages.iter().flatten().count() < MIN_PARALLEL_PASSAGES {
            let mut texts = PassageReader::new(state_dir);
            passages.into_iter().zip(candidates).map(|pair| read(&mut texts, pair)).collect()
        } else {
            passages
                .into_par_iter()
                .zip(candidates)
                .map_init(|| PassageReader::new(state_dir), read)
                .collect()
        })
    }

    /// Reads `candidates` and matches each against the query. An entry is `None` if its passage does not
    /// match. Reads them in file order, so that a compressed frame is decompressed once.
    fn match_candidates(
        &self,
        candidates: &[Candidate],
        only_exact: bool,
    ) -> Result<Vec<Option<MatchedPassage>>> {
        let mut indices = Vec::from_iter(0..candidates.len());
        indices.sort_by_key(|index| candidates[*index].passage);
        let mut results = Vec::from_iter(candidates.iter().map(|_| None));
        for chunk in indices.chunks(BATCH_SIZE) {
            let batch = Vec::from_iter(chunk.iter().map(|index| candidates[*index]));
            for (index, matched) in chunk.iter().zip(self.match_batch(&batch, only_exact)?) {
                results[*index] = matched;
            }
        }
        Ok(results)
    }

    /// Like [`Self::match_candidates`], for at most `BATCH_SIZE`, which are read in the given order.
    fn match_batch(&self, candidates: &[Candidate], only_exact: bool) -> Result<Vec<Option<MatchedPassage>>> {
        let plan = self.plan;
        self.read_passages(candidates, |candidate, passage, text| {
            let text_match = match text {
                Ok(text) => plan.match_passage(text, candidate.terms, only_exact)?,
                // The index shows that the words occur, but cannot show that a regular expression matches.
                Err(placeholder) => {
                    plan.query.has_words().then(|| Match::from_index_only(placeholder, candidate.terms))?
                }
            };
            Some(MatchedPassage { candidate, passage, text_match })
        })
    }

    /// Returns the query words that are not in the archive. Includes a correction only if a hit in
    /// `conversations` shows it, since it may be a masked secret.
    fn list_unknown_words(&self, conversations: &[ConversationHits]) -> Vec<UnknownWord> {
        let matched_terms = conversations
            .iter()
            .flat_map(|conversation| &conversation.hits)
            .fold(0, |mask, matched| mask | matched.text_match.matched_terms);
        let words =
            (0..).zip(&self.plan.terms).filter_map(|(index, term)| Some((index, term.unknown.clone()?)));
        words
            .map(|(index, word)| UnknownWord {
                correction: word.correction.filter(|_| matched_terms & 1 << index != 0),
                ..word
            })
            .collect()
    }

    /// Passes the best few hits of each of the best conversations to `visit`, up to `limit` in total. Returns
    /// the query words that are not in the archive.
    fn emit_best_hits<E: From<ArchiveError>>(
        &self,
        limit: usize,
        visit: HitVisitor<E>,
    ) -> Result<Vec<UnknownWord>, E> {
        let shortlist = self.build_shortlist(limit, self.plan.is_exact)?;
        let limit = limit.min(shortlist.count_hits());
        self.emit_hits(shortlist, limit, visit)
    }

    /// Passes the hits of `shortlist` to `visit`, and further exact hits up to `limit` in total. Returns the
    /// query words that are not in the archive.
    fn emit_hits<E: From<ArchiveError>>(
        &self,
        shortlist: Shortlist,
        limit: usize,
        visit: HitVisitor<E>,
    ) -> Result<Vec<UnknownWord>, E> {
        let unknown_words = self.list_unknown_words(&shortlist.conversations);
        let mut extra_count = limit.saturating_sub(shortlist.count_hits());
        let mut builder = hit::HitBuilder::new(self.reader);
        let mut remaining = limit;
        let mut emit = |matched| visit(builder.build_hit(matched)?);
        let mut snippets = (limit != usize::MAX).then_some(shortlist.snippets);
        let list_exact =
            |score: ConversationScore| self.ranking.list_candidates(score.conversation, MAY_BE_EXACT);
        for ConversationHits { score, mut hits, .. } in shortlist.conversations {
            hits.truncate(remaining);
            remaining -= hits.len();
            let emitted: Vec<u32> = hits.iter().map(|matched| matched.candidate.passage).collect();
            for matched in hits {
                emit(matched)?;
            }
            let rest = std::iter::once(score)
                .flat_map(list_exact)
                .filter(|candidate| !emitted.contains(&candidate.passage));
            self.emit_exact_hits(rest, &mut extra_count, &mut snippets, &mut emit)?;
        }
        self.emit_exact_hits(
            shortlist.unread_conversations.into_iter().flat_map(list_exact),
            &mut extra_count,
            &mut snippets,
            &mut emit,
        )?;
        Ok(unknown_words)
    }

    /// Reads `candidates` in batches and passes each exact match to `emit`, decrementing `remaining` until it
    /// is 0. If `snippets` is set, skips those that it has and adds the others.
    fn emit_exact_hits<E: From<ArchiveError>>(
        &self,
        mut candidates: impl Iterator<Item = Candidate>,
        remaining: &mut usize,
        snippets: &mut Option<HashSet<String>>,
        emit: &mut impl FnMut(MatchedPassage) -> Result<(), E>,
    ) -> Result<(), E> {
        while *remaining > 0
            && let batch = candidates.by_ref().take((*remaining).clamp(16, BATCH_SIZE)).collect::<Vec<_>>()
            && !batch.is_empty()
        {
            let is_new = |matched: &MatchedPassage| {
                snippets.as_mut().is_none_or(|snippets| snippets.insert(matched.text_match.snippet.clone()))
            };
            for matched in
                self.match_candidates(&batch, true)?.into_iter().flatten().filter(is_new).take(*remaining)
            {
                *remaining -= 1;
                emit(matched)?;
            }
        }
        Ok(())
    }
}
