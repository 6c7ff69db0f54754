//! Serves the browser's requests from the archive, on a background thread.

mod diff;
mod listing;
mod preview;
mod resume;
mod steps;

use std::collections::VecDeque;
use std::mem::discriminant;
use std::sync::Weak;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use crate::archive::Archive;
use crate::error::ArchiveError;
use crate::index::selector::Target;

use self::listing::ListingLoader;
pub use self::listing::{Item, Listing, RowCount};
pub use self::preview::{Preview, PreviewMessage};
pub use self::resume::{Refusal, Selection};
use super::Message;
use super::page::Block;
use super::styled::{ERROR, StyledText};
use super::typed::ParsedInput;

/// How long no request must arrive before a list's rows are counted. Counting a search would delay the next key's
/// results, so it waits for a pause in typing.
const FILTER_COUNT_DELAY: Duration = Duration::from_millis(20);
const SEARCH_COUNT_DELAY: Duration = Duration::from_millis(300);

/// Work for the fetch thread. Steps are streamed only while their `subscription` can be upgraded.
#[derive(Debug)]
pub enum Request {
    List { text: String, input: ParsedInput, rows: usize },
    Preview { target: Target, width: usize },
    Steps { target: Target, subagent: Option<String>, subscription: Weak<()> },
    Diff { target: Target, subscription: Weak<()> },
    CheckResume { selection: Selection, is_fresh: bool },
}

pub enum Response {
    List {
        text: String,
        listing: Listing,
    },
    /// Follows a listing that has more rows.
    Count {
        text: String,
        count: RowCount,
    },
    Preview(Preview),
    Steps {
        subscription: Weak<()>,
        blocks: Vec<Block>,
        is_last: bool,
    },
    ResumeChecked {
        selection: Selection,
        refusal: Option<Refusal>,
    },
}

/// Starts the thread that serves requests from `archive` and sends responses to `messages`. Returns the
/// sender for requests. Of the pending list and preview requests, only the newest of each is served.
pub fn spawn_fetch_thread(archive: Archive, messages: Sender<Message>) -> Sender<Request> {
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || {
        let (pending, loader) = Default::default();
        let mut server = Server { archive, messages, requests, pending, loader, uncounted: None };
        if let Err(error) = server.serve_requests() {
            let _ = server.messages.send(Message::Fatal(error.into()));
        }
    });
    sender
}

struct Server {
    archive: Archive,
    messages: Sender<Message>,
    requests: Receiver<Request>,
    pending: VecDeque<Request>,
    loader: ListingLoader,
    /// The search text of the last listing, if its rows are yet to be counted.
    uncounted: Option<(String, ParsedInput)>,
}

impl Server {
    /// Serves requests until the browser closes. Fails only for a corrupt index, which a restart repairs; other
    /// errors are sent for display.
    fn serve_requests(&mut self) -> Result<(), ArchiveError> {
        loop {
            let timeout = match &self.uncounted {
                Some((_, input)) if input.has_words() => SEARCH_COUNT_DELAY,
                Some(_) => FILTER_COUNT_DELAY,
                None => Duration::MAX,
            };
            match self.pending.pop_front().map_or_else(|| self.requests.recv_timeout(timeout), Ok) {
                Ok(request) if self.is_outdated(&request) => {}
                Ok(request) => self.handle_request(request)?,
                Err(RecvTimeoutError::Timeout) => self.send_row_count()?,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
        }
    }

    /// Whether a later request replaces `request`.
    fn is_outdated(&mut self, request: &Request) -> bool {
        self.pending.extend(self.requests.try_iter());
        matches!(request, Request::List { .. } | Request::Preview { .. })
            && self.pending.iter().any(|later| discriminant(later) == discriminant(request))
    }

    fn send_response(&self, response: Response) {
        let _ = self.messages.send(Message::Response(response));
    }

    fn send_row_count(&mut self) -> Result<(), ArchiveError> {
        let Some((text, input)) = self.uncounted.take() else { return Ok(()) };
        match self.loader.count_rows(&self.archive, &input) {
            Ok(count) => self.send_response(Response::Count { text, count }),
            // The list shows the error when it loads those rows.
            Err(error) => drop(to_message(error)?),
        }
        Ok(())
    }

    fn handle_request(&mut self, request: Request) -> Result<(), ArchiveError> {
        let send_error = |server: &Self, subscription, message: String| {
            let blocks = vec![steps::build_error_block(&message)];
            server.send_response(Response::Steps { subscription, blocks, is_last: true });
        };
        match request {
            Request::List { ref text, ref input, rows } => {
                for is_incremental in [true, false] {
                    let listing = self.loader.load_listing(&self.archive, input, rows, is_incremental);
                    let listing = listing.or_else(|error| to_message(error).map(Listing::from_error))?;
                    let is_partial = listing.is_partial;
                    self.uncounted = listing.has_more.then(|| (text.clone(), input.clone()));
                    self.send_response(Response::List { text: text.clone(), listing });
                    if !is_partial || self.is_outdated(&request) {
                        break;
                    }
                }
            }
            Request::Preview { target, width } => {
                let preview = preview::load_preview(&self.archive, &target, width).or_else(|error| {
                    to_message(error).map(|message| Preview::from_error(target, &message))
                })?;
                self.send_response(Response::Preview(preview));
            }
            Request::Steps { target, subagent, subscription } => match self.archive.for_session(&target) {
                Ok(conversation) => {
                    let messages = self.messages.clone();
                    thread::spawn(move || {
                        steps::stream_steps(&conversation, subagent.as_deref(), &subscription, &messages)
                    });
                }
                Err(error) => send_error(self, subscription, to_message(error)?),
            },
            Request::Diff { target, subscription } => match diff::load_diff_blocks(&self.archive, &target) {
                Ok(blocks) => self.send_response(Response::Steps { subscription, blocks, is_last: true }),
                Err(error) => {
                    let message = error.downcast().map_or_else(|error| Ok(error.to_string()), to_message)?;
                    send_error(self, subscription, message);
                }
            },
            Request::CheckResume { selection, is_fresh } => {
                let refusal = resume::check_resume(&mut self.archive, &selection, is_fresh)?;
                self.send_response(Response::ResumeChecked { selection, refusal });
            }
        }
        Ok(())
    }
}

/// Returns the message of `error` for display, or the error itself if the index is corrupt.
fn to_message(error: ArchiveError) -> Result<String, ArchiveError> {
    if error.is_corrupt_index() { Err(error) } else { Ok(error.to_string()) }
}

/// Returns what `write` writes, as a string.
fn capture_output(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> String {
    let mut out = Vec::new();
    write(&mut out).expect("writing to memory cannot fail");
    String::from_utf8(out).expect("only text is written")
}
