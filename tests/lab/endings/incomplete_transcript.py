"""Endings whose final state is missing from the transcript, or is misleading there."""

from __future__ import annotations

import subprocess
import time
from signal import SIGKILL

import home
import steps
from endings.registry import register_ending
from lab import Lab
from mock_api import HangingReply, TextReply
from sandbox import CLAUDE_DIR


@register_ending("abrupt", "killed", "replying", held_out=True)
def stop_hook_blocks_sigkill(lab: Lab) -> None:
    """A Stop hook sends the assistant back to work; SIGKILL during that reply."""
    home.add_hook("Stop", "echo 'The tests must pass first' >&2; exit 2")
    lab.start_interactive()
    lab.start_turn("Fix the greeting", TextReply("Fixed."), HangingReply("Running the tests"))
    time.sleep(2)
    lab.stop_with_signal(SIGKILL)


@register_ending("abrupt", "terminal_lost", "awaiting_permission", held_out=True)
def permission_prompt_tmux_kill(lab: Lab) -> None:
    """The tmux session is killed at a permission prompt."""
    steps.open_permission_prompt(lab)
    lab.kill_tmux_session()


@register_ending("abrupt", "terminal_lost", "awaiting_permission", held_out=True)
def question_tmux_kill(lab: Lab) -> None:
    """The tmux session is killed while the assistant asks a question."""
    lab.start_interactive()
    steps.open_dialog(lab, steps.make_question_call())
    lab.kill_tmux_session()


@register_ending("abrupt", "terminal_lost", "awaiting_permission", held_out=True)
def plan_tmux_kill(lab: Lab) -> None:
    """The tmux session is killed while a plan awaits approval."""
    lab.start_interactive("--permission-mode=plan")
    steps.propose_plan(lab)
    lab.kill_tmux_session()


@register_ending("abrupt", "terminal_lost", "tool_running", held_out=True)
def tool_tmux_kill(lab: Lab) -> None:
    """The tmux session is killed while Bash runs, which must not look like a prompt."""
    lab.start_interactive()
    steps.start_slow_tool(lab)
    lab.kill_tmux_session()


@register_ending("abrupt", "killed", "tool_running", held_out=True)
def shell_command_sigkill(lab: Lab) -> None:
    """One successful turn; SIGKILL while `!sleep 100` runs."""
    steps.start_with_one_turn(lab)
    steps.submit_shell_command(lab, "sleep 100")
    lab.wait_for_descendant("sleep")
    lab.stop_with_signal(SIGKILL)


@register_ending("abrupt", "killed", "replying", held_out=True)
def full_disk_sigkill(lab: Lab) -> None:
    """The transcript's disk fills after one successful turn; SIGKILL while the next turn's Bash runs.

    The tool call is never written to the transcript, so the expected state is `replying`.
    """
    _start_and_fill_disk(lab)
    steps.start_slow_tool(lab)
    lab.stop_with_signal(SIGKILL)


@register_ending("clean_exit", "user", "unknown", held_out=True)
def full_disk_exit(lab: Lab) -> None:
    """The transcript's disk fills after one successful turn; another turn; /exit."""
    _start_and_fill_disk(lab)
    lab.run_turn("Explain it all", TextReply("It greets. " * 800))
    lab.exit_cli()


@register_ending("abrupt", "killed", "replying", held_out=True)
def empty_reply_sigkill(lab: Lab) -> None:
    """The turn closes on a reply with no content; SIGKILL."""
    steps.start_with_one_turn(lab)
    lab.run_turn("Now add a test", TextReply(""))
    lab.stop_with_signal(SIGKILL)


def _start_and_fill_disk(lab: Lab) -> None:
    """Run one successful turn with `projects/` on a 1 MB tmpfs, then fill the tmpfs."""
    projects = CLAUDE_DIR / "projects"
    projects.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", projects], check=True)
    steps.start_with_one_turn(lab)
    subprocess.run(["dd", "if=/dev/zero", f"of={projects}/filler", "bs=4k"], capture_output=True)
