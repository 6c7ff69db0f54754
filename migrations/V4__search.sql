-- One searchable piece of text, and its location in the mirror. Rows are never deleted.
CREATE TABLE passages (
  passage_key INTEGER PRIMARY KEY,
  conversation_key INTEGER NOT NULL,
  kind TEXT NOT NULL,
  from_history INTEGER NOT NULL,
  text_key INTEGER NOT NULL,
  entry_key INTEGER NOT NULL,
  is_duplicate INTEGER NOT NULL DEFAULT 0,
  ts REAL,
  file_key INTEGER NOT NULL,
  generation INTEGER NOT NULL,
  offset INTEGER NOT NULL,
  length INTEGER NOT NULL,
  part_index INTEGER NOT NULL,
  is_copy INTEGER NOT NULL,
  text TEXT
);
CREATE UNIQUE INDEX passages_unique ON passages (conversation_key, from_history, kind, text_key, entry_key);
CREATE INDEX passages_duplicate ON passages (passage_key) WHERE is_duplicate;
-- Lines of prompt history that no transcript has, so that a turn need not read all earlier lines.
CREATE INDEX passages_history_only ON passages (conversation_key) WHERE from_history = 1 AND NOT is_duplicate;
-- A transcript's copies of its side files, for the same reason.
CREATE INDEX passages_side_file_copies ON passages (conversation_key) WHERE is_copy AND NOT is_duplicate;

-- The word index, used for matching and ranking. See src/search/segment.rs.
CREATE TABLE segments (
  first_passage_key INTEGER PRIMARY KEY,
  memory_bytes INTEGER NOT NULL,
  passage_info BLOB NOT NULL,
  passage_runs BLOB NOT NULL,
  text_hashes BLOB NOT NULL
);

-- A segment's words in order, about a hundred to a row. Their postings are in another table, so that the
-- words are fast to scan.
CREATE TABLE word_blocks (
  segment INTEGER,
  last_word TEXT,
  block_key INTEGER NOT NULL,
  words TEXT NOT NULL,
  PRIMARY KEY (segment, last_word)
) WITHOUT ROWID;
CREATE TABLE postings (block_key INTEGER PRIMARY KEY, lists BLOB NOT NULL);

-- The version of the parser that read the mirror. An index from any other version is rebuilt.
CREATE TABLE parser (version TEXT NOT NULL);
