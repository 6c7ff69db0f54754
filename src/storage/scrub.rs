//! Overwrites forgotten records with spaces. Lengths stay the same, so offsets remain valid, other writers
//! can continue appending, and every reader skips the result.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;

use memchr::memmem;

use super::host_dir::LOG_FILE;
use super::scrubbed_reader::ScrubbedReader;
use super::torn_lines::{find_fragments, hash_fragment};
use crate::agents::registry::Agent;
use crate::event_log::event::{Event, Forgotten, LogLine, OwnEvent};
use crate::model::entry::HistoryEntry;
use crate::model::file_kind::FileKind;
use crate::platform::fs;
use crate::platform::jsonl::{LineReader, Position};
use crate::platform::random_access::RandomAccessReader;
use crate::util::json::to_ascii_json_line;
use crate::util::jsonl_recovery::{LineItem, Record, RecordParser, TypeParser, parse_line_with};
use crate::util::relative_path::RelPath;
use crate::util::time::to_millisecond_key;

/// Takes a line and whether it has its newline. Returns the blanked line, or `None` to keep it as it is.
pub trait Blanker: Fn(&[u8], bool) -> Option<Vec<u8>> + Send + Sync {}
impl<F: Fn(&[u8], bool) -> Option<Vec<u8>> + Send + Sync> Blanker for F {}

/// On each line of `file` that contains one of `ids`, blanks everything but the records that match `keep`.
pub fn blank_records<T: Record>(
    file: &File,
    ids: &[String],
    keep: impl Fn(&T) -> bool + Send + Sync,
) -> io::Result<()> {
    blank_lines(file, create_record_blanker(TypeParser::NEW, ids.to_vec(), keep))
}

/// Blanks the labels of the `forgotten` sessions of `host` in `local_log`, which has those of every host.
pub fn blank_labels(local_log: &File, host: &str, forgotten: &Forgotten) -> io::Result<()> {
    let is_forgotten_label = |event: &Event| {
        matches!(event.as_own_event(), Some(OwnEvent::Annotated { host: Some(labeled), .. }) if labeled == host)
            && forgotten.covers_event(event)
    };
    blank_records(local_log, &forgotten.list_search_terms(), |line: &LogLine| {
        !line.event.as_ref().is_some_and(is_forgotten_label)
    })
}

/// Creates a blanker that blanks each line with one of `ids`, except for the records that match `keep`.
fn create_record_blanker<P: RecordParser + Send + Sync>(
    parser: P,
    ids: Vec<String>,
    keep: impl Fn(&P::Record) -> bool + Send + Sync,
) -> impl Blanker {
    let escaped: Vec<String> =
        ids.iter().map(|id| to_ascii_json_line(id).trim().trim_matches('"').into()).collect();
    let patterns: BTreeSet<String> = ids.into_iter().chain(escaped).collect();
    let finders: Vec<_> = patterns.iter().map(|id| memmem::Finder::new(id).into_owned()).collect();
    move |line: &[u8], _| {
        if !finders.iter().any(|finder| finder.find(line).is_some()) {
            return None;
        }
        let mut blanked = vec![b' '; line.len()];
        parse_line_with(&parser, line, 0, &mut |piece| match piece {
            LineItem::Record { offset, bytes, record } if keep(&record) => {
                blanked[offset as usize..][..bytes.len()].copy_from_slice(bytes);
            }
            _ => {}
        });
        Some(blanked)
    }
}

/// Creates the blanker that removes `forgotten` from `path`, which is the event log or a prompt history.
fn create_blanker_for_path(path: &RelPath, forgotten: &Forgotten) -> Box<dyn Blanker> {
    let ids = forgotten.list_ids();
    let forgotten = forgotten.clone();
    if path.as_str() == LOG_FILE {
        return Box::new(create_record_blanker(TypeParser::NEW, ids, move |line: &LogLine| {
            !line.event.as_ref().is_some_and(|event| forgotten.covers_event(event))
        }));
    }
    let search_terms = forgotten.prompts.iter().map(i64::to_string).chain(ids.iter().cloned()).collect();
    let torn_lines = forgotten.torn_lines.clone();
    let agent = path.agent();
    let blank_records = create_record_blanker(
        agent.create_line_parser(),
        search_terms,
        move |HistoryEntry { entry: line, .. }| match &line.session_id {
            Some(id) => !ids.contains(id),
            None => !forgotten.prompts.contains(&to_millisecond_key(line.ts)),
        },
    );
    Box::new(move |line: &[u8], is_terminated: bool| {
        let mut blanked = blank_records(line, is_terminated);
        if blanked.is_some() || is_terminated && torn_lines.is_empty() {
            return blanked;
        }
        // A line that is still being written has no id yet, so it is left out until it is complete.
        for range in find_fragments(agent, line) {
            if !is_terminated || torn_lines.contains(&hash_fragment(&line[range.clone()])) {
                blanked.get_or_insert_with(|| line.to_vec())[range].fill(b' ');
            }
        }
        blanked
    })
}

/// Overwrites each line of `file` that `blank` changes, then rewinds the file.
pub fn blank_lines(file: &File, blank: impl Blanker) -> io::Result<()> {
    let mut reader = file;
    reader.rewind()?;
    let mut lines = LineReader::new(reader, Position::default());
    while let Some(result) = lines.read_next_line(|line| {
        if let Some(bytes) = line.bytes
            && let Some(blanked) = blank(bytes, line.is_terminated)
            && blanked != bytes
        {
            return file.write_all_at(&blanked, line.offset);
        }
        Ok(())
    })? {
        result?;
    }
    reader.rewind()
}

/// Opens the file at `path`, calls `edit` on it, and syncs it. Does nothing if the file does not exist.
pub fn edit_in_place(path: &Path, edit: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let Some(file) = fs::ignore_not_found(fs::open_with(File::options().read(true).write(true), path))?
    else {
        return Ok(());
    };
    edit(&file)?;
    fs::sync_file(&file)
}

/// Whether the file at `path` holds records of many sessions.
pub fn is_shared_file(path: &RelPath) -> bool {
    path.as_str() == LOG_FILE || path.classify() == FileKind::History || path.is_conversation_list()
}

/// Lists the files in which agents record the prompts or names of all conversations.
pub fn list_history_paths() -> Vec<RelPath> {
    Agent::ALL.into_iter().flat_map(Agent::iter_history_paths).collect()
}

/// Blanks what was forgotten in a [shared](is_shared_file) file.
pub fn scrub_file(path: &RelPath, file: &File, forgotten: &Forgotten) -> io::Result<()> {
    if path.is_conversation_list() {
        let list = fs::read_range(file, 0..file.metadata()?.len())?;
        let storage = path.agent().storage();
        if let Some(edited) = storage.remove_from_conversation_list(&list, &forgotten.conversations) {
            file.write_all_at(&edited, 0)?;
        }
        return (&*file).rewind();
    }
    blank_lines(file, create_blanker_for_path(path, forgotten))
}

/// Returns a reader of `source` with the `forgotten` records blanked. A conversation list is edited as a
/// whole, in a temporary file in `directory`.
pub fn open_scrubbed(
    path: &RelPath,
    source: RandomAccessReader,
    forgotten: &Forgotten,
    directory: &Path,
) -> io::Result<RandomAccessReader> {
    if !is_shared_file(path) || forgotten.list_ids().is_empty() {
        return Ok(source);
    }
    if path.is_conversation_list() {
        return RandomAccessReader::from_file(create_scrubbed_copy(
            path,
            source.read_from(0),
            forgotten,
            directory,
        )?);
    }
    Ok(ScrubbedReader::open(source, create_blanker_for_path(path, forgotten)))
}

/// Copies the shared file `content` to an unnamed temporary file in `directory`, and blanks `forgotten` in
/// it.
pub fn create_scrubbed_copy(
    path: &RelPath,
    mut content: impl Read,
    forgotten: &Forgotten,
    directory: &Path,
) -> io::Result<File> {
    let mut copy = tempfile::tempfile_in(directory)?;
    io::copy(&mut content, &mut copy)?;
    scrub_file(path, &copy, forgotten)?;
    Ok(copy)
}
