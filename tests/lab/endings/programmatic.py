"""Endings of a CLI that the Agent SDK or the supervisor of `claude --bg` controls."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from signal import SIGTERM

import jsonl
import processes
from endings.registry import register_ending
from lab import Lab
from mock_api import RATE_LIMIT, Reply, TextReply
from recorder import Pane
from sandbox import BIN_DIR, STATE_DIR
from steps import make_bash_call

_SDK_PROGRAM = f"""
import asyncio
from claude_agent_sdk import ClaudeAgentOptions, query

async def main():
    options = ClaudeAgentOptions(cli_path="{BIN_DIR}/claude", setting_sources=["user"])
    async for message in query(prompt="Summarise this project", options=options):
        print(type(message).__name__)

asyncio.run(main())
"""


@register_ending("clean_exit", "completed", "idle", held_out=True)
def sdk_ok(lab: Lab) -> None:
    """A Python program, started from a terminal, gets its answer."""
    start_sdk(lab, make_bash_call("cat app.py"), TextReply("It defines greet()."))
    lab.wait_for_exit()


@register_ending("abrupt", "error", "api_error", "rate_limit", held_out=True)
def sdk_429(lab: Lab) -> None:
    """The program's CLI gives up on HTTP 429."""
    start_sdk(lab, RATE_LIMIT)
    lab.wait_for_exit()


@register_ending("abrupt", "signal", "tool_running", held_out=True)
def sdk_sigterm(lab: Lab) -> None:
    """SIGTERM to the program's CLI while Bash runs."""
    start_sdk(lab, make_bash_call("echo started; sleep 100"))
    lab.wait_for_descendant("sleep")
    os.kill(lab.pane.pid, SIGTERM)
    lab.wait_for_exit()


@register_ending("clean_exit", "completed", "idle", held_out=True)
def background_finished_stop(lab: Lab) -> Pane:
    """A `--bg` session finishes its work; `claude stop`."""
    return _stop_worker(lab, _start_in_background(lab, make_bash_call("ls"), TextReply("There is one file.")))


@register_ending("abrupt", "signal", "tool_running", held_out=True)
def background_mid_tool_stop(lab: Lab) -> Pane:
    """`claude stop` while Bash runs in a `--bg` session."""
    return _stop_worker(lab, _start_in_background(lab, make_bash_call("echo started; sleep 100")))


def start_sdk(lab: Lab, *replies: Reply) -> None:
    """Start an Agent SDK program that is served `replies`, and make its CLI the current pane's process."""
    lab.api.set_replies("Summarise this project", *replies)
    lab.recorder.program = sys.executable
    lab.start_cli("-c", _SDK_PROGRAM)
    lab.wait_until_served(replies[0])
    lab.pane.pid = _read_last_start()[0]


def _start_in_background(lab: Lab, *replies: Reply) -> Pane:
    """Start a `--bg` session that is served `replies`. Return its worker, which has no tmux pane."""
    lab.api.set_replies("Summarise this project", *replies)
    lab.start_cli("--bg", "Summarise this project")
    lab.wait_for_exit()
    lab.wait_until_served(replies[-1])
    time.sleep(4)
    pid, conversation = _read_last_start()
    return Pane("", None, leader=pid, pid=pid, conversation=conversation)


def _stop_worker(lab: Lab, worker: Pane) -> Pane:
    """Run `claude stop` on `worker`, wait for it to exit, and return it."""
    subprocess.run(["claude", "stop", worker.conversation[:8]], check=True, capture_output=True)
    lab.wait_until(lambda: not processes.is_running(worker.pid), "the worker's end")
    return worker


def _read_last_start() -> tuple[int, str]:
    """Return the pid and the conversation id in the last `started` event."""
    events = jsonl.read_file(STATE_DIR / "events.jsonl")
    start = [event for event in events if event["event"] == "started"][-1]
    return start["process"]["pid"], start["conversation"]
