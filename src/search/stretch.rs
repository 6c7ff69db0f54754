//! Scores the best stretch of a conversation: a few consecutive messages with the tool calls between them.
//!
//! A long conversation has many topics, so the score of its whole text is low for each of them.

use super::catalog::PassageRun;
use super::planner::Plan;
use super::ranking::Scope;
use super::weights::{self, STRETCH_MESSAGES};

/// Returns the score of the best stretch in `runs`, which are the runs of one file in order. `term_weights` has
/// the weight of each term of `plan`.
pub fn score_best_stretch(runs: &[&PassageRun], plan: &Plan, term_weights: &[f32], scope: &Scope) -> f32 {
    // Each message starts a group, which also has the tool calls that follow it. Group 0 has no message.
    let mut group_starts = vec![0];
    let mut word_counts = vec![0];
    for passage in runs.iter().flat_map(|run| run.passage_range()) {
        let info = scope.catalog.get_passage_info(passage);
        if info.is_message() {
            group_starts.push(passage);
            word_counts.push(info.word_count());
        }
    }
    let stretch_len = STRETCH_MESSAGES.min(group_starts.len());
    let stretch_word_counts: Vec<u32> =
        word_counts.windows(stretch_len).map(|counts| counts.iter().sum()).collect();
    let mut scores = vec![0.0; stretch_word_counts.len()];
    let mut frequencies = vec![0.0; group_starts.len()];
    for (term, weight) in plan.terms.iter().zip(term_weights) {
        frequencies.fill(0.0);
        let mut group = 0;
        for run in runs {
            let [start, end] = [run.start, run.end]
                .map(|passage| term.postings.partition_point(|posting| posting.passage < passage));
            for (posting, info) in scope.filter_by_kind(&term.postings[start..end]) {
                while group_starts.get(group + 1).is_some_and(|start| *start <= posting.passage) {
                    group += 1;
                }
                frequencies[group] += weights::weigh_in_stretch(term.get_frequency(posting), info);
            }
        }
        for ((score, stretch), word_count) in
            scores.iter_mut().zip(frequencies.windows(stretch_len)).zip(&stretch_word_counts)
        {
            *score += weight * weights::score_stretch(stretch.iter().sum(), *word_count);
        }
    }
    scores.into_iter().fold(0.0, f32::max)
}
