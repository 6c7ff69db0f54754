"""`status` with five live sessions, which may cost at most twice what `query` does."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sandbox import Sandbox, parse_json_lines
from table import Table
from timing import Job, time_interleaved

LIVE_SESSION_COUNT = 5
LINE_LIMIT_SECONDS = 0.02


@contextmanager
def simulate_live_sessions(sandbox: Sandbox, transcripts: list[Path]) -> Iterator[None]:
    """While the context is active, give each transcript a process and a process file with status busy."""
    (sandbox.claude_dir / "sessions").mkdir(exist_ok=True)
    processes = [subprocess.Popen(["sleep", "3600"]) for _ in transcripts]
    try:
        for process, transcript in zip(processes, transcripts, strict=True):
            fields = {
                "pid": process.pid,
                "sessionId": transcript.stem,
                "procStart": Path(f"/proc/{process.pid}/stat").read_text().split()[21],
                "startedAt": time.time() * 1000,
                "status": "busy",
                "statusUpdatedAt": time.time() * 1000,
            }
            (sandbox.claude_dir / f"sessions/{process.pid}.json").write_text(json.dumps(fields))
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def lists_all_live_sessions(stdout: str) -> bool:
    return sum(row.get("state") == "live" for row in parse_json_lines(stdout)) == LIVE_SESSION_COUNT


def measure_status(table: Table, sandbox: Sandbox, query: Job) -> None:
    """Add a row for `status`, whose limit is twice the time of the job `query`."""
    transcripts = sandbox.projects_dir.glob("*/*.jsonl")
    largest = sorted(transcripts, key=lambda path: path.stat().st_size)[-LIVE_SESSION_COUNT:]
    # Every subcommand checks live sessions, so `query` is also timed without any.
    query_without_live = time_interleaved(query)[0]
    with simulate_live_sessions(sandbox, largest):
        sandbox.run_command("ingest")
        status, line, query_with_live = time_interleaved(
            sandbox.make_job(["status", "--json"], lists_all_live_sessions),
            sandbox.make_job(["status", "--line"], lambda stdout: stdout.endswith(" you\n")),
            query,
        )
    limit = 2 * min(query_without_live.median_seconds, query_with_live.median_seconds)
    table.add_time("`status`, the five largest conversations live", status, limit)
    table.add_time("`status --line`, the same five", line, LINE_LIMIT_SECONDS)
