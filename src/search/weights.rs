//! The parameters of ranking. They are deliberately round: none of the nearby values that were tried changes
//! the share of correct results by more than a few percentage points.

use super::catalog::PassageInfo;
use super::passage::TextKind;
use super::planner::{TermMask, TermRole};

/// The parameters of BM25: `k1` sets how quickly repeats saturate, and `b` how much length is penalized.
struct Bm25 {
    k1: f32,
    b: f32,
}

impl Bm25 {
    /// Scales the term frequency `count` by a text's length relative to the average.
    fn normalize_by_length(&self, count: f32, relative_length: f32) -> f32 {
        count / (1.0 - self.b + self.b * relative_length)
    }

    /// Applies diminishing returns to the term frequency `count`.
    fn saturate(&self, count: f32) -> f32 {
        count * (self.k1 + 1.0) / (count + self.k1)
    }
}

const CONVERSATION: Bm25 = Bm25 { k1: 4.0, b: 0.9 };
const STRETCH: Bm25 = Bm25 { k1: 1.2, b: 0.1 };
const PASSAGE: Bm25 = Bm25 { k1: 1.2, b: 0.5 };
const TYPICAL_PASSAGE_WORDS: f32 = 100.0;
const TYPICAL_STRETCH_WORDS: f32 = 500.0;
/// The number of messages in a stretch.
pub const STRETCH_MESSAGES: usize = 4;

// The weights of the parts of a score, relative to the whole conversation's.
const BEST_PASSAGE_WEIGHT: f32 = 1.25;
const BEST_STRETCH_WEIGHT: f32 = 1.25;
/// For the output of a failed tool call that has every primary term.
const FAILURE_WEIGHT: f32 = 0.4;
/// Replaces [`FAILURE_WEIGHT`] if the output has the query's words consecutively.
const FAILURE_PHRASE_WEIGHT: f32 = 5.0;
const HEADING_WEIGHT: f32 = 1.75;
const COMMIT_WEIGHT: f32 = 1.5;
const EDITED_FILE_WEIGHT: f32 = 1.0;
const CREATED_FILE_WEIGHT: f32 = 2.0;
/// Added to [`CREATED_FILE_WEIGHT`] for a term that is a name, such as `guard.go`.
const CREATED_NAME_WEIGHT: f32 = 4.0;
const PROXIMITY_WEIGHT: f32 = 2.0;
const SUBPHRASE_WEIGHT: f32 = 0.5;
const DATE_WEIGHT: f32 = 4.0;

/// A match in one of this many changed files, or commits, counts half.
const TYPICAL_FILE_COUNT: f32 = 30.0;
const TYPICAL_COMMIT_COUNT: f32 = 5.0;
/// The weight of any number of occurrences in tool input and output, relative to one in message text. Tool
/// text is most of the archive, and is mostly off topic.
const TOOL_MENTION_WEIGHT: f32 = 0.05;
/// Multiplies the weight of tool input and output in a stretch, which has many such passages.
const STRETCH_TOOL_FACTOR: f32 = 0.2;
/// A prompt with this many words was written by a program, or is a pasted file.
const MIN_GENERATED_PROMPT_WORDS: f32 = 4000.0;
/// Multiplies the weight of such a prompt, and of a template.
const BOILERPLATE_FACTOR: f32 = 0.2;
/// Multiplies the score of a passage that has every word as typed.
pub const EXACT_MATCH_FACTOR: f32 = 1.05;
/// Added if a query of one word or name is found as typed, so that this outranks every inflection.
pub const SINGLE_PHRASE_EXACT_BONUS: f32 = 1000.0;
/// The weight of a supplementary term, relative to an ordinary one.
const SUPPLEMENTARY_TERM_WEIGHT: f32 = 0.3;

/// Returns the score multiplier for a passage.
#[inline]
pub fn get_passage_weight(info: PassageInfo) -> f32 {
    let kind_weight = match info.kind() {
        Some(TextKind::Prompt | TextKind::Command) => 1.25,
        Some(TextKind::Reply | TextKind::Thinking | TextKind::Note) => 1.0,
        Some(TextKind::ToolInput | TextKind::ToolOutput) | None => 0.5,
    };
    kind_weight * get_boilerplate_factor(info)
}

#[inline]
fn get_boilerplate_factor(info: PassageInfo) -> f32 {
    let is_generated =
        info.kind() == Some(TextKind::Prompt) && info.word_count() as f32 >= MIN_GENERATED_PROMPT_WORDS;
    if is_generated || info.is_template() { BOILERPLATE_FACTOR } else { 1.0 }
}

/// The occurrences of a query term in one conversation.
#[derive(Clone, Copy, Default)]
pub struct Mentions {
    pub message_frequency: f32,
    pub in_tools: bool,
}

impl Mentions {
    /// Adds `frequency` occurrences in a passage.
    #[inline]
    pub fn add(&mut self, frequency: f32, info: PassageInfo) {
        if info.is_message() {
            self.message_frequency += frequency * get_boilerplate_factor(info);
        } else {
            self.in_tools = true;
        }
    }
}

/// The size of the archive.
pub struct CorpusStats {
    pub passage_count: f32,
    pub conversation_count: f32,
    pub message_word_count: f32,
}

impl CorpusStats {
    /// Returns a term's weight, which is higher the rarer it is. `mentions` has one entry per conversation,
    /// and `passage_count` is the number of passages that have the term.
    pub fn compute_term_weight(&self, role: TermRole, mentions: &[Mentions], passage_count: u32) -> f32 {
        let count = |predicate: fn(&&Mentions) -> bool| mentions.iter().filter(predicate).count() as f32;
        let in_messages = count(|entry| entry.message_frequency > 0.0);
        let only_in_tools = count(|entry| entry.message_frequency == 0.0 && entry.in_tools);
        let conversation_idf =
            compute_idf(in_messages + TOOL_MENTION_WEIGHT * only_in_tools, self.conversation_count);
        let passage_idf = compute_idf(passage_count as f32, self.passage_count);
        let role_weight = if role == TermRole::Supplementary { SUPPLEMENTARY_TERM_WEIGHT } else { 1.0 };
        role_weight * (conversation_idf / 2.0 + passage_idf / 4.0)
    }

    /// Returns the score of a date that `conversation_count` conversations match.
    pub fn compute_date_weight(&self, conversation_count: usize) -> f32 {
        DATE_WEIGHT * compute_idf(conversation_count as f32, self.conversation_count)
    }

    /// Returns the BM25 term frequency score of `mentions` in a conversation with `message_word_count` words.
    pub fn score_conversation(&self, mentions: Mentions, message_word_count: u32) -> f32 {
        let relative_length =
            message_word_count as f32 * self.conversation_count / self.message_word_count.max(1.0);
        let frequency = CONVERSATION.normalize_by_length(mentions.message_frequency, relative_length);
        CONVERSATION.saturate(frequency + TOOL_MENTION_WEIGHT * f32::from(mentions.in_tools))
    }
}

/// Sums the `term_weights` of `terms`.
pub fn sum_term_weights(term_weights: &[f32], terms: TermMask) -> f32 {
    (0..)
        .zip(term_weights)
        .filter(|(index, _)| terms & 1 << index != 0)
        .fold(0.0, |sum, (_, weight)| sum + weight)
}

/// Returns the weighted BM25 term frequency score of `frequency` occurrences in a passage.
#[inline]
fn weigh_in_passage(frequency: f32, info: PassageInfo) -> f32 {
    let relative_length = info.word_count() as f32 / TYPICAL_PASSAGE_WORDS;
    get_passage_weight(info) * PASSAGE.saturate(PASSAGE.normalize_by_length(frequency, relative_length))
}

/// Returns the score of `frequency` occurrences of a term in a passage.
#[inline]
pub fn score_passage(frequency: f32, info: PassageInfo) -> f32 {
    BEST_PASSAGE_WEIGHT * weigh_in_passage(frequency, info)
}

/// Returns the extra score for the output of a failed tool call that has every primary term, and whose own
/// score is `passage_score`.
pub fn score_failure(passage_score: f32, is_consecutive: bool) -> f32 {
    passage_score * if is_consecutive { FAILURE_PHRASE_WEIGHT } else { FAILURE_WEIGHT }
}

/// Returns what `frequency` occurrences of a term in a passage add to its frequency in a stretch.
pub fn weigh_in_stretch(frequency: f32, info: PassageInfo) -> f32 {
    weigh_in_passage(frequency, info) * if info.is_message() { 1.0 } else { STRETCH_TOOL_FACTOR }
}

/// Returns the score of a term's `frequency` in a stretch with `message_word_count` words.
#[inline]
pub fn score_stretch(frequency: f32, message_word_count: u32) -> f32 {
    let relative_length = message_word_count as f32 / TYPICAL_STRETCH_WORDS;
    BEST_STRETCH_WEIGHT * STRETCH.saturate(STRETCH.normalize_by_length(frequency, relative_length))
}

/// Returns the score of terms of total `weight` in a conversation's title or branch.
pub fn score_heading(weight: f32) -> f32 {
    HEADING_WEIGHT * weight
}

/// Returns the score of terms of total `weight` in the subjects of `commit_count` commits.
pub fn score_commits(weight: f32, commit_count: usize) -> f32 {
    COMMIT_WEIGHT * weight / (1.0 + commit_count as f32 / TYPICAL_COMMIT_COUNT)
}

/// Returns the score of terms of total `weight` in the path of one of `file_count` changed files.
/// `name_weight` is the part of `weight` that belongs to names.
pub fn score_file(weight: f32, name_weight: f32, is_created: bool, file_count: usize) -> f32 {
    let share = weight / (1.0 + file_count as f32 / TYPICAL_FILE_COUNT);
    if is_created {
        CREATED_FILE_WEIGHT * share + CREATED_NAME_WEIGHT * name_weight
    } else {
        EDITED_FILE_WEIGHT * share
    }
}

/// Scores two terms that are `gap_bytes` apart: 1 if adjacent, and 0.5 with about two words between them.
pub fn score_gap(gap_bytes: usize) -> f32 {
    1.0 / (1.0 + gap_bytes as f32 / 12.0)
}

/// Returns the score of two terms in a passage whose gap scores `gap_score`.
pub fn score_proximity(gap_score: f32, info: PassageInfo) -> f32 {
    PROXIMITY_WEIGHT * get_passage_weight(info) * gap_score
}

/// Returns the score of terms of total `weight` that a passage has in the same phrases as the query.
pub fn score_subphrases(weight: f32, info: PassageInfo) -> f32 {
    SUBPHRASE_WEIGHT * get_passage_weight(info) * weight
}

/// Returns the inverse document frequency of a term that is in `matching` of `total` documents.
fn compute_idf(matching: f32, total: f32) -> f32 {
    (1.0 + (total - matching + 0.5) / (matching + 0.5)).ln()
}
