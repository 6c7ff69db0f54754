"""Recording: single and concurrent hooks, and an idle watcher."""

import json
import os
import random
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from api_calls import read_peak_memory
from make_edge_cases import make_transcript_path
from make_log import make_start_events, make_uuid, to_json_lines
from sandbox import Sandbox, SuiteContext, append_text, parse_json_lines
from table import MB, Table, format_outcome
from timing import BenchmarkError, Job, Result, time_job

STARTUP_DELAY, IDLE_DURATION, TIMEOUT = 3, 15, 15  # seconds


def make_hook_job(sandbox: Sandbox, event: str, count: int = 1) -> Job:
    """Return a job that runs `count` concurrent hooks for `event`.

    The hooks must print nothing, and each SessionStart must be logged.
    """
    payloads = [sandbox.root / f"payload-{number}" for number in range(count)]
    rng, session_ids, offset = random.Random(), list[str](), 0

    def prepare() -> None:
        nonlocal session_ids, offset
        session_ids, offset = [make_uuid(rng) for _ in payloads], sandbox.event_log.stat().st_size
        for path, session_id in zip(payloads, session_ids, strict=True):
            transcript = make_transcript_path(sandbox.claude_dir, str(sandbox.root), session_id)
            payload = {"session_id": session_id, "transcript_path": str(transcript)}
            payload |= {"cwd": str(sandbox.root), "hook_event_name": event}
            path.write_text(json.dumps(payload | {"source": "startup"}))

    def check(stdout: str) -> bool:
        with sandbox.event_log.open() as log:
            log.seek(offset)
            added = log.read()
        return not stdout and (event != "SessionStart" or all(k in added for k in session_ids))

    env = sandbox.env | {"CLAUDE_PID": str(os.getpid())}
    job = Job("ours", [sandbox.binary, "hook"], env, check, prepare, stdin=payloads[0])
    if count == 1:
        return job
    script = 'for payload; do "$0" hook <"$payload" & done; wait'
    return replace(job, argv=["sh", "-c", script, sandbox.binary, *payloads], runs=9)


def read_cpu_seconds(pid: int) -> float:
    """Return the time used by a process and the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def measure_watcher(table: Table, sandbox: Sandbox) -> None:
    """Add rows for the idle cost of `ingest --watch`, and for how soon it detects an ended session."""
    rng = random.Random(0)
    created = make_start_events(rng, time.time(), str(sandbox.root), make_uuid(rng))[0]
    sandbox.run_tmux("new-session", "-d", "-s", created["name"], "sleep 600")
    append_text(sandbox.event_log, to_json_lines([created]))

    def is_marked_ended() -> bool:
        events = parse_json_lines(sandbox.event_log.read_text())
        return any(e["event"] == "gone" and e["id"] == created["id"] for e in events)

    argv, null = [str(sandbox.binary), "ingest", "--watch"], subprocess.DEVNULL
    with subprocess.Popen(argv, env=sandbox.env, stdout=null, stderr=null) as watcher:
        try:
            time.sleep(STARTUP_DELAY)
            before = read_cpu_seconds(watcher.pid)
            time.sleep(IDLE_DURATION)
            if watcher.poll() is not None or is_marked_ended():
                raise BenchmarkError("the watcher exited, or marked a live session as ended")
            cpu_share = (read_cpu_seconds(watcher.pid) - before) / IDLE_DURATION
            job, outcome = "idle `ingest --watch`", format_outcome(cpu_share < 0.002)
            table.add_row(job, f"{cpu_share:.2%} of a core", target="< 0.2%", outcome=outcome)
            table.add_size(f"{job}: peak memory", read_peak_memory(watcher.pid), 30 * MB)
            sandbox.run_tmux("kill-session", "-t", created["name"])
            start = time.monotonic()
            while not is_marked_ended():
                if time.monotonic() - start > TIMEOUT:
                    raise BenchmarkError(f"the watcher logged no `gone` event within {TIMEOUT} s")
                time.sleep(0.05)
            table.add_time("it detects an ended session", Result("ours", [time.monotonic() - start]), 5)
        finally:
            watcher.terminate()


def run_suite(context: SuiteContext) -> None:
    corpus, log = context.inputs.get_corpus(300), context.inputs.get_event_log(1_000)
    with (
        context.report.open_section("Recording, 300 MB and 1,000 sessions") as table,
        context.open_sandbox(corpus) as sandbox,
    ):
        sandbox.reset_state(log)
        sandbox.run_command("ingest")
        measure_watcher(table, sandbox)
        table.add_time("`hook`", time_job(make_hook_job(sandbox, "SessionStart")), 0.005)
        burst = time_job(make_hook_job(sandbox, "SessionStart", 50))
        table.add_time("50 hooks at once, until the last returns", burst, 0.050)
