//! Derives a title for an untitled conversation from the first text that describes its task.

use serde::{Deserialize, Serialize};

use super::shorten::{is_plain_text, shorten_line};
use crate::agents::conventions::find_accepted_plan;
use crate::model::entry::Part;
use crate::model::typed_input::strip_placeholders;
use crate::util::text::{hash_trimmed_text, strip_escapes, truncate_to_line};

const MAX_TITLE_CHARS: usize = 80;
const MAX_PREAMBLE_LINES: usize = 16;
const MIN_PROSE_WORDS: usize = 6;
/// A prompt made only of these words is an acknowledgment or a greeting, and describes no task.
const FILLER_WORDS: &str = "a again ahead all and anyway c b can carry claude continue cool do done exit fine go good \
    great hello hey hi it just k keep going let lets n next no nope now ok okay on one option please proceed \
    quit resume retry right s so sounds sure test thank thanks that the then there this try warmup y yeah yep yes you";
/// These filler words are still used as a title if there is no better candidate.
const GREETINGS: [&str; 4] = ["hello", "hey", "hi", "test"];
const GENERIC_HEADINGS: [&str; 7] =
    ["plan", "implementation plan", "context", "summary", "overview", "goal", "problem"];

/// The origin of a candidate title, least informative first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
enum Source {
    SubagentInstruction,
    ShellCommand,
    Reply,
    OneWord,
    Prompt,
}

/// Keeps the earliest of the most informative candidate titles.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TitleBuilder {
    best: Option<(Source, String)>,
    /// The text key of the prompt that gave `best`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_key: Option<i64>,
    /// The first different title that a later prompt gives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follow_up: Option<String>,
}

impl TitleBuilder {
    /// Considers the text of `part` as a title.
    pub fn add_part(&mut self, part: &Part) {
        match part {
            Part::Prompt(text) | Part::Queued(text) => self.add_prompt(text),
            Part::Reply { text, .. } => self.add_candidate(Source::Reply, text),
            Part::Command(text) if text.starts_with('!') => self.add_candidate(Source::ShellCommand, text),
            _ => {}
        }
    }

    /// Considers a subagent's `part`. Its instruction is the title if its parent's transcript is missing.
    pub fn add_subagent_part(&mut self, part: &Part) {
        if let Part::Note(text) = part
            && self.best.is_none()
            && classify_prompt(text) == Some(Source::Prompt)
        {
            self.add_candidate(Source::SubagentInstruction, text);
        }
    }

    /// Considers the prompt `text` as a title, unless it has only filler words.
    pub fn add_prompt(&mut self, text: &str) {
        if self.follow_up.is_some() {
            return;
        }
        let prompt = strip_escapes(text);
        let text =
            strip_placeholders(find_accepted_plan(&prompt).and_then(find_plan_heading).unwrap_or(&prompt));
        match classify_prompt(&text) {
            Some(Source::Prompt) => {
                self.add_prompt_title(format_title(&text), Some(hash_trimmed_text(&prompt)))
            }
            Some(source) => self.add_candidate(source, &text),
            None => {}
        }
    }

    /// Considers the candidates of `later`, which covers later entries.
    pub fn merge(mut self, later: Self) -> Self {
        match later.best {
            Some((Source::Prompt, title)) => self.add_prompt_title(title, later.prompt_key),
            Some((source, text)) => self.add_candidate(source, &text),
            None => {}
        }
        if let Some(title) = later.follow_up {
            self.add_prompt_title(title, None);
        }
        self
    }

    pub fn get_title(&self) -> Option<&str> {
        Some(&self.best.as_ref()?.1)
    }

    /// Returns the title if it comes from a prompt or an instruction that describes a task.
    pub fn get_prompt_title(&self) -> Option<&str> {
        if let Some((Source::Prompt | Source::SubagentInstruction, title)) = &self.best {
            Some(title)
        } else {
            None
        }
    }

    fn add_prompt_title(&mut self, title: String, prompt_key: Option<i64>) {
        match &self.best {
            Some((Source::Prompt, first)) => {
                if *first != title && self.follow_up.is_none() {
                    self.follow_up = Some(title);
                }
            }
            _ => (self.best, self.prompt_key) = (Some((Source::Prompt, title)), prompt_key),
        }
    }

    /// Keeps `text` if it is not blank and `source` outranks the current candidate's.
    fn add_candidate(&mut self, source: Source, text: &str) {
        if self.best.as_ref().is_none_or(|(best, _)| *best < source) {
            let title = format_title(text);
            if !title.is_empty() {
                self.best = Some((source, title));
            }
        }
    }
}

/// Returns how informative the prompt `text` is, or `None` if it has only filler words.
fn classify_prompt(text: &str) -> Option<Source> {
    let is_informative = |word: &str| {
        word.contains(char::is_alphabetic)
            && !FILLER_WORDS.split(' ').any(|filler| filler.eq_ignore_ascii_case(word))
    };
    let iter_words = || text.split(|c: char| !c.is_alphanumeric());
    if iter_words().any(is_informative) {
        let is_one_word = text.trim().bytes().all(|byte| byte.is_ascii_alphabetic());
        Some(if is_one_word { Source::OneWord } else { Source::Prompt })
    } else {
        iter_words().any(|word| GREETINGS.contains(&&*word.to_lowercase())).then_some(Source::OneWord)
    }
}

/// Formats the start of `text` as one line. Shortens its paths and URLs if it does not fit.
fn format_title(text: &str) -> String {
    let text = text.trim_start().trim_start_matches(['#', '\n', ' ']);
    let title = truncate_to_line(text, MAX_TITLE_CHARS);
    if !title.ends_with('…') {
        return title;
    }
    shorten_line(skip_preamble(text), MAX_TITLE_CHARS)
}

/// If `text` starts with markup or a pasted header, returns it from its first line of prose.
fn skip_preamble(text: &str) -> &str {
    let words: Vec<&str> =
        text.lines().next().unwrap_or("").split_whitespace().take(MIN_PROSE_WORDS).collect();
    let has_preamble = match words[..] {
        [first, ..] if first.starts_with("---") => true,
        [tag] => tag.starts_with('<') && tag.ends_with('>'),
        [label, value, ..] => {
            words.len() < MIN_PROSE_WORDS
                && label.ends_with(':')
                && (value.starts_with('/') || !is_plain_text(value))
        }
        [] => false,
    };
    let is_prose = |line: &&str| {
        let words: Vec<&str> = line.split_whitespace().take(MIN_PROSE_WORDS).collect();
        words.len() == MIN_PROSE_WORDS && words.iter().all(|word| !word.contains('/') && is_plain_text(word))
    };
    let prose = text.lines().take(MAX_PREAMBLE_LINES).find(is_prose).filter(|_| has_preamble);
    prose.and_then(|line| text.substr_range(line)).map_or(text, |range| &text[range.start..])
}

/// Returns the first line of `plan` that is not a generic heading such as "Plan".
fn find_plan_heading(plan: &str) -> Option<&str> {
    let lines = plan.lines().map(|line| line.trim_start_matches('#').trim());
    let mut lines = lines.map(|line| line.strip_prefix("Plan:").unwrap_or(line).trim());
    lines
        .find(|line| line.contains(char::is_alphabetic) && !GENERIC_HEADINGS.contains(&&*line.to_lowercase()))
}
