"""Endings after an API error."""

from __future__ import annotations

import os
import time
from signal import SIGKILL

import mock_api
import steps
from endings.registry import register_ending
from lab import Lab


@register_ending("clean_exit", "user orderly", "api_error", "rate_limit")
def api_429_exit(lab: Lab) -> None:
    """The last turn ends in HTTP 429; /exit."""
    _exit_after_api_error(lab, mock_api.RATE_LIMIT)


@register_ending("clean_exit", "user orderly", "api_error", "auth")
def api_401_exit(lab: Lab) -> None:
    """The last turn ends in HTTP 401; /exit."""
    _exit_after_api_error(lab, mock_api.BAD_KEY)


@register_ending("clean_exit", "user orderly", "api_error", "overloaded")
def api_529_exit(lab: Lab) -> None:
    """The last turn ends in HTTP 529; /exit."""
    _exit_after_api_error(lab, mock_api.OVERLOADED)


@register_ending("clean_exit", "user orderly", "api_error", "context_overflow")
def api_too_long_exit(lab: Lab) -> None:
    """The last turn, and any compaction, end in HTTP 400 prompt-too-long; /exit."""
    _exit_after_api_error(lab, mock_api.TOO_LONG)


@register_ending("clean_exit", "user orderly", "api_error", "billing", held_out=True)
def api_no_credit_exit(lab: Lab) -> None:
    """The last turn ends in HTTP 400 credit-balance-too-low; /exit."""
    _exit_after_api_error(lab, mock_api.NO_CREDIT)


@register_ending("clean_exit", "user orderly", "api_error", "other overloaded")
def api_stream_broken_exit(lab: Lab) -> None:
    """The last reply ends in an in-stream error event; /exit."""
    steps.start_with_one_turn(lab)
    lab.run_turn("Review my design", mock_api.BrokenStream("To begin with"))
    lab.exit_cli()


@register_ending("clean_exit", "user orderly", "idle")
def api_529_recover_exit(lab: Lab) -> None:
    """A turn ends in HTTP 529; the next one succeeds; /exit."""
    steps.start_with_one_turn(lab)
    steps.run_api_error_turn(lab, mock_api.OVERLOADED)
    steps.run_text_turn(lab)
    lab.exit_cli()


@register_ending("abrupt", "killed", "api_error", "overloaded", held_out=True)
def api_529_sigkill(lab: Lab) -> None:
    """The last turn ends in HTTP 529; SIGKILL."""
    steps.start_with_one_turn(lab)
    steps.run_api_error_turn(lab, mock_api.OVERLOADED)
    lab.stop_with_signal(SIGKILL)


@register_ending("abrupt", "killed", "api_error replying")
def api_retrying_sigkill(lab: Lab) -> None:
    """SIGKILL while the CLI retries HTTP 429, with its default retry count."""
    del os.environ["CLAUDE_CODE_MAX_RETRIES"]
    steps.start_with_one_turn(lab)
    lab.start_turn("Keep going", mock_api.RATE_LIMIT)
    time.sleep(5)
    assert lab.read_process_file()["status"] == "busy", "the CLI already gave up"
    lab.stop_with_signal(SIGKILL)


def _exit_after_api_error(lab: Lab, error: mock_api.HttpError) -> None:
    """Run one successful turn, then one that fails with `error`, then /exit."""
    steps.start_with_one_turn(lab)
    steps.run_api_error_turn(lab, error)
    lab.exit_cli()


@register_ending("clean_exit", "user", "api_error", "other", held_out=True)
def api_rejected_history_exit(lab: Lab) -> None:
    """HTTP 400 for a call without its result; /exit."""
    message = "messages.3: `tool_use` ids were found without `tool_result` blocks immediately after"
    _exit_after_api_error(lab, mock_api.HttpError(400, "invalid_request_error", message))
