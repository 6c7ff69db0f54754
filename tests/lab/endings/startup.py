"""Endings before the CLI reaches its prompt."""

from __future__ import annotations

import shlex
import time
import uuid

import home
from endings.registry import register_ending
from lab import Lab
from sandbox import BIN_DIR


@register_ending("abrupt", "startup_failure", "starting", before_hooks=True)
def startup_bad_flag(lab: Lab) -> None:
    """An unknown command-line flag."""
    lab.start_cli("--no-such-flag")
    lab.wait_for_exit()


@register_ending("abrupt", "startup_failure", "starting", before_hooks=True)
def startup_cwd_missing(lab: Lab) -> None:
    """The directory is removed between the recorder's own check and the CLI's start."""
    home.wrap_cli(f"sleep 0.3; rm -r {shlex.quote(str(lab.cwd))}")
    lab.start_cli()
    lab.wait_for_exit()


@register_ending("abrupt", "startup_failure", "starting", before_hooks=True)
def startup_binary_missing(lab: Lab) -> None:
    """`claude` is not on PATH."""
    (BIN_DIR / "claude").unlink()
    lab.start_cli()
    lab.wait_for_exit()


@register_ending("abrupt", "startup_failure", "starting", held_out=True)
def resume_unknown_id(lab: Lab) -> None:
    """--resume of a conversation that does not exist. SessionEnd fires, with no SessionStart."""
    lab.start_cli("--resume", str(uuid.uuid4()))
    lab.wait_for_exit()


@register_ending("abrupt", "terminal_lost killed unknown", "starting", before_hooks=True)
def trust_dialog_tmux_kill(lab: Lab) -> None:
    """Nobody answers the directory-trust dialog; tmux kill-session."""
    home.write_config(trusted_directories=[])
    lab.start_cli()
    lab.wait_for_text("trust")
    time.sleep(2)
    lab.kill_tmux_session()
