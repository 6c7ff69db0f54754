"""The jobs of the programs that xa-archive is compared with, each with a check of its output."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inputs import Dataset
from sandbox import Sandbox, get_file_sizes, remove_and_sync
from timing import Argv, Job, OutputCheck, time_command

OFFLINE_ENV = {
    "AGENTSVIEW_NO_DAEMON": "1",
    "AGENTSVIEW_TELEMETRY_ENABLED": "0",
    "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1",
}
# Each indexer's argument, data directory, and pattern for the count of files that it indexed.
INDEXERS = {
    "claudex": ("index", ".claudex", r"Updated (\d+) sessions"),
    "cc-search": ("--reindex", ".cc-search", r'"files_indexed": (\d+)'),
    "agentsview": ("sync", ".agentsview", r"(\d+) sessions? synced"),
}
CCUSAGE_FIELDS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_creation_input_tokens": "cacheCreationTokens",
    "cache_read_input_tokens": "cacheReadTokens",
}
EVENT_COLUMNS = """{ts: 'DOUBLE', event: 'VARCHAR', id: 'VARCHAR', name: 'VARCHAR',
  cwd: 'VARCHAR', url: 'VARCHAR', claude_session_id: 'VARCHAR', reason: 'VARCHAR',
  death_ts: 'DOUBLE', label: 'VARCHAR', hidden: 'BOOLEAN', forensics: 'STRUCT(
    last_tool_name VARCHAR, last_tool_command VARCHAR, last_tool_exit_code INTEGER,
    user_interrupted BOOLEAN, oom_signals VARCHAR[])'}"""
SESSIONS_SQL = """SELECT id, any_value(name) AS name, any_value(cwd) AS cwd,
  max(ts) FILTER (event = 'created') AS created, any_value(reason) AS reason,
  max(coalesce(death_ts, ts)) FILTER (event = 'gone') AS gone, any_value(url) AS url,
  any_value(claude_session_id) AS claude_session_id FROM events GROUP BY id"""
CREATE_TABLES_SQL = f"""CREATE TABLE sessions AS {SESSIONS_SQL};
CREATE TABLE overlays AS SELECT id AS key, arg_max(label, ts) AS label,
  arg_max(hidden, ts) AS hidden FROM events
  WHERE event IN ('labeled', 'hidden') GROUP BY id;
CREATE TABLE forensics AS SELECT id AS session_id, unnest(forensics) FROM events
  WHERE forensics IS NOT NULL;
CREATE INDEX by_id ON sessions (id);
CREATE INDEX by_reason ON sessions (reason);
CREATE INDEX by_created ON sessions (created);
CREATE INDEX by_session ON forensics (session_id);
SELECT count(*) FROM sessions"""


def make_events_sql(log: Dataset) -> str:
    """Return a DuckDB query that reads the events of `log`."""
    path = log.path / "events.jsonl"
    return f"FROM read_ndjson('{path}', columns = {EVENT_COLUMNS})"


def parse_ccusage_totals(stdout: str) -> dict[str, int]:
    """Return the token totals in ccusage's JSON output, by xa-archive's column names."""
    totals = json.loads(stdout)["totals"]
    return {column: totals[field] for column, field in CCUSAGE_FIELDS.items()}


@dataclass(frozen=True)
class PeerJobs:
    """Builds jobs that run in `sandbox`. Each method's `options` are further fields of Job."""

    directory: Path
    sandbox: Sandbox

    def make_job(self, name: str, args: Argv, check: OutputCheck, **options: Any) -> Job:
        argv = [self.directory / "bin" / name, *args]
        return Job(name, argv, self.sandbox.env | OFFLINE_ENV, check, **options)

    def make_xa_list_job(self, check: OutputCheck, **options: Any) -> Job:
        return self.make_job("xa", ["archive", "list"], check, **options)

    def make_duckdb_job(self, sql: str, check: OutputCheck, database: str = "", **options: Any) -> Job:
        path = self.sandbox.root / database if database else ":memory:"
        args = ["-csv", "-noheader", "-bail", path, "-c", sql]
        return self.make_job("duckdb", args, check, **options)

    def make_duckdb_ingest_job(self, log: Dataset, session_count: int) -> Job:
        """Return a job that builds indexed DuckDB tables from `log`, as `ingest` does in SQLite."""
        return self.make_duckdb_job(
            f"CREATE TEMP TABLE events AS {make_events_sql(log)}; {CREATE_TABLES_SQL}",
            lambda stdout: int(stdout) == session_count,
            "fold.duckdb",
            prepare=lambda: remove_and_sync(self.sandbox.root / "fold.duckdb"),
            runs=5,
        )

    def make_duckdb_oom_query_job(self, log: Dataset, runs: int) -> Job:
        return self.make_duckdb_job(
            f"WITH events AS ({make_events_sql(log)}) "
            "SELECT g.id, c.name, c.cwd, c.ts, g.death_ts FROM events g JOIN events c "
            "USING (id) WHERE g.reason = 'oom_killed' AND c.event = 'created' "
            "ORDER BY c.ts DESC LIMIT 30",
            lambda stdout: [row[:12] for row in stdout.split()] == log.expected["newest_oom"],
            runs=runs,
        )

    def make_rsync_job(self, cold: bool, runs: int) -> Job:
        destination = self.sandbox.root / "rsync"
        return Job(
            "rsync",
            ["rsync", "-a", "--fsync", f"{self.sandbox.claude_dir}/", destination],
            self.sandbox.env,
            lambda _: get_file_sizes(destination) == get_file_sizes(self.sandbox.claude_dir),
            prepare=lambda: remove_and_sync(destination) if cold else None,
            runs=runs,
        )

    def make_ripgrep_job(self, word: str, conversation: str, runs: int) -> Job:
        argv = ["rg", "--no-ignore", "-cF", word, str(self.sandbox.projects_dir)]
        return Job("rg", argv, self.sandbox.env, lambda stdout: conversation in stdout, runs=runs)

    def make_index_job(self, name: str, min_count: int, cold: bool, runs: int) -> Job:
        """Return a job that updates the indexer `name`, which must report at least `min_count` transcripts."""
        argument, data_directory, count_pattern = INDEXERS[name]
        return self.make_job(
            name,
            [argument],
            lambda stdout: int(re.findall(count_pattern, stdout)[0]) >= min_count,
            prepare=lambda: remove_and_sync(self.sandbox.root / data_directory) if cold else None,
            runs=runs,
        )

    def make_claudex_search_job(self, word: str, conversation: str, runs: int) -> Job:
        return self.make_job(
            "claudex",
            ["search", word, "--json"],
            lambda stdout: any(conversation in h["session_id"] for h in json.loads(stdout)),
            runs=runs,
        )

    def make_ccusage_job(self, check: OutputCheck, runs: int, agent: str = "claude") -> Job:
        args = [agent, "daily", "--offline", "--json"]
        return self.make_job("ccusage", args, check, runs=runs)


def run_untimed(job: Job) -> str:
    """Run `job` once, without timing or checking it, and return its stdout."""
    return time_command(job.argv, job.env)[1]
