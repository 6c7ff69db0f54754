-- The activity of a live session. Each liveness check sets these, with `state`, `last_state` and `api_error`.

ALTER TABLE sessions ADD COLUMN quiet_since REAL;
ALTER TABLE sessions ADD COLUMN activity TEXT;

-- For `status` and the watcher, which would otherwise read every session.
CREATE INDEX sessions_not_ended ON sessions (host) WHERE state IN ('live', 'unknown');
