"""End-to-end tests of `resume` after a conversation's directory, home or agent changes. See README.md."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import archive_cli
import home
import jsonl
import runner
import tmux
from lab import Lab
from mock_api import TextReply
from recorder import Pane
from sandbox import CLAUDE_DIR, CODEX_DIR, HOME, STATE_DIR

_FACT = "The release is called zebra"
_REPLY = "Noted: striped it is."


def test_removed_worktree(lab: Lab) -> None:
    """After `/exit` removes an unchanged worktree, the conversation resumes in the repository."""
    identity = ["-c", "user.name=dev", "-c", "user.email=dev@localhost"]
    for arguments in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Start"]):
        subprocess.run(["git", *arguments], cwd=lab.cwd, check=True)
    conversation = _record_conversation(lab, "--worktree", "fix")
    assert not (lab.cwd / ".claude/worktrees/fix").exists()
    stderr = _run_resume_dry_run(conversation).stderr
    assert "worktrees/fix no longer exists" in stderr, stderr
    _check_resume(lab, lab.cwd, conversation)


def test_renamed_directory(lab: Lab) -> None:
    """After the directory is renamed, `resume` requires `--in` once and then remembers it."""
    renamed = lab.cwd.with_name("my_app.v3")
    home.write_config(trusted_directories=[lab.cwd, renamed])
    conversation = _record_conversation(lab)
    lab.cwd.rename(renamed)
    refused = _run_resume_dry_run(conversation)
    assert refused.returncode and str(renamed) in refused.stderr, refused
    _check_resume(lab, renamed, conversation, "--in", str(renamed))
    lab.exit_cli()
    assert _run_resume_dry_run(conversation).stdout.startswith(f"cd {renamed} && ")


def test_different_home(lab: Lab) -> None:
    """Under another home, the CLI's picker lists what `restore --all` restored, and `resume` works."""
    conversation = _record_conversation(lab)
    archive_cli.run_command("ingest")
    new_home = HOME.with_name("laptop")
    project = new_home / lab.cwd.relative_to(HOME)
    project.parent.mkdir(parents=True)
    lab.cwd.rename(project)
    shutil.copytree(STATE_DIR, new_home / ".xa")
    shutil.rmtree(CLAUDE_DIR / "projects")
    home.write_config(trusted_directories=[project])
    (new_home / ".claude").mkdir()
    shutil.copy(CLAUDE_DIR / ".claude.json", new_home / ".claude")
    environment = {
        "HOME": new_home,
        "CLAUDE_CONFIG_DIR": new_home / ".claude",
        "XA_STATE_DIR": new_home / ".xa",
    }
    os.environ.update({name: str(path) for name, path in environment.items()})
    archive_cli.run_command("restore", "--all")

    def start_in_tmux(name: str, cwd: Path, *command: str) -> None:
        argv = ["env", *(f"{key}={path}" for key, path in environment.items()), *command]
        tmux.run_command("new-session", "-d", "-s", name, "-x120", "-y30", "-c", str(cwd), *argv)
        lab.register_pane(Pane.from_tmux_session(name, None))

    start_in_tmux("picker", project, "claude", "--resume")
    lab.wait_until(
        lambda: "Project work" in lab.capture_screen() or _FACT in lab.capture_screen(), "the picker's row"
    )
    lab.kill_tmux_session()

    archive_cli.run_command("resume", conversation, "--detach")
    events = jsonl.read_file(new_home / ".xa/events.jsonl")
    created = [event for event in events if event["event"] == "created"][-1]
    assert created["cwd"] == str(project), created
    lab.register_pane(Pane.from_tmux_session(created["name"], None))
    lab.wait_for_text(_REPLY)


def test_fresh_conversation(lab: Lab) -> None:
    """`resume --fresh` sends the brief to a new conversation, without putting it on a command line."""
    conversation = _record_conversation(lab)
    answer = TextReply("Taking over.")
    lab.api.set_replies("Take over the work", answer)
    pane = lab.register_pane(archive_cli.start_detached("resume", conversation, "--fresh", "--detach"))
    lab.wait_until_served(answer)
    sent = lab.api.get_request_messages("Take over the work")
    assert all(text in sent for text in ("## Task", _FACT, _REPLY, "## How it ended")), sent
    assert b"zebra" not in Path(f"/proc/{pane.pid}/cmdline").read_bytes()
    lab.wait_for_prompt()
    assert pane.conversation != conversation
    lab.exit_cli()
    old, new = (
        jsonl.parse_lines(archive_cli.run_text("info", "--json", name))[0]
        for name in (conversation, pane.conversation or "")
    )
    assert (old["continued_by"], new["continues"]) == (new["id"], old["id"]), (old, new)
    assert _FACT in archive_cli.run_text("show", new["id"], "--brief")


def test_handoff_from_codex(lab: Lab) -> None:
    """`resume --fresh --agent claude` continues a Codex thread from a brief with masked secrets."""
    thread, secret = "019cae6a-5000-7000-8000-000000000000", "ghp_" + "a1B2c3" * 6
    payloads = {
        "session_meta": {"id": thread, "cwd": str(lab.cwd)},
        "event_msg": {"type": "user_message", "message": f"{_FACT}, and the token {secret}"},
    }
    rollout = CODEX_DIR / f"sessions/2026/03/02/rollout-2026-03-02T12-00-00-{thread}.jsonl"
    rollout.parent.mkdir(parents=True)
    with rollout.open("w") as file:
        for kind, payload in payloads.items():
            line = {"timestamp": "2026-03-02T12:00:00Z", "type": kind, "payload": payload}
            print(json.dumps(line), file=file)
    archive_cli.run_command("ingest")
    answer = TextReply("Taking over.")
    lab.api.set_replies("Take over the work", answer)
    lab.register_pane(
        archive_cli.start_detached("resume", thread, "--fresh", "--agent", "claude", "--detach")
    )
    lab.wait_until_served(answer)
    sent = lab.api.get_request_messages("Take over the work")
    assert _FACT in sent and secret not in sent, sent


def _record_conversation(lab: Lab, *args: str) -> str:
    """Record a one-turn conversation of a CLI started with `args`, and return its id."""
    lab.recorder = archive_cli.HooksRecorder()
    conversation = lab.start_interactive(*args).conversation
    lab.run_turn(_FACT, TextReply(_REPLY))
    lab.exit_cli()
    assert conversation
    return conversation


def _run_resume_dry_run(conversation: str) -> subprocess.CompletedProcess[str]:
    argv = ["xa-archive", "resume", conversation, "--dry-run"]
    return subprocess.run(argv, capture_output=True, text=True, check=False)


def _check_resume(lab: Lab, directory: Path, conversation: str, *args: str) -> None:
    """Resume `conversation`, and assert that the CLI runs in `directory` and sends the earlier turn."""
    pane = lab.register_pane(archive_cli.start_detached("resume", conversation, "--detach", *args))
    lab.wait_for_prompt()
    assert pane.conversation == conversation
    assert Path(f"/proc/{pane.pid}/cwd").resolve() == directory
    lab.run_turn("Where were we?", TextReply("At the release."))
    sent = lab.api.get_request_messages("Where were we?")
    assert _FACT in sent and _REPLY in sent, sent


if __name__ == "__main__":
    sys.exit(
        runner.run_claude_tests(
            __file__,
            test_removed_worktree,
            test_renamed_directory,
            test_different_home,
            test_fresh_conversation,
            test_handoff_from_codex,
        )
    )
