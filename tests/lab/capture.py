"""Copies the files that an ending produced out of the sandbox."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

import python_xa
import tmux
from endings import Ending
from home import HOOK_LOG
from jsonl import Json
from lab import Lab
from recorder import Pane
from sandbox import CLAUDE_DIR, STATE_DIR

# An allowlist: the directory also holds keys.
_CLAUDE_FILES = ("projects/**/*", "history.jsonl", "sessions/*.json", "settings.json")


def save_evidence(output_directory: Path) -> None:
    """Copy the state directory, the allowlisted Claude Code files and the hook log to `output_directory`."""
    shutil.copytree(STATE_DIR, output_directory / "state")
    (output_directory / "claude").mkdir()
    for pattern in _CLAUDE_FILES:
        for path in filter(Path.is_file, CLAUDE_DIR.glob(pattern)):
            copy = output_directory / "claude" / path.relative_to(CLAUDE_DIR)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, copy)
    if HOOK_LOG.exists():
        shutil.copy2(HOOK_LOG, output_directory)


def save_expected_result(output_directory: Path, lab: Lab, ending: Ending, subject: Pane) -> None:
    """Write truth.json: the accepted verdicts for `subject`, and the state that copying the files loses."""
    verdicts = {row["id"]: row["gone_reason"] or "alive" for row in python_xa.list_sessions().rows}
    truth: Json = {
        "scenario": ending.name,
        "what_was_done": ending.script.__doc__,
        "terminal": lab.variant.size,
        "archive_id": subject.id,
        "pid": subject.pid,
        "pane_exit": subject.exit_status,
        "live_tmux": tmux.list_sessions(),
        "xa_verdict": verdicts.get(subject.id, "not_recorded"),
        "pane_mtimes": {log.stem: log.stat().st_mtime for log in STATE_DIR.glob("panes/*.log")},
        "accept": ending.accepted,
    }
    (output_directory / "truth.json").write_text(json.dumps(truth, indent=1) + "\n")
