"""The cost of a turn, in bytes and CPU time, over every process that its hook starts."""

import ctypes
import json
import os
import random
import resource
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from make_edge_cases import CWD, make_transcript_path, make_turn_lines, make_user_entry
from make_log import START_TIMESTAMP, Json, make_uuid, to_json_lines
from sandbox import Sandbox, SuiteContext, append_text
from table import MB, Table, format_duration, format_outcome
from timing import BenchmarkError

IO_LIMIT_BYTES = 5 * MB
OTHER_FILE_COUNT = 100_000
TURNS_PER_YEAR, TURNS_PER_SESSION, PROJECT_COUNT = 2_000, 10, 20
MEASURED_TURNS = 10  # at the start of the year, and at its end
PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class ResourceUsage:
    io_bytes: int  # bytes read and written
    cpu_seconds: float  # not wall time, since the ingest also waits for files to stop changing


def read_child_usage() -> ResourceUsage:
    """Return the totals of this process's children that have been waited for."""
    counts = dict(map(str.split, Path("/proc/self/io").read_text().splitlines()))
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    moved = int(counts["rchar:"]) + int(counts["wchar:"])
    return ResourceUsage(moved, usage.ru_utime + usage.ru_stime)


@contextmanager
def act_as_subreaper() -> Iterator[None]:
    """While the context is active, orphaned descendants become children of this process."""
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    try:
        yield
    finally:
        prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0))


def measure_subcommand(sandbox: Sandbox, subcommand: str, payload: Json | None = None) -> ResourceUsage:
    """Run `subcommand` with `payload` on stdin, and return its usage, including detached processes."""
    env = sandbox.env | {"CLAUDE_PID": str(2**31 - 1)}
    argv, stdin = [str(sandbox.binary), subcommand], json.dumps(payload).encode()
    with act_as_subreaper(), suppress(ChildProcessError):
        before = read_child_usage()
        subprocess.run(argv, env=env, input=stdin, capture_output=True, check=True)
        while True:
            os.wait()
    after = read_child_usage()
    return ResourceUsage(after.io_bytes - before.io_bytes, after.cpu_seconds - before.cpu_seconds)


@dataclass
class SimulatedSession:
    """A session that appends turns to the transcript at `path`, and runs their hooks."""

    sandbox: Sandbox
    path: Path
    cwd: str = CWD
    turn_count: int = 0

    @property
    def last_word(self) -> str:
        """The unique word of the last turn."""
        return f"zq{self.path.stem[:8]}turn{self.turn_count}x"

    def run_hook(self, event: str) -> ResourceUsage:
        payload = {"hook_event_name": event, "session_id": self.path.stem}
        payload |= {"cwd": self.cwd, "transcript_path": str(self.path)}
        return measure_subcommand(self.sandbox, "hook", payload)

    def write_turn(self) -> None:
        """Add a prompt, 20 KB of tool output, a reply and a backup of a file."""
        self.turn_count += 1
        conversation, now, claude_dir = self.path.stem, time.time(), self.sandbox.claude_dir
        rng = random.Random(self.last_word)
        text = " ".join(f"name{rng.randrange(20_000)}" for _ in range(2_000))
        output = make_user_entry(conversation, text, self.cwd, now)
        block = {"type": "tool_result", "tool_use_id": self.last_word, "content": text}
        output["message"]["content"] = [block]
        prompt_text = f"Now try {self.last_word}"
        append_text(
            self.path, to_json_lines([output]) + make_turn_lines(conversation, prompt_text, self.cwd, now)
        )
        entry = {"display": prompt_text, "timestamp": int(now * 1000), "sessionId": conversation}
        append_text(claude_dir / "history.jsonl", to_json_lines([entry | {"project": self.cwd}]))
        backup = claude_dir / "file-history" / conversation / f"file@v{self.turn_count}"
        backup.parent.mkdir(parents=True, exist_ok=True)
        backup.write_text(text[:2_000])

    def run_turn(self) -> ResourceUsage:
        """Write a turn, run its Stop hook, check that it was indexed, and return the hook's usage."""
        self.write_turn()
        cost = self.run_hook("Stop")
        if not self.sandbox.query_index("search", self.last_word):
            raise BenchmarkError("a hook's ingest did not index its turn")
        return cost


def measure_max_turn_io(table: Table, job: str, session: SimulatedSession) -> None:
    table.add_size(job, max(session.run_turn().io_bytes for _ in range(MEASURED_TURNS)), IO_LIMIT_BYTES)


def measure_large_transcript(context: SuiteContext, table: Table) -> None:
    corpus = context.inputs.get_single_transcript(200)
    with context.open_sandbox(corpus) as sandbox:
        session = SimulatedSession(sandbox, sandbox.copy_for_writing(corpus.largest_transcript))
        sandbox.run_command("ingest")
        measure_max_turn_io(table, "a turn on a 200 MB transcript", session)
        session.write_turn()
        table.add_size("`query` during it", measure_subcommand(sandbox, "query").io_bytes, IO_LIMIT_BYTES)
        sandbox.run_command("check")


def measure_many_files(context: SuiteContext, table: Table) -> None:
    rng = random.Random(0)
    with context.open_sandbox() as sandbox:
        for index in range(OTHER_FILE_COUNT):
            conversation, cwd = make_uuid(rng), f"{CWD}-{index % 300}"
            text = make_turn_lines(conversation, f"Fix build {index}", cwd, START_TIMESTAMP + 60 * index)
            make_transcript_path(sandbox.claude_dir, cwd, conversation).write_text(text)
        sandbox.run_command("ingest")
        session = SimulatedSession(sandbox, make_transcript_path(sandbox.claude_dir, CWD, make_uuid(rng)))
        measure_max_turn_io(table, f"a turn beside {OTHER_FILE_COUNT:,} other files", session)


def measure_year(context: SuiteContext, table: Table) -> None:
    """Compare the first and last turns of a year in which no transcript is deleted.

    The turns in between run a refresh instead of the hook, which would wait 300 ms each time.
    """
    rng, costs = random.Random(0), list[ResourceUsage]()
    with context.open_sandbox() as sandbox:
        for first in range(0, TURNS_PER_YEAR, TURNS_PER_SESSION):
            cwd = f"{CWD}-{rng.randrange(PROJECT_COUNT)}"
            session = SimulatedSession(
                sandbox, make_transcript_path(sandbox.claude_dir, cwd, make_uuid(rng)), cwd
            )
            session.run_hook("SessionStart")
            for index in range(first, first + TURNS_PER_SESSION):
                if MEASURED_TURNS <= index < TURNS_PER_YEAR - MEASURED_TURNS:
                    session.write_turn()
                    sandbox.run_command("sql", "SELECT 1")
                else:
                    costs.append(session.run_turn())
            session.run_hook("SessionEnd")
    early = statistics.median(cost.cpu_seconds for cost in costs[:MEASURED_TURNS])
    late = statistics.median(cost.cpu_seconds for cost in costs[MEASURED_TURNS:])
    table.add_row(
        f"CPU time of the first turns of {TURNS_PER_YEAR:,}, and of the last",
        f"{format_duration(early)}, {format_duration(late)}",
        ratio=f"{late / early:.2f}x",
        target="≤ 2x",
        outcome=format_outcome(late <= 2 * early),
    )
    table.add_size("the last turns", max(cost.io_bytes for cost in costs[MEASURED_TURNS:]), IO_LIMIT_BYTES)


def run_suite(context: SuiteContext) -> None:
    with context.report.open_section("A turn: bytes read and written") as table:
        measure_large_transcript(context, table)
        measure_many_files(context, table)
        measure_year(context, table)
