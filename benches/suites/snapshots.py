"""Snapshots: how long the hooks at the start and end of a turn delay it, in a git worktree."""

import json
import os
import resource
import time
from pathlib import Path

from make_edge_cases import make_transcript_path
from sandbox import Sandbox, SuiteContext, append_text, parse_json_lines
from table import Table, format_result
from timing import BenchmarkError, Result, time_command

CONVERSATION = "5f0c7a52-0000-4000-8000-000000000000"
TURN_COUNT, FILES_PER_DIRECTORY, UNCOMMITTED_COUNT, CHANGED_COUNT = 15, 25, 20, 10
LIMIT_SECONDS_BY_FILE_COUNT = {5_000: 0.050, 100_000: 1.0}
# Long enough for the background ingest after a turn to finish.
INGEST_DELAY_SECONDS = 1.0


def create_repository(sandbox: Sandbox, file_count: int) -> list[Path]:
    """Create a repository of `file_count` files, with edited, untracked and ignored ones. Return the files."""
    root, paths = sandbox.root / "project", []
    for index in range(file_count):
        number = index // FILES_PER_DIRECTORY
        path = root / f"package{number // 20}/module{number}/file{index}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"value_{line} = {index}\n" for line in range(100)))
        paths.append(path)
    (root / ".gitignore").write_text("*.pyc\n")
    options = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "maintenance.auto=false"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-q", "-m", "Start"]):
        time_command(["git", "-C", root, *options, *arguments], sandbox.env)
    for path in paths[:UNCOMMITTED_COUNT]:
        append_text(path, "uncommitted = 1\n")
        for suffix in (".txt", ".pyc"):
            path.with_suffix(suffix).write_text(path.read_text())
    os.sync()
    return paths


def read_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_hook(sandbox: Sandbox, event: str) -> tuple[float, float]:
    """Run the hook for `event`. Return its wall time, and its CPU time with that of the snapshot and git."""
    cwd, payload_path = str(sandbox.root / "project"), sandbox.root / "payload"
    transcript = make_transcript_path(sandbox.claude_dir, cwd, CONVERSATION)
    transcript.parent.mkdir(parents=True, exist_ok=True)
    transcript.touch()
    payload = {"session_id": CONVERSATION, "transcript_path": str(transcript), "cwd": cwd}
    payload_path.write_text(json.dumps(payload | {"hook_event_name": event}))
    env, cpu_before = sandbox.env | {"CLAUDE_PID": str(os.getpid())}, read_child_cpu_seconds()
    seconds, _ = time_command([sandbox.binary, "hook"], env, payload_path)
    return seconds, read_child_cpu_seconds() - cpu_before


def measure_turns(table: Table, sandbox: Sandbox, file_count: int) -> None:
    """Add rows for both hooks of a turn that changes `CHANGED_COUNT` of `file_count` files."""
    paths = create_repository(sandbox, file_count)
    sandbox.run_command("ingest")
    samples: dict[str, list[tuple[float, float]]] = {"UserPromptSubmit": [], "Stop": []}
    for turn in range(TURN_COUNT):
        samples["UserPromptSubmit"].append(run_hook(sandbox, "UserPromptSubmit"))
        for path in paths[UNCOMMITTED_COUNT + turn * CHANGED_COUNT :][:CHANGED_COUNT]:
            append_text(path, "changed = 1\n")
        samples["Stop"].append(run_hook(sandbox, "Stop"))
        time.sleep(INGEST_DELAY_SECONDS)
    sql = "SELECT (SELECT count(*) FROM snapshot_changes) AS changes, total(is_raced) AS raced FROM snapshots"
    (totals,) = parse_json_lines(sandbox.run_command("sql", sql, "--json"))
    if totals["changes"] != TURN_COUNT * CHANGED_COUNT:
        raise BenchmarkError(f"the snapshots of {file_count:,} files are incomplete: {totals}")
    table.add_row(f"raced snapshots of {TURN_COUNT}, {file_count:,} files", f"{totals['raced']:.0f}")
    for event, pairs in samples.items():
        label = f"`{event}` hook, {file_count:,} files"
        wall, cpu = (Result("ours", list(seconds)) for seconds in zip(*pairs, strict=True))
        table.add_time(label, wall, LIMIT_SECONDS_BY_FILE_COUNT[file_count])
        table.add_row(f"{label}: CPU time", format_result(cpu))


def run_suite(context: SuiteContext) -> None:
    with context.report.open_section("Snapshots of a git worktree") as table:
        for file_count in LIMIT_SECONDS_BY_FILE_COUNT:
            with context.open_sandbox() as sandbox:
                measure_turns(table, sandbox, file_count)
