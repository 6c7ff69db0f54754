//! The browser's state, and how input events and responses change it.

mod resume;

use std::path::PathBuf;
use std::sync::{Arc, Weak};

use crate::output::terminal::sanitize_line;
use crate::util::text::take_chars;
use crossterm::event::{Event, KeyEventKind, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::{Position, Rect};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

pub use self::resume::DirectoryPrompt;
use super::fetch::{Request, Response, Selection};
use super::keys::{self, Action};
use super::picker::Picker;
use super::styled::{BOLD, StyledText};
use super::typed::toggle_project_filter;
use super::view::{self, Areas};
use super::viewer::Viewer;

/// Pasted text is truncated so that an input box has at most this many characters.
const MAX_INPUT_CHARS: usize = 2000;
/// How many rows of text one step of the mouse wheel scrolls.
const WHEEL_ROWS: isize = 3;

/// The facts about its environment that the browser needs.
#[derive(Clone, Default)]
pub struct Environment {
    pub now: f64,
    pub has_color: bool,
    pub is_in_tmux: bool,
    pub current_directory: PathBuf,
    pub home_directory: PathBuf,
    /// The values of `resume --in` and `resume --fresh`.
    pub resume_directory: Option<PathBuf>,
    pub is_fresh_start: bool,
}

/// A side effect that the browser requests from the event loop.
#[derive(Debug)]
pub enum Effect {
    Fetch(Request),
    Copy(String),
    Suspend,
    /// Closes the browser, with the conversation to resume, if any.
    Exit(Option<Selection>),
}

#[derive(Default)]
pub struct Browser {
    pub environment: Environment,
    pub picker: Picker,
    /// The open conversation, followed by the subagents that were opened from it.
    pub viewers: Vec<Viewer>,
    pub shows_help: bool,
    /// Shown instead of the key hints until the next key press.
    pub notice: Option<StyledText>,
    pub directory_prompt: Option<DirectoryPrompt>,
    /// Input that arrived before the rows that it applies to.
    queued_input: Vec<(Event, Option<Action>)>,
    resuming: Option<Selection>,
    area: Rect,
    is_busy: bool,
    effects: Vec<Effect>,
}

impl Browser {
    /// Creates a browser with `text` in its search box.
    pub fn new(text: &str, environment: Environment) -> Self {
        let mut picker = Picker::default();
        edit_input(&mut picker.input, &Event::Paste(text.into()));
        Self { environment, picker, ..Self::default() }
    }

    /// Lays out the browser in `area`, requests missing data, and continues any running find. Call it before
    /// each frame.
    pub fn update(&mut self, area: Rect) {
        self.area = area;
        let areas = self.compute_layout();
        let picker = &mut self.picker;
        picker.scroll_to_selection(areas.list.height.into());
        picker.preview_top = picker.preview_top.min(view::compute_max_preview_scroll(picker, areas.preview));
        let listing = picker.next_listing_request(areas.list.height.into(), self.environment.now);
        let preview = picker.next_preview_request(areas.preview.width.into());
        for request in [listing, preview].into_iter().flatten() {
            self.effects.push(Effect::Fetch(request));
        }
        self.is_busy = false;
        if let Some(viewer) = self.viewers.last_mut() {
            viewer.page.width = areas.page_width;
            self.is_busy = viewer.advance_find();
        }
    }

    /// Whether to call [`Self::update`] again without waiting for a message.
    pub fn is_busy(&self) -> bool {
        self.is_busy
    }

    /// Returns and clears the side effects that the event loop has yet to perform.
    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// Applies a `response` from the fetch thread, and replays any input that was queued for it.
    pub fn handle_response(&mut self, response: Response) {
        match response {
            Response::List { text, listing } => {
                self.picker.set_listing(text, listing);
                if !self.picker.is_stale() {
                    for (event, _) in std::mem::take(&mut self.queued_input) {
                        self.handle_input(event);
                    }
                }
            }
            Response::Count { text, count } => self.picker.counted = Some((text, count)),
            Response::Preview(preview) => self.picker.preview = Some(preview),
            Response::Steps { subscription, blocks, is_last } => {
                let is_requester =
                    |viewer: &&mut Viewer| Weak::ptr_eq(&Arc::downgrade(&viewer.subscription), &subscription);
                if let Some(viewer) = self.viewers.iter_mut().find(is_requester) {
                    viewer.append_blocks(blocks, is_last);
                }
            }
            Response::ResumeChecked { selection, .. } if self.resuming.as_ref() != Some(&selection) => {}
            Response::ResumeChecked { selection, refusal: None } => {
                self.effects.push(Effect::Exit(Some(selection)))
            }
            Response::ResumeChecked { selection, refusal: Some(refusal) } => {
                self.show_refusal(selection.target, refusal)
            }
        }
    }

    /// Scrolls what is under the pointer, or selects the row that was clicked.
    fn handle_mouse(&mut self, mouse: MouseEvent) {
        if self.shows_help || self.directory_prompt.is_some() || self.resuming.is_some() {
            return;
        }
        let (areas, pointer) = (self.compute_layout(), Position::new(mouse.column, mouse.row));
        let is_list_view = self.viewers.is_empty();
        let direction = match mouse.kind {
            MouseEventKind::ScrollUp => -1,
            MouseEventKind::ScrollDown => 1,
            MouseEventKind::Down(MouseButton::Left) if is_list_view && areas.list.contains(pointer) => {
                let index = self.picker.top_index + usize::from(pointer.y - areas.list.y);
                return self.picker.move_by(index as isize - self.picker.selected_index as isize);
            }
            _ => return,
        };
        self.apply_action(if !is_list_view {
            Action::MoveRows(direction * WHEEL_ROWS)
        } else if areas.preview.contains(pointer) {
            Action::ScrollPreview(direction * WHEEL_ROWS)
        } else {
            Action::MoveRows(direction)
        });
    }

    /// Handles a key press, a paste or the mouse. Ignores any other `event`.
    pub fn handle_input(&mut self, event: Event) {
        if let Event::Mouse(mouse) = event {
            return self.handle_mouse(mouse);
        }
        let key = event.as_key_event().filter(|key| key.kind != KeyEventKind::Release);
        if key.is_none() && !event.is_paste() {
            return;
        }
        let action = key.and_then(|key| match self.viewers.last() {
            _ if self.directory_prompt.is_some() => keys::map_global_key(key),
            None => keys::map_list_key(key, self.picker.input.value()),
            Some(viewer) if viewer.find_input.is_some() => keys::map_global_key(key),
            Some(_) => keys::map_conversation_key(key),
        });
        self.notice = None;
        match action {
            Some(Action::Quit) => self.effects.push(Effect::Exit(None)),
            Some(Action::Suspend) => self.effects.push(Effect::Suspend),
            _ if self.directory_prompt.is_some() => self.edit_directory_prompt(&event, action),
            Some(Action::Back) if self.resuming.take().is_some() => {}
            _ if self.shows_help => self.shows_help = false,
            _ if self.should_queue(action) => self.queued_input.push((event, action)),
            _ => {
                self.queued_input.clear();
                self.resuming = None;
                match action {
                    Some(action) => self.apply_action(action),
                    None => self.edit_active_input(&event),
                }
            }
        }
    }

    /// Whether `action` must wait for the pending search, so that a fast typist's Enter applies to the new
    /// rows and not to the stale ones on screen.
    fn should_queue(&self, action: Option<Action>) -> bool {
        if !self.viewers.is_empty() || !self.picker.is_stale() {
            return false;
        }
        let follows_open = self
            .queued_input
            .iter()
            .any(|(_, action)| matches!(action, Some(Action::Open | Action::OpenDiff)));
        match action {
            Some(
                Action::MoveRows(_)
                | Action::MovePages(_)
                | Action::Open
                | Action::OpenDiff
                | Action::Resume
                | Action::CopyId,
            ) => true,
            Some(Action::Back) => false,
            _ => follows_open,
        }
    }

    /// Applies `event` to the find box if a conversation is open, and otherwise to the search box.
    fn edit_active_input(&mut self, event: &Event) {
        let Some(viewer) = self.viewers.last_mut() else { return edit_input(&mut self.picker.input, event) };
        if let Some(find_input) = &mut viewer.find_input {
            edit_input(find_input, event);
            viewer.restart_find();
        }
    }

    /// Performs `action` on the open conversation, or on the list if none is open.
    fn apply_action(&mut self, action: Action) {
        let areas = self.compute_layout();
        let picker = &mut self.picker;
        let item = self.viewers.last().map(|viewer| &viewer.item).or(picker.selected_item()).cloned();
        match (action, self.viewers.last_mut(), item) {
            (Action::Help, ..) => self.shows_help = true,
            (Action::Resume, _, Some(item)) => {
                let directory = self.environment.resume_directory.clone();
                self.request_resume(Selection { target: item.target, directory });
            }
            (Action::OpenDiff, Some(viewer), _) if viewer.is_diff => {
                self.viewers.pop();
            }
            (Action::OpenDiff, _, Some(item)) => self.open_viewer(Viewer::new_diff(item)),
            (Action::CopyId, _, Some(item)) => self.copy_id(&item.id),
            (Action::Back, Some(viewer), _) if viewer.find_input.is_some() => {
                viewer.find_input = None;
                viewer.restart_find();
            }
            (Action::Open, Some(viewer), _) if viewer.find_input.is_some() => viewer.find_input = None,
            (Action::Back, Some(_), _) => {
                self.viewers.pop();
            }
            (Action::OpenSubagent, Some(viewer), Some(item)) => {
                if let Some(id) = viewer.page.current_block().and_then(|block| block.subagent.clone()) {
                    self.open_viewer(Viewer::new(item, Some(id)));
                }
            }
            (_, Some(viewer), _) => viewer.apply_action(action, areas.page.height.into()),
            (Action::Back, None, _) if picker.is_zoomed => picker.is_zoomed = false,
            (Action::Back, None, _) => self.effects.push(Effect::Exit(None)),
            (Action::ZoomPreview, ..) => {
                picker.is_zoomed = !picker.is_zoomed;
                picker.preview_top = 0;
            }
            (Action::ToggleProjectFilter, ..) => {
                picker.input = toggle_project_filter(picker.input.value()).into()
            }
            (Action::ScrollPreview(rows), ..) => {
                picker.preview_top = picker.preview_top.saturating_add_signed(rows)
            }
            (Action::MoveRows(rows), ..) => picker.move_by(rows),
            (Action::MovePages(pages), ..) if picker.is_zoomed => {
                picker.preview_top =
                    picker.preview_top.saturating_add_signed(pages * areas.preview.height as isize);
            }
            (Action::MovePages(pages), ..) => picker.move_by(pages * areas.list.height as isize),
            (Action::Open, None, Some(item)) => {
                // Open the parent first, so that going back from a hit in a subagent leads to it.
                self.open_viewer(Viewer::new(item.clone(), None));
                if let Some(id) = item.hits.first().and_then(|best| best.agent_id.clone()) {
                    self.open_viewer(Viewer::new(item, Some(id)));
                }
            }
            _ => {}
        }
    }

    /// Shows `viewer`, and requests its blocks.
    fn open_viewer(&mut self, mut viewer: Viewer) {
        viewer.page.width = self.compute_layout().page_width;
        self.effects.push(Effect::Fetch(viewer.build_request()));
        self.viewers.push(viewer);
    }

    /// Copies `id` to the clipboard. A terminal does not confirm a copy, so the notice shows the whole ID.
    fn copy_id(&mut self, id: &str) {
        let id = sanitize_line(id);
        let caveat = if self.environment.is_in_tmux { " (if tmux has set-clipboard on)" } else { "" };
        self.notice = Some(StyledText::new(&format!("Copied {id} by OSC 52{caveat}"), BOLD));
        self.effects.push(Effect::Copy(id.into()));
    }

    pub fn compute_layout(&self) -> Areas {
        Areas::new(self.area, self.picker.is_zoomed)
    }
}

/// Applies a key or paste `event` to `input`. A paste is inserted as one line, so its newlines do not act as
/// Enter.
fn edit_input(input: &mut Input, event: &Event) {
    let Event::Paste(pasted) = event else {
        input.handle_event(event);
        return;
    };
    let available_chars = MAX_INPUT_CHARS.saturating_sub(input.value().chars().count());
    let pasted = sanitize_line(take_chars(pasted, available_chars));
    let cursor = input.cursor();
    let before = take_chars(input.value(), cursor);
    let text = [before, &pasted, &input.value()[before.len()..]].concat();
    *input = Input::new(text).with_cursor(cursor + pasted.chars().count());
}
