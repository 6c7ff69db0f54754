//! Pushes this machine's files to a directory or bucket, and pulls every other host's. This is the only code that
//! uses the network. `docs/sync.md` has the layout of a store.

mod catalog;
mod claims;
mod error;
mod history;
mod host;
mod import;
mod keys;
mod object;
mod pull;
mod push;
mod recorded_removals;
mod remote;
mod removal;
mod settings;
mod spool;
mod states;
pub(crate) mod store;
#[cfg(feature = "cli")]
pub(crate) mod tables;

use std::collections::BTreeSet;
use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use self::catalog::Catalog;
use self::error::Result;
pub use self::error::SyncError;
use self::host::{OwnHost, RemovedSecrets, StoreHost};
use self::keys::KeySelection;
use self::object::{HOSTS_PREFIX, ObjectName, is_valid_host_name};
use self::recorded_removals::RecordedRemovals;
use self::remote::Remote;
use self::settings::Settings;
use self::store::{Store, StoreUrl};
use crate::error::ArchiveError;
use crate::ingest::indexer::IndexUpdater;
use crate::ingest::pipeline::IngestScope;
use crate::ingest::report::IngestReport;
use crate::platform::lock::Lock;
use crate::storage::host_dir::LOCAL_HOST;
use crate::storage::state_dir::StateDir;
use crate::storage::sync_directory::SyncDirectory;
use crate::util::text::format_count;
use crate::views::Reader;

/// The options of a sync. The store, the host name and the keys are remembered, and apply where none is given.
#[derive(Clone, Debug, Default)]
pub struct SyncOptions {
    /// A directory, or an `s3://`, `gs://` or `az://` URL.
    pub url: Option<String>,
    /// Whether to start a remembered store anew if it is missing or empty. Otherwise that is an error.
    pub recreates_store: bool,
    /// This machine's name in the store. The default is its hostname.
    pub host: Option<String>,
    /// An age identity file.
    pub identity: Option<PathBuf>,
    /// Further public keys to encrypt to. With these alone, nothing can be pulled.
    pub recipients: Vec<String>,
    pub push_only: bool,
    pub no_encrypt: bool,
    /// Whether to take the host name from the machine that has it.
    pub reclaim: bool,
    /// Whether to use the S3 server of the last sync, whichever the environment names.
    pub keeps_endpoint: bool,
}

/// The objects that were transferred in one direction.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Transfer {
    pub object_count: usize,
    pub bytes: u64,
}

impl Transfer {
    fn add_object(&mut self, size: u64) {
        self.object_count += 1;
        self.bytes += size;
    }
}

/// The Parquet files that the `sync` command wrote to the store's tables, and deleted from them.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct TableChanges {
    pub written_count: usize,
    pub deleted_count: usize,
}

/// What a sync did.
#[derive(Clone, Debug, Default, Serialize)]
pub struct SyncReport {
    pub url: String,
    /// This machine's name in the store.
    pub host: String,
    pub pushed: Transfer,
    /// Whether pulling was left out, on request or for lack of the secret key.
    pub is_push_only: bool,
    pub pulled: Transfer,
    /// The hosts of which files were imported.
    pub pulled_hosts: BTreeSet<String>,
    /// The objects that were replaced because they had forgotten data or a removed secret.
    pub replaced_count: usize,
    /// If there were any, the other hosts that may still have that data.
    pub hosts_with_copies: Vec<String>,
    /// The objects, files and hosts that were skipped, each with the reason.
    pub failures: Vec<String>,
    /// `None` if there were no tables to update. Only the command updates them.
    pub tables: Option<TableChanges>,
    /// The indexing of what was pulled.
    #[serde(skip)]
    pub ingest: IngestReport,
}

/// One sync with one store, whose keys and host names have been accepted.
struct SyncRun<'a> {
    directory: SyncDirectory,
    remote: Remote,
    catalog: Catalog,
    recorded_removals: RecordedRemovals,
    /// The local host comes first.
    own_hosts: Vec<OwnHost>,
    /// The objects that failed verification.
    rejected: BTreeSet<ObjectName>,
    /// The hosts of which objects were replaced.
    replaced_hosts: BTreeSet<String>,
    report: SyncReport,
    shows_progress: bool,
    notify: &'a dyn Fn(&str),
}

/// Syncs an archive that has been ingested. Calls `notify` with each message for the user as it arises.
pub(crate) fn sync_archive(
    reader: &mut Reader,
    options: &SyncOptions,
    shows_progress: bool,
    notify: &dyn Fn(&str),
) -> Result<SyncReport> {
    reader.state.require_ownership()?;
    let directory = SyncDirectory::new(reader.state.path());
    let _lock = Lock::acquire(&directory.get_lock_path())?;
    let mut run = SyncRun::connect(&reader.state, directory, options, shows_progress, notify)?;
    let result = run.transfer(reader);
    let save_result = run.catalog.save();
    result?;
    save_result?;
    Ok(run.report)
}

impl<'a> SyncRun<'a> {
    /// Opens the store, chooses the keys and claims the host names. Remembers the options if all succeed.
    fn connect(
        state: &StateDir,
        directory: SyncDirectory,
        options: &SyncOptions,
        shows_progress: bool,
        notify: &'a dyn Fn(&str),
    ) -> Result<Self> {
        let mut settings = Settings::load(&directory)?;
        settings.bind_to_origin(&state.origin.clone().unwrap_or_else(|| state.build_origin()));
        // A claim must not outlive the record of whose it is.
        settings.save(&directory)?;
        let url = StoreUrl::parse(options.url.as_ref().or(settings.url.as_ref()).ok_or(SyncError::NoUrl)?)?;
        url.require_not_nested(&state.config)?;
        let url_text = url.to_string();
        let mut saved = settings.stores.get(&url_text).cloned().unwrap_or_default();
        let last_host = settings.url.as_ref().and_then(|url| settings.stores.get(url)?.host.clone());
        // Other machines could not pull a name that differs from an earlier one only in case.
        let is_new_name =
            |name: &String| !saved.host.as_ref().is_some_and(|saved| saved.eq_ignore_ascii_case(name));
        let host = options
            .host
            .clone()
            .filter(is_new_name)
            .or(saved.host.clone())
            .or(last_host)
            .unwrap_or_else(get_default_host_name);
        let own_hosts = list_own_hosts(state, &host)?;
        if !options.keeps_endpoint {
            saved.endpoint = store::resolve_endpoint(&saved.endpoint);
        }

        // The mount point of a disk that is not mounted is missing or empty.
        let may_create_store = options.recreates_store || !settings.stores.contains_key(&url_text);
        if !may_create_store && url.is_missing_directory() {
            return Err(SyncError::MissingStore(url_text));
        }
        url.create_directory()?;
        let store = Store::open(url, &saved.endpoint)?;
        let listed = keys::list_keys(&store, None)?;
        let is_store_empty = listed.is_empty()
            && claims::list_claimed_hosts(&store)?.is_empty()
            && store.list(HOSTS_PREFIX)?.is_empty();
        if is_store_empty && !may_create_store {
            return Err(SyncError::MissingStore(url_text));
        }
        let writer_id = &settings.writer_id;
        let default_identity = &directory.get_identity_path();
        let keys = KeySelection {
            store: &store,
            options,
            writer_id,
            default_identity,
            listed,
            is_store_empty,
            notify,
        }
        .select_keys(&mut saved)?;
        if is_store_empty {
            notify(&format!("created a new store at {url_text}, since there was none"));
        }
        if options.reclaim && !keys.can_read() {
            return Err(SyncError::ReclaimWithoutKey);
        }
        for OwnHost { name, .. } in &own_hosts {
            claims::claim_host_name(&store, name, writer_id, options.reclaim, &mut saved.confirmed_claims)?;
        }
        saved.host = Some(host.clone());
        settings.stores.insert(url_text.clone(), saved);
        let previous_url = settings.url.replace(url_text.clone());
        settings.save(&directory)?;
        if let Some(previous_url) = previous_url.filter(|previous_url| *previous_url != url_text) {
            notify(&format!("later syncs use the store {url_text}; the previous store was {previous_url}"));
        }

        let is_push_only = options.push_only || !keys.can_read();
        Ok(Self {
            catalog: Catalog::load(directory.get_catalog_path(&url_text))?,
            recorded_removals: RecordedRemovals::load(&directory.get_removals_path(&url_text))?,
            directory,
            remote: Remote { store, keys, objects: Default::default() },
            own_hosts,
            rejected: BTreeSet::new(),
            replaced_hosts: BTreeSet::new(),
            report: SyncReport { url: url_text, host, is_push_only, ..SyncReport::default() },
            shows_progress,
            notify,
        })
    }

    /// Pulls, carries out removals, and pushes. A failure of the first two does not prevent the push.
    fn transfer(&mut self, reader: &mut Reader) -> Result<()> {
        let lists_all_hosts = !self.report.is_push_only;
        let unrecognized = self.list_objects(lists_all_hosts)?;
        let mut obsolete = BTreeSet::new();
        for OwnHost { name, .. } in &self.own_hosts {
            obsolete.extend(self.remote.find_damaged_objects(&mut self.catalog, name));
        }
        self.rejected.extend(obsolete.iter().cloned());
        let damaged_count = obsolete.len();
        let mut lost_count = self.prune_catalog(lists_all_hosts);

        // The archive is locked for the pull and the removals. A push only reads, and verifies what it reads.
        let mut updater = IndexUpdater::acquire(reader, self.shows_progress)?;
        let mut writer = updater.require_write_access()?;
        writer.ingest(IngestScope::Index)?;
        let mut result = Ok(());
        if lists_all_hosts {
            let pulled = self.pull_all_hosts(&mut writer);
            if !matches!(pulled, Ok(false)) {
                let problem_count = self.report.ingest.problems;
                self.report.ingest = writer.ingest(IngestScope::Refresh)?;
                self.report.ingest.problems += problem_count;
            }
            result = pulled.map(drop);
            lost_count += self.prune_catalog(true);
        }
        if lost_count + damaged_count > 0 {
            let objects = format_count(lost_count + damaged_count, "object");
            (self.notify)(&format!(
                "the store has lost or damaged {objects} of this machine; pushing their content again"
            ));
        }
        for host in self.list_hosts_with_removals(&writer)? {
            result = result.and(self.remove_from_store(&host, &mut obsolete));
        }
        let secrets = RemovedSecrets::load(&writer)?;
        let own_hosts = self.own_hosts.clone();
        let mut pushes = Vec::new();
        for own_host in &own_hosts {
            let host = StoreHost::load(&own_host.name, &writer, &self.catalog, &own_hosts, &secrets)?;
            pushes.push((
                own_host,
                push::list_local_files(&writer, &own_host.host_dir)?,
                host.removal_fingerprint,
            ));
        }
        if result.is_ok() {
            writer.mark_all_hosts_indexed()?;
        }
        let has_removals = removal::has_removals(&writer)?;
        drop(writer);
        drop(updater);

        for (own_host, files, removal_fingerprint) in pushes {
            self.push_host(own_host, &files, &removal_fingerprint, &obsolete)?;
        }
        if has_removals {
            self.report_unrecognized_files(unrecognized)?;
        }
        if self.report.replaced_count > 0 {
            self.report.hosts_with_copies = self.list_hosts_with_copies()?;
        }
        result
    }

    /// Lists the objects of all hosts, or only of this machine's. Returns the locations that name no object.
    fn list_objects(&mut self, lists_all_hosts: bool) -> Result<Vec<String>> {
        let own_names = self.own_hosts.iter().map(|own| Some(own.name.as_str()));
        let mut unrecognized = Vec::new();
        for host in if lists_all_hosts { vec![None] } else { own_names.collect() } {
            unrecognized.extend(self.remote.list_objects(host)?);
        }
        if let Some(first) = unrecognized.first() {
            let files = format_count(unrecognized.len(), "file");
            (self.notify)(&format!(
                "ignored {files} in the store with an unrecognized name, such as {first}"
            ));
        }
        Ok(unrecognized)
    }

    fn prune_catalog(&mut self, has_listed_all_hosts: bool) -> usize {
        let is_listed =
            |host: &str| has_listed_all_hosts || self.own_hosts.iter().any(|own| own.name == host);
        self.remote.prune_catalog(&mut self.catalog, is_listed, &self.rejected)
    }

    /// Creates a progress bar for `bytes`, which is drawn only on a terminal.
    fn create_progress_bar(&self, message: &'static str, bytes: u64) -> ProgressBar {
        if !self.shows_progress || bytes == 0 {
            return ProgressBar::hidden();
        }
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}")
            .expect("a valid template");
        ProgressBar::new(bytes).with_style(style).with_message(message).with_finish(ProgressFinish::AndClear)
    }
}

/// Returns the hostname without its domain.
fn get_default_host_name() -> String {
    let system = rustix::system::uname();
    system.nodename().to_string_lossy().split('.').next().unwrap_or_default().into()
}

/// Names the local host `host`, and each further agent directory on this machine `host.NAME`.
fn list_own_hosts(state: &StateDir, host: &str) -> Result<Vec<OwnHost>> {
    let mut own_hosts = vec![OwnHost { name: host.into(), host_dir: state.get_host_dir(LOCAL_HOST) }];
    for (name, _) in
        state.origin.iter().flat_map(|origin| &origin.hosts).filter(|(_, host)| host.this_machine)
    {
        own_hosts.push(OwnHost { name: format!("{host}.{name}"), host_dir: state.get_host_dir(name) });
    }
    match own_hosts.iter().find(|own| !is_valid_host_name(&own.name)) {
        Some(own) => Err(ArchiveError::InvalidHostName(own.name.clone()).into()),
        None => Ok(own_hosts),
    }
}
