"""End-to-end tests of `setup` with an old CLI, and in a container. See README.md."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys

import archive_cli
import runner
from lab import Lab
from mock_api import TextReply, ToolCall
from sandbox import CLAUDE_DIR, STATE_DIR

_SECRET = "the-word-is-quince"


def test_deny_rule_survives_setup(lab: Lab) -> None:
    """A denied `Read` stays denied after `setup`, and the session is recorded."""
    (lab.cwd / "secret.txt").write_text(_SECRET)
    rules = {"permissions": {"deny": ["Read(./secret.txt)"]}}
    (CLAUDE_DIR / "settings.json").write_text(json.dumps(rules))
    archive_cli.run_command("setup")
    assert _is_read_denied(lab, "Read it after setup"), "setup disabled the deny rule"
    assert "Recording   on" in archive_cli.run_text("check")


def test_setup_removes_stop_failure_hook(lab: Lab) -> None:
    """`setup` removes 0.1.0's StopFailure hook, which makes a CLI before 2.1.78 ignore its settings."""
    test_deny_rule_survives_setup(lab)
    path = CLAUDE_DIR / "settings.json"
    path.write_text(path.read_text().replace("Notification", "StopFailure"))
    assert not _is_read_denied(lab, "Read it with the old hook"), "this CLI supports StopFailure"
    check = subprocess.run(["xa-archive", "check"], capture_output=True, text=True)
    assert check.returncode == 1 and "StopFailure" in check.stdout, check.stdout
    archive_cli.run_command("setup")
    assert _is_read_denied(lab, "Read it after the repair"), "setup did not remove the StopFailure hook"


def test_container_exit(lab: Lab) -> None:
    """Transcripts are archived when `claude -p` is the last process of a pid namespace."""
    (CLAUDE_DIR / "settings.json").write_text("{}")
    archive_cli.run_command("setup")
    answers = [f"The answer is {word}." for word in ("apple", "medlar", "sloe")]
    for index, answer in enumerate(answers):
        lab.api.set_replies(f"Question {index}", TextReply(answer))
        _run_headless(lab, f"Question {index}", "unshare", "--pid", "--fork", "--mount-proc")
        shutil.rmtree(CLAUDE_DIR / "projects")
    # On a loaded machine the hook leaves a transcript in the inbox, for this ingest to take.
    archive_cli.run_command("ingest")
    mirror = "".join(path.read_text() for path in STATE_DIR.glob("mirror/projects/*/*.jsonl"))
    lost = [answer for answer in answers if answer not in mirror]
    assert not lost, f"not in the mirror: {lost}"


def _is_read_denied(lab: Lab, prompt: str) -> bool:
    """Have the model read secret.txt in reply to `prompt`, and return whether the CLI denied it."""
    read = ToolCall("Read", {"file_path": str(lab.cwd / "secret.txt")})
    lab.api.set_replies(prompt, read, TextReply("Done."))
    _run_headless(lab, prompt)
    result = lab.api.find_tool_result(read)
    assert result, "the CLI sent no result"
    return bool(result.get("is_error")) and _SECRET not in json.dumps(result)


def _run_headless(lab: Lab, prompt: str, *wrapper: str) -> None:
    """Run `claude -p PROMPT` until it exits, under the command `wrapper` if given."""
    argv = [*wrapper, "claude", "-p", prompt]
    subprocess.run(argv, cwd=lab.cwd, stdin=subprocess.DEVNULL, check=True, timeout=90)


if __name__ == "__main__":
    sys.exit(
        runner.run_claude_tests(
            __file__, test_deny_rule_survives_setup, test_setup_removes_stop_failure_hook, test_container_exit
        )
    )
