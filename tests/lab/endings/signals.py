"""Endings by a signal to the CLI."""

from __future__ import annotations

import time
from signal import SIGABRT, SIGHUP, SIGINT, SIGKILL, SIGSEGV, SIGTERM

import steps
from endings.registry import register_ending
from lab import Lab
from mock_api import HangingReply


@register_ending("abrupt", "killed", "idle")
def sigkill_idle(lab: Lab) -> None:
    """One successful turn; 40 s of silence; SIGKILL."""
    steps.start_with_one_turn(lab)
    time.sleep(40)
    lab.stop_with_signal(SIGKILL)


@register_ending("abrupt", "killed", "starting", held_out=True)
def sigkill_without_prompt(lab: Lab) -> None:
    """SIGKILL before anything is sent."""
    lab.start_interactive()
    lab.stop_with_signal(SIGKILL)


@register_ending("abrupt", "killed", "tool_running")
def sigkill_mid_tool(lab: Lab) -> None:
    """SIGKILL while Bash runs."""
    steps.start_with_one_turn(lab)
    steps.start_slow_tool(lab)
    lab.stop_with_signal(SIGKILL)


@register_ending("abrupt", "killed", "tool_running", held_out=True)
def unlinked_sigkill_mid_tool(lab: Lab) -> None:
    """xa logs no conversation id; SIGKILL while Bash runs."""
    steps.start_with_one_turn(lab, link=False)
    steps.start_slow_tool(lab)
    lab.stop_with_signal(SIGKILL)


@register_ending("abrupt", "killed", "replying", held_out=True)
def sigkill_mid_reply(lab: Lab) -> None:
    """SIGKILL while the reply streams."""
    steps.start_with_one_turn(lab)
    steps.start_hanging_reply(lab)
    lab.stop_with_signal(SIGKILL)


@register_ending("abrupt", "killed", "interrupted", held_out=True)
def esc_tool_sigkill(lab: Lab) -> None:
    """Esc while Bash runs; SIGKILL."""
    steps.start_with_one_turn(lab)
    steps.start_slow_tool(lab)
    steps.press_escape(lab)
    lab.stop_with_signal(SIGKILL)


@register_ending("abrupt", "killed", "awaiting_permission")
def permission_prompt_sigkill(lab: Lab) -> None:
    """SIGKILL after 8 s at a Bash permission prompt."""
    steps.open_permission_prompt(lab)
    time.sleep(7)
    lab.stop_with_signal(SIGKILL)


@register_ending("oom_killed", "oom killed", "tool_failed replying")
def tool_137_then_sigkill(lab: Lab) -> None:
    """Simulated OOM: SIGKILL the tool's child, then the CLI while it awaits the next reply."""
    steps.start_with_one_turn(lab)
    steps.start_and_kill_tool(lab, HangingReply())
    lab.stop_with_signal(SIGKILL)


@register_ending("abrupt clean_exit", "signal orderly", "idle")
def sigterm_idle(lab: Lab) -> None:
    """One successful turn; SIGTERM."""
    steps.start_with_one_turn(lab)
    lab.stop_with_signal(SIGTERM)


@register_ending("abrupt", "signal orderly", "tool_running")
def sigterm_mid_tool(lab: Lab) -> None:
    """SIGTERM while Bash runs."""
    steps.start_with_one_turn(lab)
    steps.start_slow_tool(lab)
    lab.stop_with_signal(SIGTERM)


@register_ending("abrupt clean_exit", "signal orderly", "replying", held_out=True)
def sigterm_mid_reply(lab: Lab) -> None:
    """SIGTERM while the reply streams."""
    steps.start_with_one_turn(lab)
    steps.start_hanging_reply(lab)
    lab.stop_with_signal(SIGTERM)


@register_ending("abrupt", "signal orderly", "awaiting_permission", held_out=True)
def permission_prompt_sigterm(lab: Lab) -> None:
    """SIGTERM at a Bash permission prompt."""
    steps.open_permission_prompt(lab)
    lab.stop_with_signal(SIGTERM)


@register_ending("abrupt tool_crash", "signal orderly", "tool_failed", held_out=True)
def tool_fail_sigterm(lab: Lab) -> None:
    """The last Bash exits 1, the assistant says so; SIGTERM."""
    steps.start_with_one_turn(lab)
    steps.run_failing_turn(lab)
    lab.stop_with_signal(SIGTERM)


@register_ending("abrupt clean_exit", "signal orderly", "idle")
def sighup_idle(lab: Lab) -> None:
    """One successful turn; SIGHUP, with the terminal still there."""
    steps.start_with_one_turn(lab)
    lab.stop_with_signal(SIGHUP)


@register_ending("abrupt clean_exit", "signal orderly", "idle", exits_zero_on_signal=True)
def sigint_idle(lab: Lab) -> None:
    """One successful turn; SIGINT from another process."""
    steps.start_with_one_turn(lab)
    lab.stop_with_signal(SIGINT)


@register_ending("abrupt", "crash killed", "idle")
def sigabrt_idle(lab: Lab) -> None:
    """One successful turn; SIGABRT, which stands in for a runtime crash."""
    steps.start_with_one_turn(lab)
    lab.stop_with_signal(SIGABRT)


@register_ending("abrupt", "crash killed", "tool_running", held_out=True)
def sigsegv_mid_tool(lab: Lab) -> None:
    """SIGSEGV while Bash runs."""
    steps.start_with_one_turn(lab)
    steps.start_slow_tool(lab)
    lab.stop_with_signal(SIGSEGV)
