-- The records, and the parts of records, that a parser neither reads nor ignores by name.
CREATE TABLE unrecognized_counts (
  conversation_key INTEGER,
  file_name TEXT,
  record_type TEXT,
  record_count INTEGER NOT NULL,
  PRIMARY KEY (conversation_key, file_name, record_type)
) WITHOUT ROWID;

CREATE VIEW unrecognized_records AS
SELECT agent, record_type, sum(record_count) AS record_count
FROM unrecognized_counts JOIN all_conversations USING (conversation_key) GROUP BY agent, record_type;
