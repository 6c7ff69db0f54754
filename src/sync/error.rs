//! Why a sync failed.

use std::path::PathBuf;

use crate::error::ArchiveError;
use crate::util::text::quote_shell_word;

/// Why [`Archive::sync`](crate::Archive::sync) stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SyncError {
    #[error(transparent)]
    Archive(#[from] ArchiveError),
    /// A request failed. `cause` has the store's own message.
    #[error("{url}: {cause}")]
    Store { url: String, cause: String },
    #[error(
        "no store is set; run `xa-archive sync URL` once, with a directory or an s3://, gs:// or az:// URL"
    )]
    NoUrl,
    #[error("the store's URL is not usable: {0}")]
    InvalidUrl(String),
    /// A store that this archive has used has no files, as when its disk is not mounted.
    #[error(
        "the store {0} is missing or empty; mount or restore it, or to start it anew, run `xa-archive sync {url}`",
        url = quote_shell_word(.0)
    )]
    MissingStore(String),
    #[error("the store {} must not be inside {}", store.display(), directory.display())]
    NestedStore { store: PathBuf, directory: PathBuf },
    #[error("{} is not an age identity file: it needs an `AGE-SECRET-KEY-1…` line, and no other kind of key", .0.display())]
    InvalidIdentity(PathBuf),
    /// The text is not repeated, since it may be a secret key.
    #[error("--recipient needs an X25519 public key, `age1…`, as `age-keygen -y` prints it")]
    InvalidRecipient,
    #[error(
        "the store is encrypted to {}, and this machine lacks that key; pass a copy of it with --identity FILE, \
         or to push only, its public key with --recipient",
        if .0.is_empty() { "a key that it no longer lists".into() } else { .0.join(", ") }
    )]
    MissingKey(Vec<String>),
    #[error(
        "the store's key was in {}, which no longer exists, so this machine lacks that key; pass a copy of it with \
         --identity FILE",
        .0.display()
    )]
    MissingIdentityFile(PathBuf),
    #[error("the store is not encrypted; pass --no-encrypt to use it as it is, or choose another URL")]
    StoreIsNotEncrypted,
    #[error(
        "the store is encrypted, so it cannot be used with --no-encrypt; pass its key with --identity FILE"
    )]
    StoreIsEncrypted,
    #[error(
        "another machine has claimed the host name `{0}`; choose another with --host NAME, or if this machine \
         replaces that one, pass --reclaim"
    )]
    HostNameTaken(String),
    #[error("--reclaim needs the store's secret key; pass it with --identity FILE")]
    ReclaimWithoutKey,
}

pub type Result<T, E = SyncError> = std::result::Result<T, E>;
