//! Scores a conversation's title, branch, changed files and commit subjects against a query.

use std::borrow::Cow;

use super::planner::{Plan, TermMask};
use super::weights;

/// The names that say what a conversation was about.
#[derive(Debug)]
pub struct Labels {
    /// The title and the branch.
    pub heading: String,
    pub files: Vec<ChangedFile>,
    pub commit_subjects: Vec<String>,
}

#[derive(Debug)]
pub struct ChangedFile {
    pub path: String,
    pub is_created: bool,
}

impl Labels {
    /// Returns the score for the terms of `plan` in these labels, which are read through `mask`. `term_weights`
    /// has each term's weight.
    pub fn compute_score(&self, plan: &Plan, term_weights: &[f32], mask: impl Fn(&str) -> Cow<str>) -> f32 {
        let sum_weights = |terms: TermMask| weights::sum_term_weights(term_weights, terms);
        let paths = Vec::from_iter(self.files.iter().map(|file| file.path.replace('\n', " "))).join("\n");
        let paths = mask(&paths);
        let name_terms = plan.select_terms(|term| term.phrase.is_some() || term.is_camel_case);
        let file_scores = paths.lines().zip(&self.files).map(|(path, file)| {
            let terms = plan.find_terms(get_path_suffix(path));
            weights::score_file(
                sum_weights(terms),
                sum_weights(terms & name_terms),
                file.is_created,
                self.files.len(),
            )
        });
        let subjects = self.commit_subjects.join("\n");
        weights::score_heading(sum_weights(plan.find_terms(&mask(&self.heading))))
            + file_scores.fold(0.0, f32::max)
            + weights::score_commits(
                sum_weights(plan.find_terms(&mask(&subjects))),
                self.commit_subjects.len(),
            )
    }
}

/// Returns the file name of `path` with its parent directory, which names a file such as `mod.rs`.
fn get_path_suffix(path: &str) -> &str {
    path.rmatch_indices(['/', '\\']).nth(1).map_or(path, |(offset, _)| &path[offset + 1..])
}
