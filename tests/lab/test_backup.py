"""End-to-end tests that run the commands of docs/backup.md with real restic and rsync. See README.md."""

from __future__ import annotations

import itertools
import json
import os
import re
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import archive_cli
import runner
from lab import Lab
from mock_api import TextReply
from sandbox import CLAUDE_DIR, HOME

_FACT = "The release is called zebra"
_NEW_HOME = Path("/home/new")
# Read before the sandbox hides the directory.
_BACKUP_DOC = (Path(__file__).resolve().parents[2] / "docs/backup.md").read_text()
_RESTIC_BACKUP, _RSYNC_BACKUP, _RESTIC_RESTORE, _RSYNC_RESTORE, _ADOPT_ARCHIVE, _IMPORT_CONVERSATION = (
    re.findall(r"```sh\n(.*?)```", _BACKUP_DOC, re.DOTALL)
)
_FILE_VANISHED_EXIT_CODES = (3, 24)


def test_restic_backup(lab: Lab) -> None:
    """A restic snapshot taken while hooks run can be restored and resumed on another machine."""
    os.environ.update(RESTIC_REPOSITORY="/tmp/repository", RESTIC_PASSWORD="dummy")
    _run_shell("restic init")
    _check_backup_and_restore(lab, _RESTIC_BACKUP, _RESTIC_RESTORE + _ADOPT_ARCHIVE, restores_all=True)


def test_rsync_backup(lab: Lab) -> None:
    """An rsync copy taken while hooks run can be restored and resumed on another machine."""
    _check_backup_and_restore(lab, _RSYNC_BACKUP, _RSYNC_RESTORE + _ADOPT_ARCHIVE, restores_all=True)


def test_import_one_conversation(lab: Lab) -> None:
    """One conversation of a backup can be resumed on a machine that has its own archive."""
    _check_backup_and_restore(lab, _RSYNC_BACKUP, _IMPORT_CONVERSATION, restores_all=False)


def _check_backup_and_restore(lab: Lab, backup_script: str, restore_script: str, restores_all: bool) -> None:
    """Run `backup_script`, then `restore_script` under a new home and machine id, and check that the
    conversation resumes. With `restores_all`, every transcript must be restored too.
    """
    conversation = str(uuid.uuid4())
    os.environ.update(BACKUP="/tmp/backup", OLD_HOME=str(HOME), ID=conversation)
    archive_cli.run_command("setup")
    _run_headless(lab, _FACT, "--session-id", conversation)
    with _run_hooks_in_background(lab):
        time.sleep(1)
        expected_prefixes = {
            path.relative_to(CLAUDE_DIR): _read_complete_lines(path) for path in _list_transcripts()
        }
        archive_cli.run_command("ingest")
        _run_shell(backup_script, *_FILE_VANISHED_EXIT_CODES)

    Path("/home/machine-id").write_text("fedcba9876543210" * 2 + "\n")
    claude_directory = _NEW_HOME / ".claude"
    claude_directory.mkdir(parents=True)
    os.environ.update(
        HOME=str(_NEW_HOME), CLAUDE_CONFIG_DIR=str(claude_directory), XA_STATE_DIR=str(_NEW_HOME / ".xa")
    )
    _run_shell(restore_script)
    for path, content in expected_prefixes.items() if restores_all else ():
        assert (claude_directory / path).read_bytes().startswith(content), f"{path} lost lines"
    _run_headless(lab, "Where were we?", "--resume", conversation)
    assert _FACT in lab.api.get_request_messages("Where were we?")


def _run_headless(lab: Lab, prompt: str, *flags: str) -> None:
    """Run `claude -p` with `prompt` and `flags` until it exits."""
    lab.api.set_replies(prompt, TextReply("Noted."))
    argv = ["claude", "-p", prompt, *flags]
    subprocess.run(argv, cwd=lab.cwd, stdin=subprocess.DEVNULL, check=True, timeout=120)


def _list_transcripts() -> list[Path]:
    return list(CLAUDE_DIR.glob("projects/*/*.jsonl"))


def _read_complete_lines(path: Path) -> bytes:
    """Return the content of `path` up to and including its last newline."""
    content = path.read_bytes()
    return content[: content.rfind(b"\n") + 1]


@contextmanager
def _run_hooks_in_background(lab: Lab) -> Iterator[None]:
    """While the context is active, append turns to other transcripts and run the Stop hook after each."""
    hooks = json.loads((CLAUDE_DIR / "settings.json").read_text())["hooks"]["Stop"]
    commands = [hook["command"] for group in hooks for hook in group["hooks"]]
    (command,) = [command for command in commands if "xa-archive" in command]
    directory, stop_event, turns = _list_transcripts()[0].parent, threading.Event(), []

    def append_turns() -> None:
        for turn in itertools.takewhile(lambda _: not stop_event.is_set(), itertools.count()):
            conversation = str(uuid.UUID(int=1 + turn // 8 + turn % 3))
            path = directory / f"{conversation}.jsonl"
            entry = {"type": "user", "uuid": str(uuid.uuid4()), "sessionId": conversation}
            with path.open("a") as file:
                print(json.dumps(entry | {"message": {"content": f"Turn {turn}"}}), file=file)
            payload = {"hook_event_name": "Stop", "session_id": conversation}
            payload |= {"transcript_path": str(path), "cwd": str(lab.cwd)}
            subprocess.run(["sh", "-c", command], input=json.dumps(payload).encode(), check=True)
            turns.append(turn)

    thread = threading.Thread(target=append_turns)
    thread.start()
    try:
        yield
        assert thread.is_alive() and turns, "the hooks stopped before the backup ended"
    finally:
        stop_event.set()
        thread.join()


def _run_shell(script: str, *allowed_exit_codes: int) -> None:
    """Run `script` with `sh -e`, and assert that it exits with 0 or one of `allowed_exit_codes`."""
    result = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=False)
    assert result.returncode in (0, *allowed_exit_codes), f"{script}: {result.stdout}{result.stderr}"


if __name__ == "__main__":
    sys.exit(
        runner.run_claude_tests(__file__, test_restic_backup, test_rsync_backup, test_import_one_conversation)
    )
