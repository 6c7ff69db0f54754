-- The project of each cwd that a session or a conversation has had.
CREATE TABLE directories (
  host TEXT,
  cwd TEXT,
  root TEXT,
  project TEXT,
  -- The repository root that the log records, and whether a conversation in `cwd` had a git branch.
  observed_root TEXT,
  has_branch INTEGER NOT NULL DEFAULT 0,
  -- A hash of the remote URL that a conversation in `cwd` recorded.
  remote_key INTEGER,
  -- The last session or conversation in `cwd`, and whether its repository root has been looked up since.
  last_used_by TEXT,
  is_checked INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (cwd, host)
) WITHOUT ROWID;
CREATE INDEX directories_unchecked ON directories (host) WHERE NOT is_checked;
CREATE INDEX directories_by_remote ON directories (remote_key) WHERE remote_key IS NOT NULL;
