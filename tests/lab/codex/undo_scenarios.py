"""The tests of snapshots and `undo` that test_codex.py runs."""

from __future__ import annotations

import os
from signal import SIGKILL

import archive_cli
from codex import assertions
from codex.api import make_code_mode_call
from codex.harness import BYPASS_HOOK_TRUST_FLAG, PROJECT_DIR, CodexHarness, list_rollouts, wait_until
from sandbox import HOME
from worktree import EDIT_COMMANDS, Worktree


def test_killed_turn_is_undone(harness: CodexHarness) -> None:
    """Under `run`, a turn that is killed is recorded as git sees it, and undone."""
    worktree, marker = Worktree(PROJECT_DIR), HOME / "waiting"
    archive_cli.run_command("setup")
    commands = [*EDIT_COMMANDS, f"touch {marker}; sleep 100"]
    calls = [make_code_mode_call("exec_command", {"cmd": command}) for command in commands]
    pid = harness.start_tui(
        ["run", "--detach", "--", "codex", "exec", BYPASS_HOOK_TRUST_FLAG, "Rework it"], *calls
    )
    wait_until(marker.exists, lambda: "the last command has not started")
    worktree.record_final_state()
    os.kill(pid, SIGKILL)
    assertions.wait_for_session(state="archived", ended_by="killed")
    (thread,) = list_rollouts()
    worktree.assert_recorded_and_undone(thread)


TESTS = [test_killed_turn_is_undone]
