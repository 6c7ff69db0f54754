"""The interface for starting the CLI and recording its session."""

from __future__ import annotations

import shlex
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tmux
from jsonl import Json


@dataclass
class Pane:
    """One run of the CLI, in a tmux session of its own."""

    name: str
    id: str | None  # The archive's session id, if the recorder reports one.
    leader: int  # The pane's own process.
    pid: int  # The CLI: the leader, or its child.
    conversation: str = ""  # The conversation id at startup.
    exit_status: Json | None = None

    @classmethod
    def from_tmux_session(cls, name: str, archive_id: str | None) -> Pane:
        """Return the pane of the tmux session `name`, which runs the CLI directly."""
        pid = tmux.get_pane_field(name, "pane_pid")
        if pid is None:
            raise RuntimeError(f"tmux has no session called {name}")
        return cls(name, archive_id, leader=pid, pid=pid)


class Recorder(ABC):
    program = "claude"  # Or a script that starts it.

    @abstractmethod
    def start_session(self, name: str, cwd: Path, args: Sequence[str]) -> Pane:
        """Start `program` with `args` in a detached tmux session called `name`."""

    def link_conversation(self, pane: Pane) -> None:  # noqa: B027
        """Log the pane's conversation id, for a recorder that cannot detect it."""


class PlainTmuxRecorder(Recorder):
    """Starts the CLI and records nothing."""

    def start_session(self, name: str, cwd: Path, args: Sequence[str]) -> Pane:
        command = shlex.join(["exec", self.program, *args])
        tmux.run_command("new-session", "-d", "-s", name, "-c", str(cwd), command)
        return Pane.from_tmux_session(name, None)
