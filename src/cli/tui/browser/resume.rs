//! Resuming from the browser: the check, its refusal, and the prompt for a missing directory.

use std::path::Path;

use crossterm::event::Event;
use tui_input::Input;

use super::{Browser, Effect, edit_input};
use crate::cli::tui::fetch::{Refusal, Request, Selection};
use crate::cli::tui::keys::Action;
use crate::cli::tui::styled::{BOLD, ERROR, StyledText};
use crate::index::selector::Target;
use crate::output::terminal::sanitize_line;

/// Asks for the directory in which to resume `target`.
pub struct DirectoryPrompt {
    target: Target,
    pub reason: StyledText,
    pub input: Input,
}

impl Browser {
    /// Requests a check that `selection` can be resumed. The browser stays open until it passes, so a refusal does
    /// not lose the user's position.
    pub(super) fn request_resume(&mut self, selection: Selection) {
        self.notice = Some(StyledText::new("Resuming…", BOLD));
        self.resuming = Some(selection.clone());
        self.effects.push(Effect::Fetch(Request::CheckResume {
            selection,
            is_fresh: self.environment.is_fresh_start,
        }));
    }

    /// Shows why `target` cannot be resumed, and asks for another directory if that would help.
    pub(super) fn show_refusal(&mut self, target: Target, refusal: Refusal) {
        self.resuming = None;
        self.notice = None;
        let reason = StyledText::new(&format!("Cannot resume: {}", refusal.reason), ERROR);
        let typed_input = self.directory_prompt.take().map(|prompt| prompt.input);
        if refusal.needs_directory {
            let default_input =
                || sanitize_line(&self.environment.current_directory.to_string_lossy()).as_ref().into();
            self.directory_prompt =
                Some(DirectoryPrompt { target, reason, input: typed_input.unwrap_or_else(default_input) });
        } else {
            self.notice = Some(reason);
        }
    }

    /// Applies `event`, whose `action` is given, to the open directory prompt.
    pub(super) fn edit_directory_prompt(&mut self, event: &Event, action: Option<Action>) {
        let Some(prompt) = &mut self.directory_prompt else { return };
        self.resuming = None;
        match action {
            Some(Action::Back) => self.directory_prompt = None,
            Some(Action::Open | Action::Resume) if !prompt.input.value().is_empty() => {
                let typed_path = Path::new(prompt.input.value());
                let directory = match typed_path.strip_prefix("~") {
                    Ok(relative_path) => self.environment.home_directory.join(relative_path),
                    Err(_) => typed_path.into(),
                };
                let target = prompt.target.clone();
                self.request_resume(Selection { target, directory: Some(directory) });
            }
            _ => edit_input(&mut prompt.input, event),
        }
    }
}
