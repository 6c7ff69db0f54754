//! Key bindings, and the lists of them that `?` shows.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Moves down by this many rows, or up if negative.
    MoveRows(isize),
    /// Moves down by this many pages, or up if negative.
    MovePages(isize),
    Start,
    End,
    /// Opens a conversation, or toggles a fold.
    Open,
    Back,
    Resume,
    CopyId,
    Help,
    Suspend,
    Quit,
    ZoomPreview,
    /// Scrolls the preview down by this many rows, or up if negative.
    ScrollPreview(isize),
    ToggleProjectFilter,
    OpenDiff,
    NextPrompt {
        is_forward: bool,
    },
    NextFold {
        is_forward: bool,
    },
    NextMatch {
        is_forward: bool,
    },
    ToggleAllFolds,
    ToggleMessagesOnly,
    OpenSubagent,
    Find,
}

/// Returns the action of `key` if it is one that types no text, and so works in every view.
pub fn map_global_key(key: KeyEvent) -> Option<Action> {
    let has_control = key.modifiers == KeyModifiers::CONTROL;
    Some(match key.code {
        KeyCode::Up => Action::MoveRows(-1),
        KeyCode::Down => Action::MoveRows(1),
        KeyCode::PageUp => Action::MovePages(-1),
        KeyCode::PageDown => Action::MovePages(1),
        KeyCode::Enter => Action::Open,
        KeyCode::Esc => Action::Back,
        KeyCode::F(1) => Action::Help,
        KeyCode::Char('p' | 'k') if has_control => Action::MoveRows(-1),
        KeyCode::Char('n' | 'j') if has_control => Action::MoveRows(1),
        KeyCode::Char('r') if has_control => Action::Resume,
        KeyCode::Char('y') if has_control => Action::CopyId,
        KeyCode::Char('z') if has_control => Action::Suspend,
        KeyCode::Char('c') if has_control => Action::Quit,
        _ => return None,
    })
}

/// Returns the action of `key` in the list view, or `None` if it edits the search box. `?` opens help unless
/// `input_text` has an open quote or is a question of several words.
pub fn map_list_key(key: KeyEvent, input_text: &str) -> Option<Action> {
    let is_in_quotes = input_text.matches('"').count() % 2 == 1;
    let ends_question = input_text.trim().contains(' ')
        && !input_text.ends_with([' ', '?'])
        && !input_text.contains(['=', '~']);
    match key.code {
        KeyCode::Tab => Some(Action::ZoomPreview),
        KeyCode::Up if key.modifiers == KeyModifiers::SHIFT => Some(Action::ScrollPreview(-1)),
        KeyCode::Down if key.modifiers == KeyModifiers::SHIFT => Some(Action::ScrollPreview(1)),
        KeyCode::Char('t') if key.modifiers == KeyModifiers::CONTROL => Some(Action::ToggleProjectFilter),
        KeyCode::Char('o') if key.modifiers == KeyModifiers::CONTROL => Some(Action::OpenDiff),
        KeyCode::Char('?') if !is_in_quotes && !ends_question => Some(Action::Help),
        _ => map_global_key(key),
    }
}

/// Returns the action of `key` in the conversation view.
pub fn map_conversation_key(key: KeyEvent) -> Option<Action> {
    Some(match key.code {
        _ if key.modifiers.contains(KeyModifiers::CONTROL) => return map_global_key(key),
        KeyCode::Char('k') => Action::MoveRows(-1),
        KeyCode::Char('j') => Action::MoveRows(1),
        KeyCode::Char('b') => Action::MovePages(-1),
        KeyCode::Char(' ') => Action::MovePages(1),
        KeyCode::Char('g') | KeyCode::Home => Action::Start,
        KeyCode::Char('G') | KeyCode::End => Action::End,
        KeyCode::Char(bracket @ ('[' | ']')) => Action::NextPrompt { is_forward: bracket == ']' },
        KeyCode::Tab | KeyCode::BackTab => Action::NextFold { is_forward: key.code == KeyCode::Tab },
        KeyCode::Char(letter @ ('n' | 'N')) => Action::NextMatch { is_forward: letter == 'n' },
        KeyCode::Char('o') => Action::ToggleAllFolds,
        KeyCode::Char('t') => Action::ToggleMessagesOnly,
        KeyCode::Char('s') => Action::OpenSubagent,
        KeyCode::Char('d') => Action::OpenDiff,
        KeyCode::Char('/') => Action::Find,
        KeyCode::Char('r') => Action::Resume,
        KeyCode::Char('y') => Action::CopyId,
        KeyCode::Char('?') => Action::Help,
        KeyCode::Char('q') | KeyCode::Left => Action::Back,
        _ => return map_global_key(key),
    })
}

/// Pairs of keys and their descriptions.
pub type Legend = [(&'static str, &'static str)];

pub const LIST_LEGEND: &Legend = &[
    ("words", "Search titles and messages: flaky login test"),
    ("\"…\"", "Search for an exact phrase"),
    ("!word", "Not in the title, project or agent"),
    ("filters", "Filter the sessions: project=shop created>7d"),
    ("Ctrl-T", "This directory's project (.), or all"),
    ("↑ ↓", "Choose a conversation (Ctrl-K, Ctrl-J, wheel)"),
    ("PgUp PgDn", "A page at a time"),
    ("Enter", "Open it at the best match"),
    ("Tab", "Toggle the full-screen preview"),
    ("Shift-↑ ↓", "Scroll the preview"),
    ("Ctrl-O", "Open the diff of its changes"),
    ("Ctrl-R", "Resume it"),
    ("Ctrl-Y", "Copy its id"),
    ("Ctrl-W", "Delete a word"),
    ("Ctrl-U", "Clear the search box"),
    ("Esc Ctrl-C", "Quit"),
];

pub const CONVERSATION_LEGEND: &Legend = &[
    ("↑ ↓ k j", "Move by a line"),
    ("b Space", "By a page (also PgUp, PgDn)"),
    ("g G", "To the start, or the end"),
    ("[ ]", "To the previous or next prompt, or file"),
    ("Tab", "To the next fold (Shift-Tab goes back)"),
    ("Enter", "Open or close this fold"),
    ("o", "Open or close every fold"),
    ("t", "Show only messages, or all steps"),
    ("s", "Read the subagent that this call started"),
    ("d", "Open the diff of its changes"),
    ("/", "Find, inside folds too"),
    ("n N", "To the next or previous match"),
    ("r", "Resume the conversation"),
    ("y", "Copy its id"),
    ("Esc q", "Go back"),
    ("Ctrl-C", "Quit"),
];

#[cfg(test)]
mod tests {
    #[test]
    fn question_mark_opens_help_unless_it_is_part_of_the_query() {
        let opens_help =
            |input_text| super::map_list_key(super::KeyCode::Char('?').into(), input_text).is_some();
        assert_eq!(
            ["", "flaky", "what broke", "what broke?", "\"a"].map(opens_help),
            [true, true, false, true, false]
        );
    }
}
