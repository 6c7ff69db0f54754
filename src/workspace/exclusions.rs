//! Decides which worktrees and files a snapshot does not read.

use std::path::{Path, PathBuf};

use super::file::FileStatus;
use crate::model::snapshot::OmissionReason;
use crate::platform::fs;
use crate::storage::disk_budget::Disk;
use crate::util::relative_path::RelPath;

pub const MAX_FILE_BYTES: u64 = 10_000_000;
/// What one snapshot copies at most of untracked files, and of tracked ones.
const UNTRACKED_LIMIT: Allowance = Allowance { byte_count: 100_000_000, file_count: 10_000 };
const TRACKED_LIMIT: Allowance = Allowance { byte_count: 1_000_000_000, file_count: 100_000 };

const CREDENTIAL_NAMES: [&str; 20] = [
    ".env",
    ".envrc",
    ".netrc",
    "_netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".htpasswd",
    ".dockercfg",
    ".git-credentials",
    ".vault-token",
    ".claude.json",
    ".credentials.json",
    "credentials",
    "credentials.json",
    "credentials.toml",
    "auth.json",
    "kubeconfig",
    "service-account.json",
    "terraform.tfstate",
];
const CREDENTIAL_SUFFIXES: [&str; 9] =
    [".env", ".key", ".pem", ".p12", ".pfx", ".p8", ".jks", ".keystore", ".kdbx"];
const CREDENTIAL_PREFIXES: [&str; 5] = [".env.", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
/// A name with one of the prefixes is not a credential if it has one of these suffixes.
const PUBLIC_SUFFIXES: [&str; 5] = [".example", ".sample", ".template", ".dist", ".pub"];
const CREDENTIAL_DIRECTORIES: [&str; 5] = [".ssh", ".aws", ".azure", ".gnupg", ".kube"];

/// Finds the top of the worktree that contains `cwd`, unless it is not to be recorded.
pub fn find_recordable_root(cwd: &Path, private_directories: &[PathBuf]) -> Result<String, OmissionReason> {
    let cwd = fs::resolve_path(cwd);
    let root = cwd
        .ancestors()
        .find(|directory| directory.join(".git").exists())
        .ok_or(OmissionReason::NotARepository)?;
    if std::env::home_dir().is_some_and(|home| fs::resolve_path(&home).starts_with(root)) {
        return Err(OmissionReason::HomeDirectory);
    }
    // An agent may keep the worktrees that it creates for a project in its own directory.
    let is_private =
        |directory: &PathBuf| root.starts_with(directory) && !root.starts_with(directory.join("worktrees"));
    if private_directories.iter().any(is_private) {
        return Err(OmissionReason::AgentDirectory);
    }
    root.to_str().map(Into::into).ok_or(OmissionReason::Unreadable)
}

/// Returns why the file at `path` is never read, if it is not.
pub fn find_exclusion(path: &RelPath, status: &FileStatus) -> Option<OmissionReason> {
    if is_credential(path.as_str()) {
        Some(OmissionReason::Credential)
    } else if status.metadata.len > MAX_FILE_BYTES {
        Some(OmissionReason::TooLarge)
    } else {
        None
    }
}

fn is_credential(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    let (directory, name) = path.rsplit_once('/').unwrap_or(("", &path));
    CREDENTIAL_NAMES.contains(&name)
        || CREDENTIAL_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
        || CREDENTIAL_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            && !PUBLIC_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
        || directory.split('/').any(|name| CREDENTIAL_DIRECTORIES.contains(&name))
        || name == "config.json" && directory.ends_with(".docker")
}

#[derive(Clone, Copy)]
struct Allowance {
    byte_count: u64,
    file_count: u32,
}

/// What one snapshot may still copy.
pub struct CopyBudget<'a> {
    directory: &'a Path,
    tracked: Allowance,
    untracked: Allowance,
}

impl<'a> CopyBudget<'a> {
    /// Creates the budget for copies in `directory`.
    pub fn new(directory: &'a Path) -> Self {
        Self { directory, tracked: TRACKED_LIMIT, untracked: UNTRACKED_LIMIT }
    }

    /// Deducts a file of `len` bytes, or returns why it cannot be copied.
    pub fn allocate(&mut self, len: u64, is_tracked: bool) -> Result<(), OmissionReason> {
        let allowance = if is_tracked { &mut self.tracked } else { &mut self.untracked };
        if allowance.file_count == 0 || allowance.byte_count < len {
            return Err(OmissionReason::OverTotal);
        }
        if !Disk::has_space_for(self.directory, len.max(1)) {
            return Err(OmissionReason::LowDiskSpace);
        }
        allowance.file_count -= 1;
        allowance.byte_count -= len;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credential_files_are_recognized_by_name() {
        for path in [
            ".env",
            "a/.env.local",
            "prod.env",
            "tls/server.KEY",
            "id_rsa",
            "a/.aws/config",
            ".docker/config.json",
        ] {
            assert!(is_credential(path), "{path}");
        }
        for path in
            [".env.example", "id_rsa.pub", "src/credentials.rs", "config.json", "env/main.py", "keys.ts"]
        {
            assert!(!is_credential(path), "{path}");
        }
    }

    #[test]
    fn untracked_total_does_not_limit_tracked_files() {
        let mut budget = CopyBudget::new("/nonexistent".as_ref());
        for _ in 0..10 {
            assert_eq!(budget.allocate(MAX_FILE_BYTES, false), Ok(()));
        }
        assert_eq!(budget.allocate(1, false), Err(OmissionReason::OverTotal));
        assert_eq!(budget.allocate(MAX_FILE_BYTES, true), Ok(()));
    }
}
