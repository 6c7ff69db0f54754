-- Everything here can be rebuilt from the files beside index.db. docs/schema.md describes the
-- public tables and views; the rest may change. All of it must stay readable by SQLite 3.37.

-- How far each host's log and manifest have been read.
CREATE TABLE cursors (host TEXT, file TEXT, cursor TEXT NOT NULL, PRIMARY KEY (host, file)) WITHOUT ROWID;

CREATE TABLE problems (
  host TEXT,
  path TEXT,
  offset INTEGER,
  cause TEXT,
  PRIMARY KEY (host, path, offset, cause)
) WITHOUT ROWID;

CREATE TABLE sessions (
  session_key INTEGER PRIMARY KEY,
  id TEXT NOT NULL,
  host TEXT NOT NULL,
  source TEXT NOT NULL,
  state TEXT NOT NULL,
  name TEXT,
  title TEXT,
  cwd TEXT,
  created REAL,
  gone REAL,
  gone_detected REAL,
  gone_reason TEXT,
  reason TEXT,
  ended_by TEXT,
  last_state TEXT,
  api_error TEXT,
  confidence TEXT,
  exit_status INTEGER,
  url TEXT,
  claude_session_id TEXT,
  pid INTEGER,
  tmux_created INTEGER,
  is_open INTEGER NOT NULL,
  log_offset INTEGER NOT NULL,
  name_log_offset INTEGER NOT NULL,
  gone_forensics TEXT,
  facts TEXT,
  tmux_name TEXT
);
CREATE UNIQUE INDEX sessions_by_id ON sessions (id, host);
CREATE INDEX sessions_by_created ON sessions (created DESC, log_offset);
CREATE INDEX sessions_by_reason ON sessions (reason, created DESC, log_offset);
CREATE INDEX sessions_open ON sessions (host) WHERE is_open;
CREATE INDEX sessions_by_name ON sessions (name, name_log_offset) WHERE name IS NOT NULL;
CREATE INDEX sessions_by_conversation ON sessions (claude_session_id) WHERE claude_session_id IS NOT NULL;
CREATE INDEX sessions_by_continued ON sessions (json_extract(facts, '$.continues'))
  WHERE instr(facts, '"continues":"');
CREATE INDEX sessions_by_tmux_name ON sessions (tmux_name) WHERE tmux_name IS NOT NULL;
CREATE INDEX sessions_untitled ON sessions (source) WHERE source = 'transcript' AND title IS NULL;
CREATE INDEX sessions_unlinked ON sessions (host, cwd, created)
  WHERE claude_session_id IS NULL AND ended_by IS NOT NULL;
CREATE INDEX sessions_by_gone ON sessions (gone DESC);

CREATE TABLE forensics (
  session_key INTEGER PRIMARY KEY,
  host TEXT NOT NULL,
  session_id TEXT NOT NULL,
  last_tool_name TEXT,
  last_tool_command TEXT,
  last_tool_exit_code INTEGER,
  user_interrupted INTEGER,
  oom_signals TEXT,
  evidence TEXT
);

CREATE TABLE overlays (
  host TEXT,
  key TEXT,
  label TEXT,
  hidden INTEGER,
  has_label INTEGER NOT NULL,
  log_offset INTEGER NOT NULL,
  PRIMARY KEY (key, host)
) WITHOUT ROWID;

CREATE INDEX overlays_hidden ON overlays (key) WHERE hidden;

-- An overlay keyed by a name stays with the session that had the name at that time.
CREATE TABLE name_overlays (
  session_key INTEGER PRIMARY KEY,
  label TEXT,
  hidden INTEGER,
  has_label INTEGER NOT NULL
);

CREATE TABLE earlier_conversations (
  session_key INTEGER,
  conversation_id TEXT,
  PRIMARY KEY (session_key, conversation_id)
) WITHOUT ROWID;
CREATE INDEX earlier_by_conversation ON earlier_conversations (conversation_id);

CREATE TABLE observations (
  host TEXT,
  conversation_id TEXT,
  started REAL,
  pid INTEGER,
  running INTEGER NOT NULL,
  tmux_name TEXT,
  observation TEXT NOT NULL,
  PRIMARY KEY (conversation_id, host, started, pid)
) WITHOUT ROWID;
CREATE INDEX observations_running ON observations (host) WHERE running;
CREATE INDEX observations_by_pid ON observations (pid, started);
CREATE INDEX observations_by_tmux_name ON observations (tmux_name, started) WHERE tmux_name IS NOT NULL;

CREATE TABLE forgotten (
  host TEXT NOT NULL,
  record_json TEXT NOT NULL,
  is_local INTEGER NOT NULL,
  is_purged INTEGER NOT NULL
);

-- Ended sessions whose evidence has changed since they were classified.
CREATE TABLE pending_classifications (session_key INTEGER PRIMARY KEY);
