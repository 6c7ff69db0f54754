//! A directory or bucket, behind blocking calls.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use object_store::local::LocalFileSystem;
use object_store::path::Path as ObjectPath;
use object_store::prefix::PrefixStore;
use object_store::{BackoffConfig, ObjectStore, ObjectStoreExt, ObjectStoreScheme, RetryConfig};
use rayon::prelude::*;
use url::Url;

use super::error::{Result, SyncError};
use crate::config::{ArchiveConfig, expand_path};
use crate::error::{ArchiveError, IoResultExt};
use crate::platform::fs;
use crate::util::text::quote_shell_word;

pub const MAX_CONCURRENT_REQUESTS: usize = 6;
/// Enough for one object on a slow connection. `AWS_TIMEOUT` and its equivalents override it.
const REQUEST_TIMEOUT: &str = "120s";
/// The variables that say which server has a bucket. None is a credential.
const ENDPOINT_VARIABLES: [&str; 6] = [
    "AWS_ENDPOINT",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_ALLOW_HTTP",
];

/// The values of the variables that select an S3 server.
pub type Endpoint = BTreeMap<String, String>;

pub enum StoreUrl {
    Directory(PathBuf),
    Bucket(Url),
}

impl StoreUrl {
    pub fn parse(text: &str) -> Result<Self> {
        let to_error = |cause: &str| SyncError::InvalidUrl(cause.into());
        if text.is_empty() {
            return Err(to_error("it is empty"));
        }
        if !text.contains("://") {
            let directory = fs::resolve_path(&expand_path(text.into())?);
            let relative_path = quote_shell_word(&format!("./{text}"));
            if text.split('/').next().is_some_and(|component| component.contains(':')) {
                return Err(to_error(&format!(
                    "SSH locations of the form HOST:PATH are not supported; mount the directory, or use an \
                     s3://, gs:// or az:// URL. For a local directory of this name, write {relative_path}"
                )));
            }
            if !text.contains('/') && !directory.is_dir() {
                return Err(to_error(&format!(
                    "`{text}` is not an existing directory, and `sync` has no subcommands; to create a store of \
                     this name, write {relative_path}"
                )));
            }
            return Ok(Self::Directory(directory));
        }
        let url = Url::parse(text).map_err(|error| to_error(&error.to_string()))?;
        if url.password().is_some() || url.query().is_some() {
            return Err(to_error("it has a password or a query; credentials belong in the environment"));
        }
        if url.scheme() != "file" {
            return Ok(Self::Bucket(url));
        }
        let path = url.to_file_path().map_err(|()| to_error("a file URL is file:///absolute/path"))?;
        Ok(Self::Directory(fs::resolve_path(&path)))
    }

    /// Whether this is a directory that does not exist.
    pub fn is_missing_directory(&self) -> bool {
        matches!(self, Self::Directory(directory) if !directory.exists())
    }

    /// If this is a directory, creates it. Fails unless only its last component is missing.
    pub fn create_directory(&self) -> Result<(), ArchiveError> {
        let Self::Directory(directory) = self else { return Ok(()) };
        let required = if directory.exists() { directory } else { fs::get_parent_dir(directory) };
        if !required.is_dir() {
            return Err(ArchiveError::NotADirectory { path: required.into(), suggestions: Vec::new() });
        }
        fs::create_dir(directory).with_path(directory)
    }

    /// Fails if this is a directory that an ingest would read or an archive would manage.
    pub fn require_not_nested(&self, config: &ArchiveConfig) -> Result<()> {
        let Self::Directory(store) = self else { return Ok(()) };
        let agent_directories = config.agent_directories().map(|(_, directory)| directory);
        for directory in agent_directories.chain([config.state_dir.as_path()]) {
            if store.starts_with(fs::resolve_path(directory)) {
                return Err(SyncError::NestedStore { store: store.clone(), directory: directory.into() });
            }
        }
        Ok(())
    }
}

impl std::fmt::Display for StoreUrl {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Directory(path) => path.display().fmt(out),
            Self::Bucket(url) => url.as_str().trim_end_matches('/').fmt(out),
        }
    }
}

/// Reads the endpoint from the environment. If that names no server, uses `saved` where it has a value.
pub fn resolve_endpoint(saved: &Endpoint) -> Endpoint {
    let read_variable = |name: &&str| Some((name.to_string(), std::env::var(name).ok()?));
    let current: Endpoint = ENDPOINT_VARIABLES.iter().filter_map(read_variable).collect();
    if current.keys().any(|name| name.contains("ENDPOINT")) {
        return current;
    }
    saved.clone().into_iter().chain(current).collect()
}

pub struct ListedObject {
    pub location: String,
    pub size: u64,
    /// Changes when the object is overwritten.
    pub etag: Option<String>,
}

pub struct Store {
    pub url: StoreUrl,
    objects: Box<dyn ObjectStore>,
    runtime: tokio::runtime::Runtime,
    threads: rayon::ThreadPool,
}

/// Builds a client from the environment variables that start with `$prefix`, and from `$endpoint`.
macro_rules! build_client {
    ($builder:ty, $prefix:literal, $url:expr, $endpoint:expr) => {{
        let retry = RetryConfig {
            backoff: BackoffConfig { max_backoff: Duration::from_secs(4), ..BackoffConfig::default() },
            ..RetryConfig::default()
        };
        let mut builder = <$builder>::new().with_url($url.as_str()).with_retry(retry);
        for (name, value) in list_client_options($prefix, $endpoint) {
            if let Ok(key) = name.to_ascii_lowercase().parse() {
                builder = builder.with_config(key, value);
            }
        }
        builder.build().map(|client| Box::new(client) as Box<dyn ObjectStore>)
    }};
}

impl Store {
    /// Opens the store at `url`. A directory must exist.
    pub fn open(url: StoreUrl, endpoint: &Endpoint) -> Result<Self> {
        let to_error = |error: &dyn Error| to_store_error(&url, error);
        let objects = match &url {
            StoreUrl::Directory(directory) => {
                let objects =
                    LocalFileSystem::new_with_prefix(directory).map_err(|error| to_error(&error))?;
                Box::new(objects.with_fsync(true))
            }
            StoreUrl::Bucket(bucket) => open_bucket(bucket, endpoint)?.map_err(|error| to_error(&error))?,
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let threads = rayon::ThreadPoolBuilder::new().num_threads(MAX_CONCURRENT_REQUESTS).build();
        let runtime = runtime.map_err(|error| to_error(&error))?;
        let threads = threads.map_err(|error| to_error(&error))?;
        Ok(Self { url, objects, runtime, threads })
    }

    /// Lists the objects below the directory `prefix`.
    pub fn list(&self, prefix: &str) -> Result<Vec<ListedObject>> {
        self.runtime.block_on(async {
            let mut listed = Vec::new();
            let mut stream = self.objects.list(Some(&prefix.into()));
            while let Some(result) = stream.next().await {
                match result {
                    Ok(object) => listed.push(ListedObject {
                        location: object.location.into(),
                        size: object.size,
                        etag: normalize_etag(object.e_tag),
                    }),
                    // A directory's listing continues after a file name that no object can have.
                    Err(object_store::Error::InvalidPath { .. }) if self.get_directory().is_some() => {}
                    Err(error) => return Err(to_store_error(&self.url, &error)),
                }
            }
            Ok(listed)
        })
    }

    /// Downloads at most about `max_len` bytes of an object. Returns `None` if it does not exist.
    pub fn get(&self, location: &str, max_len: usize) -> Result<Option<Vec<u8>>> {
        let download = async {
            let mut stream = self.objects.get(&location.into()).await?.into_stream();
            let mut bytes = Vec::new();
            while bytes.len() <= max_len
                && let Some(block) = stream.next().await
            {
                bytes.extend_from_slice(&block?);
            }
            Ok(bytes)
        };
        self.ignore_not_found(self.runtime.block_on(download))
    }

    /// Writes an object atomically, and returns its ETag.
    pub fn put(&self, location: &str, bytes: impl Into<Bytes>) -> Result<Option<String>> {
        let result = self.runtime.block_on(self.objects.put(&location.into(), bytes.into().into()));
        Ok(normalize_etag(result.map_err(|error| to_store_error(&self.url, &error))?.e_tag))
    }

    pub fn delete(&self, location: &str) -> Result<()> {
        self.ignore_not_found(self.runtime.block_on(self.objects.delete(&location.into()))).map(drop)
    }

    /// In a directory, deletes the `NAME#NUMBER` files that a killed write has left below `prefix`.
    pub fn delete_partial_writes(&self, prefix: &str) {
        let Some(directory) = self.get_directory() else { return };
        for entry in fs::iter_dir_entries(&directory.join(prefix)) {
            if entry.file_name().as_encoded_bytes().contains(&b'#') {
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }

    /// In a directory, creates `prefix` with mode 0700 unless it exists.
    pub fn create_private_directory(&self, prefix: &str) -> Result<()> {
        let Some(path) = self.get_directory().map(|directory| directory.join(prefix)) else { return Ok(()) };
        Ok(fs::create_dir(&path).with_path(&path)?)
    }

    /// Calls `operation`, which may block, on several of `items` at once. Returns the results in order.
    pub fn map_concurrently<T: Sync, R: Send>(
        &self,
        items: &[T],
        operation: impl Fn(&T) -> R + Send + Sync,
    ) -> Vec<R> {
        self.threads.install(|| items.par_iter().with_max_len(1).map(operation).collect())
    }

    fn get_directory(&self) -> Option<&Path> {
        if let StoreUrl::Directory(directory) = &self.url { Some(directory) } else { None }
    }

    fn ignore_not_found<T>(&self, result: object_store::Result<T>) -> Result<Option<T>> {
        match result {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            other => other.map(Some).map_err(|error| to_store_error(&self.url, &error)),
        }
    }
}

/// The outer error is for an unsupported `url`, and the inner one for the client's configuration.
fn open_bucket(url: &Url, endpoint: &Endpoint) -> Result<object_store::Result<Box<dyn ObjectStore>>> {
    use object_store::{aws, azure, gcp};
    // This fails only if the program that uses the library has installed its own.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with only a C compiler")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let unsupported = || SyncError::InvalidUrl("use a directory, or an s3://, gs:// or az:// URL".into());
    let (scheme, prefix): (_, ObjectPath) = ObjectStoreScheme::parse(url).map_err(|_| unsupported())?;
    let client = match scheme {
        ObjectStoreScheme::AmazonS3 => build_client!(aws::AmazonS3Builder, "AWS_", url, endpoint),
        ObjectStoreScheme::GoogleCloudStorage => {
            build_client!(gcp::GoogleCloudStorageBuilder, "GOOGLE_", url, endpoint)
        }
        ObjectStoreScheme::MicrosoftAzure => {
            build_client!(azure::MicrosoftAzureBuilder, "AZURE_", url, endpoint)
        }
        _ => return Err(unsupported()),
    };
    Ok(client.map(|client| Box::new(PrefixStore::new(client, prefix)) as Box<dyn ObjectStore>))
}

/// Lists the default options, then the variables that start with `prefix`, with `endpoint` in place of the
/// environment's own.
fn list_client_options(prefix: &str, endpoint: &Endpoint) -> Vec<(String, String)> {
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .filter(|(name, _)| !ENDPOINT_VARIABLES.contains(&name.as_str()))
        .chain(endpoint.clone())
        .filter(|(name, _)| name.starts_with(prefix));
    [("timeout".into(), REQUEST_TIMEOUT.into())].into_iter().chain(variables).collect()
}

/// Some servers quote an ETag in a header and not in a listing.
fn normalize_etag(etag: Option<String>) -> Option<String> {
    etag.map(|etag| etag.trim_matches('"').into())
}

/// Describes `error` with its root cause, which its own message often omits.
fn to_store_error(url: &StoreUrl, mut error: &dyn Error) -> SyncError {
    let mut cause = error.to_string();
    while let Some(source) = error.source() {
        error = source;
    }
    if !cause.contains(&error.to_string()) {
        cause = format!("{cause}: {error}");
    }
    SyncError::Store { url: url.to_string(), cause }
}
