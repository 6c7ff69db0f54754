-- The pastes that indexed lines of prompt history refer to. One that is archived or changed afterwards
-- is marked as outdated, and the index is rebuilt.
CREATE TABLE indexed_pastes (
  host TEXT,
  path TEXT,
  is_outdated INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (host, path)
) WITHOUT ROWID;
CREATE INDEX indexed_pastes_outdated ON indexed_pastes (host) WHERE is_outdated;
