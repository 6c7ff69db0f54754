"""Endings in which the user exits the CLI."""

from __future__ import annotations

import time
import uuid

import steps
from endings.registry import register_ending
from lab import Lab
from mock_api import HangingReply, TextReply, ToolCall
from sandbox import STATE_DIR


@register_ending("clean_exit", "user orderly", "idle")
def slash_exit(lab: Lab) -> None:
    """Read, Edit and Bash succeed; /exit."""
    steps.start_with_one_turn(lab)
    _run_edit_turn(lab, "helo", TextReply("Fixed the typo."))
    lab.exit_cli()


@register_ending("clean_exit", "user orderly", "idle")
def double_ctrl_c(lab: Lab) -> None:
    """One successful turn; Ctrl-C twice."""
    steps.start_with_one_turn(lab)
    steps.quit_with_key(lab, "C-c")


@register_ending("clean_exit", "user orderly", "idle", held_out=True)
def double_ctrl_d(lab: Lab) -> None:
    """One successful turn; Ctrl-D twice."""
    steps.start_with_one_turn(lab)
    steps.quit_with_key(lab, "C-d")


@register_ending("clean_exit", "user orderly unknown", "starting")
def exit_without_prompt(lab: Lab) -> None:
    """/exit without sending anything."""
    lab.start_interactive()
    lab.exit_cli()


@register_ending("interrupted", "user orderly", "interrupted")
def esc_tool_exit(lab: Lab) -> None:
    """Esc while Bash runs; /exit."""
    steps.start_with_one_turn(lab)
    steps.start_slow_tool(lab)
    steps.press_escape(lab)
    lab.exit_cli()


@register_ending("interrupted", "user orderly", "interrupted")
def esc_reply_exit(lab: Lab) -> None:
    """Esc while the reply streams; /exit."""
    steps.start_with_one_turn(lab)
    steps.start_hanging_reply(lab)
    steps.press_escape(lab)
    lab.exit_cli()


@register_ending("interrupted clean_exit", "user orderly", "interrupted replying")
def esc_before_reply_exit(lab: Lab) -> None:
    """Esc before the first token arrives; /exit."""
    steps.start_with_one_turn(lab)
    lab.start_turn("Think hard about this", HangingReply())
    time.sleep(1)
    steps.press_escape(lab)
    lab.exit_cli()


@register_ending("interrupted", "user orderly", "interrupted")
def permission_denied_exit(lab: Lab) -> None:
    """Esc at a Bash permission prompt; /exit."""
    steps.open_permission_prompt(lab)
    steps.press_escape(lab)
    lab.exit_cli()


@register_ending("tool_crash", "user orderly", "tool_failed")
def tool_fail_last_exit(lab: Lab) -> None:
    """The last Bash exits 1, the assistant says so; /exit."""
    steps.start_with_one_turn(lab)
    steps.run_failing_turn(lab)
    lab.exit_cli()


@register_ending("tool_crash", "user orderly", "tool_failed", held_out=True)
def unlinked_tool_fail_exit(lab: Lab) -> None:
    """xa logs no conversation id; the last Bash exits 1; /exit."""
    steps.start_with_one_turn(lab, link=False)
    steps.run_failing_turn(lab)
    lab.exit_cli()


# `classify_death` says `tool_crash` only for an exit code, and Edit has none.
@register_ending("clean_exit tool_crash", "user orderly", "tool_failed", held_out=True)
def edit_fail_exit(lab: Lab) -> None:
    """The last tool is an Edit whose old text is not in the file; /exit."""
    steps.start_with_one_turn(lab)
    _run_edit_turn(lab, "goodbye", TextReply("I could not find that text."))
    lab.exit_cli()


@register_ending("tool_crash oom_killed", "user orderly", "tool_failed")
def memory_error_exit(lab: Lab) -> None:
    """Python raises MemoryError under `ulimit -v` in the last tool; /exit."""
    lab.start_interactive()
    load = steps.make_bash_call("(ulimit -v 300000; python3 -c 'bytearray(2**31)')")
    lab.run_turn("Load the dataset", load, TextReply("That did not fit."))
    lab.exit_cli()


@register_ending("clean_exit", "user orderly", "idle")
def named_exit(lab: Lab) -> None:
    """--session-id and --name; one successful turn; /exit."""
    lab.start_interactive("--session-id", str(uuid.uuid4()), "--name", "auth refactor")
    steps.run_successful_turn(lab)
    lab.exit_cli()


@register_ending("clean_exit", "user orderly", "idle")
def large_output_exit(lab: Lab) -> None:
    """Bash prints enough to be spilled to tool-results/; /exit."""
    lab.start_interactive()
    lab.run_turn("Dump the table", steps.make_bash_call("seq 1 20000"), TextReply("That is all of it."))
    lab.exit_cli()


@register_ending("missing", "user orderly", "idle")
def pane_log_removed(lab: Lab) -> None:
    """One successful turn; /exit; the pane log is deleted."""
    steps.start_with_one_turn(lab)
    lab.exit_cli()
    for log in STATE_DIR.glob("panes/*.log"):
        log.unlink()


def _run_edit_turn(lab: Lab, old_text: str, final_reply: TextReply) -> None:
    """Run a turn that reads app.py, replaces `old_text` in it, and ends with `final_reply`."""
    path = str(lab.cwd / "app.py")
    lab.run_turn(
        "Fix the typo in app.py",
        ToolCall("Read", {"file_path": path}),
        ToolCall("Edit", {"file_path": path, "old_string": old_text, "new_string": "hello"}),
        final_reply,
    )
