-- The tokens of each API reply, and what they cost. Costs are whole billionths of a US dollar.

-- `conversation_key` is the conversation that made the reply. `cost` is null for a model with no price.
CREATE TABLE replies (
  reply_key INTEGER NOT NULL UNIQUE,
  message_id TEXT NOT NULL,
  conversation_key INTEGER NOT NULL,
  origin INTEGER NOT NULL,
  ts REAL,
  model TEXT,
  input_tokens INTEGER,
  output_tokens INTEGER,
  cache_creation_input_tokens INTEGER,
  cache_read_input_tokens INTEGER,
  cached_for_an_hour INTEGER,
  service_tier INTEGER,
  is_us_only INTEGER,
  file_key INTEGER,
  cost REAL
);
CREATE INDEX replies_by_conversation ON replies (conversation_key);

-- For a reply that is in several conversations, each of those conversations. The lowest `origin` has
-- priority.
CREATE TABLE reply_owner_candidates (
  conversation_key INTEGER,
  reply_key INTEGER,
  origin INTEGER NOT NULL,
  PRIMARY KEY (conversation_key, reply_key)
) WITHOUT ROWID;
CREATE INDEX reply_owner_candidates_by_reply ON reply_owner_candidates (reply_key);

-- The sum of a conversation's replies over all hosts.
CREATE TABLE usage_totals (
  id TEXT PRIMARY KEY,
  tokens INTEGER,
  cost REAL,
  unpriced_tokens INTEGER
) WITHOUT ROWID;

-- A conversation's replies and calls, summed by quarter hour. See src/index/stats/rollups.rs.
CREATE TABLE usage_rollups (
  conversation_key INTEGER,
  rollup_index INTEGER,
  first_ts REAL,
  last_ts REAL,
  model TEXT,
  tool TEXT,
  input_tokens INTEGER,
  output_tokens INTEGER,
  cache_creation_input_tokens INTEGER,
  cache_read_input_tokens INTEGER,
  cost REAL,
  unpriced_tokens INTEGER,
  call_keys BLOB,
  PRIMARY KEY (conversation_key, rollup_index)
) WITHOUT ROWID;
-- The conversations whose rollups are out of date.
CREATE TABLE stale_rollups (conversation_key INTEGER PRIMARY KEY);

-- The fingerprint of the prices that the costs were computed with.
CREATE TABLE pricing_state (fingerprint INTEGER NOT NULL);

-- The vendors' readings of their usage limits. The key puts the current windows last.
CREATE TABLE rate_limit_readings (
  expires_at REAL,
  ts REAL,
  host TEXT,
  agent TEXT,
  name TEXT,
  window_minutes INTEGER,
  used_percent REAL NOT NULL,
  resets_at REAL,
  PRIMARY KEY (expires_at, ts, host, agent, name, window_minutes)
) WITHOUT ROWID;
CREATE VIEW rate_limits AS
SELECT host, agent, ts, nullif(window_minutes, 0) AS window_minutes, used_percent, resets_at,
  nullif(name, '') AS name
FROM rate_limit_readings;
