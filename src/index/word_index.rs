//! Stores the word index's segments in SQLite, and looks up words in them.

use memchr::memmem;
use rusqlite::{Row, ffi, params};

use super::{Index, IndexWriter};
use crate::error::Result;
use crate::search::catalog::Catalog;
use crate::search::dictionary::{Dictionary, WordPattern};
use crate::search::postings::{Postings, decode_postings, merge_postings};
use crate::search::segment::{
    MAX_INLINE_MERGE_BYTES, MAX_SEGMENT_BYTES, Segment, count_segments_to_merge, iter_block_lists,
    iter_block_words,
};

fn make_corruption_error() -> rusqlite::Error {
    rusqlite::Error::SqliteFailure(
        ffi::Error::new(ffi::SQLITE_CORRUPT),
        Some("the word index is damaged".into()),
    )
}

/// Borrows `column` of `row` as bytes. Any other type is reported as a corrupt index.
fn get_blob<'a>(row: &'a Row, column: usize) -> rusqlite::Result<&'a [u8]> {
    row.get_ref(column)?.as_bytes().map_err(|_| make_corruption_error())
}

/// Borrows `column` of `row` as text. Any other type is reported as a corrupt index.
fn get_text<'a>(row: &'a Row, column: usize) -> rusqlite::Result<&'a str> {
    row.get_ref(column)?.as_str().map_err(|_| make_corruption_error())
}

impl Index {
    /// Returns the first passage of the oldest segment to include in a merge of at most `max_bytes`, or
    /// `None` if no merge is due.
    fn find_due_merge(&self, max_bytes: usize) -> Result<Option<u32>> {
        let read_row = |row: &Row| Ok((row.get::<_, u32>(0)?, row.get::<_, u32>(1)? as usize));
        let segments = self.query_rows(
            "SELECT first_passage_key, memory_bytes FROM segments ORDER BY first_passage_key DESC",
            [],
            read_row,
        )?;
        let (first_passages, sizes): (Vec<u32>, Vec<usize>) = segments.into_iter().unzip();
        Ok(first_passages[..count_segments_to_merge(&sizes, max_bytes)].last().copied())
    }

    /// Loads the catalog of all segments that start at or after `first_passage`.
    fn load_catalog_from(&self, first_passage: u32) -> Result<Catalog> {
        let last_conversation =
            self.query_value("SELECT max(conversation_key) FROM all_conversations", [])?.unwrap_or(0);
        let mut catalog = Catalog::default();
        self.query_rows(
            "SELECT first_passage_key, passage_info, passage_runs, text_hashes FROM segments
                WHERE first_passage_key >= ? ORDER BY first_passage_key",
            [first_passage],
            |row| {
                catalog
                    .append(row.get(0)?, [get_blob(row, 1)?, get_blob(row, 2)?, get_blob(row, 3)?])
                    .ok_or_else(make_corruption_error)
            },
        )?;
        let is_valid = catalog.runs.iter().all(|run| run.origin.conversation <= last_conversation);
        if is_valid { Ok(catalog) } else { Err(make_corruption_error().into()) }
    }

    /// Loads the catalog of every passage that can be a hit, which excludes duplicates.
    pub fn load_catalog(&self) -> Result<Catalog> {
        let mut catalog = self.load_catalog_from(0)?;
        catalog.remove(&self.query_column(
            "SELECT passage_key FROM passages INDEXED BY passages_duplicate
                WHERE is_duplicate ORDER BY passage_key",
            [],
        )?);
        catalog.flag_templates();
        Ok(catalog)
    }
}

impl IndexWriter<'_> {
    /// Writes `segment`, empties it, and does any small merge that is due. Call it in the transaction that
    /// added the segment's passages.
    pub fn save_segment(&self, segment: &mut Segment) -> Result<()> {
        if segment.catalog.passage_range().is_empty() {
            return Ok(());
        }
        self.write_segment(std::mem::take(segment))?;
        if let Some(first_passage) = self.find_due_merge(MAX_INLINE_MERGE_BYTES)? {
            self.merge_segments(first_passage)?;
        }
        Ok(())
    }

    /// Does the merges that are too large to do while ingesting a turn, each in its own transaction.
    pub fn merge_large_segments(&self) -> Result<()> {
        while let Some(first_passage) = self.find_due_merge(MAX_SEGMENT_BYTES)? {
            let transaction = self.begin_transaction()?;
            self.merge_segments(first_passage)?;
            transaction.commit()?;
        }
        Ok(())
    }

    /// Inserts the catalog, word blocks and posting lists of `segment`.
    fn write_segment(&self, segment: Segment) -> Result<()> {
        let first_passage = segment.catalog.passage_range().start;
        let [info_bytes, run_bytes, hash_bytes] = segment.catalog.to_bytes();
        self.execute(
            "INSERT INTO segments VALUES (?, ?, ?, ?, ?)",
            params![first_passage, segment.estimate_memory() as i64, info_bytes, run_bytes, hash_bytes],
        )?;
        for block in segment.iter_blocks() {
            self.execute("INSERT INTO postings VALUES (NULL, ?)", [&block.lists])?;
            let last_word = iter_block_words(&block.words).next_back();
            let block_key = self.db.last_insert_rowid();
            self.execute(
                "INSERT INTO word_blocks VALUES (?, ?, ?, ?)",
                params![first_passage, last_word, block_key, block.words],
            )?;
        }
        Ok(())
    }

    /// Merges into one all segments that start at or after `first_passage`.
    fn merge_segments(&self, first_passage: u32) -> Result<()> {
        let mut merged = Segment::default();
        merged.catalog = self.load_catalog_from(first_passage)?;
        let select_blocks = "SELECT words, lists FROM word_blocks CROSS JOIN postings USING (block_key)
            WHERE segment >= ? ORDER BY segment";
        self.query_rows(select_blocks, [first_passage], |row| {
            merged.add_block(get_text(row, 0)?, get_blob(row, 1)?);
            Ok(())
        })?;
        self.execute(
            "DELETE FROM postings WHERE block_key IN (SELECT block_key FROM word_blocks WHERE segment >= ?)",
            [first_passage],
        )?;
        self.execute("DELETE FROM word_blocks WHERE segment >= ?", [first_passage])?;
        self.execute("DELETE FROM segments WHERE first_passage_key >= ?", [first_passage])?;
        self.write_segment(merged)
    }
}

impl Dictionary for Index {
    fn find_postings_where(
        &self,
        pattern: WordPattern,
        is_selected: &mut dyn FnMut(&str) -> bool,
    ) -> Result<Postings> {
        let mut select_blocks = self.db.prepare_cached(
            "SELECT block_key, words FROM word_blocks WHERE segment = ? AND last_word >= ?
                ORDER BY last_word",
        )?;
        let mut select_lists = self.db.prepare_cached("SELECT lists FROM postings WHERE block_key = ?")?;
        let (WordPattern::Exact(needle) | WordPattern::Prefix(needle) | WordPattern::Substring(needle)) =
            pattern;
        let finder = memmem::Finder::new(needle);
        let mut postings = Postings::new();
        for segment in
            self.query_column::<u32>("SELECT first_passage_key FROM segments ORDER BY first_passage_key", [])?
        {
            let mut segment_postings = Postings::new();
            let mut rows = select_blocks.query(params![segment, pattern.lower_bound()])?;
            while let Some(row) = rows.next()? {
                let block = get_text(row, 1)?;
                let block_words =
                    iter_block_words(if finder.find(block.as_bytes()).is_some() { block } else { "" });
                let chosen: Vec<bool> =
                    block_words.map(|word| pattern.matches(word) && is_selected(word)).collect();
                if chosen.contains(&true) {
                    select_lists.query_row([row.get::<_, i64>(0)?], |row| {
                        for (list, is_chosen) in iter_block_lists(get_blob(row, 0)?).zip(chosen) {
                            if is_chosen {
                                decode_postings(list, &mut segment_postings);
                            }
                        }
                        Ok(())
                    })?;
                }
                if iter_block_words(block).next_back().is_none_or(|last| pattern.has_no_match_after(last)) {
                    break;
                }
            }
            postings.extend(merge_postings(segment_postings));
        }
        Ok(postings)
    }
}
