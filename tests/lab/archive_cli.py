"""Runs the `xa-archive` binary, and implements its two recording modes."""

from __future__ import annotations

import re
import shlex
import subprocess
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import jsonl
import processes
import tmux
from jsonl import Json
from recorder import Pane, PlainTmuxRecorder, Recorder
from sandbox import STATE_DIR


def run_command(*args: str, cwd: Path | None = None) -> bytes:
    """Run `xa-archive` with `args` and return its stdout. Raises if it fails."""
    argv = ["xa-archive", *args]
    result = subprocess.run(argv, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    if result.returncode:
        raise RuntimeError(f"{shlex.join(argv)} exited {result.returncode}: {result.stderr.decode()}")
    return result.stdout


def run_text(*args: str) -> str:
    """Like `run_command`, but decode stdout."""
    return run_command(*args).decode()


def list_sessions() -> list[Json]:
    """Return every session in the archive, newest first."""
    return jsonl.parse_lines(run_text("query", "--json", "--all", "--limit", "0"))


def start_detached(*args: str, cwd: Path | None = None) -> Pane:
    """Run a subcommand that starts a supervised CLI in tmux and prints its session id. Return its pane."""
    stdout = run_command(*args, cwd=cwd).decode()
    if not re.fullmatch(r"[0-9a-f]{12}\n", stdout):
        raise RuntimeError(f"{args[0]} printed {stdout!r}, not a session id")
    archive_id = stdout.strip()
    name = _wait_for_tmux_name(archive_id)
    supervisor = tmux.get_pane_field(name, "pane_pid")
    if supervisor is None:
        raise RuntimeError(f"tmux has no session called {name}")
    while not (children := _list_commands(supervisor)) and processes.is_running(supervisor):
        time.sleep(0.02)
    # If the supervisor has no child, the CLI has already exited.
    return Pane(name, archive_id, leader=supervisor, pid=children[0] if children else supervisor)


def _list_commands(supervisor: int) -> list[int]:
    """Return the children of `supervisor`, without those that take its snapshot or have not run `exec`."""
    other_names = (None, "git", processes.read_command_name(supervisor))
    return [
        p for p in processes.list_children(supervisor) if processes.read_command_name(p) not in other_names
    ]


def _wait_for_tmux_name(archive_id: str) -> str:
    """Return the tmux name of `archive_id` from the event log. Avoids `query`, which would ingest."""
    for _ in range(100):
        for event in jsonl.read_file(STATE_DIR / "events.jsonl"):
            if event["event"] == "created" and event["id"] == archive_id:
                return str(event["name"])
        time.sleep(0.05)
    raise RuntimeError(f"the log has no `created` for {archive_id}")


@cache
def _run_setup_once() -> None:
    """Run `xa-archive setup` on first use, since a scenario may edit the user's settings before that."""
    run_command("setup")


class RunRecorder(Recorder):
    """Records with hooks, and with `xa-archive run` as the CLI's parent."""

    def start_session(self, name: str, cwd: Path, args: Sequence[str]) -> Pane:
        _run_setup_once()
        return start_detached("run", "--name", name, "--detach", "--", self.program, *args, cwd=cwd)


class HooksRecorder(PlainTmuxRecorder):
    """Records with hooks only."""

    def start_session(self, name: str, cwd: Path, args: Sequence[str]) -> Pane:
        _run_setup_once()
        return super().start_session(name, cwd, args)
