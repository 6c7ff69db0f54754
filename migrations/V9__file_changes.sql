-- The files that sessions worked on, and the commits that they made. No text of a file is kept here.

CREATE TABLE workspace_files (
  workspace_file_key INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  path TEXT NOT NULL,
  UNIQUE (name, path)
);

-- A whole read, a backup or a change. The `before_` and `after_` columns are fingerprints of the text;
-- `before_lines` is -1 if the file did not exist. src/index/file_change_rows.rs describes the rest.
CREATE TABLE file_operations (
  conversation_key INTEGER,
  workspace_file_key INTEGER,
  id TEXT,
  kind TEXT NOT NULL,
  is_request INTEGER NOT NULL,
  recorded_ts REAL NOT NULL,
  file_key INTEGER NOT NULL,
  generation INTEGER NOT NULL,
  offset INTEGER NOT NULL,
  length INTEGER NOT NULL,
  before_hash INTEGER,
  before_lines INTEGER,
  after_hash INTEGER,
  after_lines INTEGER,
  encoding INTEGER,
  keeps_encoding INTEGER NOT NULL,
  backup TEXT,
  prompt_key INTEGER,
  untracked_change_count INTEGER NOT NULL,
  conversion_count INTEGER NOT NULL,
  precedes_last_command INTEGER NOT NULL,
  PRIMARY KEY (conversation_key, workspace_file_key, id)
) WITHOUT ROWID;
CREATE INDEX file_operations_by_file ON file_operations (workspace_file_key);

-- A requested change counts only once its call has succeeded, and has the time of the result. A script's exit code
-- is that of its last command, so it does not show that an earlier one failed.
CREATE VIEW completed_file_operations AS
SELECT *, coalesce(iif(is_request, (SELECT result_ts FROM calls WHERE conversation_key = t.conversation_key
  AND tool_use_id = t.id), NULL), recorded_ts) AS ts
FROM file_operations t
WHERE NOT is_request OR EXISTS (SELECT 1 FROM calls WHERE conversation_key = t.conversation_key
  AND tool_use_id = t.id AND (NOT is_error OR precedes_last_command AND exit_code IS NOT NULL));

CREATE TABLE conversation_commits (
  conversation_key INTEGER,
  commit_key INTEGER,
  -- Null if the transcript does not show it.
  sha TEXT,
  ts REAL,
  branch TEXT,
  subject TEXT,
  PRIMARY KEY (conversation_key, commit_key)
) WITHOUT ROWID;
