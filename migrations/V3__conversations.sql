-- Every conversation that has any file or history line in the mirror.

CREATE TABLE all_conversations (
  conversation_key INTEGER PRIMARY KEY,
  id TEXT NOT NULL,
  host TEXT NOT NULL,
  is_stale INTEGER NOT NULL,
  is_listed INTEGER NOT NULL DEFAULT 0,
  cwd TEXT,
  title TEXT,
  git_branch TEXT,
  version TEXT,
  entrypoint TEXT,
  model TEXT,
  started REAL,
  last_activity REAL,
  at_vendor INTEGER,
  path TEXT,
  cost REAL,
  cleared_at REAL,
  headless INTEGER,
  plan TEXT,
  last_entry_key INTEGER,
  history_cwd TEXT,
  has_rewritten_entries INTEGER NOT NULL DEFAULT 0,
  agent TEXT NOT NULL DEFAULT 'claude',
  -- Its name in a list that the agent keeps outside the transcript.
  external_name TEXT,
  -- The title that its first prompt gives, which is used unless it `has_own_title`, and that prompt's text
  -- key. See src/index/shared_titles.rs.
  prompt_title TEXT,
  title_prompt_key INTEGER,
  follow_up_title TEXT,
  has_own_title INTEGER,
  -- A hash of the conversations that `title` was made to differ from, or 0.
  title_comparison_key INTEGER
);
CREATE INDEX conversations_by_prompt_title ON all_conversations (prompt_title, host, started)
  WHERE prompt_title IS NOT NULL;
CREATE UNIQUE INDEX conversations_by_id ON all_conversations (id, host);
CREATE INDEX conversations_by_cwd ON all_conversations (cwd, last_activity);
CREATE INDEX conversations_by_clear ON all_conversations (cleared_at) WHERE cleared_at IS NOT NULL;
CREATE INDEX conversations_by_plan ON all_conversations (plan) WHERE plan IS NOT NULL;
CREATE INDEX conversations_stale ON all_conversations (conversation_key) WHERE is_stale;

CREATE TABLE summaries (
  leaf_key INTEGER,
  source_conversation_key INTEGER,
  text TEXT,
  is_applied INTEGER NOT NULL,
  PRIMARY KEY (leaf_key, source_conversation_key, text)
) WITHOUT ROWID;
