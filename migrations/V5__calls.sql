-- Tool calls, each with its result.

CREATE TABLE calls (
  conversation_key INTEGER NOT NULL,
  tool_use_id TEXT NOT NULL,
  file_key INTEGER NOT NULL,
  ts REAL,
  name TEXT,
  is_error INTEGER,
  exit_code INTEGER,
  result_ts REAL,
  output_passage_key INTEGER,
  command TEXT,
  file_path TEXT,
  output TEXT,
  headline TEXT,
  -- `occurrence_key` distinguishes the calls that share an id. `reply_key` is the reply that made the call.
  occurrence_key INTEGER NOT NULL,
  reply_key INTEGER
);
CREATE UNIQUE INDEX calls_unique ON calls (conversation_key, tool_use_id, occurrence_key);
