//! Puts the terminal in raw mode on the alternate screen, and restores it however the program ends.

use std::io::{self, BufWriter, Stdout};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{
    self, DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture,
};
use crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use ratatui::backend::CrosstermBackend;
use ratatui::layout::Rect;
use ratatui::{Frame, Terminal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;
use signal_hook::low_level;

use super::Message;

/// The longest that the input thread keeps reading after the screen closes.
const INPUT_POLL_INTERVAL: Duration = Duration::from_millis(50);
const PANIC_STATUS: i32 = 101;

static IS_RAW_MODE: AtomicBool = AtomicBool::new(false);
static IS_READING_INPUT: AtomicBool = AtomicBool::new(false);

pub struct Screen {
    terminal: Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    input_thread: Option<JoinHandle<()>>,
}

impl Screen {
    /// Enters the alternate screen, and starts a thread that sends input events to `messages`.
    pub fn open(messages: Sender<Message>) -> io::Result<Self> {
        install_exit_handlers()?;
        let out = BufWriter::with_capacity(64 << 10, io::stdout());
        let mut screen = Self { terminal: Terminal::new(CrosstermBackend::new(out))?, input_thread: None };
        enter_raw_mode()?;
        IS_READING_INPUT.store(true, Ordering::SeqCst);
        screen.input_thread = Some(thread::spawn(move || {
            if let Err(error) = forward_input_events(&messages) {
                let _ = messages.send(Message::Fatal(error));
            }
        }));
        Ok(screen)
    }

    /// Returns the terminal's current size.
    pub fn area(&self) -> io::Result<Rect> {
        self.terminal.size().map(Into::into)
    }

    /// Draws one frame with the callback `draw`.
    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.terminal.draw(draw).map(drop)
    }

    /// Sends `text` to the terminal's clipboard with OSC 52, which also works over SSH.
    pub fn copy_to_clipboard(&mut self, text: &str) -> io::Result<()> {
        execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text))
    }

    /// Restores the terminal and stops the process until the shell's `fg`.
    pub fn suspend(&mut self) -> io::Result<()> {
        restore_terminal();
        low_level::raise(SIGTSTP)?;
        enter_raw_mode()?;
        // Resizing discards the previous frame, so the next one is drawn in full.
        self.terminal.resize(self.area()?)
    }
}

impl Drop for Screen {
    /// Joins the input thread, which would otherwise consume keys meant for the resumed agent.
    fn drop(&mut self) {
        IS_READING_INPUT.store(false, Ordering::SeqCst);
        if let Some(thread) = self.input_thread.take() {
            let _ = thread.join();
        }
        restore_terminal();
    }
}

/// Sends terminal events to `messages` until the screen closes.
fn forward_input_events(messages: &Sender<Message>) -> anyhow::Result<()> {
    while IS_READING_INPUT.load(Ordering::SeqCst) {
        if event::poll(INPUT_POLL_INTERVAL)? {
            let event = event::read()?;
            // Each message draws a frame, and the pointer's motion changes nothing.
            if !event.as_mouse_event().is_some_and(|mouse| mouse.kind.is_moved() || mouse.kind.is_drag()) {
                let _ = messages.send(Message::Input(event));
            }
        }
    }
    Ok(())
}

/// Enables raw mode, the alternate screen, bracketed paste and mouse reports.
fn enter_raw_mode() -> io::Result<()> {
    IS_RAW_MODE.store(true, Ordering::SeqCst);
    terminal::enable_raw_mode()?;
    execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste, EnableMouseCapture)
}

/// Restores the terminal's normal mode and screen, if it is in raw mode.
fn restore_terminal() {
    if IS_RAW_MODE.swap(false, Ordering::SeqCst) {
        let _ = terminal::disable_raw_mode();
        let _ = execute!(
            io::stdout(),
            DisableMouseCapture,
            DisableBracketedPaste,
            LeaveAlternateScreen,
            cursor::Show
        );
    }
}

/// Makes a fatal signal, or a panic on any thread, restore the terminal and end the program. Stdout stays
/// locked meanwhile, so that no frame is drawn on the shell's screen.
fn install_exit_handlers() -> io::Result<()> {
    let previous_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let _stdout_lock = io::stdout().lock();
        restore_terminal();
        previous_hook(panic);
        std::process::exit(PANIC_STATUS);
    }));
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    thread::spawn(move || {
        for signal in signals.forever() {
            let _stdout_lock = io::stdout().lock();
            restore_terminal();
            let _ = low_level::emulate_default_handler(signal);
        }
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// Reruns itself in a private tmux server, where it opens the screen and panics on another thread.
    #[test]
    fn the_terminal_is_restored_after_a_panic() {
        if std::env::var_os("IS_ON_SCREEN").is_some() {
            let _screen = Screen::open(std::sync::mpsc::channel().0);
            let _ = thread::spawn(|| panic!("a fault")).join();
            return;
        }
        let home = tempfile::tempdir().unwrap();
        let tmux = |arguments: &[&str]| {
            let mut tmux = Command::new("tmux");
            tmux.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).args(arguments);
            let output = tmux.env("HOME", home.path()).env("TMUX_TMPDIR", home.path()).output().unwrap();
            String::from_utf8(output.stdout).unwrap()
        };
        let script = r#"before=$(stty -g); IS_ON_SCREEN=1 "$0" --nocapture restored_after_a_panic; status=$?
            [ "$(stty -g)" = "$before" ] && echo "restored, status $status"; tmux wait-for -S over; sleep 60"#;
        let tests = std::env::current_exe().unwrap();
        tmux(&["new-session", "-d", "sh", "-c", script, tests.to_str().unwrap(), ";", "wait-for", "over"]);
        let screen = tmux(&["capture-pane", "-p", ";", "display", "-p", "alternate #{alternate_on}"]);
        tmux(&["kill-server"]);
        for part in ["a fault", "restored, status 101", "alternate 0"] {
            assert!(screen.contains(part), "{screen}");
        }
    }
}
