//! Output whose sections are produced in parallel and written in order, in bounded memory.

use std::collections::VecDeque;
use std::io::{self, BufWriter, Seek, Write};
use std::sync::mpsc::{Receiver, channel};

use tempfile::SpooledTempFile;

use super::OutputError;

/// A larger section is spooled to an unnamed temporary file.
const MAX_SECTION_MEMORY_BYTES: usize = 2 << 20;
/// Sections differ in size by orders of magnitude, so threads need a long queue to stay busy.
const MAX_PENDING_SECTIONS: usize = 24;

/// A section that another thread is writing, and the text that follows it.
struct PendingSection {
    content: Receiver<Result<SpooledTempFile, OutputError>>,
    following_text: Vec<u8>,
}

pub struct OrderedOutput<'a> {
    out: &'a mut dyn Write,
    pending: VecDeque<PendingSection>,
}

impl<'a> OrderedOutput<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self { out, pending: VecDeque::new() }
    }

    /// Appends the section that `write` produces on a thread of `scope`.
    pub fn spawn<'scope>(
        &mut self,
        scope: &rayon::Scope<'scope>,
        write: impl FnOnce(&mut dyn Write) -> Result<(), OutputError> + Send + 'scope,
    ) -> Result<(), OutputError> {
        let (sender, content) = channel();
        scope.spawn(move |_| {
            let mut section =
                BufWriter::with_capacity(64 << 10, SpooledTempFile::new(MAX_SECTION_MEMORY_BYTES));
            let result =
                write(&mut section).and_then(|()| Ok(section.into_inner().map_err(io::Error::from)?));
            // The receiver is gone if an earlier section failed.
            let _ = sender.send(result);
        });
        self.pending.push_back(PendingSection { content, following_text: Vec::new() });
        self.write_until_pending(MAX_PENDING_SECTIONS)
    }

    /// Waits for the remaining sections and writes them.
    pub fn finish(mut self) -> Result<(), OutputError> {
        self.write_until_pending(0)
    }

    /// Writes the oldest sections until at most `count` are pending.
    fn write_until_pending(&mut self, count: usize) -> Result<(), OutputError> {
        for section in self.pending.drain(..self.pending.len().saturating_sub(count)) {
            let mut content = section.content.recv().map_err(io::Error::other)??;
            content.rewind()?;
            io::copy(&mut io::BufReader::with_capacity(256 << 10, content), self.out)?;
            self.out.write_all(&section.following_text)?;
        }
        Ok(())
    }
}

impl Write for OrderedOutput<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.pending.back().is_some_and(|last| last.following_text.len() > MAX_SECTION_MEMORY_BYTES) {
            self.write_until_pending(0).map_err(io::Error::other)?;
        }
        match self.pending.back_mut() {
            Some(last) => last.following_text.write(bytes),
            None => self.out.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
