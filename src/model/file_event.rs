//! The reads and changes of files that a transcript records, in agent-independent form.

use super::entry::Entry;
use crate::util::file_text::normalize_text;
use crate::util::text::split_lines;

/// An entry with its file events. Only the index and a file's history need the events.
pub struct EntryWithFiles {
    pub entry: Entry,
    pub events: Vec<FileEvent>,
    /// The id of a tool call, and what its result text implies.
    pub result_hint: Option<(String, ResultHint)>,
}

/// What the text of a tool result with no structured details implies about the requested change.
#[derive(Clone, Copy, Debug)]
pub enum ResultHint {
    /// The file did not exist before.
    Created,
    /// The user modified the change before it was applied.
    UserModified,
}

#[derive(Clone, Debug)]
pub struct FileEvent {
    /// The id of the tool call, if there was one. With the path, it is unique in a conversation.
    pub id: String,
    /// Absolute, or relative to the directory that the conversation started in.
    pub path: String,
    pub ts: Option<f64>,
    /// Taken from a call and not from its result. It counts only if the call succeeds.
    pub is_request: bool,
    pub action: FileAction,
}

/// All text is [normalized](normalize_text), except that of a verbatim write.
#[derive(Clone, Debug)]
pub enum FileAction {
    /// The whole file was read.
    Read(String),
    /// The name of the agent's exact copy of the file, or `None` if the file did not exist.
    Backup(Option<String>),
    Write {
        before: PreviousContent,
        text: String,
        /// Whether `text`, in UTF-8, is exactly what was written to disk.
        is_verbatim: bool,
    },
    /// The file keeps its line endings and its encoding.
    Edit { before: PreviousContent, patch: Patch },
    /// The file was deleted. Has its last content, if that was recorded.
    Delete(PreviousContent),
}

/// A file's content before a change.
#[derive(Clone, Debug, Default)]
pub enum PreviousContent<T = String> {
    #[default]
    Unknown,
    Absent,
    Text(T),
}

#[derive(Clone, Debug, Default)]
pub struct Patch {
    /// Empty if the record does not include the change's text.
    pub replacements: Vec<Replacement>,
    /// The result as the agent recorded it, against which a replay is checked.
    pub hunks: Vec<Hunk>,
}

#[derive(Clone, Debug)]
pub struct Replacement {
    pub old: String,
    pub new: String,
    /// If false, `old` must occur exactly once.
    pub replace_all: bool,
    /// If `new` is empty, a newline after `old` is removed too.
    pub removes_trailing_newline: bool,
}

/// Lines of the new text. Agents record them for display, so their indentation is not to be trusted.
#[derive(Clone, Debug)]
pub struct Hunk {
    /// The first line's number, from 1.
    pub start: usize,
    pub lines: Vec<String>,
}

impl Patch {
    /// Returns the patched `text`, or `None` if the patch does not match it.
    pub fn apply(&self, text: &str) -> Option<String> {
        self.apply_replacements(text).filter(|patched| self.hunks.iter().all(|hunk| hunk.matches(patched)))
    }

    /// Like [`Self::apply`], but does not check the result against the hunks.
    pub fn apply_replacements(&self, text: &str) -> Option<String> {
        let (first, rest) = self.replacements.split_first()?;
        rest.iter().try_fold(first.apply(text)?, |patched, replacement| replacement.apply(&patched))
    }

    /// Whether the new text can be converted to the old text's encoding and line endings unambiguously.
    pub fn preserves_encoding(&self) -> bool {
        !self
            .replacements
            .iter()
            .any(|replacement| ["\r", "\u{feff}", "\u{fffd}"].iter().any(|c| replacement.new.contains(c)))
    }
}

impl Replacement {
    fn apply(&self, text: &str) -> Option<String> {
        let (mut old, new) = (normalize_text(&self.old), normalize_text(&self.new));
        if old.is_empty() {
            return if text.trim().is_empty() { Some(new.into()) } else { None };
        }
        let find_matches = |old: &str| Vec::from_iter(memchr::memmem::find_iter(text.as_bytes(), old));
        let mut starts = find_matches(&old);
        if starts.is_empty() || starts.len() > 1 && !self.replace_all {
            return None;
        }
        if self.removes_trailing_newline
            && new.is_empty()
            && !old.ends_with('\n')
            && let line_starts = find_matches(&format!("{old}\n"))
            && !line_starts.is_empty()
        {
            old.to_mut().push('\n');
            starts = line_starts;
        }
        let mut patched = String::with_capacity(text.len() + new.len());
        let mut copied_until = 0;
        for start in starts {
            patched.extend([&text[copied_until..start], &new]);
            copied_until = start + old.len();
        }
        Some(patched + &text[copied_until..])
    }
}

impl Hunk {
    /// Whether `text` has these lines at line `start`, ignoring surrounding whitespace.
    fn matches(&self, text: &str) -> bool {
        let mut lines = split_lines(text).skip(self.start.saturating_sub(1));
        self.lines
            .iter()
            .all(|line| lines.next().is_some_and(|actual| actual.trim() == normalize_text(line).trim()))
    }
}
