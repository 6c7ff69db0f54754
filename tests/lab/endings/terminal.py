"""Endings caused by tmux, or with several tmux sessions."""

from __future__ import annotations

import time
from signal import SIGKILL

import steps
import tmux
from endings.registry import register_ending
from lab import Lab
from recorder import Pane


@register_ending("abrupt", "terminal_lost", "idle")
def tmux_kill_session(lab: Lab) -> None:
    """One successful turn; tmux kill-session."""
    steps.start_with_one_turn(lab)
    lab.kill_tmux_session()


@register_ending("abrupt", "terminal_lost", "idle", held_out=True)
def unlinked_tmux_kill_session(lab: Lab) -> None:
    """xa logs no conversation id; one successful turn; tmux kill-session."""
    steps.start_with_one_turn(lab, link=False)
    lab.kill_tmux_session()


@register_ending("abrupt", "terminal_lost", "replying", held_out=True)
def tmux_kill_mid_reply(lab: Lab) -> None:
    """tmux kill-session while the reply streams."""
    steps.start_with_one_turn(lab)
    steps.start_hanging_reply(lab)
    lab.kill_tmux_session()


@register_ending("abrupt", "terminal_lost", "tool_running")
def tmux_kill_server(lab: Lab) -> None:
    """tmux kill-server while Bash runs."""
    steps.start_with_one_turn(lab)
    steps.start_slow_tool(lab)
    tmux.run_command("kill-server")
    lab.wait_for_exit()


@register_ending(None)
def tmux_rename(lab: Lab) -> None:
    """tmux rename-session; the CLI is still running when it is checked."""
    pane = steps.start_with_one_turn(lab)
    tmux.run_in_session(pane.name, "rename-session", "important")
    pane.name = "important"
    steps.run_text_turn(lab)


@register_ending("replaced", "user orderly", "idle")
def name_reused(lab: Lab) -> Pane:
    """/exit; a new session takes the same tmux name and stays alive."""
    first = steps.start_with_one_turn(lab)
    lab.exit_cli()
    time.sleep(1)
    lab.start_interactive(name=first.name)
    return first


@register_ending("abrupt", "killed", "tool_running", held_out=True)
def two_panes_killed_one(lab: Lab) -> Pane:
    """Two unlinked panes share a directory. Checked: the first, SIGKILLed while Bash runs."""
    return _run_two_panes(lab)[0]


@register_ending("tool_crash", "user orderly", "tool_failed", held_out=True)
def two_panes_exited_one(lab: Lab) -> Pane:
    """Two unlinked panes share a directory. Checked: the second, where Bash fails before /exit."""
    return _run_two_panes(lab)[1]


def _run_two_panes(lab: Lab) -> tuple[Pane, Pane]:
    """Run two panes in one directory. The second prompts first and exits last, so pairing panes with
    transcripts by order gives the wrong result.
    """
    first = lab.start_interactive(link=False)
    second = steps.start_with_one_turn(lab, link=False)
    lab.pane = first
    steps.start_slow_tool(lab)
    lab.stop_with_signal(SIGKILL)
    lab.pane = second
    steps.run_failing_turn(lab)
    lab.exit_cli()
    return first, second
