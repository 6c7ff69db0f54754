"""Conversation steps that several endings and tests share."""

from __future__ import annotations

import json
import os
import re
import signal
import time

import home
from lab import Lab
from mock_api import HangingReply, HttpError, Reply, TextReply, ToolCall
from recorder import Pane


def make_bash_call(command: str, preamble: str = "") -> ToolCall:
    return ToolCall("Bash", {"command": command, "description": "Run a project command"}, preamble)


def make_subagent_call(task: str) -> ToolCall:
    call = {"description": "Inspect the code", "prompt": task, "subagent_type": "general-purpose"}
    return ToolCall("Agent", call)


def start_with_one_turn(lab: Lab, *, link: bool = True) -> Pane:
    """Start an interactive session, run one successful turn, and return its pane."""
    pane = lab.start_interactive(link=link)
    run_successful_turn(lab)
    return pane


def start_headless(lab: Lab, replies: list[Reply], *flags: str) -> None:
    """Start `claude -p` with `flags`, and have the mock serve `replies`."""
    lab.api.set_replies("Summarise this project", *replies)
    lab.start_cli("-p", "Summarise this project", *flags)


def run_successful_turn(lab: Lab) -> None:
    """Run a turn with one successful Bash call."""
    lab.run_turn(
        "What files are in this project?",
        make_bash_call("ls -1", "Let me check."),
        TextReply("There is one file, app.py."),
    )


def run_text_turn(lab: Lab) -> None:
    """Run a turn with no tool call."""
    lab.run_turn("Thanks, what should we do next?", TextReply("Add a test for greet()."))


def make_failing_call(lab: Lab) -> ToolCall:
    """Write a script that exits with 1, and return a Bash call that runs it."""
    (lab.cwd / "test.sh").write_text("echo 'FAILED test_greet' >&2\nexit 1\n")
    return make_bash_call("sh test.sh")


def run_failing_turn(lab: Lab) -> None:
    """Run a turn whose only Bash call fails."""
    lab.run_turn("Run the tests", make_failing_call(lab), TextReply("A check fails."))


def run_api_error_turn(lab: Lab, error: HttpError) -> None:
    """Run a turn in which the API returns `error`, also for any compaction that the CLI attempts."""
    lab.api.compact_reply = error
    lab.run_turn("Now refactor everything", error)


def run_subagent_turn(lab: Lab, task: str, report: str) -> ToolCall:
    """Run a turn whose subagent gets `task` and replies with `report`. Return the call that started it."""
    call, last = make_subagent_call(task), TextReply(report)
    lab.api.set_replies(task, make_bash_call("grep -n def app.py"), last)
    lab.run_turn("Inspect the code", call, TextReply("Inspection under way."))
    lab.wait_until_served(last)
    time.sleep(2)
    lab.wait_until_idle()
    return call


def start_slow_tool(lab: Lab) -> None:
    """Start a turn, and return while its Bash call is still running."""
    (lab.cwd / "build.sh").write_text("echo building\nsleep 100\n")
    lab.start_turn("Run the full build", make_bash_call("sh build.sh"))
    lab.wait_for_descendant("sleep")


def start_hanging_reply(lab: Lab) -> None:
    """Start a turn, and return while its reply is still streaming."""
    reply = HangingReply("The project has three layers.\n\nThe first one is\n")
    lab.start_turn("Explain the architecture in depth", reply)
    time.sleep(1.5)


def start_and_kill_tool(lab: Lab, next_reply: TextReply | HangingReply) -> None:
    """Start a Bash call and SIGKILL its child, as the OOM killer would. The mock then serves `next_reply`."""
    (lab.cwd / "train.py").write_text("import time\nprint('epoch 1', flush=True)\ntime.sleep(90)\n")
    lab.api.set_replies("Train the model", make_bash_call("python3 train.py"), next_reply)
    lab.submit_text("Train the model")
    os.kill(lab.wait_for_descendant("python3"), signal.SIGKILL)
    lab.wait_until_served(next_reply)
    time.sleep(1)


def open_permission_prompt(lab: Lab) -> None:
    """Start a session, and return while it prompts for permission to run Bash."""
    home.set_allowed_tools()
    lab.start_interactive()
    lab.start_turn("Clean up", make_bash_call("rm app.py"))
    lab.wait_for_text("Do you want")
    time.sleep(1)


def make_question_call() -> ToolCall:
    options = [{"label": name, "description": name} for name in ("pytest", "unittest")]
    question = {"question": "Which one?", "header": "Tests", "options": options}
    return ToolCall("AskUserQuestion", {"questions": [question | {"multiSelect": False}]})


def open_dialog(lab: Lab, *calls: ToolCall) -> None:
    """Start a turn with `calls`, and return when the CLI shows a dialog that waits for the user."""
    lab.start_turn("Add a test", *calls)
    lab.wait_until(lambda: lab.read_process_file().get("status") == "waiting", "the dialog")
    time.sleep(1)


def propose_plan(lab: Lab) -> None:
    """In a session in plan mode, write a plan and return while the CLI asks for approval."""
    lab.run_turn("Look around", TextReply("I will make a plan."))
    path_match = re.search(r"/[^ ]*/plans/[\w-]+\.md", json.dumps(lab.api.requests))
    assert path_match, "the CLI names the plan's file to the model"
    write = ToolCall("Write", {"file_path": path_match[0], "content": "1. Add a test"})
    open_dialog(lab, write, ToolCall("ExitPlanMode", {}))


def submit_shell_command(lab: Lab, command: str) -> None:
    """Submit `command` in the CLI's `!` shell mode."""
    lab.send_keys("-l", "!")
    time.sleep(0.5)
    lab.submit_text(command)


def clear_conversation(lab: Lab) -> None:
    """Submit /clear, and wait for the new conversation that it starts in the same process."""
    old_id = lab.pane.conversation
    lab.submit_text("/clear")
    lab.wait_until(lambda: lab.read_process_file().get("sessionId", old_id) != old_id, "a new conversation")
    lab.wait_until_idle()


def press_escape(lab: Lab) -> None:
    """Press Esc, then clear the editor, into which Esc may have restored the prompt."""
    lab.send_keys("Escape")
    lab.wait_until_idle()
    lab.send_keys("C-u")
    time.sleep(0.3)


def quit_with_key(lab: Lab, key: str) -> None:
    """Press `key` (Ctrl-C or Ctrl-D) twice, as the CLI requires, and wait for it to exit."""
    lab.send_keys(key)
    time.sleep(0.25)
    lab.send_keys(key)
    lab.wait_for_exit()
