//! Reads an agent's directory as a mirror source. Files are addressed by their mirror paths, so a file
//! that the agent has compressed has its uncompressed name and content.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::path::Path;

use super::disk_budget::DiskBudget;
use super::host_dir::HostDir;
use super::listing::{Failure, Listing};
use crate::agents::journal::{self, DatabaseConversation};
use crate::agents::registry::Agent;
use crate::agents::traits::Database;
use crate::model::file_kind::FileKind;
use crate::platform::compression;
use crate::platform::fs::{self, FileMetadata};
use crate::platform::random_access::RandomAccessReader;
use crate::util::relative_path::RelPath;

/// The number of bytes that are decompressed between two checks of free disk space.
const DECOMPRESSION_CHUNK_BYTES: u64 = 4 << 20;

/// Lists the files to archive in `directory`. A file that exists both plain and compressed is listed once,
/// as the plain one. With `is_copy`, `directory` comes from another machine, and may be a bare mirror.
pub fn list_source_files(agent: Agent, directory: &Path, is_copy: bool) -> Listing {
    let names = agent.profile().allowlist.iter().map(|name| RelPath::from(*name));
    let mut listing = Listing::from_agent_paths(agent, directory, names);
    if !agent.profile().compresses_transcripts {
        if is_copy {
            listing = listing.resolve_compressed(directory);
        }
        for (path, _) in listing.files.extract_if(.., |(path, _)| {
            path.as_str().ends_with(compression::COMPRESSED_SUFFIX)
                && is_compressed_copy(path, &path.resolve_under(directory))
        }) {
            listing
                .skipped
                .push(Failure::new(&path, "a compressed copy from an archive, which the agent cannot read"));
        }
    }
    listing = listing.with_prefix(agent.profile().mirror_prefix);
    if agent.profile().compresses_transcripts {
        listing.files.sort_by_key(|(path, _)| path.as_str().ends_with(compression::COMPRESSED_SUFFIX));
        let mut seen_paths = HashSet::new();
        listing.files.retain_mut(|(path, _)| {
            *path = RelPath::from(
                path.as_str().strip_suffix(compression::COMPRESSED_SUFFIX).unwrap_or(path.as_str()),
            );
            path.classify() != FileKind::Other && seen_paths.insert(path.clone())
        });
    }
    if agent.profile().copies_only_known_files {
        listing.files.retain(|(path, _)| !path.is_excluded());
    }
    if let Some(database) = agent.storage().database() {
        add_journals(agent, database, directory, &mut listing);
    }
    listing
}

/// Lists a journal for each conversation in `database`. Its length is not known until it is opened.
fn add_journals(agent: Agent, database: &dyn Database, directory: &Path, listing: &mut Listing) {
    match database.list_conversations(directory) {
        Ok(conversations) => listing.files.extend(conversations.iter().map(|conversation| {
            (journal::get_path(agent, &conversation.id), get_journal_metadata(conversation))
        })),
        Err(error) => listing.failed.push(Failure::new(&agent.to_mirror_path(journal::DIRECTORY), error)),
    }
}

fn get_journal_metadata(conversation: &DatabaseConversation) -> FileMetadata {
    FileMetadata { len: 0, mtime_ns: conversation.modified_ns, ctime_ns: conversation.revision }
}

/// Builds the journal for the virtual path `file`: the copy of `path`, followed by the changes in `database`.
fn open_journal(
    database: &dyn Database,
    conversation_id: &str,
    file: &Path,
    path: &RelPath,
    host_dir: &HostDir,
) -> io::Result<(RandomAccessReader, FileMetadata)> {
    let (archived_copy, temp_dir) = (&host_dir.get_copy_path(path), &host_dir.root);
    let directory = fs::get_parent_dir(fs::get_parent_dir(file));
    // The revision is read first, so a change in between is seen by the next run.
    let conversation =
        database.find_conversation(directory, conversation_id)?.ok_or(io::ErrorKind::NotFound)?;
    let mut records = database.read_records(directory, conversation_id)?;
    if host_dir.removals.is_some() {
        // A record that differs from its archived line only by a removed secret has not changed.
        let mut lines = Vec::new();
        journal::write_changes(io::empty(), &records, &mut lines)?;
        let lines = host_dir.exclude_removed_values(path, RandomAccessReader::from_stream(&lines[..])?)?;
        records = journal::read_last_records(lines.read_from(0))?;
    }
    let archived = match fs::ignore_not_found(RandomAccessReader::open(archived_copy))? {
        Some(archived) => archived,
        None => RandomAccessReader::from_stream(io::empty())?,
    };
    fs::create_dir(temp_dir)?;
    let mut output = io::BufWriter::new(tempfile::tempfile_in(temp_dir)?);
    io::copy(&mut archived.read_from(0), &mut output)?;
    if archived.len > 0 && archived.read_range(archived.len - 1..archived.len)? != b"\n" {
        output.write_all(b"\n")?;
    }
    journal::write_changes(archived.read_from(0), &records, &mut output)?;
    let content = RandomAccessReader::from_file(output.into_inner()?)?;
    let metadata = FileMetadata { len: content.len, ..get_journal_metadata(&conversation) };
    Ok((content, metadata))
}

/// Opens the source `file` of `path` for sequential reading, whether it is plain or compressed.
pub fn open_source_stream(path: &RelPath, file: &Path) -> io::Result<Box<dyn Read>> {
    Ok(match RandomAccessReader::open(file) {
        Err(error) if may_be_compressed(path, &error) => {
            Box::new(zstd::Decoder::new(fs::open(&compression::get_compressed_path(file))?)?)
        }
        opened => Box::new(opened?.read_from(0)),
    })
}

/// Opens the source `file` of `path` for random access. A compressed file is decompressed to an unnamed
/// temporary file in `host_dir`, within the disk budget. The returned metadata has the content's length.
pub fn open_source_file(
    path: &RelPath,
    file: &Path,
    host_dir: &HostDir,
) -> io::Result<(RandomAccessReader, FileMetadata)> {
    let temp_dir = &host_dir.root;
    // A journal that exists as a file is another archive's copy.
    if let Some((database, conversation_id)) = journal::get_database(path)
        && RandomAccessReader::find_on_disk(file).is_none()
    {
        return open_journal(database, conversation_id, file, path, host_dir);
    }
    if is_compressed_copy(path, file) {
        return Err(io::ErrorKind::NotFound.into());
    }
    let compressed = match RandomAccessReader::open_with_metadata(file) {
        Err(error) if may_be_compressed(path, &error) => fs::open(&compression::get_compressed_path(file))?,
        opened => return opened,
    };
    let metadata = fs::to_file_metadata(&compressed.metadata()?);
    fs::create_dir(temp_dir)?;
    let mut decoder = zstd::Decoder::new(compressed)?;
    let mut decompressed = tempfile::tempfile_in(temp_dir)?;
    let budget = DiskBudget::new(temp_dir, [].into_iter());
    let mut len = 0;
    let to_decompression_error =
        |error| io::Error::other(format!("its .zst file cannot be decompressed: {error}"));
    loop {
        budget.allocate(DECOMPRESSION_CHUNK_BYTES, 0)?;
        match io::copy(&mut decoder.by_ref().take(DECOMPRESSION_CHUNK_BYTES), &mut decompressed)
            .map_err(to_decompression_error)?
        {
            0 => return Ok((RandomAccessReader::new(len, decompressed), FileMetadata { len, ..metadata })),
            count => len += count,
        }
    }
}

/// Whether `file` is a `.zst` in the archive's own format. If it were mirrored as `path`, it would be
/// mistaken for the compressed form of another file.
fn is_compressed_copy(path: &RelPath, file: &Path) -> bool {
    path.as_str().ends_with(compression::COMPRESSED_SUFFIX)
        && compression::get_original_path(file.into()) != file
}

/// Whether `error` from opening `path` could mean that the agent has replaced the file with a `.zst`.
fn may_be_compressed(path: &RelPath, error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound && path.agent().profile().compresses_transcripts
}
