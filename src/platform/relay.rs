//! Passes a child's standard streams through this process, and copies its output to a log.
//!
//! The child gets a pseudo-terminal for each output that is a terminal, and a pipe for any other. If stdin and
//! stdout are both the terminal of this foreground job, the pseudo-terminal is also its input and controls it.

use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::termios::{self, OptionalActions, OutputModes, Termios};

const BUFFER_BYTES: usize = 64 << 10;
/// How much is still relayed after the child has exited. It exceeds a pipe's capacity, and stops a background
/// process that keeps writing.
const MAX_DRAIN_BYTES: usize = 2 << 20;

/// The streams between a child and this process's caller. Dropping it relays the remaining output, and restores
/// the terminal.
pub struct Relay {
    /// The master side of each pseudo-terminal, with the terminal that it stands for.
    terminals: Vec<(Arc<OwnedFd>, OwnedFd)>,
    /// The modes to restore on stdin, if it is relayed.
    input_modes: Option<Termios>,
    /// Each returns the error with which it could not write its output.
    output_threads: Vec<JoinHandle<Option<io::Error>>>,
    /// Closed to stop the threads.
    stop_signal: Option<PipeWriter>,
}

impl Relay {
    /// Connects the streams of `command`, which must be dropped once it is spawned, and starts copying its output to
    /// this process's own and to `log`.
    pub fn connect(command: &mut Command, log: File) -> io::Result<Self> {
        let (stop_receiver, stop_signal) = io::pipe()?;
        let (terminals, output_threads) = Default::default();
        let mut relay = Self { terminals, input_modes: None, output_threads, stop_signal: Some(stop_signal) };
        let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
        let is_interactive = is_foreground(&stdin) && is_foreground(&stdout);
        let log = Arc::new(log);
        let child_stdout = relay.add_output(stdout.as_fd(), is_interactive, &log, &stop_receiver)?;
        // One stream for both keeps their order.
        if is_same_file(stdout.as_fd(), stderr.as_fd()) {
            command.stderr(child_stdout.try_clone()?);
        } else {
            command.stderr(relay.add_output(stderr.as_fd(), false, &log, &stop_receiver)?);
        }
        if is_interactive {
            command.stdin(child_stdout.try_clone()?);
            let take_terminal = || {
                rustix::process::setsid()?;
                Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
            };
            // SAFETY: the closure makes two system calls, which are safe between fork and exec.
            unsafe { command.pre_exec(take_terminal) };
            relay.input_modes = Some(termios::tcgetattr(&stdin)?);
            relay.enter_raw_mode();
            let master = relay.terminals[0].0.clone();
            thread::spawn(move || copy_stream(stdin.as_fd(), master.as_fd(), &stop_receiver, 0, |_| {}));
        }
        command.stdout(child_stdout);
        Ok(relay)
    }

    /// Starts a thread that copies to `output` and to `log` what is written to the returned descriptor.
    fn add_output(
        &mut self,
        output: BorrowedFd,
        is_interactive: bool,
        log: &Arc<File>,
        stop_receiver: &PipeReader,
    ) -> io::Result<OwnedFd> {
        let is_terminal = output.is_terminal();
        let (source, child_end) = if is_terminal {
            let (master, slave) = open_pseudo_terminal(output, is_interactive)?;
            let master = Arc::new(master);
            self.terminals.push((master.clone(), output.try_clone_to_owned()?));
            (master, slave)
        } else {
            let (reader, writer) = io::pipe()?;
            (Arc::new(reader.into()), writer.into())
        };
        let (output, log, stop_receiver) =
            (output.try_clone_to_owned()?, log.clone(), stop_receiver.try_clone()?);
        self.output_threads.push(thread::spawn(move || {
            let write_log = |bytes: &[u8]| {
                // The log is replayed as a terminal's output. A full disk must not affect the child.
                let bytes = if is_interactive { bytes.into() } else { add_carriage_returns(bytes) };
                let _ = log.as_ref().write_all(&bytes);
            };
            // If `output` is closed, dropping a pipe's reader passes that on. A terminal would block its writer.
            let error =
                copy_stream(source.as_fd(), output.as_fd(), &stop_receiver, MAX_DRAIN_BYTES, write_log)
                    .err()?;
            if is_terminal && let Ok(null) = File::options().write(true).open("/dev/null") {
                let _ = copy_stream(source.as_fd(), null.as_fd(), &stop_receiver, MAX_DRAIN_BYTES, write_log);
            }
            // The child learns of a closed pipe or a lost terminal from a signal.
            (error != Errno::PIPE && !is_terminal).then(|| error.into())
        }));
        Ok(child_end)
    }

    /// Relays the remaining output. Returns the first write error other than a closed pipe or a lost terminal.
    pub fn finish_output(&mut self) -> Option<io::Error> {
        self.stop_signal.take();
        let mut first_error = None;
        for thread in self.output_threads.drain(..) {
            first_error = first_error.or(thread.join().ok().flatten());
        }
        first_error
    }

    /// Whether the child has a terminal and a process group of its own.
    pub fn is_interactive(&self) -> bool {
        self.input_modes.is_some()
    }

    /// Gives each pseudo-terminal the size of the terminal that it stands for.
    pub fn update_sizes(&self) {
        for (master, terminal) in &self.terminals {
            let _ = termios::tcgetwinsize(terminal).and_then(|size| termios::tcsetwinsize(master, size));
        }
    }

    /// Makes the terminal pass every key to the child's, if input is relayed.
    pub fn enter_raw_mode(&self) {
        if let Some(mut modes) = self.input_modes.clone() {
            modes.make_raw();
            let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &modes);
        }
    }

    pub fn leave_raw_mode(&self) {
        if let Some(modes) = &self.input_modes {
            let _ = termios::tcsetattr(io::stdin(), OptionalActions::Drain, modes);
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.finish_output();
        self.leave_raw_mode();
    }
}

/// Whether `stream` is the controlling terminal, and this process is in its foreground job.
pub fn is_foreground(stream: impl AsFd) -> bool {
    // In a pid namespace both can be 0, which rustix rejects.
    nix::unistd::tcgetpgrp(stream) == Ok(nix::unistd::getpgrp())
}

fn is_same_file(first: BorrowedFd, second: BorrowedFd) -> bool {
    let get_identity = |file| rustix::fs::fstat(file).map(|status| (status.st_dev, status.st_ino));
    get_identity(first) == get_identity(second)
}

/// Opens a pseudo-terminal with the modes and size of `terminal`, and returns its master and slave sides. Unless
/// `is_interactive`, it passes output unchanged, since `terminal` still translates it.
fn open_pseudo_terminal(terminal: BorrowedFd, is_interactive: bool) -> io::Result<(OwnedFd, OwnedFd)> {
    let nix::pty::OpenptyResult { master, slave } = nix::pty::openpty(None, None)?;
    fcntl_setfd(&master, FdFlags::CLOEXEC)?;
    fcntl_setfd(&slave, FdFlags::CLOEXEC)?;
    let mut modes = termios::tcgetattr(terminal)?;
    if !is_interactive {
        modes.output_modes.remove(OutputModes::OPOST);
    }
    termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
    termios::tcsetwinsize(&slave, termios::tcgetwinsize(terminal)?)?;
    Ok((master, slave))
}

/// Passes what `source` yields to `inspect` and writes it to `target`, until `source` ends. Once `stop_receiver` is
/// closed, copies only what is already buffered, up to `drain_bytes`. Fails if `target` cannot be written.
fn copy_stream(
    source: BorrowedFd,
    target: BorrowedFd,
    stop_receiver: &PipeReader,
    mut drain_bytes: usize,
    inspect: impl Fn(&[u8]),
) -> rustix::io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let mut polled = [PollFd::new(stop_receiver, PollFlags::IN), PollFd::new(&source, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut polled, None))?;
        let [is_stopping, has_data] = polled.map(|polled| !polled.revents().is_empty());
        if is_stopping && (!has_data || drain_bytes == 0) {
            return Ok(());
        }
        let len = match rustix::io::read(source, &mut buffer) {
            Err(Errno::INTR | Errno::AGAIN) => continue,
            Ok(0) | Err(_) => return Ok(()),
            Ok(len) => len,
        };
        if is_stopping {
            drain_bytes = drain_bytes.saturating_sub(len);
        }
        inspect(&buffer[..len]);
        write_all_blocking(target, &buffer[..len])?;
    }
}

/// Writes all of `bytes`, and waits if the caller has made `target` non-blocking.
fn write_all_blocking(target: BorrowedFd, mut bytes: &[u8]) -> rustix::io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(target, bytes) {
            Err(Errno::INTR | Errno::AGAIN) => drop(poll(&mut [PollFd::new(&target, PollFlags::OUT)], None)),
            result => bytes = &bytes[result?..],
        }
    }
    Ok(())
}

fn add_carriage_returns(bytes: &[u8]) -> Vec<u8> {
    Vec::from_iter(bytes.split(|byte| *byte == b'\n')).join(&b"\r\n"[..])
}
