//! `search`.

mod languages;
mod pasted_errors;
mod queries;
mod ranking;
mod relevance;
mod word_index;
