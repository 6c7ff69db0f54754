//! The state of the list view: the search box, its results, and the preview of the selected row.

use crate::index::selector::Target;
use tui_input::Input;

use super::fetch::{Item, Listing, Preview, Request, RowCount};
use super::typed::ParsedInput;

#[derive(Default)]
pub struct Picker {
    pub input: Input,
    pub parsed_input: ParsedInput,
    pub listing: Listing,
    pub selected_index: usize,
    /// The index of the first row on screen.
    pub top_index: usize,
    pub is_zoomed: bool,
    /// How far the preview is scrolled.
    pub preview_top: usize,
    pub preview: Option<Preview>,
    /// The search text that `listing` was loaded for.
    listed_text: Option<String>,
    /// A search text, and the number of rows that it has in all.
    pub counted: Option<(String, RowCount)>,
    /// The search text and row count of the last list request.
    requested_listing: Option<(String, usize)>,
    requested_preview: Option<(Target, usize)>,
}

impl Picker {
    pub fn selected_item(&self) -> Option<&Item> {
        self.listing.items.get(self.selected_index)
    }

    /// Whether the rows on screen were loaded for an earlier search text.
    pub fn is_stale(&self) -> bool {
        self.listed_text.as_deref() != Some(self.input.value())
    }

    /// Returns the number of rows in all, or `None` while they are being counted.
    pub fn get_row_count(&self) -> Option<RowCount> {
        let loaded_count = self.listing.items.len();
        if !self.listing.has_more {
            return Some(RowCount::Exact(loaded_count));
        }
        Some(match self.counted.as_ref().filter(|(text, _)| self.listed_text.as_ref() == Some(text))?.1 {
            RowCount::Exact(count) => RowCount::Exact(count.max(loaded_count)),
            RowCount::AtLeast(count) => RowCount::AtLeast(count.max(loaded_count)),
        })
    }

    /// Moves the selection down by `rows`, or up if it is negative.
    pub fn move_by(&mut self, rows: isize) {
        self.selected_index =
            self.selected_index.saturating_add_signed(rows).min(self.listing.items.len().saturating_sub(1));
        self.preview_top = 0;
    }

    /// Shows `listing`, loaded for the search `text`, and keeps the selection if the text is unchanged. A
    /// late listing for an earlier text is shown too, since it is newer than the one on screen.
    pub fn set_listing(&mut self, text: String, listing: Listing) {
        self.selected_index = match self.selected_item() {
            Some(selected) if self.selected_index > 0 && self.listed_text.as_ref() == Some(&text) => {
                listing.items.iter().position(|item| item.target == selected.target).unwrap_or(0)
            }
            _ => 0,
        };
        self.preview_top = 0;
        self.listing = listing;
        self.listed_text = Some(text);
    }

    /// Scrolls so that the selected row is among the `height` rows on screen.
    pub fn scroll_to_selection(&mut self, height: usize) {
        self.top_index = self
            .top_index
            .clamp((self.selected_index + 1).saturating_sub(height.max(1)), self.selected_index);
    }

    /// Returns a request for `height` rows if the search text has changed, or for more rows if the last one
    /// is near.
    pub fn next_listing_request(&mut self, height: usize, now: f64) -> Option<Request> {
        let text = self.input.value();
        let row_count = match &self.requested_listing {
            Some((requested_text, row_count)) if requested_text == text => {
                let count = self.listing.items.len();
                let is_loaded = !self.is_stale() && self.listing.requested_rows == *row_count;
                let is_near_end = self.top_index + height > count || self.selected_index + 2 >= count;
                if !(is_loaded && self.listing.has_more && is_near_end) {
                    return None;
                }
                row_count * 2
            }
            _ => {
                self.parsed_input = ParsedInput::parse(text, now);
                height + 3
            }
        };
        self.requested_listing = Some((text.into(), row_count));
        Some(Request::List { text: text.into(), input: self.parsed_input.clone(), rows: row_count })
    }

    /// Returns a request for the selected row's preview at `width`, unless it was already requested.
    pub fn next_preview_request(&mut self, width: usize) -> Option<Request> {
        let requested = (self.selected_item()?.target.clone(), width);
        let is_new = self.requested_preview.replace(requested.clone()).as_ref() != Some(&requested);
        is_new.then_some(Request::Preview { target: requested.0, width })
    }
}
