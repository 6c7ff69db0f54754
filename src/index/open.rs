//! Opens, creates and replaces `index.db`. A new index is built as a draft under another name and then
//! renamed, so that no reader sees a partial index, and its pages are written once and not again through the
//! WAL.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::Index;
use super::filter::sql;
use super::liveness::register_is_stalled;
use crate::agents::PARSER_VERSION;
use crate::error::{ArchiveError, IoResultExt, Result};
use crate::model::activity::DEFAULT_STALL_SECONDS;
use crate::platform::{fs, process};
use crate::util::text::hash_trimmed_text;

refinery::embed_migrations!("migrations");

/// The number of the last migration. It is stored in `user_version`, so that opening does not need refinery.
const SCHEMA_VERSION: i64 = match i64::from_str_radix(env!("XA_SCHEMA"), 10) {
    Ok(number) => number,
    Err(_) => panic!("build.rs counts the migrations"),
};
const INDEX_FILE_NAME: &str = "index.db";
const DRAFT_FILE_NAME: &str = "index.db.draft";
const DRAFT_PRAGMAS: &str = "PRAGMA synchronous = OFF; PRAGMA threads = 2";
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// The file that backs an [`Index`].
pub enum IndexStorage {
    Published { state_dir: PathBuf, inode: u64 },
    Draft { state_dir: PathBuf, file: File },
    Temporary,
}

impl Index {
    /// Opens the published index. Returns `None` if it is missing, corrupt or from another parser version: it
    /// is a cache, and is then rebuilt.
    pub fn open(state_dir: &Path) -> Result<Option<Self>> {
        let path = state_dir.join(INDEX_FILE_NAME);
        let _lock = lock_index_files(state_dir, File::lock_shared);
        let Some(metadata) = fs::ignore_not_found(path.metadata()).with_path(&path)? else { return Ok(None) };
        let try_open = || -> Result<Option<Self>> {
            let index = Self::new(
                connect(&path)?,
                IndexStorage::Published { state_dir: state_dir.into(), inode: metadata.ino() },
            )?;
            Ok(index.is_current(&path)?.then_some(index))
        };
        match try_open() {
            Err(error) if error.is_corrupt_index() => Ok(None),
            result => result,
        }
    }

    /// Reopens the draft that an interrupted run [made resumable](Self::make_draft_resumable), or else
    /// creates one.
    pub fn resume_or_create_draft(state_dir: &Path) -> Result<Self> {
        match Self::reopen_draft(state_dir) {
            Some(index) => Ok(index),
            None => Self::create_draft(state_dir),
        }
    }

    /// Opens the existing draft, if this build made it resumable since the last boot.
    fn reopen_draft(state_dir: &Path) -> Option<Self> {
        let path = state_dir.join(DRAFT_FILE_NAME);
        let file = fs::open(&path).ok()?;
        let index =
            Self::new(connect(&path).ok()?, IndexStorage::Draft { state_dir: state_dir.into(), file })
                .ok()?;
        let boot_id_hash = index.db.pragma_query_value(None, "application_id", |row| row.get(0)).ok()?;
        if Some(boot_id_hash) != get_boot_id_hash() || !index.is_current(&path).ok()? {
            return None;
        }
        index.db.execute_batch(DRAFT_PRAGMAS).ok()?;
        index.make_draft_resumable().ok()?;
        Some(index)
    }

    /// Switches a draft to an on-disk journal, so that it survives its process. Nothing is synced, so it is
    /// valid only until the machine restarts.
    pub fn make_draft_resumable(&self) -> Result<()> {
        if let (IndexStorage::Draft { .. }, Some(boot_id_hash)) = (&self.storage, get_boot_id_hash()) {
            self.db.execute_batch(&format!(
                "PRAGMA journal_mode = TRUNCATE; PRAGMA application_id = {boot_id_hash}"
            ))?;
        }
        self.start_writeback();
        Ok(())
    }

    /// Creates an empty index. The caller must hold the archive's lock until it has published the index.
    pub fn create_draft(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join(DRAFT_FILE_NAME);
        remove_database_files(&path)?;
        let file = fs::open_to_append(&path).with_path(&path)?;
        let index = Self::new(connect(&path)?, IndexStorage::Draft { state_dir: state_dir.into(), file })?;
        index.db.execute_batch(&format!(
            "PRAGMA page_size = 8192; PRAGMA journal_mode = MEMORY; {DRAFT_PRAGMAS}"
        ))?;
        index.run_migrations()
    }

    /// Creates an empty index that is deleted when it is dropped.
    pub fn create_temporary() -> Result<Self> {
        Self::new(Connection::open("")?, IndexStorage::Temporary)?.run_migrations()
    }

    /// Deletes the published index.
    pub fn remove(state_dir: &Path) -> Result<()> {
        let _lock = lock_index_files(state_dir, File::lock);
        remove_database_files(&state_dir.join(INDEX_FILE_NAME))?;
        fs::sync_all(&[state_dir]).with_path(state_dir)
    }

    /// Ends a series of writes: renames a draft to `index.db`, or checkpoints the write-ahead log.
    pub fn publish(&mut self) -> Result<()> {
        match &self.storage {
            IndexStorage::Temporary => Ok(()),
            IndexStorage::Published { state_dir, .. } => self.checkpoint_wal(state_dir),
            IndexStorage::Draft { state_dir, file } => {
                let (state_dir, path) = (state_dir.clone(), state_dir.join(INDEX_FILE_NAME));
                self.db.execute_batch("PRAGMA journal_mode = WAL")?;
                fs::sync_file_data(file).with_path(&path)?;
                *self = Self::new(Connection::open_in_memory()?, IndexStorage::Temporary)?;
                let lock = lock_index_files(&state_dir, File::lock);
                // The old index's write-ahead log must not be applied to this one.
                remove_database_files(&path)?;
                std::fs::rename(state_dir.join(DRAFT_FILE_NAME), &path).with_path(&path)?;
                drop(lock);
                remove_database_files(&state_dir.join(DRAFT_FILE_NAME))?;
                *self = Self::open(&state_dir)?
                    .ok_or_else(|| ArchiveError::Io { path, cause: io::ErrorKind::NotFound.into() })?;
                Ok(())
            }
        }
    }

    /// Starts writing a draft's pages to disk, so that [`Self::publish`] waits less.
    pub fn start_writeback(&self) {
        if let IndexStorage::Draft { file, .. } = &self.storage {
            fs::start_writeback(file);
        }
    }

    /// Whether the index can be queried: it is published or temporary, and the first ingest has finished.
    pub fn is_usable(&self) -> Result<bool> {
        Ok((self.is_published() || self.is_temporary()) && self.is_complete()?)
    }

    pub fn is_temporary(&self) -> bool {
        matches!(self.storage, IndexStorage::Temporary)
    }

    /// Whether this is the file named `index.db`, which another process may have replaced.
    pub fn is_published(&self) -> bool {
        let IndexStorage::Published { state_dir, inode } = &self.storage else { return false };
        state_dir.join(INDEX_FILE_NAME).metadata().is_ok_and(|metadata| metadata.ino() == *inode)
    }

    fn new(db: Connection, storage: IndexStorage) -> Result<Self> {
        static CONNECTION_COUNT: AtomicU64 = AtomicU64::new(0);
        db.busy_timeout(BUSY_TIMEOUT)?;
        db.set_prepared_statement_cache_capacity(96);
        // Closing would otherwise lock the file for a moment, and a stock `sqlite3` does not wait.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        // Otherwise a statement is planned again for each value that is bound to it.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        // Reading a page again costs less than faulting in new memory, so a reader's cache is small.
        db.execute_batch(
            "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -200; PRAGMA wal_autocheckpoint = 8000",
        )?;
        sql::register_functions(&db)?;
        register_is_stalled(&db, DEFAULT_STALL_SECONDS)?;
        Ok(Self { db, storage, connection_id: CONNECTION_COUNT.fetch_add(1, Ordering::Relaxed) })
    }

    /// Creates the schema, and records the schema and parser versions.
    fn run_migrations(mut self) -> Result<Self> {
        migrations::runner()
            .set_grouped(true)
            .run(&mut self.db)
            .map_err(|error| ArchiveError::Migration(error.into()))?;
        self.db.pragma_update(None, "user_version", SCHEMA_VERSION)?;
        self.db.execute("INSERT INTO parser VALUES (?)", [PARSER_VERSION])?;
        Ok(self)
    }

    /// Whether the schema and parser versions match this build. Fails if the schema is newer.
    fn is_current(&self, path: &Path) -> Result<bool> {
        let user_version: i64 = self.db.pragma_query_value(None, "user_version", |row| row.get(0))?;
        let migration_version =
            self.query_value::<i64>("SELECT max(version) FROM refinery_schema_history", []).unwrap_or(None);
        if user_version.max(migration_version.unwrap_or(0)) > SCHEMA_VERSION {
            return Err(ArchiveError::NewerRelease(path.into()));
        }
        let parser = self.query_value::<String>("SELECT version FROM parser", []).unwrap_or(None);
        Ok(user_version == SCHEMA_VERSION
            && migration_version == Some(SCHEMA_VERSION)
            && parser.as_deref() == Some(PARSER_VERSION))
    }

    /// Empties the write-ahead log. If a reader is using it, that is left to a later call.
    fn checkpoint_wal(&self, state_dir: &Path) -> Result<()> {
        if state_dir.join("index.db-wal").metadata().is_ok_and(|wal| wal.len() > 0) {
            self.db.busy_timeout(Duration::ZERO)?;
            let result = self.db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
            self.db.busy_timeout(BUSY_TIMEOUT)?;
            result?;
        }
        Ok(())
    }
}

/// Locks `state_dir`, so that the three files of an index are not replaced while SQLite opens them one by
/// one. A directory lock needs no write access. Returns `None` if locking fails, as on some network drives.
fn lock_index_files(state_dir: &Path, lock: fn(&File) -> io::Result<()>) -> Option<File> {
    File::open(state_dir.join(".")).ok().filter(|directory| lock(directory).is_ok())
}

/// Returns a nonzero hash of the boot id, if the system has one.
fn get_boot_id_hash() -> Option<i32> {
    (!process::BOOT_ID.is_empty()).then(|| hash_trimmed_text(&process::BOOT_ID) as i32 | 1)
}

/// Opens the database at `path`, read-only if it or its directory is not writable.
fn connect(path: &Path) -> Result<Connection> {
    if fs::is_writable(path) && fs::is_writable(fs::get_parent_dir(path)) {
        return Ok(Connection::open_with_flags(
            path,
            OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
        )?);
    }
    // Without its shared-memory file, a WAL database opens only as immutable.
    let escaped = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let options = if path.with_extension("db-shm").exists() { "" } else { "?immutable=1" };
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    Ok(Connection::open_with_flags(format!("file:{escaped}{options}"), flags)?)
}

/// Removes the database at `path` with its WAL, shared-memory and journal files.
fn remove_database_files(path: &Path) -> Result<()> {
    for suffix in ["", "-wal", "-shm", "-journal"] {
        let file = PathBuf::from([path.as_os_str(), suffix.as_ref()].join("".as_ref()));
        fs::ignore_not_found(std::fs::remove_file(&file)).with_path(&file)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn schema_version_equals_last_migration_version() {
        let last = super::migrations::runner()
            .get_migrations()
            .iter()
            .map(|migration| i64::from(migration.version()))
            .max();
        assert_eq!(last, Some(super::SCHEMA_VERSION));
    }
}
