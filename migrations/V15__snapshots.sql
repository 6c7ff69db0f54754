-- What snapshots of git worktrees observed. src/model/snapshot.rs describes the columns.

CREATE TABLE unindexed_snapshots (file_key INTEGER PRIMARY KEY);

CREATE TABLE snapshot_records (
  file_key INTEGER PRIMARY KEY,
  conversation_key INTEGER NOT NULL,
  id TEXT NOT NULL,
  root TEXT,
  is_undo INTEGER NOT NULL,
  started REAL NOT NULL,
  ended REAL,
  closed REAL NOT NULL,
  is_late INTEGER NOT NULL,
  is_raced INTEGER NOT NULL,
  is_overlapped INTEGER NOT NULL,
  head_before TEXT,
  head_after TEXT,
  -- JSON arrays.
  created_directories TEXT NOT NULL,
  omissions TEXT NOT NULL,
  private_directories TEXT NOT NULL
);
CREATE INDEX snapshot_records_by_conversation ON snapshot_records (conversation_key, started);

-- `before` and `after` are JSON, or null where there was no file.
CREATE TABLE observed_changes (
  file_key INTEGER,
  relative_path TEXT,
  workspace_file_key INTEGER NOT NULL,
  before TEXT,
  after TEXT,
  changed_at REAL NOT NULL,
  observed_uncertainty TEXT,
  PRIMARY KEY (file_key, relative_path)
) WITHOUT ROWID;
CREATE INDEX observed_changes_by_file ON observed_changes (workspace_file_key);

CREATE TABLE observed_commits (
  file_key INTEGER,
  sha TEXT,
  ts REAL NOT NULL,
  subject TEXT NOT NULL,
  PRIMARY KEY (file_key, sha)
) WITHOUT ROWID;

-- `active_until` is the last time at which the agent is known to have worked on the turn. A transcript rounds its
-- times down to the millisecond.
CREATE VIEW timed_snapshot_records AS
SELECT *, coalesce(ended, (SELECT max(coalesce(result_ts, ts)) + 0.001 FROM calls
    WHERE conversation_key = r.conversation_key AND coalesce(result_ts, ts) BETWEEN r.started AND r.closed),
  started) AS active_until
FROM snapshot_records r;

-- The calls that name a file as one that they change. One with no result may have run.
CREATE VIEW attempted_changes AS
SELECT * FROM file_operations o
WHERE kind = 'shell' OR kind IN ('edit', 'write', 'delete') AND NOT (is_request AND EXISTS (
  SELECT 1 FROM calls WHERE conversation_key = o.conversation_key AND tool_use_id = o.id AND is_error));

-- Whether a call of the same conversation, or of another, explains each change. A fork repeats its parent's calls.
CREATE VIEW explained_changes AS
SELECT *,
  EXISTS (SELECT 1 FROM attempted_changes o WHERE o.conversation_key = r.conversation_key
    AND o.workspace_file_key = t.workspace_file_key AND o.recorded_ts BETWEEN r.started AND r.closed) AS has_own_call,
  EXISTS (SELECT 1 FROM attempted_changes o WHERE o.conversation_key <> r.conversation_key
    AND o.workspace_file_key = t.workspace_file_key AND o.recorded_ts BETWEEN r.started AND r.closed
    AND NOT EXISTS (SELECT 1 FROM file_operations WHERE conversation_key = r.conversation_key
      AND workspace_file_key = o.workspace_file_key AND id = o.id AND recorded_ts = o.recorded_ts)
    AND (r.is_overlapped OR (SELECT host FROM files WHERE file_key = o.file_key)
      = (SELECT host FROM files WHERE file_key = r.file_key))) AS has_other_call
FROM timed_snapshot_records r JOIN observed_changes t USING (file_key);

-- The changes that may be a conversation's own. `uncertainty` is null for those that are.
CREATE VIEW attributed_changes AS
SELECT *, CASE
    WHEN is_undo THEN NULL
    WHEN observed_uncertainty IS NOT NULL THEN observed_uncertainty
    WHEN has_other_call OR is_overlapped AND NOT has_own_call THEN 'overlap'
    -- The time of a deletion is that of its directory, which any other file changes too.
    WHEN is_late AND changed_at > active_until AND NOT (after IS NULL AND has_own_call) THEN 'late'
  END AS uncertainty
FROM explained_changes WHERE is_undo OR NOT (is_overlapped AND has_other_call AND NOT has_own_call);

-- The changes that a transcript shows, without the guesses at what a snapshot has observed.
CREATE VIEW transcript_changes AS
SELECT * FROM completed_file_operations o
WHERE kind IN ('edit', 'write', 'delete') OR kind = 'shell' AND NOT EXISTS (
  SELECT 1 FROM snapshot_records r WHERE conversation_key = o.conversation_key AND NOT is_undo AND NOT is_raced
    AND o.recorded_ts BETWEEN started AND closed
    AND (SELECT substr(path, 1, length(root) + 1) FROM workspace_files
      WHERE workspace_file_key = o.workspace_file_key) = root || '/');

CREATE VIEW snapshots AS
SELECT c.host, c.id AS conversation_id, r.id AS snapshot_id,
  (SELECT count(*) FROM snapshot_records WHERE conversation_key = r.conversation_key AND NOT is_undo
    AND started <= r.started) AS turn,
  root, r.started, closed, is_late, is_raced, is_overlapped, head_before, head_after, omissions AS not_recorded
FROM snapshot_records r JOIN all_conversations c USING (conversation_key) WHERE NOT is_undo;

CREATE VIEW snapshot_changes AS
SELECT c.host, c.id AS conversation_id, t.id AS snapshot_id, changed_at AS ts, workspace_files.path,
  CASE WHEN before IS NULL THEN 'created' WHEN after IS NULL THEN 'deleted' ELSE 'modified' END AS kind,
  json_extract(before, '$.mode') AS mode_before, json_extract(after, '$.mode') AS mode_after,
  json_extract(before, '$.len') AS bytes_before, json_extract(after, '$.len') AS bytes_after,
  uncertainty, coalesce(json_extract(before, '$.omitted'), json_extract(after, '$.omitted')) AS not_recorded
FROM attributed_changes t JOIN workspace_files USING (workspace_file_key)
  JOIN all_conversations c USING (conversation_key) WHERE NOT is_undo;

CREATE VIEW file_events AS
SELECT c.host, c.id AS conversation_id, files.agent_id, t.ts, workspace_files.path, t.kind,
  iif(t.kind IN ('edit', 'write', 'delete', 'shell'), t.id, NULL) AS tool_use_id, t.after_lines AS lines,
  (SELECT text FROM passages WHERE conversation_key = t.conversation_key AND from_history = 0
    AND kind IN ('prompt', 'command') AND text_key = t.prompt_key) AS prompt
FROM completed_file_operations t JOIN workspace_files USING (workspace_file_key)
  JOIN all_conversations c USING (conversation_key) JOIN files USING (file_key)
UNION ALL
SELECT c.host, c.id, NULL, changed_at, workspace_files.path, 'snapshot', NULL, NULL,
  (SELECT text FROM passages WHERE conversation_key = t.conversation_key AND from_history = 0
    AND kind IN ('prompt', 'command') AND ts <= t.active_until ORDER BY ts DESC LIMIT 1)
FROM attributed_changes t JOIN workspace_files USING (workspace_file_key)
  JOIN all_conversations c USING (conversation_key) WHERE NOT is_undo AND uncertainty IS NULL;

-- The transcript's commits, with the hashes that a snapshot adds, and those that only a snapshot shows: one that a
-- command of the conversation was running at. The reflog counts whole seconds.
CREATE VIEW resolved_commits AS
SELECT conversation_key, ts, branch, subject, coalesce(sha, (
    SELECT o.sha FROM observed_commits o WHERE o.subject = t.subject AND o.ts <= t.ts AND o.file_key IN (
      SELECT file_key FROM snapshot_records WHERE conversation_key = t.conversation_key
        AND t.ts BETWEEN started AND closed)
    ORDER BY o.ts DESC LIMIT 1)) AS sha
FROM conversation_commits t
UNION ALL
SELECT conversation_key, max(o.ts, r.started), NULL, subject, sha
FROM snapshot_records r JOIN observed_commits o USING (file_key)
WHERE NOT is_overlapped
  AND NOT EXISTS (SELECT 1 FROM conversation_commits WHERE conversation_key = r.conversation_key
    AND (subject = o.subject AND ts >= r.started OR sha = substr(o.sha, 1, length(sha))))
  AND EXISTS (SELECT 1 FROM calls WHERE conversation_key = r.conversation_key AND command IS NOT NULL
    AND ts >= r.started AND o.ts BETWEEN ts - 1 AND coalesce(result_ts, r.ended, ts));

CREATE VIEW commits AS
SELECT c.host, c.id AS conversation_id, ts, sha, branch, subject FROM resolved_commits
  JOIN all_conversations c USING (conversation_key);
