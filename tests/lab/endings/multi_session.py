"""Sessions that span several transcripts, and conversations that span several sessions."""

from __future__ import annotations

import os
from signal import SIGKILL

import steps
from endings.registry import register_ending
from lab import Lab
from mock_api import TextReply, ToolCall
from recorder import Pane

_SLOW_TASK = "Run the slow suite"


@register_ending("clean_exit", "user orderly", "idle")
def subagent_exit(lab: Lab) -> None:
    """A subagent runs a tool and finishes; /exit."""
    lab.start_interactive()
    steps.run_subagent_turn(lab, "List every function", "Found: greet.")
    lab.exit_cli()


@register_ending("abrupt", "killed", "subagent_running")
def subagent_sigkill(lab: Lab) -> None:
    """SIGKILL while a background subagent's Bash runs."""
    _start_slow_subagent(lab, steps.make_subagent_call(_SLOW_TASK))
    lab.stop_with_signal(SIGKILL)


@register_ending("abrupt", "killed", "subagent_running", held_out=True)
def foreground_subagent_sigkill(lab: Lab) -> None:
    """SIGKILL while the turn waits for a subagent, whose Bash runs."""
    os.environ["CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"] = "1"
    call = steps.make_subagent_call(_SLOW_TASK)
    _start_slow_subagent(lab, call)
    assert lab.api.find_tool_result(call) is None, "the subagent went to the background"
    lab.stop_with_signal(SIGKILL)


@register_ending("clean_exit", "user orderly", "idle")
def clear_exit(lab: Lab) -> None:
    """Bash exits 1; /clear; a successful turn; /exit."""
    lab.start_interactive()
    steps.run_failing_turn(lab)
    steps.clear_conversation(lab)
    steps.run_successful_turn(lab)
    lab.exit_cli()


@register_ending("abrupt", "killed", "idle starting", held_out=True)
def clear_sigkill(lab: Lab) -> None:
    """One successful turn; /clear; SIGKILL."""
    steps.start_with_one_turn(lab)
    steps.clear_conversation(lab)
    lab.stop_with_signal(SIGKILL)


@register_ending("abrupt", "killed", "tool_running", held_out=True)
def clear_sigkill_mid_tool(lab: Lab) -> None:
    """One successful turn; /clear; SIGKILL while Bash runs."""
    steps.start_with_one_turn(lab)
    steps.clear_conversation(lab)
    steps.start_slow_tool(lab)
    lab.stop_with_signal(SIGKILL)


@register_ending("clean_exit", "user orderly", "idle")
def compact_exit(lab: Lab) -> None:
    """Two turns; /compact; /exit."""
    steps.start_with_one_turn(lab)
    steps.run_text_turn(lab)
    lab.submit_text("/compact")
    lab.wait_for_text("Compacted")
    lab.wait_until_idle()
    lab.exit_cli()


@register_ending("clean_exit", "user orderly", "idle")
def resume_exit(lab: Lab) -> None:
    """Pane 1 is SIGKILLed mid-tool; pane 2 does --resume, a turn and /exit."""
    _kill_and_resume(lab)


@register_ending("abrupt", "killed", "tool_running", held_out=True)
def sigkill_resumed_later(lab: Lab) -> Pane:
    """Checked: pane 1, SIGKILLed mid-tool. Pane 2 does --resume, a turn and /exit."""
    return _kill_and_resume(lab)


@register_ending("abrupt", "killed", "idle")
def continue_sigkill(lab: Lab) -> None:
    """Pane 1 does /exit; pane 2 does --continue and a turn, and is SIGKILLed."""
    steps.start_with_one_turn(lab)
    lab.exit_cli()
    lab.start_interactive("--continue")
    steps.run_text_turn(lab)
    lab.stop_with_signal(SIGKILL)


@register_ending("clean_exit", "user orderly", "idle")
def resumed_later_fails(lab: Lab) -> Pane:
    """Checked: pane 1, which does /exit. Pane 2 resumes it and ends on a failed tool."""
    first = steps.start_with_one_turn(lab)
    lab.exit_cli()
    lab.start_interactive("--resume", first.conversation)
    steps.run_failing_turn(lab)
    lab.exit_cli()
    return first


@register_ending("clean_exit", "user orderly unknown", "starting", held_out=True)
def resume_without_prompt_exit(lab: Lab) -> None:
    """Pane 1 ends on a failed tool; pane 2 does --resume and /exit, and sends nothing."""
    lab.start_interactive("--resume", _record_failed_conversation(lab))
    lab.exit_cli()


@register_ending("abrupt", "killed", "starting", held_out=True)
def resume_without_prompt_sigkill(lab: Lab) -> None:
    """Pane 1 ends on a failed tool; pane 2 does --resume, and is SIGKILLed at the prompt."""
    lab.start_interactive("--resume", _record_failed_conversation(lab))
    lab.stop_with_signal(SIGKILL)


@register_ending("abrupt", "killed", "idle", held_out=True)
def fork_sigkill(lab: Lab) -> None:
    """Pane 1 ends on a failed tool; pane 2 does --fork-session and a turn, and is SIGKILLed."""
    lab.start_interactive("--resume", _record_failed_conversation(lab), "--fork-session")
    steps.run_text_turn(lab)
    lab.stop_with_signal(SIGKILL)


def _start_slow_subagent(lab: Lab, call: ToolCall) -> None:
    """Start a session, and return while the subagent of `call` runs a slow Bash command."""
    lab.start_interactive()
    lab.api.set_replies(_SLOW_TASK, steps.make_bash_call("echo started; sleep 100"))
    lab.api.set_replies("Delegate the slow job", call, TextReply("It is running."))
    lab.submit_text("Delegate the slow job")
    lab.wait_for_descendant("sleep")


def _kill_and_resume(lab: Lab) -> Pane:
    """SIGKILL a session during a tool call, resume it in a second pane, and return the first pane."""
    first = lab.start_interactive()
    steps.start_slow_tool(lab)
    lab.stop_with_signal(SIGKILL)
    lab.start_interactive("--resume", first.conversation)
    steps.run_text_turn(lab)
    lab.exit_cli()
    return first


def _record_failed_conversation(lab: Lab) -> str:
    """Record a conversation that ends after a failed tool call, and return its id."""
    pane = lab.start_interactive()
    steps.run_failing_turn(lab)
    lab.exit_cli()
    return pane.conversation


@register_ending("abrupt", "killed", "tool_running", held_out=True)
def shared_first_sigkill(lab: Lab) -> Pane:
    """A second process resumes the conversation; the first starts a tool; the second has a turn."""
    first = steps.start_with_one_turn(lab)
    second = lab.start_interactive("--resume", first.conversation)
    lab.pane = first
    steps.start_slow_tool(lab)
    lab.pane = second
    steps.run_failing_turn(lab)
    lab.pane = first
    lab.stop_with_signal(SIGKILL)
    return first


@register_ending("clean_exit", "user", "idle", held_out=True)
def shared_second_exit(lab: Lab) -> Pane:
    """A second process resumes and has a turn; the first starts a tool; the second quits."""
    first = steps.start_with_one_turn(lab)
    second = lab.start_interactive("--resume", first.conversation)
    steps.run_text_turn(lab)
    lab.pane = first
    steps.start_slow_tool(lab)
    lab.pane = second
    lab.exit_cli()
    return second


@register_ending("abrupt", "terminal_lost", "subagent_running", held_out=True)
def subagent_tool_tmux_kill(lab: Lab) -> None:
    """The tmux session is killed while a subagent's Bash runs, which is no permission prompt."""
    lab.start_interactive()
    lab.api.set_replies("Wait for the build", steps.make_bash_call("sleep 100"))
    lab.start_turn("Delegate", steps.make_subagent_call("Wait for the build"), TextReply("It is under way."))
    lab.wait_for_descendant("sleep")
    lab.kill_tmux_session()
