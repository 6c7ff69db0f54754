-- Transcripts that can continue one another, as Codex's rollouts do after a fork or a revert. The history of
-- segment `id` starts with the first `base_offset` bytes of segment `base_id`.
CREATE TABLE history_segments (
  file_key INTEGER PRIMARY KEY,
  conversation_key INTEGER NOT NULL,
  id TEXT NOT NULL,
  base_id TEXT,
  base_offset INTEGER
);
CREATE INDEX history_segments_by_conversation ON history_segments (conversation_key);
CREATE INDEX history_segments_by_id ON history_segments (id);
CREATE INDEX history_segments_by_base ON history_segments (base_id) WHERE base_id IS NOT NULL;
