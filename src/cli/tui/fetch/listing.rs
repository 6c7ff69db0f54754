//! Loads the rows of the list: the most recent conversations, or the results of a search.

use std::collections::HashSet;
use std::ops::Range;

use crate::agents::registry::Agent;
use crate::archive::Archive;
use crate::cli::tui::title_match::{Closeness, TitlePattern, fold_case};
use crate::error::ArchiveError;
use crate::error::Result;
use crate::index::filter::Field;
use crate::index::filter::Filter;
use crate::index::query::Query;
use crate::index::query::SessionRow;
use crate::index::query::Sort;
use crate::index::selector::Target;
use crate::output::terminal::Tone;
use crate::search::query::SearchQuery;
use crate::util::text::truncate_to_line;
use crate::views::search::Hit;
use crate::views::search::SearchOptions;

use super::ParsedInput;

const HITS_PER_ROW: usize = 3;
/// A search is counted up to about this many rows, since each costs reading its passages.
const MAX_COUNTED_ROWS: usize = 500;
const TITLE_CHARS: usize = 200;
/// A shorter word would often match the start of some ID by chance.
const MIN_ID_PREFIX_LEN: usize = 6;

#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub items: Vec<Item>,
    pub requested_rows: usize,
    pub has_more: bool,
    /// The search stopped early, and a complete listing follows.
    pub is_partial: bool,
    /// A message about this listing, such as a spelling correction or an error.
    pub note: Option<String>,
}

/// A row of the list: a conversation, or a session that has none.
#[derive(Clone, Debug, Default)]
pub struct Item {
    pub target: Target,
    /// The ID in the form that other subcommands accept.
    pub id: String,
    pub title: String,
    /// The byte ranges of `title` that match the search words.
    pub title_matches: Vec<Range<usize>>,
    pub project: String,
    pub agent: Agent,
    pub ending: String,
    pub tone: Tone,
    pub last_active: Option<f64>,
    /// Best first.
    pub hits: Vec<Hit>,
}

impl Listing {
    /// Creates an empty listing that shows the error `message`.
    pub fn from_error(message: String) -> Self {
        Self { note: Some(message), ..Self::default() }
    }
}

/// How many rows a list has in all.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowCount {
    Exact(usize),
    AtLeast(usize),
}

/// Loads listings, and caches the headings of the sessions that match the last filter.
#[derive(Default)]
pub struct ListingLoader {
    cached_filter: Option<Filter>,
    /// Most recently active first, in lower case.
    headings: Vec<(Target, String)>,
}

impl ListingLoader {
    /// Returns about `row_count` rows for `input`: matching titles and search results, or the most recent
    /// conversations if it has no words. If `is_incremental` is set, expensive work is skipped instead of delaying
    /// input, and the listing is partial.
    pub fn load_listing(
        &mut self,
        archive: &Archive,
        input: &ParsedInput,
        row_count: usize,
        is_incremental: bool,
    ) -> Result<Listing> {
        let mut listing = match SearchQuery::incremental(&input.words) {
            Ok(mut query) => {
                // The last word stays a prefix in a complete search.
                query.is_incremental = is_incremental;
                let mut listing = list_search_results(archive, input, &query, row_count)?;
                if is_incremental && self.cached_filter.as_ref() != Some(&input.filter) {
                    listing.is_partial = true;
                } else {
                    self.update_headings(archive, &input.filter)?;
                    self.add_title_matches(archive, &input.words, row_count, &mut listing)?;
                }
                if let Some(item) = find_named_session(archive, input) {
                    listing.items.insert(0, item);
                    listing.note = None;
                }
                listing
            }
            Err(_) => list_recent(archive, &input.filter, row_count)?,
        };
        let mut seen_ids = HashSet::new();
        listing.items.retain(|item| seen_ids.insert(item.id.clone()));
        Ok(Listing { requested_rows: row_count, ..listing })
    }

    /// Counts the rows that scrolling through the list for `input` would reach.
    pub fn count_rows(&mut self, archive: &Archive, input: &ParsedInput) -> Result<RowCount> {
        if SearchQuery::words(&input.words).is_err() {
            self.update_headings(archive, &input.filter)?;
            return Ok(RowCount::Exact(self.headings.len()));
        }
        let listing = self.load_listing(archive, input, MAX_COUNTED_ROWS, false)?;
        let count = listing.items.len();
        Ok(if listing.has_more { RowCount::AtLeast(count) } else { RowCount::Exact(count) })
    }

    fn update_headings(&mut self, archive: &Archive, filter: &Filter) -> Result<()> {
        if self.cached_filter.as_ref() != Some(filter) {
            self.headings =
                archive.index.list_headings(&Query { filter: filter.clone(), ..Query::default() })?;
            self.headings.iter_mut().for_each(|(_, heading)| *heading = fold_case(heading));
            self.cached_filter = Some(filter.clone());
        }
        Ok(())
    }

    /// Adds up to `row_count` conversations whose headings match `words` to the search results in `listing`. A
    /// heading in which each word starts a word comes before them. A looser one does so only if no passage has
    /// every word.
    fn add_title_matches(
        &self,
        archive: &Archive,
        words: &str,
        row_count: usize,
        listing: &mut Listing,
    ) -> Result<()> {
        let pattern = TitlePattern::new(words);
        let has_exact_hit = listing.items.iter().flat_map(|item| &item.hits).any(|hit| hit.exact);
        let is_leading = |closeness| closeness == Closeness::WordStart || !has_exact_hit;
        let found = self
            .headings
            .iter()
            .filter_map(|(target, heading)| Some((pattern.find_matches(heading)?.0, target)));
        // A row that follows the search results would move each time that more of them are loaded.
        let mut found =
            Vec::from_iter(found.filter(|(closeness, _)| is_leading(*closeness) || !listing.has_more));
        found.sort_by_key(|(closeness, _)| *closeness);
        if found.len() > row_count {
            listing.has_more = true;
            found.truncate(row_count);
        }
        let (mut leading, mut trailing) = (Vec::new(), Vec::new());
        for (closeness, target) in found {
            let id = target.full_id();
            let result_index = listing.items.iter().position(|item| item.id == id);
            match result_index {
                Some(index) if is_leading(closeness) => leading.push(listing.items.remove(index)),
                Some(_) => {}
                None => {
                    let item = build_item(&archive.session(target)?, target.conversation.clone());
                    if is_leading(closeness) { &mut leading } else { &mut trailing }.push(item);
                }
            }
        }
        if !leading.is_empty() {
            listing.note = None;
        }
        if leading.len() == row_count && listing.has_more {
            listing.items.clear();
        }
        listing.items.splice(..0, leading);
        listing.items.extend(trailing);
        for item in &mut listing.items {
            // An abbreviation is a coincidence in a row that was found by its passages.
            let found = pattern.find_matches(&fold_case(&item.title));
            let found =
                found.filter(|(closeness, _)| *closeness != Closeness::Abbreviation || item.hits.is_empty());
            item.title_matches = found.map(|(_, ranges)| ranges).unwrap_or_default();
        }
        Ok(())
    }
}

/// Lists up to `row_count` sessions that match `filter`, most recently active first.
fn list_recent(archive: &Archive, filter: &Filter, row_count: usize) -> Result<Listing> {
    let sort = Some(Sort { field: Field::LastActivity, descending: true });
    let sessions =
        archive.query(&Query { filter: filter.clone(), sort, limit: row_count, ..Query::default() })?;
    let items = sessions.iter().map(|row| build_item(row, row.record.claude_session_id.clone())).collect();
    Ok(Listing { items, has_more: sessions.len() == row_count, ..Listing::default() })
}

/// Lists about `row_count` conversations that match `query` and the filter of `input`.
fn list_search_results(
    archive: &Archive,
    input: &ParsedInput,
    query: &SearchQuery,
    row_count: usize,
) -> Result<Listing> {
    let options =
        SearchOptions { filter: input.filter.clone(), kinds: Vec::new(), limit: row_count * HITS_PER_ROW };
    let results = archive.search_top_hits(query, &options)?;
    let mut items = Vec::new();
    let notes: Vec<_> = results.unknown_words.iter().map(ToString::to_string).collect();
    for hits in results.hits.chunk_by(|a, b| (&a.host, &a.conversation_id) == (&b.host, &b.conversation_id)) {
        items.push(build_item_from_hits(archive, hits)?);
    }
    Ok(Listing {
        items,
        has_more: results.hits.len() >= options.limit,
        is_partial: results.is_partial,
        note: (!notes.is_empty()).then(|| notes.join(". ")),
        ..Listing::default()
    })
}

/// Returns the session whose label, name or ID is `input`. Search cannot find those, since no transcript has
/// them.
fn find_named_session(archive: &Archive, input: &ParsedInput) -> Option<Item> {
    if input.filter != Filter::default() {
        return None;
    }
    let name = input.words.trim();
    let target = archive.resolve(name).ok()?;
    let row = archive.session(&target).ok()?;
    let is_label_or_name =
        [&row.record.label, &row.record.name].iter().any(|value| value.as_deref() == Some(name));
    let conversation = target.conversation.or(row.record.claude_session_id.clone());
    (is_label_or_name || name.len() >= MIN_ID_PREFIX_LEN).then(|| build_item(&row, conversation))
}

/// Builds the list row for `conversation` of session `row`.
fn build_item(row: &SessionRow, conversation: Option<String>) -> Item {
    let target = Target { conversation, ..row.target() };
    let title = truncate_to_line(&row.full_heading(), TITLE_CHARS);
    Item {
        id: target.full_id(),
        title: if title.is_empty() { target.id().into() } else { title },
        project: row.project.clone().unwrap_or_default(),
        agent: row.agent,
        title_matches: Vec::new(),
        ending: row.ending(),
        tone: Tone::from_session(row),
        last_active: row.last_activity.or(row.record.created),
        hits: Vec::new(),
        target,
    }
}

/// Builds the list row for the conversation that has `hits`, which must not be empty.
fn build_item_from_hits(archive: &Archive, hits: &[Hit]) -> Result<Item> {
    let best = &hits[0];
    let target = Target::conversation(&best.host, &best.conversation_id);
    let mut row = match archive.session(&target) {
        Err(ArchiveError::NotFound(_)) => {
            SessionRow { host: best.host.clone(), agent: best.agent, ..SessionRow::default() }
        }
        row => row?,
    };
    // The session may have moved on to another conversation.
    if row.record.claude_session_id != target.conversation {
        row.title = best.title.clone();
        row.last_activity = best.ts;
    }
    Ok(Item { hits: hits.into(), ..build_item(&row, target.conversation) })
}
