//! Tokenizing, query planning and ranking. Nothing here reads a file.
//!
//! Indexing: `tokenizer` splits a passage into words, a reader thread counts them in `batch_postings`, and a
//! `segment` collects the `postings` and a `catalog`.
//!
//! Searching: `planner` looks up the `terms` of a `query`, and `ranking` scores every conversation from postings
//! alone. The best ones are rescored by their `labels` and best `stretch`, and `matching` checks the text of the
//! few passages that will be shown.

mod abbreviations;
pub mod batch_postings;
pub mod catalog;
mod dates;
pub mod dictionary;
mod english;
pub mod full_phrase;
pub mod labels;
mod languages;
mod literals;
pub mod matching;
pub mod passage;
mod pasted;
mod phrase;
pub mod planner;
pub mod postings;
pub mod query;
pub mod ranking;
pub mod segment;
mod snippet;
pub mod spelling;
mod stretch;
mod terms;
pub mod tokenizer;
mod unspaced;
mod weights;
mod word_runs;
