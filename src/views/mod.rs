//! Read-only queries over the index and the archived files.

pub mod brief;
mod bulk;
pub mod conversation;
mod earlier_versions;
mod exchanges;
pub mod files;
mod passage_reader;
pub mod postmortem;
pub mod search;
pub mod select;
mod spilled_output;
pub mod status;
mod steps;
pub mod unreadable;
mod verification;
pub mod working_directory;

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use self::unreadable::UnreadableFiles;
use crate::agents::locator::Locator;
use crate::config::ArchiveConfig;
use crate::error::Result;
use crate::index::Index;
use crate::storage::state_dir::StateDir;

/// Redacts a whole text before a snippet or an excerpt is taken from it.
pub type Mask = Arc<dyn Fn(&str) -> Cow<'_, str> + Send + Sync>;

/// The read-only part of an [`Archive`](crate::Archive). It does not update the index, takes no lock and
/// changes no file.
pub struct Reader {
    pub(crate) state: StateDir,
    pub(crate) index: Index,
    pub(crate) mask: Mask,
    pub(crate) masked_words: Option<Arc<search::MaskedWords>>,
    pub(crate) unreadable: UnreadableFiles,
    /// The user's inactivity threshold for `stalled`, in seconds.
    pub(crate) stalled_after: Option<f64>,
    /// Whether a restore can skip its scan of the mirror for unrecorded copies.
    pub(crate) has_scanned_mirror: bool,
    /// Each host's locator during [`Self::with_snapshot`], so that a bulk read lists a directory only once.
    locators: RefCell<Option<HashMap<String, Locator>>>,
}

impl Reader {
    pub(crate) fn open(config: ArchiveConfig) -> Result<Self> {
        let state = StateDir::open(config)?;
        let index = match Index::open(state.path())? {
            Some(index) if state.is_writable() || index.is_complete()? => index,
            _ => Index::create_temporary()?,
        };
        Ok(Self {
            state,
            index,
            mask: Arc::new(|text| text.into()),
            masked_words: None,
            unreadable: UnreadableFiles::default(),
            stalled_after: None,
            has_scanned_mirror: false,
            locators: RefCell::default(),
        })
    }

    pub fn config(&self) -> &ArchiveConfig {
        &self.state.config
    }
}
