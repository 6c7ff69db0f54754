//! `browse`: find, read and resume on one screen.
//!
//! The [`Browser`] is pure: it takes input events and responses, and produces requests and a frame. Only
//! `terminal` and `fetch` do I/O, and the archive is read on other threads, so input never waits for it.

mod browser;
mod fetch;
mod find;
mod keys;
mod markdown;
mod page;
mod picker;
mod styled;
mod terminal;
#[cfg(test)]
mod tests;
mod title_match;
pub(super) mod typed;
mod view;
mod viewer;

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use crate::output::terminal::HAS_COLOR;
use anyhow::{Result, ensure};

use self::browser::{Browser, Effect, Environment};
use self::fetch::{Request, Response, Selection};
use self::terminal::Screen;
use super::commands::resume;
use super::context::{Context, UsageError};

/// How long a frame waits for requested data. Most responses arrive sooner, so the screen does not flicker.
const FRAME_TIMEOUT: Duration = Duration::from_millis(8);

/// The error of a subcommand that was given no session and cannot open the browser.
pub const SESSION_REQUIRED_MESSAGE: &str = "specify a session; choosing one interactively needs a terminal";

/// Search, read and resume conversations interactively
#[derive(clap::Args)]
#[command(after_help = "\
The list updates as you type. Enter opens a conversation, Ctrl-R resumes it, and ? lists the keys.

Examples:
  xa-archive browse
  xa-archive browse flaky login test project=shop")]
pub struct Args {
    /// The initial search words and filters
    text: Vec<String>,
}

impl Args {
    /// Opens the browser with the arguments as its search text.
    pub fn run(&self, context: &mut Context) -> Result<()> {
        let no_terminal_message = "`browse` needs a terminal; `search` and `query` work without one";
        open_browser(&self.text.join(" "), &resume::Args::default(), no_terminal_message, context)
    }
}

/// Opens the browser with `text` in its search box, and resumes the selected conversation, if any, with the
/// options in `resume`. Fails with `no_terminal_message` if there is no terminal.
pub fn open_browser(
    text: &str,
    resume: &resume::Args,
    no_terminal_message: &str,
    context: &mut Context,
) -> Result<()> {
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal() && !is_dumb,
        UsageError(no_terminal_message.into())
    );
    let (sender, receiver) = mpsc::channel();
    let requests = fetch::spawn_fetch_thread(context.open_refreshed_archive()?, sender.clone());
    let environment = Environment {
        now: crate::platform::fs::now(),
        has_color: *HAS_COLOR,
        is_in_tmux: std::env::var_os("TMUX").is_some(),
        current_directory: std::env::current_dir().unwrap_or_default(),
        home_directory: std::env::home_dir().unwrap_or_default(),
        resume_directory: resume.directory.clone(),
        is_fresh_start: resume.fresh,
    };
    let selected =
        run_event_loop(Browser::new(text, environment), Screen::open(sender)?, receiver, requests)?;
    match selected {
        Some(Selection { target, directory }) => {
            resume.resume(&mut context.open_refreshed_archive()?, &target, directory, context)
        }
        None => Ok(()),
    }
}

/// A message from another thread to the event loop.
enum Message {
    Input(crossterm::event::Event),
    Response(Response),
    Fatal(anyhow::Error),
}

/// Draws `browser` and handles its messages until it exits. Returns the conversation to resume, if any.
fn run_event_loop(
    mut browser: Browser,
    mut screen: Screen,
    receiver: Receiver<Message>,
    requests: Sender<Request>,
) -> Result<Option<Selection>> {
    let mut frame_deadline = Instant::now();
    loop {
        browser.update(screen.area()?);
        let mut timeout = None;
        for effect in browser.take_effects() {
            match effect {
                Effect::Fetch(request) => {
                    let _ = requests.send(request);
                    timeout = frame_deadline.checked_duration_since(Instant::now());
                }
                Effect::Copy(text) => screen.copy_to_clipboard(&text)?,
                Effect::Suspend => screen.suspend()?,
                Effect::Exit(selected) => return Ok(selected),
            }
        }
        let mut first_message = timeout.and_then(|timeout| receiver.recv_timeout(timeout).ok());
        if first_message.is_none() {
            screen.draw(|frame| view::draw(frame, &browser))?;
            first_message = if browser.is_busy() { None } else { Some(receiver.recv()?) };
            frame_deadline = Instant::now() + FRAME_TIMEOUT;
        }
        for message in first_message.into_iter().chain(receiver.try_iter()) {
            match message {
                Message::Input(event) => browser.handle_input(event),
                Message::Response(response) => browser.handle_response(response),
                Message::Fatal(error) => return Err(error),
            }
        }
    }
}
