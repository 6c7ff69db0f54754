//! Reads a file of lines with what was forgotten blanked, and writes nothing.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::{Mutex, PoisonError};

use super::scrub::Blanker;
use super::versions::find_line_start;
use crate::platform::jsonl::MAX_LINE_BYTES;
use crate::platform::random_access::{RandomAccessReader, ReadAt};

const WINDOW_BYTES: u64 = 64 << 10;

/// Blanks each line as it is read, so that a concurrent change to the file cannot expose a forgotten record.
pub struct ScrubbedReader {
    source: RandomAccessReader,
    blanker: Box<dyn Blanker>,
    window: Mutex<Window>,
}

/// The whole lines that were read last.
#[derive(Default)]
struct Window {
    start: u64,
    bytes: Vec<u8>,
}

impl Window {
    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ScrubbedReader {
    pub fn open(source: RandomAccessReader, blanker: Box<dyn Blanker>) -> RandomAccessReader {
        RandomAccessReader::new(source.len, Self { source, blanker, window: Mutex::default() })
    }

    /// Reads and blanks the lines around `offset`. `start` is the start of a line, at or before `offset`.
    fn read_window(&self, start: u64, offset: u64) -> io::Result<Window> {
        let mut lines = BufReader::new(self.source.read_from(start));
        let mut window = Window { start, bytes: Vec::new() };
        let mut line = Vec::new();
        while window.end() < offset + WINDOW_BYTES
            && lines.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? > 0
        {
            if window.end() + line.len() as u64 <= offset {
                window.start += line.len() as u64;
            } else {
                let text = line.strip_suffix(b"\n").unwrap_or(&line);
                window.bytes.extend((self.blanker)(text, text.len() < line.len()).as_deref().unwrap_or(text));
                window.bytes.extend(&line[text.len()..]);
            }
            line.clear();
        }
        Ok(window)
    }
}

impl ReadAt for ScrubbedReader {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut window = self.window.lock().unwrap_or_else(PoisonError::into_inner);
        if !(window.start..window.end()).contains(&offset) {
            let start = if offset == window.end() { offset } else { find_line_start(&self.source, offset)? };
            *window = self.read_window(start, offset)?;
        }
        window.bytes.get((offset - window.start) as usize..).unwrap_or_default().read(buffer)
    }
}
