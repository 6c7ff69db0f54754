"""Runs commands on the sandbox's own tmux server."""

from __future__ import annotations

import subprocess

from jsonl import Json


def run_command(*args: str) -> str:
    """Run tmux with `args` and return its stdout, which is empty if it fails, as when no session is left."""
    return subprocess.run(["tmux", *args], capture_output=True, text=True).stdout.strip()


def run_in_session(session: str, command: str, *args: str) -> str:
    """Run the tmux `command` on the session named exactly `session`, and return its stdout."""
    return run_command(command, "-t", f"={session}:", *args)


def get_pane_field(session: str, name: str) -> int | None:
    """Return the integer format variable `name` of the session's pane, or None if it has no value."""
    value = run_in_session(session, "list-panes", "-F", f"#{{{name}}}")
    return int(value) if value else None


def list_sessions() -> list[Json]:
    lines = run_command("list-sessions", "-F", "#{session_created} #{session_name}").splitlines()
    fields = (line.split(" ", 1) for line in lines)
    return [{"name": name, "created": int(created)} for created, name in fields]
