//! Chooses the executable that hooks run, which must survive a cleared cache and an upgrade.
//!
//! If the installed one may not, `setup` keeps a copy, and a later release updates that copy the first time that
//! it runs. An outdated copy would fail on the later release's index.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, ffi::OsStr};

use crate::error::{ArchiveError, IoResultExt, Result};
use crate::platform::fs;

const EXECUTABLE_NAME: &str = "xa-archive";
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The file next to the copy that holds its version.
const VERSION_FILE: &str = "version";
/// What Cargo creates beside a built binary. Cargo 1.100 creates the lock files, but no `deps`.
const CARGO_PROFILE_MARKERS: [&str; 3] = [".cargo-lock", ".cargo-artifact-lock", "deps"];

/// The program that hooks should run.
#[derive(Debug)]
pub enum HookProgram {
    Installed(PathBuf),
    /// A copy, which [`HookProgram::install_copy`] creates.
    Copy(PathBuf),
}

impl HookProgram {
    /// Chooses the current executable, a stable link to it, or else a copy.
    pub fn choose() -> Result<Self> {
        let program = fs::resolve_path(&get_current_executable()?);
        let is_cargo_build = CARGO_PROFILE_MARKERS.iter().any(|name| program.with_file_name(name).exists());
        if is_cargo_build || !is_ephemeral_path(&program) {
            return Ok(Self::Installed(program));
        }
        // Homebrew and Nix keep a link to the current version.
        let path = env::var_os("PATH").unwrap_or_default();
        let is_stable = |directory: &PathBuf| directory.is_absolute() && !is_ephemeral_path(directory);
        let mut candidates =
            env::split_paths(&path).filter(is_stable).map(|directory| directory.join(EXECUTABLE_NAME));
        if let Some(link) = candidates.find(|link| fs::resolve_path(link) == program) {
            return Ok(Self::Installed(link));
        }
        get_copy_path().map(Self::Copy).ok_or(ArchiveError::TemporaryExecutable(program))
    }

    pub fn path(&self) -> &Path {
        let (Self::Installed(path) | Self::Copy(path)) = self;
        path
    }

    /// Copies the current executable to the path of a `Copy`. Does nothing for `Installed`.
    pub fn install_copy(&self) -> Result<()> {
        let Self::Copy(path) = self else { return Ok(()) };
        let program = get_current_executable()?;
        let copy = || {
            let mut staged = fs::create_staged_file(path)?;
            io::copy(&mut fs::open(&program)?, &mut staged)?;
            staged.as_file().set_permissions(PermissionsExt::from_mode(0o700))?;
            fs::commit_staged_file(staged, path)?;
            fs::write_atomically(&path.with_file_name(VERSION_FILE), VERSION.as_bytes())
        };
        copy().with_path(path)
    }

    /// Replaces the copy, if there is one of an earlier release.
    pub fn update_copy() -> Result<()> {
        let is_stale = |path: &PathBuf| {
            fs::read_to_string(&path.with_file_name(VERSION_FILE))
                .is_ok_and(|copy_version| parse_version(&copy_version) < parse_version(VERSION))
        };
        match get_copy_path() {
            Some(path) if is_stale(&path) => Self::Copy(path).install_copy(),
            _ => Ok(()),
        }
    }
}

/// Returns this program's path, without the ` (deleted)` that Linux appends once an upgrade has replaced the
/// file.
pub(super) fn get_current_executable() -> Result<PathBuf> {
    let path = env::current_exe().with_path(EXECUTABLE_NAME.as_ref())?;
    let original_path = path.as_os_str().as_bytes().strip_suffix(b" (deleted)");
    Ok(original_path.map_or(path.as_os_str(), OsStr::from_bytes).into())
}

/// Returns the path of the copy. It is not under `XDG_DATA_HOME`, which differs between the shells and editors of
/// one user.
fn get_copy_path() -> Option<PathBuf> {
    Some(
        env::home_dir()
            .filter(|home| home.is_absolute())?
            .join(".local/share")
            .join(EXECUTABLE_NAME)
            .join(EXECUTABLE_NAME),
    )
}

/// Parses the leading numeric components of `version`.
fn parse_version(version: &str) -> Vec<u64> {
    version.trim().split(['.', '-']).map_while(|number| number.parse().ok()).collect()
}

/// Whether `path` is in a package manager's cache, or in a directory that is named after a version.
fn is_ephemeral_path(path: &Path) -> bool {
    path.iter().map(OsStr::to_string_lossy).any(|name| {
        let is_uv_cache = ["archive-v", "environments-v", "builds-v"]
            .iter()
            .any(|bucket| name.strip_prefix(bucket).is_some_and(|number| number.parse::<u32>().is_ok()));
        let has_version = name
            .split(|character: char| character != '.' && !character.is_ascii_digit())
            .any(|digits| parse_version(digits).len() >= 3);
        is_uv_cache || has_version || [".cache", "Caches", "node_modules", ".yarn"].contains(&&*name)
    })
}

#[cfg(test)]
mod tests {
    use super::{is_ephemeral_path, parse_version};

    #[test]
    fn caches_and_versioned_directories_are_ephemeral() {
        for directory in [
            "/home/a/.cache/uv/archive-v0/Xk2/bin",
            "/srv/uv-cache/archive-v0/Xk2/bin",
            "/Users/a/Library/Caches/pipx/81f3/bin",
            "/Users/a/.npm/_npx/9d1c/node_modules/xa-archive-darwin-arm64",
            "/opt/homebrew/Cellar/xa-archive/0.2.0/bin",
            "/nix/store/b6gv-xa-archive-0.2.0/bin",
            "/home/a/.pyenv/versions/3.12.4/bin",
        ] {
            assert!(is_ephemeral_path(directory.as_ref()), "{directory}");
        }
        for directory in [
            "/home/a/.cargo/bin",
            "/usr/local/bin",
            "/home/a/.local/share/uv/tools/xa-archive/bin",
            "/Users/a/Library/Python/3.9/bin",
        ] {
            assert!(!is_ephemeral_path(directory.as_ref()), "{directory}");
        }
    }

    #[test]
    fn versions_are_compared_numerically() {
        assert!(parse_version("0.9.3\n") < parse_version("0.10.0"));
    }
}
