"""Python xa: as a recorder, and as a second reader of the log."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from xa import archive, claude_cli, store  # type: ignore[import-untyped]

import home
import jsonl
from jsonl import Json
from recorder import Pane, Recorder
from sandbox import STATE_DIR


class XaRecorder(Recorder):
    """Starts the CLI through Python xa, which adds `--name` and `--remote-control` unless `plain`."""

    def __init__(self, plain: bool) -> None:
        self._plain = plain
        self._events = store.default_events_store(STATE_DIR)

    def start_session(self, name: str, cwd: Path, args: Sequence[str]) -> Pane:
        program = "claude"
        if args or self._plain:
            # xa cannot pass flags, and adds none of its own when `--help` prints nothing.
            body = f'[ "$1" = --help ] && exit\nexec claude {shlex.join(args)}'
            program = str(home.write_script(f"launch-{name}", body))
        archive_id = claude_cli.new_archive_id()
        with contextlib.suppress(RuntimeError):  # The pane may die before xa attaches its pipe.
            claude_cli.spawn_session(
                name,
                cwd=str(cwd),
                claude_bin=program,
                url_timeout_sec=0,
                archive_store=self._events,
                pane_store=store.default_pane_store(STATE_DIR),
                archive_id=archive_id,
            )
        return Pane.from_tmux_session(name, archive_id)

    def link_conversation(self, pane: Pane) -> None:
        """Log the conversation id. xa does so only for a Remote Control URL, which needs a login."""
        archive.append_url_acquired(
            self._events,
            id=pane.id,
            name=pane.name,
            claude_session_id=pane.conversation,
            claude_pid=pane.pid,
        )


@dataclass(frozen=True)
class Listing:
    rows: list[Json]
    marked_ended: list[str]  # The ids for which the command appended a `gone` event.


def list_sessions() -> Listing:
    """Run `xa archive list --json-out` on a copy of the state directory, because it appends events."""
    with tempfile.TemporaryDirectory() as scratch:
        state = shutil.copytree(STATE_DIR, Path(scratch, "state"))
        event_count = len(jsonl.read_file(state / "events.jsonl"))
        result = subprocess.run(
            [sys.executable, "-B", "-m", "xa", "archive", "list", "--json-out", "--limit", "0"],
            env=os.environ | {"XA_STATE_DIR": str(state)},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
        appended = jsonl.read_file(state / "events.jsonl")[event_count:]
    return Listing(jsonl.parse_lines(result.stdout), [e["id"] for e in appended if e["event"] == "gone"])
