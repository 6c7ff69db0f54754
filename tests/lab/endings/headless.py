"""Endings of `claude -p`."""

from __future__ import annotations

import time
from signal import SIGKILL, SIGTERM

import home
import mock_api
from endings.registry import register_ending
from lab import Lab
from mock_api import TextReply
from steps import make_bash_call, make_failing_call, start_headless

_PRINT_STOP_DECISION = """echo '{"continue": false, "stopReason": "not on a Friday"}'"""


@register_ending("clean_exit", "completed", "idle")
def headless_ok(lab: Lab) -> None:
    """It runs a tool and finishes."""
    start_headless(lab, [make_bash_call("cat app.py"), TextReply("It defines greet().")])
    lab.wait_for_exit()


@register_ending("tool_crash", "completed", "tool_failed", held_out=True)
def headless_tool_fail(lab: Lab) -> None:
    """Its last Bash exits 1; it says so and finishes."""
    start_headless(lab, [make_failing_call(lab), TextReply("A check fails.")])
    lab.wait_for_exit()


@register_ending("abrupt clean_exit", "error", "api_error", "rate_limit")
def headless_429(lab: Lab) -> None:
    """It gives up on HTTP 429."""
    start_headless(lab, [mock_api.RATE_LIMIT])
    lab.wait_for_exit()


@register_ending("abrupt clean_exit interrupted", "error", "interrupted unknown", held_out=True)
def headless_max_turns(lab: Lab) -> None:
    """--max-turns stops it while the assistant still wants tools."""
    start_headless(
        lab,
        [make_bash_call("ls"), make_bash_call("cat app.py"), make_bash_call("wc app.py"), TextReply("Done.")],
        "--max-turns=2",
    )
    lab.wait_for_exit()


@register_ending("abrupt", "killed", "tool_running", held_out=True)
def headless_sigkill(lab: Lab) -> None:
    """SIGKILL while Bash runs."""
    start_headless(lab, [make_bash_call("echo started; sleep 100")])
    lab.wait_for_descendant("sleep")
    lab.stop_with_signal(SIGKILL)


@register_ending("abrupt", "signal orderly", "tool_running", held_out=True)
def headless_sigterm(lab: Lab) -> None:
    """SIGTERM while Bash runs."""
    start_headless(lab, [make_bash_call("echo started; sleep 100")])
    lab.wait_for_descendant("sleep")
    lab.stop_with_signal(SIGTERM)


@register_ending("abrupt", "error", "interrupted", held_out=True)
def headless_budget(lab: Lab) -> None:
    """--max-budget-usd stops it while the assistant still wants tools."""
    start_headless(
        lab,
        [make_bash_call("ls"), make_bash_call("cat app.py"), TextReply("Done.")],
        "--max-budget-usd=0.001",
    )
    lab.wait_for_exit()


@register_ending("abrupt", "error", "interrupted")
def headless_hook_stops(lab: Lab) -> None:
    """A PostToolUse hook stops the run, which exits 0."""
    home.add_hook("PostToolUse", _PRINT_STOP_DECISION)
    start_headless(lab, [make_bash_call("ls"), TextReply("Done.")])
    lab.wait_for_exit()


@register_ending("abrupt", "error", "interrupted")
def headless_hook_stops_call(lab: Lab) -> None:
    """A PreToolUse hook stops the run."""
    home.add_hook("PreToolUse", _PRINT_STOP_DECISION)
    start_headless(lab, [make_bash_call("ls"), TextReply("Done.")])
    lab.wait_for_exit()


@register_ending("abrupt", "error", "interrupted")
def headless_hook_blocks_prompt(lab: Lab) -> None:
    """A UserPromptSubmit hook blocks the prompt."""
    home.add_hook("UserPromptSubmit", "echo 'not on a Friday' >&2; exit 2")
    start_headless(lab, [TextReply("Done.")])
    lab.wait_for_exit()


@register_ending("abrupt", "error", "api_error", "rate_limit")
def headless_usage_limit(lab: Lab) -> None:
    """A subscription's five-hour limit is used up."""
    home.use_subscription()
    lab.api.set_five_hour_limit(100, int(time.time()) + 3600)
    start_headless(lab, [mock_api.RATE_LIMIT])
    lab.wait_for_exit()


@register_ending("clean_exit", "completed", "tool_failed", held_out=True)
def headless_denied(lab: Lab) -> None:
    """Its Bash call is denied; it says so and finishes."""
    home.set_allowed_tools()
    start_headless(lab, [make_bash_call("rm app.py"), TextReply("I was not allowed to.")])
    lab.wait_for_exit()


@register_ending("abrupt", "error", "api_error", "other", held_out=True)
def headless_refusal(lab: Lab) -> None:
    """The model refuses."""
    start_headless(lab, [TextReply("I cannot", "refusal")])
    lab.wait_for_exit()


@register_ending("abrupt", "error", "api_error", "other", held_out=True)
def headless_output_limit(lab: Lab) -> None:
    """Every reply is cut at the limit of output tokens."""
    start_headless(lab, [TextReply("The project has", "max_tokens")])
    lab.wait_for_exit()


@register_ending("clean_exit", "completed", "idle", held_out=True)
def unsaved_ok(lab: Lab) -> None:
    """With --no-session-persistence, it runs a tool and finishes."""
    start_headless(
        lab, [make_bash_call("cat app.py"), TextReply("It defines greet().")], "--no-session-persistence"
    )
    lab.wait_for_exit()


@register_ending("abrupt", "error", held_out=True)
def unsaved_429(lab: Lab) -> None:
    """With --no-session-persistence, it gives up on HTTP 429."""
    start_headless(lab, [mock_api.RATE_LIMIT], "--no-session-persistence")
    lab.wait_for_exit()


@register_ending("abrupt", "killed", "unknown", held_out=True)
def unsaved_sigkill(lab: Lab) -> None:
    """With --no-session-persistence, SIGKILL while Bash runs."""
    start_headless(lab, [make_bash_call("echo started; sleep 100")], "--no-session-persistence")
    lab.wait_for_descendant("sleep")
    lab.stop_with_signal(SIGKILL)
