//! Finds the installations of Claude Code on this machine. Their versions are read from files; none is run.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::platform::fs;

/// Major, minor and patch.
pub type Version = [u32; 3];

pub struct Install {
    pub path: PathBuf,
    pub version: Version,
}

impl std::fmt::Display for Install {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [major, minor, patch] = self.version;
        write!(f, "Claude Code {major}.{minor}.{patch} ({})", self.path.display())
    }
}

/// Finds the oldest version among the installations on `PATH` and the local one in `claude_dir`.
pub fn find_oldest(claude_dir: &Path) -> Option<Install> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let directories = std::env::split_paths(&path).chain([claude_dir.join("local/node_modules/.bin")]);
    let installs = directories.map(|directory| directory.join("claude")).filter_map(|path| {
        let version = read_version(&path.canonicalize().ok()?)?;
        Some(Install { path, version })
    });
    installs.min_by_key(|install| install.version)
}

/// Reads the version of `program` from its file name (native installer) or from the `package.json` beside it
/// (npm).
fn read_version(program: &Path) -> Option<Version> {
    parse_version(program.file_name()?.to_str()?).or_else(|| {
        let package: Value = fs::read_json(&program.with_file_name("package.json")).ok()?;
        parse_version(package["version"].as_str().filter(|_| package["name"] == "@anthropic-ai/claude-code")?)
    })
}

fn parse_version(version: &str) -> Option<Version> {
    version.split('.').map(|number| number.parse().ok()).collect::<Option<Vec<u32>>>()?.try_into().ok()
}

/// Whether this version is known to write `cost-state` as it shuts down. 2.1.250 does not.
pub fn writes_shutdown_record(version: &str) -> bool {
    version.split('.').map(|number| number.parse().unwrap_or(0)).ge([2u32, 1, 281])
}
