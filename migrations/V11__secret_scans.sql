-- The cached secret scan of each archived file, event log and pane log, so that only new bytes are read. See
-- src/redaction/catalog.rs. Unlike the other tables, this one is not filled by an ingest.
CREATE TABLE secret_scans (
  host TEXT,
  source TEXT,
  scanner_version TEXT NOT NULL,
  scan_json TEXT NOT NULL,
  PRIMARY KEY (host, source)
);
