"""Outputs: HTML reports, Parquet export compared with DuckDB, and MCP tools."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from api_calls import LIBRARY_CALL_BY_TOOL, time_library, time_tools
from inputs import Dataset
from peers import PeerJobs, run_untimed
from sandbox import Sandbox, SuiteContext, remove_and_sync, remove_path
from table import Table, format_duration, format_outcome
from timing import Job, OutputCheck, time_interleaved, time_job

# Hidden sessions are not exported, so only these tables' rows can be counted.
COUNTED_TABLES = ("conversations", "messages", "tool_calls", "usage")
TABLES = (*COUNTED_TABLES, "sessions", "overlays", "forensics", "problems")
MAX_MCP_OVERHEAD_SECONDS = 0.002


def make_output_file_job(sandbox: Sandbox, args: list[str], expected: str, runs: int) -> Job:
    """Return a job that runs `args` with `-o FILE`. The file must contain `expected`."""
    file = sandbox.root / "output"
    return sandbox.make_job(
        [*args, "-o", str(file)],
        lambda _: expected in file.read_text(),
        prepare=lambda: remove_path(file),
        runs=runs,
    )


def make_row_count_check(peers: PeerJobs, directory: Path) -> OutputCheck:
    """Return a check that the Parquet files in `directory` have every row of `COUNTED_TABLES`."""

    def count_exported_rows(table: str) -> int:
        files = [str(path) for path in directory.glob(f"{table}/**/*.parquet")]
        sql = f"SELECT sum(num_rows) FROM parquet_file_metadata({files})"
        return int(run_untimed(peers.make_duckdb_job(sql, bool))) if files else 0

    return lambda _: all(
        count_exported_rows(table) == peers.sandbox.count_rows(table) for table in COUNTED_TABLES
    )


def make_parquet_job(peers: PeerJobs, runs: int) -> Job:
    directory = peers.sandbox.root / "parquet"
    args = ["export", "--format", "parquet", "-o", str(directory)]
    check = make_row_count_check(peers, directory)
    return peers.sandbox.make_job(args, check, prepare=lambda: remove_and_sync(directory), runs=runs)


def make_duckdb_parquet_job(peers: PeerJobs, runs: int) -> Job:
    """Load the index's tables into DuckDB, untimed, and return a job that exports them as Parquet.

    DuckDB could read index.db directly only with an extension that it would download.
    """
    root, copies = peers.sandbox.root, []
    directory, dump = root / "duckdb-parquet", root / "table.jsonl"
    with closing(sqlite3.connect(peers.sandbox.state_dir / "index.db")) as index:
        index.row_factory = sqlite3.Row
        for table in filter(peers.sandbox.count_rows, TABLES):
            with dump.open("w") as file:
                for row in index.execute(f"SELECT * FROM {table}"):
                    print(json.dumps(dict(row), default=bytes.hex), file=file)
            load = f"CREATE TABLE {table} AS FROM read_ndjson('{dump}', sample_size=-1)"
            run_untimed(peers.make_duckdb_job(load, bool, "tables.duckdb"))
            target = directory / table / "data.parquet"
            copies.append((target, f"COPY {table} TO '{target}' (COMPRESSION zstd);"))

    def prepare() -> None:
        remove_and_sync(directory)
        for target, _ in copies:
            target.parent.mkdir(parents=True)

    sql, check = " ".join(copy for _, copy in copies), make_row_count_check(peers, directory)
    job = peers.make_duckdb_job(sql, check, "tables.duckdb", prepare=prepare, runs=runs)
    return replace(job, name="duckdb, from its own format rather than SQLite")


def measure_api_calls(table: Table, context: SuiteContext, sandbox: Sandbox, corpus: Dataset) -> None:
    """Add rows for each MCP tool, its overhead over the library call, and each library call."""
    library = time_library(context.library, sandbox, corpus)
    for tool in time_tools(sandbox, corpus):
        table.add_time(f"MCP `{tool.name}`", tool)
        if not tool.error and (call := library.get(LIBRARY_CALL_BY_TOOL.get(tool.name, ""))):
            overhead = tool.median_seconds - call.median_seconds
            job = f"MCP `{tool.name}` less library `{call.name}`"
            target = f"< {format_duration(MAX_MCP_OVERHEAD_SECONDS)}"
            table.add_row(
                job,
                format_duration(overhead),
                target=target,
                outcome=format_outcome(overhead < MAX_MCP_OVERHEAD_SECONDS),
            )
    for call in library.values():
        table.add_time(f"library `{call.name}`", call)


def run_suite(context: SuiteContext) -> None:
    corpus, log = context.inputs.get_corpus(300), context.inputs.get_event_log(1_000)
    with (
        context.report.open_section("Outputs, 300 MB and 1,000 sessions") as table,
        context.open_sandbox(corpus) as sandbox,
    ):
        sandbox.reset_state(log)
        sandbox.run_command("ingest")
        peers = PeerJobs(context.peers_directory, sandbox)
        table.add_time("`export --format parquet`, the first", time_job(make_parquet_job(peers, 1)))
        overview = time_job(make_output_file_job(sandbox, ["report"], log.expected["newest_oom"][0][:6], 7))
        table.add_time("`report`", overview, 0.3)
        args = ["report", "--session", corpus.largest_transcript.stem]
        page = time_job(make_output_file_job(sandbox, args, corpus.first_prompt_word, 5))
        table.add_time("`report --session`, largest conversation", page, 1)
        table.add_peak_memory("`report --session`", page)
        export, duckdb = time_interleaved(make_parquet_job(peers, 5), make_duckdb_parquet_job(peers, 5))
        table.add_comparison("`export --format parquet`", export, duckdb, 1)
        table.add_peak_memory("`export --format parquet`", export)
        measure_api_calls(table, context, sandbox, corpus)
