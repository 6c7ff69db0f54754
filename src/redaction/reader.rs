//! The one reader for everything that leaves the archive: reports, exports, MCP replies and briefs for another
//! agent.

use std::ops::Deref;
use std::sync::Arc;

use super::Redaction;
use super::catalog::SecretCatalog;
use super::scan::ScanSource;
use crate::archive::Archive;
use crate::error::Result;
use crate::index::filter::Filter;
use crate::index::selector::Select;
use crate::platform::random_access::RandomAccessReader;
use crate::views::conversation::Conversation;

/// An archive whose secrets are all known, whichever file revealed them. Its searches, filters and excerpts see
/// only masked text, and its [`redaction`](Self::redaction) masks the rest.
pub struct RedactingReader<'a> {
    archive: &'a mut Archive,
    /// `None` if nothing is masked.
    catalog: Option<&'a SecretCatalog>,
}

impl<'a> RedactingReader<'a> {
    /// Brings `catalog` up to date with `archive`. Without a catalog, nothing is masked.
    pub fn open(archive: &'a mut Archive, mut catalog: Option<&'a mut SecretCatalog>) -> Result<Self> {
        if let Some(catalog) = &mut catalog {
            catalog.update(archive)?;
            archive.set_masked_words(Some(catalog.masked_words.clone()));
            archive.set_mask(catalog.get_redaction().to_mask());
            let mask = archive.mask.clone();
            archive.index.register_mask(move |text| mask(text).into_owned())?;
        }
        Ok(Self { archive, catalog: catalog.map(|catalog| &*catalog) })
    }

    pub fn redaction(&self) -> Redaction<'a> {
        self.catalog.map_or(Redaction::Off, SecretCatalog::get_redaction)
    }

    /// Returns `filter` so that it tests masked text, and cannot confirm a guess at a secret.
    pub fn mask_filter(&self, filter: Filter) -> Filter {
        if self.catalog.is_some() && filter != Filter::default() {
            Filter::Masked(Box::new(filter))
        } else {
            filter
        }
    }

    /// Locates a conversation, and learns the secrets in the lines that are not archived yet.
    pub fn for_session(&self, selector: &(impl Select + ?Sized)) -> Result<Conversation> {
        let conversation = self.archive.for_session(selector)?;
        let Some(catalog) = self.catalog else { return Ok(conversation) };
        for (path, archived) in conversation.list_unarchived_files() {
            let key =
                archived.map(|file| (conversation.host.clone(), ScanSource::get_archived_name(&file.path)));
            let scan = key.and_then(|key| catalog.scans.get(&key)).cloned().unwrap_or_default();
            if let Ok(file) = RandomAccessReader::open(path) {
                scan.scan_unarchived_entries(conversation.agent, &file)
                    .iter()
                    .for_each(|secret| catalog.add_known_secret(secret));
            }
        }
        Ok(conversation)
    }
}

impl Deref for RedactingReader<'_> {
    type Target = Archive;

    fn deref(&self) -> &Archive {
        self.archive
    }
}

impl Drop for RedactingReader<'_> {
    fn drop(&mut self) {
        self.archive.set_mask(Arc::new(|text| text.into()));
        self.archive.set_masked_words(None);
    }
}
