"""Reads the sandbox's process tree from /proc."""

from __future__ import annotations

from pathlib import Path


def _read_stat_fields(pid: int) -> list[str]:
    """Return the fields of /proc/PID/stat after the command name, or [] if the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    except OSError:
        return []


def is_running(pid: int) -> bool:
    """Return whether `pid` exists and is not a zombie."""
    return _read_stat_fields(pid)[:1] not in ([], ["Z"])


def list_children(pid: int) -> list[int]:
    all_pids = sorted(int(path.name) for path in Path("/proc").glob("[0-9]*"))
    return [other for other in all_pids if _read_stat_fields(other)[1:2] == [str(pid)]]


def read_command_name(pid: int) -> str | None:
    """Return the name of the program that `pid` runs, or None if the process is gone."""
    try:
        return Path(f"/proc/{pid}/comm").read_text().strip()
    except OSError:
        return None


def find_descendant(pid: int, name: str) -> int | None:
    """Return the pid of the nearest descendant of `pid` whose command is `name`."""
    queue = list_children(pid)
    for other in queue:
        if read_command_name(other) == name:
            return other
        queue.extend(list_children(other))
    return None
