"""End-to-end tests of snapshots and `undo`, with the real Claude Code CLI. See README.md."""

from __future__ import annotations

import signal
import sys

import archive_cli
import runner
import steps
from lab import Lab
from mock_api import TextReply
from worktree import EDIT_COMMANDS, Worktree


def test_killed_turn_is_undone(lab: Lab) -> None:
    """With hooks only, a finished turn and one that is killed are recorded as git sees them, and undone."""
    worktree = Worktree(lab.cwd)
    archive_cli.run_command("setup")
    conversation = lab.start_interactive().conversation
    first_call, *later_calls = map(steps.make_bash_call, EDIT_COMMANDS)
    lab.run_turn("Start the rework", first_call, TextReply("Started."))
    (lab.cwd.parent / "build.sh").write_text("sleep 100\n")
    lab.start_turn("Finish the rework", *later_calls, steps.make_bash_call("sh ../build.sh"))
    lab.wait_for_descendant("sleep")
    worktree.record_final_state()
    lab.stop_with_signal(signal.SIGKILL)
    worktree.assert_recorded_and_undone(conversation)


if __name__ == "__main__":
    sys.exit(runner.run_claude_tests(__file__, test_killed_turn_is_undone))
