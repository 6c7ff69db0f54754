//! Reading and writing files and directory trees.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::slice::SliceIndex;
use std::time::{Duration, UNIX_EPOCH};

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Row;

/// Returns the directory of large public test data, which `#[ignore]`d tests need. `XA_SHARED` overrides it.
pub fn get_shared_dir() -> PathBuf {
    std::env::var_os("XA_SHARED").map_or_else(|| get_repository_path("../shared"), Into::into)
}

/// Writes `bytes` to `path`, and creates its parent directories.
pub fn write_file(path: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

/// Appends `bytes` to `path`, and creates the file and its parent directories if needed.
pub fn append_file(path: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::File::options().create(true).append(true).open(path).unwrap().write_all(bytes.as_ref()).unwrap();
}

pub fn set_mtime(path: &Path, ts: f64) {
    fs::File::open(path).unwrap().set_modified(UNIX_EPOCH + Duration::from_secs_f64(ts)).unwrap();
}

/// Reads every regular file under `root`. Returns an empty map if `root` does not exist.
pub fn read_tree(root: &Path) -> FileTree {
    let mut files = FileTree::new();
    for entry in fs::read_dir(root).into_iter().flatten().map(Result::unwrap) {
        let (name, kind) = (PathBuf::from(entry.file_name()), entry.file_type().unwrap());
        if kind.is_dir() {
            files.extend(read_tree(&entry.path()).into_iter().map(|(path, bytes)| (name.join(path), bytes)));
        } else if kind.is_file() {
            files.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    files
}

pub fn copy_tree(from: &Path, to: &Path) {
    write_files(&read_tree(from), to);
}

/// File contents by relative path.
pub type FileTree = BTreeMap<PathBuf, Vec<u8>>;

pub fn read_file(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

pub fn get_mtime(path: &Path) -> f64 {
    let modified = path.metadata().unwrap().modified().unwrap();
    modified.duration_since(std::time::UNIX_EPOCH).unwrap().as_secs_f64()
}

/// Lists the name and path of each directory in `root`, sorted by name.
pub fn list_subdirectories(root: &Path) -> Vec<(String, PathBuf)> {
    let paths = fs::read_dir(root).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
    let mut named: Vec<_> =
        paths.map(|path| (path.file_name().unwrap().display().to_string(), path)).collect();
    named.sort();
    named
}

/// Reads every row of the Parquet files under `directory`.
pub fn read_parquet_rows(directory: &Path) -> Vec<Row> {
    let read_rows = |bytes: Vec<u8>| {
        let reader = SerializedFileReader::new(bytes::Bytes::from(bytes)).unwrap();
        reader.get_row_iter(None).unwrap().map(Result::unwrap).collect::<Vec<_>>()
    };
    read_tree(directory).into_values().flat_map(read_rows).collect()
}

pub fn get_repository_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Damages the file at the given path.
pub type DamageFunction = fn(&Path);

/// Returns `text` with the bytes in `range` set to NUL.
pub fn fill_with_nul(text: &str, range: impl SliceIndex<[u8], Output = [u8]>) -> String {
    let mut bytes = text.as_bytes().to_vec();
    bytes[range].fill(0);
    String::from_utf8(bytes).unwrap()
}

/// Writes each of `files` under `directory`.
pub fn write_files(files: &FileTree, directory: &Path) {
    for (path, bytes) in files {
        write_file(&directory.join(path), bytes);
    }
}
