"""Sessions whose text contains evidence of an ending that they did not have."""

from __future__ import annotations

import uuid
from signal import SIGKILL

import steps
from endings.registry import register_ending
from lab import Lab
from mock_api import TextReply

_HEAP_OOM = "FATAL ERROR: Reached heap limit Allocation failed - JavaScript heap out of memory"
_BUN_PANIC = (
    "panic(main thread): Segmentation fault at address 0x0\n"
    "oh no: Bun has crashed. This indicates a bug in Bun, not your code."
)


@register_ending("abrupt", "killed", "idle")
def banner_quoted_sigkill(lab: Lab) -> None:
    """The assistant quotes the exit banner; SIGKILL."""
    _run_quoting_turn(lab, f"Resume this session with:\nclaude --resume {uuid.uuid4()}")
    lab.stop_with_signal(SIGKILL)


@register_ending("abrupt", "killed", "idle", held_out=True)
def heap_oom_quoted_sigkill(lab: Lab) -> None:
    """The assistant quotes a heap exhaustion message; SIGKILL."""
    _run_quoting_turn(lab, _HEAP_OOM)
    lab.stop_with_signal(SIGKILL)


@register_ending("abrupt", "killed", "idle", held_out=True)
def panic_quoted_sigkill(lab: Lab) -> None:
    """The assistant quotes a Bun panic; SIGKILL."""
    _run_quoting_turn(lab, _BUN_PANIC)
    lab.stop_with_signal(SIGKILL)


@register_ending("clean_exit", "user orderly", "idle", held_out=True)
def crashes_quoted_exit(lab: Lab) -> None:
    """The assistant quotes heap exhaustion and a Bun panic; /exit."""
    _run_quoting_turn(lab, f"{_HEAP_OOM}\n{_BUN_PANIC}")
    lab.exit_cli()


@register_ending("clean_exit", "user orderly", "idle")
def mentions_137_exit(lab: Lab) -> None:
    """A successful Bash prints an old log with "Exit code 137" and "Killed"; /exit."""
    lab.start_interactive()
    (lab.cwd / "ci.log").write_text("step 4: Killed\nExit code 137\n")
    lab.run_turn(
        "Show me last week's CI log",
        steps.make_bash_call("cat ci.log"),
        TextReply("That old CI run was Killed with Exit code 137."),
    )
    lab.exit_cli()


@register_ending("clean_exit", "user orderly", "idle")
def tool_137_carry_on_exit(lab: Lab) -> None:
    """The tool's child is SIGKILLed; one successful turn; /exit."""
    lab.start_interactive()
    steps.start_and_kill_tool(lab, TextReply("The job was stopped."))
    lab.wait_until_idle()
    steps.run_successful_turn(lab)
    lab.exit_cli()


@register_ending("clean_exit", "user orderly", "idle", held_out=True)
def tool_fail_then_text_exit(lab: Lab) -> None:
    """The last Bash exits 1, but a turn with no tool follows; /exit."""
    lab.start_interactive()
    steps.run_failing_turn(lab)
    steps.run_text_turn(lab)
    lab.exit_cli()


def _run_quoting_turn(lab: Lab, text: str) -> None:
    """Start a session in which the assistant quotes `text` in a code block."""
    lab.start_interactive()
    lab.run_turn("What does that message look like?", TextReply(f"```\n{text}\n```"))
