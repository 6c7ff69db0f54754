//! Computes the versions that decide when `index.db` is out of date, so that nobody has to raise them by hand.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};

/// The code that decides what is indexed of a transcript.
const PARSER_SOURCES: [&str; 6] =
    ["src/model", "src/agents", "src/analysis", "src/search", "src/index", "migrations"];

fn main() -> io::Result<()> {
    // The schema version is the number of migrations, so adding one rebuilds old indexes.
    println!("cargo:rustc-env=XA_SCHEMA={}", list_files("migrations".as_ref())?.len());
    println!("cargo:rustc-env=XA_PARSER={:016x}", hash_sources(&PARSER_SOURCES)?);
    println!("cargo:rustc-env=XA_MASKING={}", hash_sources(&["src/redaction"])?);
    Ok(())
}

fn hash_sources(directories: &[&str]) -> io::Result<u64> {
    let mut hasher = DefaultHasher::new();
    for directory in directories {
        for file in list_files(directory.as_ref())? {
            std::fs::read(file)?.hash(&mut hasher);
        }
    }
    Ok(hasher.finish())
}

/// Lists the source files below `directory`, sorted, and makes Cargo watch `directory`.
fn list_files(directory: &Path) -> io::Result<Vec<PathBuf>> {
    println!("cargo:rerun-if-changed={}", directory.display());
    let mut files = Vec::new();
    for entry in std::fs::read_dir(directory)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(list_files(&path)?);
        } else if path.extension().is_some_and(|found| found == "rs" || found == "sql") {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
