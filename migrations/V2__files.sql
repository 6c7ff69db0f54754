-- The mirror's files, and how far each has been indexed.

CREATE TABLE files (
  file_key INTEGER PRIMARY KEY,
  host TEXT NOT NULL,
  path TEXT NOT NULL,
  bytes INTEGER NOT NULL,
  mtime_ns INTEGER NOT NULL,
  ctime_ns INTEGER NOT NULL,
  hash TEXT NOT NULL,
  versions INTEGER NOT NULL,
  at_vendor INTEGER NOT NULL,
  conversation_key INTEGER,
  agent_id TEXT,
  is_pending INTEGER NOT NULL,
  subtrees TEXT NOT NULL,
  needs_comparison INTEGER NOT NULL
);
CREATE UNIQUE INDEX files_by_path ON files (host, path);
CREATE INDEX files_by_conversation ON files (conversation_key);
CREATE INDEX files_pending ON files (mtime_ns) WHERE is_pending;
CREATE INDEX files_needing_comparison ON files (host) WHERE needs_comparison AND at_vendor;

-- Checkpoints are large, so they are kept out of `files`, which every refresh scans.
CREATE TABLE index_checkpoints (file_key INTEGER PRIMARY KEY, checkpoint TEXT NOT NULL);
