-- The public views.

CREATE VIEW conversations AS
SELECT id, host, cwd, title, git_branch, version, model, started, last_activity, at_vendor,
  path IS NOT NULL AS resumable, path, cost, agent
FROM all_conversations WHERE is_listed;

CREATE VIEW session_conversations AS
SELECT host, id AS session_id, claude_session_id AS conversation_id, session_key FROM sessions
  WHERE claude_session_id IS NOT NULL
UNION ALL
SELECT s.host, s.id, e.conversation_id, session_key FROM earlier_conversations e
  JOIN sessions s USING (session_key);

CREATE VIEW messages AS
SELECT c.host, c.id AS conversation_id, files.agent_id, p.ts, p.kind, p.text
FROM passages p JOIN all_conversations c USING (conversation_key) JOIN files USING (file_key)
WHERE p.kind IN ('prompt', 'reply', 'thinking') AND NOT p.is_duplicate;

CREATE VIEW tool_calls AS
SELECT c.host, c.id AS conversation_id, files.agent_id, t.tool_use_id, t.ts, t.name, t.command, t.file_path,
  t.is_error, t.exit_code, round(t.result_ts - t.ts, 3) AS duration, t.output
FROM calls t JOIN all_conversations c USING (conversation_key) JOIN files USING (file_key)
  WHERE t.name IS NOT NULL;

CREATE VIEW usage AS
SELECT c.host, message_id, c.id AS conversation_id, ts, r.model,
  input_tokens, output_tokens, cache_creation_input_tokens, cache_read_input_tokens, r.cost / 1e9 AS cost,
  printf('%016x', r.reply_key) AS reply_id
FROM replies r JOIN all_conversations c USING (conversation_key);

CREATE VIEW session_list AS
SELECT s.*,
  datetime(s.created, 'unixepoch', 'localtime') AS created_at,
  datetime(s.gone, 'unixepoch', 'localtime') AS gone_at,
  CASE WHEN i.has_label THEN i.label WHEN m.has_label THEN m.label ELSE u.label END AS label,
  coalesce(i.hidden, m.hidden, u.hidden, 0) AS hidden,
  min(s.log_offset, coalesce(i.log_offset, s.log_offset)) AS first_log_offset,
  (SELECT project FROM directories WHERE cwd = s.cwd AND host = s.host) AS project,
  c.git_branch AS branch, c.model, c.version, c.last_activity, c.at_vendor, c.cost AS recorded_cost,
  c.path IS NOT NULL AS resumable,
  coalesce(json_extract(s.facts, '$.entrypoint'), c.entrypoint) AS entrypoint,
  -- A conversation that has only snapshots has no file that shows its agent.
  coalesce(iif(c.is_listed, c.agent, NULL), json_extract(s.facts, '$.agent'), c.agent, 'claude') AS agent,
  coalesce(json_extract(s.facts, '$.verdict.cause'), json_extract(s.activity, '$.cause')) AS cause,
  s.state <> 'live' AND coalesce(
    s.last_state IN ('replying', 'tool_running', 'subagent_running', 'awaiting_permission', 'api_error')
    OR s.last_state = 'tool_failed' AND s.ended_by NOT IN ('user', 'completed', 'orderly', 'unknown')
    -- No person pressed Esc. Earlier releases did not log `headless`.
    OR s.last_state = 'interrupted' AND (s.ended_by = 'error'
      OR json_extract(s.facts, '$.verdict.cause') IS NOT NULL
      OR coalesce(json_extract(s.facts, '$.verdict.headless'), c.headless)), 0
  ) AS unfinished,
  iif(NOT EXISTS (SELECT 1 FROM earlier_conversations WHERE session_key = s.session_key), t.tokens,
    (SELECT sum(tokens) FROM usage_totals WHERE id IN (SELECT s.claude_session_id
      UNION ALL SELECT conversation_id FROM earlier_conversations WHERE session_key = s.session_key))
  ) AS tokens,
  iif(NOT EXISTS (SELECT 1 FROM earlier_conversations WHERE session_key = s.session_key), t.cost,
    (SELECT sum(cost) FROM usage_totals WHERE id IN (SELECT s.claude_session_id
      UNION ALL SELECT conversation_id FROM earlier_conversations WHERE session_key = s.session_key))
  ) / 1e9 AS cost,
  iif(NOT EXISTS (SELECT 1 FROM earlier_conversations WHERE session_key = s.session_key), t.unpriced_tokens,
    (SELECT sum(unpriced_tokens) FROM usage_totals WHERE id IN (SELECT s.claude_session_id
      UNION ALL SELECT conversation_id FROM earlier_conversations WHERE session_key = s.session_key))
  ) AS unpriced_tokens
FROM sessions s
LEFT JOIN overlays i ON i.key = s.id AND i.host = s.host
LEFT JOIN name_overlays m USING (session_key)
LEFT JOIN overlays u ON u.host = s.host AND u.key = iif(s.facts IS NULL, s.claude_session_id, (
  SELECT key FROM overlays WHERE host = s.host AND key IN (SELECT s.claude_session_id
    UNION ALL SELECT conversation_id FROM earlier_conversations WHERE session_key = s.session_key)
      ORDER BY log_offset DESC))
LEFT JOIN all_conversations c ON c.id = s.claude_session_id AND c.host = s.host
LEFT JOIN usage_totals t ON t.id = s.claude_session_id;
