//! The secrets of a whole archive. Each source's scan is cached in the index, so that only new bytes are read.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::detection::Confidence;
use super::scan::{FoundSecret, ScanSource, SourceScan};
use super::{KnownSecrets, Redaction};
use crate::agents::PARSER_VERSION;
use crate::archive::Archive;
use crate::error::Result;
use crate::index::IndexRevision;
use crate::index::secret_scans::SecretScanRow;
use crate::storage::host_dir::HostDir;
use crate::util::json::to_compact_json;
use crate::views::Reader;
use crate::views::search::MaskedWords;

/// A value that could be a name is ordinary text if this many conversations have it where no rule finds it.
const MIN_ORDINARY_CONVERSATIONS: usize = 8;

/// The host and name of a [`ScanSource`].
pub type SourceKey = (String, String);
type SourcesByHost = Vec<(HostDir, Vec<ScanSource>)>;

/// The scans of every source of an archive, and the values to mask that follow from them.
#[derive(Default)]
pub struct SecretCatalog {
    pub(super) scans: BTreeMap<SourceKey, SourceScan>,
    /// The conversation that owns each source, if one does.
    pub(super) owners: HashMap<SourceKey, String>,
    pub(super) known: KnownSecrets,
    /// Whether each value is ordinary text, for the values of which that has been decided.
    is_ordinary: HashMap<String, bool>,
    /// The words of every finding, also of those that are masked only where they were found.
    pub(super) masked_words: Arc<MaskedWords>,
    is_loaded: bool,
    /// The state of the archive that `scans` covers completely.
    revision: Option<(IndexRevision, Vec<String>)>,
}

impl SecretCatalog {
    /// Scans what is new in `archive`, and caches the result in its index if that can be written.
    pub fn update(&mut self, archive: &mut Archive) -> Result<()> {
        let index_revision = archive.index.read_revision()?;
        let unindexed = list_unindexed_sources(archive)?;
        let revision = Some((index_revision, list_fingerprints(&unindexed)));
        if self.revision.take() != revision {
            self.scan_changed_sources(archive, unindexed)?;
            if self.scans.values().any(|scan| scan.fingerprint.is_empty()) {
                return Ok(());
            }
        }
        self.revision = revision;
        Ok(())
    }

    /// Scans those of the archived files and of the `unindexed` sources that have changed.
    fn scan_changed_sources(&mut self, archive: &mut Archive, unindexed: SourcesByHost) -> Result<()> {
        let scanner_version = format!("{} {PARSER_VERSION}", env!("XA_MASKING"));
        let is_first = !std::mem::replace(&mut self.is_loaded, true);
        if is_first {
            for row in archive.index.load_secret_scans(&scanner_version)? {
                if let Ok(scan) = serde_json::from_str(&row.scan_json) {
                    self.scans.insert((row.host, row.source), scan);
                }
            }
        }
        let mut previous_scans = std::mem::take(&mut self.scans);
        let mut stale = Vec::new();
        for (host_dir, sources) in unindexed {
            let files = archive.index.list_archived_files(&host_dir.host)?;
            for source in files.into_iter().map(ScanSource::Archived).chain(sources) {
                let key = (host_dir.host.clone(), source.get_name());
                let previous = previous_scans.remove(&key).unwrap_or_default();
                if previous.fingerprint == source.get_fingerprint() {
                    self.scans.insert(key, previous);
                } else if is_first {
                    stale.push((key, host_dir.clone(), source, previous));
                } else {
                    // `forget` and a removal discard the index, and a scan in memory would put their secrets back.
                    let saved = archive.index.load_secret_scan(&key.0, &key.1, &scanner_version)?;
                    let saved = saved.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
                    stale.push((key, host_dir.clone(), source, saved));
                }
            }
        }
        let scan = |(key, host_dir, source, previous): (_, _, ScanSource, _)| {
            (key, source.scan(&host_dir, previous))
        };
        let updated: Vec<(SourceKey, SourceScan)> = stale.into_par_iter().with_max_len(1).map(scan).collect();
        let to_row = |((host, source), scan): &(SourceKey, SourceScan)| SecretScanRow {
            host: host.clone(),
            source: source.clone(),
            scan_json: to_compact_json(scan),
        };
        // The cache only saves time, so a failure here, as on a full disk, is ignored.
        let _ = archive.save_secret_scans(&scanner_version, &Vec::from_iter(updated.iter().map(to_row)));
        let has_changed = is_first
            || !previous_scans.is_empty()
            || updated.iter().any(|(_, scan)| !scan.secrets.is_empty());
        self.scans.extend(updated);
        if has_changed {
            self.owners = archive
                .index
                .list_file_owners()?
                .into_iter()
                .map(|(host, path, id)| ((host, ScanSource::get_archived_name(path)), id))
                .collect();
            self.rebuild_known_secrets(archive)?;
        }
        Ok(())
    }

    /// Returns the redaction that masks every secret that the last [`Self::update`] found.
    pub fn get_redaction(&self) -> Redaction<'_> {
        Redaction::Remembering(&self.known)
    }

    /// Iterates over every finding, with its host and, if it has one, its conversation.
    pub(super) fn iter_findings(&self) -> impl Iterator<Item = (&str, Option<&str>, &FoundSecret)> {
        self.scans.iter().flat_map(|(key, scan)| {
            let owner = self.owners.get(key);
            scan.secrets.iter().map(move |secret| {
                (key.0.as_str(), secret.conversation_id.as_ref().or(owner).map(String::as_str), secret)
            })
        })
    }

    fn rebuild_known_secrets(&mut self, archive: &Reader) -> Result<()> {
        let mut finders_by_value: HashMap<&str, HashSet<&str>> = HashMap::default();
        for (_, conversation, secret) in self.iter_findings() {
            if let (Confidence::Medium, [value]) = (secret.confidence, &secret.values[..])
                && !self.is_ordinary.contains_key(value)
            {
                finders_by_value.entry(value).or_default().extend(conversation);
            }
        }
        let mut decisions = Vec::new();
        for (value, finders) in finders_by_value {
            decisions.push((value.to_owned(), is_widespread(archive, value, &finders)?));
        }
        self.is_ordinary.extend(decisions);
        let values = self.iter_findings().flat_map(|(_, _, secret)| &secret.values);
        self.masked_words = Arc::new(MaskedWords::new(values.map(String::as_str)));
        self.known = KnownSecrets::default();
        for (_, _, secret) in self.iter_findings() {
            self.add_known_secret(secret);
        }
        Ok(())
    }

    /// Whether the archive shows `value` to be ordinary text.
    pub(super) fn is_ordinary_text(&self, value: &str) -> bool {
        self.is_ordinary.get(value) == Some(&true)
    }

    /// Adds `secret` to the values that are masked, as far as its confidence allows.
    pub(super) fn add_known_secret(&self, secret: &FoundSecret) {
        for value in &secret.values {
            let is_masked_everywhere = match secret.confidence {
                Confidence::Low => false,
                Confidence::Medium => !self.is_ordinary_text(value),
                Confidence::High => true,
            };
            if is_masked_everywhere {
                self.known.add_secret(value);
            } else {
                secret.bare_texts.iter().for_each(|text| self.known.add_word_in_text(value, text));
            }
        }
    }
}

/// Whether many conversations have `value`, besides the `finders` in which a rule found it.
pub(super) fn is_widespread(archive: &Reader, value: &str, finders: &HashSet<&str>) -> Result<bool> {
    let min_count = MIN_ORDINARY_CONVERSATIONS.max(finders.len());
    let mut others = HashSet::default();
    archive.for_each_occurrence(
        value,
        Some(min_count),
        |conversation| !finders.contains(conversation),
        |passage, _| {
            others.insert(passage.conversation.clone());
        },
    )?;
    Ok(others.len() >= min_count)
}

/// Lists, for each host of `archive`, the sources that can change while the index does not.
fn list_unindexed_sources(archive: &Reader) -> Result<SourcesByHost> {
    let mut hosts = Vec::new();
    for host in archive.hosts()? {
        let host_dir = archive.state.get_host_dir(&host);
        let mut sources = Vec::new();
        if let Ok(metadata) = host_dir.get_event_log().path.metadata() {
            sources.push(ScanSource::EventLog { len: metadata.len() });
        }
        for session_id in host_dir.iter_pane_session_ids() {
            if let Some(len) = host_dir.get_pane_len(&session_id) {
                sources.push(ScanSource::Pane { session_id, len });
            }
        }
        hosts.push((host_dir, sources));
    }
    Ok(hosts)
}

/// Lists the host, name and fingerprint of each source of `hosts`.
fn list_fingerprints(hosts: &SourcesByHost) -> Vec<String> {
    let mut fingerprints = Vec::new();
    for (HostDir { host, .. }, sources) in hosts {
        for source in sources {
            fingerprints.push(format!("{host} {} {}", source.get_name(), source.get_fingerprint()));
        }
    }
    fingerprints
}
