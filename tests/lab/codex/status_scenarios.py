"""The end-to-end tests of `status` and prices that test_codex.py runs."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Callable
from signal import SIGTERM

import archive_cli
import jsonl
from codex import assertions
from codex.api import HttpError, Reply, make_code_mode_call, make_message
from codex.harness import BYPASS_HOOK_TRUST_FLAG, PROJECT_DIR, CodexHarness, wait_until
from sandbox import CODEX_DIR

_Launcher = Callable[..., int]
"""Starts Codex in tmux with the given arguments, and returns its pid."""

_LONG_COMMAND = {"cmd": "touch started; sleep 300", "yield_time_ms": 30000}


def _check_approved_command(harness: CodexHarness, start: _Launcher) -> None:
    """A command that has been approved is running, and its row has its tmux target."""
    archive_cli.run_command("setup")
    arguments = _LONG_COMMAND | {"sandbox_permissions": "require_escalated", "justification": "May I wait?"}
    harness.api.script.append(make_code_mode_call("exec_command", arguments))
    harness.trust_hooks()
    start("-a", "on-request", "-s", "read-only", "Wait for the tide")
    harness.wait_for_text("May I wait?")
    assertions.wait_for_session(state="live", last_state="awaiting_permission")
    harness.send_key("y")
    wait_until((PROJECT_DIR / "started").exists, lambda: "the command did not start")
    assertions.assert_output_contains(["status"], "working in a tool", harness.tmux_session)
    assert len(archive_cli.list_sessions()) == 1


def test_approved_command_with_hooks(harness: CodexHarness) -> None:
    _check_approved_command(harness, harness.start_unsupervised)


def test_approved_command_under_run(harness: CodexHarness) -> None:
    _check_approved_command(harness, harness.start_supervised)


def _check_daemon_tmux_target(harness: CodexHarness, start: _Launcher) -> None:
    """A daemon's thread has the tmux target of its terminal, and its last reply."""
    harness.api.script.append(make_message("Shall I note it?"))
    start("When is high tide?")
    harness.wait_for_text("Shall I note it?")
    assertions.wait_for_session(state="live", last_state="idle")
    assertions.assert_output_contains(["status"], harness.tmux_session, "Shall I note it?")


def test_daemon_tmux_target_unrecorded(harness: CodexHarness) -> None:
    _check_daemon_tmux_target(harness, harness.start_unsupervised)


def test_daemon_tmux_target_under_run(harness: CodexHarness) -> None:
    _check_daemon_tmux_target(harness, harness.start_supervised)


def _check_trust_dialog(harness: CodexHarness, start: _Launcher) -> None:
    """A CLI at its trust dialog is listed once."""
    archive_cli.run_command("setup")
    config = CODEX_DIR / "config.toml"
    config.write_text(re.sub(r"projects\..*\n", "", config.read_text()))
    subprocess.run(["git", "init", "--quiet", PROJECT_DIR], check=True)
    start("--no-daemon")
    harness.wait_for_text("Trust this folder?")
    [row] = jsonl.parse_lines(archive_cli.run_text("status", "--json"))
    assert row["ending"] == "waiting at a dialog", row
    assert row["activity"]["tmux"].startswith(harness.tmux_session), row


def test_trust_dialog_with_hooks(harness: CodexHarness) -> None:
    _check_trust_dialog(harness, harness.start_unsupervised)


def test_trust_dialog_under_run(harness: CodexHarness) -> None:
    _check_trust_dialog(harness, harness.start_supervised)


def _check_failed_runs(harness: CodexHarness, start: _Launcher) -> None:
    """`--ephemeral` runs are sessions, and `status` lists the runs that an error or a SIGTERM stopped."""
    archive_cli.run_command("setup")

    def start_exec(reply: Reply | HttpError, *args: str) -> int:
        harness.api.script.append(reply)
        return start("exec", "--skip-git-repo-check", BYPASS_HOOK_TRUST_FLAG, *args)

    start_exec(make_message("Hello."), "--ephemeral", "Hello")
    assertions.wait_for_session(agent="codex", ended_by="completed", resumable=False)
    spend_limit = HttpError(429, {"code": "project_spend_limit_exceeded"})
    start_exec(spend_limit, "--ephemeral", "Hello")
    failed = [assertions.wait_for_session(ended_by="error", resumable=False)]
    start_exec(spend_limit, "Hello")
    failed.append(assertions.wait_for_session(ended_by="error", api_error="billing", resumable=True))
    pid = start_exec(make_code_mode_call("exec_command", _LONG_COMMAND), "Wait for the tide")
    wait_until((PROJECT_DIR / "started").exists, lambda: "the command did not start")
    os.kill(pid, SIGTERM)
    failed.append(assertions.wait_for_session(ended_by="signal", unfinished=True))
    assertions.assert_output_contains(["status"], *(row["id"][:8] for row in failed))
    assert len(archive_cli.list_sessions()) == 4


def test_failed_runs_with_hooks(harness: CodexHarness) -> None:
    _check_failed_runs(harness, harness.start_unsupervised)


def test_failed_runs_under_run(harness: CodexHarness) -> None:
    _check_failed_runs(harness, harness.start_supervised)


def test_default_model_is_priced(harness: CodexHarness) -> None:
    """Codex's default model has a built-in price."""
    models = harness.call_app_server(("model/list", {}))["data"]
    [default] = (model["model"] for model in models if model["isDefault"])
    harness.run_headless(["--model", default, "Hello"], make_message("Hello."))
    assert assertions.wait_for_session(model=default, unpriced_tokens=0)["cost"] > 0


TESTS = [
    test_approved_command_with_hooks,
    test_approved_command_under_run,
    test_daemon_tmux_target_unrecorded,
    test_daemon_tmux_target_under_run,
    test_trust_dialog_with_hooks,
    test_trust_dialog_under_run,
    test_failed_runs_with_hooks,
    test_failed_runs_under_run,
    test_default_model_is_priced,
]
