//! Opens OpenCode's database for reading, without creating or changing a file beside it.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use crate::platform::fs;

const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

/// A read transaction, and the names of the database's tables.
pub struct Snapshot {
    pub connection: Connection,
    tables: Vec<String>,
}

impl Snapshot {
    fn open(path: &Path, parameter: &str) -> rusqlite::Result<Self> {
        let encoded: String = path.as_os_str().as_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let connection = Connection::open_with_flags(format!("file:{encoded}?{parameter}"), flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.execute_batch("BEGIN")?;
        let tables = connection
            .prepare("SELECT name FROM sqlite_schema WHERE type = 'table'")?
            .query_map([], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        Ok(Self { connection, tables })
    }

    /// A migration leaves the tables of the earlier layouts in place, so those alone prove nothing.
    fn has_known_tables(&self) -> bool {
        let is_newer = |table: &String| {
            table.strip_prefix("session_v").and_then(|version| version.parse::<u32>().ok()) > Some(2)
        };
        self.tables.is_empty()
            || (self.has_table("session_v2") || self.has_table("session"))
                && !self.tables.iter().any(is_newer)
    }

    pub fn has_table(&self, name: &str) -> bool {
        self.tables.iter().any(|table| table == name)
    }
}

/// Calls `read` on a consistent state of the database at `path`. Returns the default if there is no database.
pub fn read_snapshot<T: Default>(
    path: &Path,
    read: impl Fn(&Snapshot) -> rusqlite::Result<T>,
) -> io::Result<T> {
    let read_metadata =
        || fs::ignore_not_found(path.metadata().map(|metadata| fs::to_file_metadata(&metadata)));
    let Some(metadata) = read_metadata()? else { return Ok(T::default()) };
    let describe = |cause: &dyn std::fmt::Display| {
        io::Error::other(format!("{} cannot be read: {cause}", path.display()))
    };
    let read_with = |parameter: &str| {
        let snapshot = Snapshot::open(path, parameter).map_err(|error| describe(&error))?;
        if !snapshot.has_known_tables() {
            return Err(describe(
                &"it has no table of sessions that this release knows, or also a newer one",
            ));
        }
        read(&snapshot).map_err(|error| match error {
            rusqlite::Error::SqlInputError { msg, .. } => {
                describe(&format!("this release does not know its layout ({msg})"))
            }
            other => describe(&other),
        })
    };
    let resolved = fs::resolve_path(path);
    let has_file = |suffix: &str| {
        PathBuf::from([resolved.as_os_str(), suffix.as_ref()].join("".as_ref() as &std::ffi::OsStr)).exists()
    };
    // For a database that no process has open, even a read-only connection would create a log and an index.
    if !has_file("-wal") && !has_file("-journal") {
        let result = read_with("immutable=1");
        // That takes no lock, so the result counts only if no writer has started since.
        if read_metadata()? == Some(metadata) {
            return result;
        }
    }
    read_with(if has_file("-shm") { "readonly_shm=1" } else { "mode=ro" })
}
