"""Endings that mix hooks, dialogs, typed commands and signals."""

from __future__ import annotations

import os
import time
from signal import SIGHUP, SIGKILL, SIGTERM

import home
import steps
from endings.programmatic import start_sdk
from endings.registry import register_ending
from lab import Lab
from mock_api import HangingReply, TextReply, ToolCall
from steps import make_bash_call, start_headless


@register_ending("abrupt", "signal", "interrupted", held_out=True, exits_zero_on_signal=True)
def headless_ctrl_c(lab: Lab) -> None:
    """Ctrl-C while a headless run's Bash runs."""
    start_headless(lab, [make_bash_call("echo started; sleep 100")])
    lab.wait_for_descendant("sleep")
    lab.send_keys("C-c")
    lab.wait_for_exit()


@register_ending("abrupt", "terminal_lost", "tool_running", held_out=True)
def headless_tmux_kill(lab: Lab) -> None:
    """The tmux session is killed while a headless run's Bash runs."""
    start_headless(lab, [make_bash_call("echo started; sleep 100")])
    lab.wait_for_descendant("sleep")
    lab.kill_tmux_session()


@register_ending("clean_exit", "completed", "idle", held_out=True)
def headless_sent_back_once(lab: Lab) -> None:
    """A Stop hook sends a headless run back once; then it finishes."""
    home.add_hook("Stop", "[ -e once ] && exit; touch once; echo 'Say more' >&2; exit 2")
    start_headless(lab, [TextReply("It greets."), TextReply("It greets, with a typo.")])
    lab.wait_for_exit()


@register_ending("abrupt", "killed", "tool_running", held_out=True)
def sdk_sigkill(lab: Lab) -> None:
    """SIGKILL to an SDK program's CLI while Bash runs."""
    start_sdk(lab, make_bash_call("echo started; sleep 100"))
    lab.wait_for_descendant("sleep")
    os.kill(lab.pane.pid, SIGKILL)
    lab.wait_for_exit()


@register_ending("abrupt", "killed", "replying", held_out=True)
def compacting_sigkill(lab: Lab) -> None:
    """SIGKILL while /compact waits for its summary."""
    steps.start_with_one_turn(lab)
    lab.api.compact_reply = HangingReply("<summary>")
    lab.submit_text("/compact")
    lab.wait_until_served(lab.api.compact_reply)
    time.sleep(1)
    lab.stop_with_signal(SIGKILL)


@register_ending("clean_exit", "user", "idle", held_out=True)
def prompt_blocked_exit(lab: Lab) -> None:
    """One successful turn; a hook blocks the next prompt; /exit."""
    home.add_hook("UserPromptSubmit", "grep -q Deploy || exit 0; echo 'Not today' >&2; exit 2")
    steps.start_with_one_turn(lab)
    lab.submit_text("Deploy it")
    lab.wait_for_text("Not today")
    lab.wait_until_idle()
    lab.send_keys("C-u")
    lab.exit_cli()


@register_ending("clean_exit", "user", "tool_failed", held_out=True)
def tool_blocked_exit(lab: Lab) -> None:
    """A hook blocks Bash; the assistant says so; /exit."""
    home.add_hook("PreToolUse", "echo 'No shell here' >&2; exit 2")
    lab.start_interactive()
    lab.run_turn("List the files", make_bash_call("ls"), TextReply("A hook stopped me."))
    lab.exit_cli()


@register_ending("abrupt", "signal", "idle", held_out=True)
def background_shell_sigterm(lab: Lab) -> None:
    """The turn ends with a shell left in the background; SIGTERM."""
    lab.start_interactive()
    server = ToolCall("Bash", {"command": "sleep 100", "run_in_background": True})
    lab.start_turn("Start the server", server, TextReply("It is starting."))
    time.sleep(2)
    lab.stop_with_signal(SIGTERM)


@register_ending("abrupt", "killed", "tool_running", held_out=True)
def queued_prompt_sigkill(lab: Lab) -> None:
    """A prompt is typed while Bash runs; SIGKILL."""
    lab.start_interactive()
    steps.start_slow_tool(lab)
    lab.submit_text("Then run the tests")
    time.sleep(1)
    lab.stop_with_signal(SIGKILL)


@register_ending("abrupt", "killed", "idle", held_out=True)
def shell_command_done_sigkill(lab: Lab) -> None:
    """One successful turn; `!echo done` finishes; SIGKILL."""
    steps.start_with_one_turn(lab)
    steps.submit_shell_command(lab, "echo done")
    time.sleep(2)
    lab.wait_until_idle()
    lab.stop_with_signal(SIGKILL)


@register_ending("abrupt", "terminal_lost", "tool_running", held_out=True)
def shell_command_tmux_kill(lab: Lab) -> None:
    """One successful turn; the tmux session is killed while `!sleep 100` runs."""
    steps.start_with_one_turn(lab)
    steps.submit_shell_command(lab, "sleep 100")
    lab.wait_for_descendant("sleep")
    lab.kill_tmux_session()


@register_ending("abrupt", "signal", "awaiting_permission", held_out=True)
def write_permission_sighup(lab: Lab) -> None:
    """SIGHUP while it asks whether it may write a file."""
    home.set_allowed_tools()
    lab.start_interactive()
    lab.start_turn("Add notes", ToolCall("Write", {"file_path": f"{lab.cwd}/a.md", "content": "Hi"}))
    lab.wait_for_text("Do you want")
    time.sleep(1)
    lab.stop_with_signal(SIGHUP)


@register_ending("abrupt", "terminal_lost", "tool_running", held_out=True)
def approved_tool_tmux_kill(lab: Lab) -> None:
    """A slow Bash call is approved; the tmux session is killed while it runs."""
    home.set_allowed_tools()
    lab.start_interactive()
    (lab.cwd / "build.sh").write_text("sleep 100\n")
    lab.start_turn("Build", make_bash_call("sh build.sh"))
    lab.wait_for_text("Do you want")
    time.sleep(1)
    lab.send_keys("Enter")
    lab.wait_for_descendant("sleep")
    lab.kill_tmux_session()


@register_ending("interrupted", "user", "interrupted", held_out=True)
def question_esc_exit(lab: Lab) -> None:
    """Esc at a question; /exit."""
    lab.start_interactive()
    steps.open_dialog(lab, steps.make_question_call())
    steps.press_escape(lab)
    lab.exit_cli()


@register_ending("abrupt", "terminal_lost", "awaiting_permission", held_out=True)
def subagent_permission_tmux_kill(lab: Lab) -> None:
    """The tmux session is killed while a subagent asks whether Bash may run."""
    home.set_allowed_tools("Agent")
    lab.start_interactive()
    lab.api.set_replies("Remove the app", make_bash_call("rm app.py"))
    lab.api.set_replies("Tidy up", steps.make_subagent_call("Remove the app"), TextReply("It is under way."))
    lab.submit_text("Tidy up")
    lab.wait_for_text("Do you want")
    time.sleep(1)
    lab.kill_tmux_session()
