"""Drives the real Claude Code CLI by sending keys to a tmux pane."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable
from typing import TypeVar

import home
import processes
import tmux
from jsonl import Json
from mock_api import MockApi, Reply
from recorder import Pane, Recorder
from sandbox import CLAUDE_DIR

T = TypeVar("T")


class Lab:
    """A scratch home, a mock API and the panes started so far. Create it inside the sandbox."""

    pane: Pane  # The pane that receives keys: the newest, unless a test assigns another.

    def __init__(self, variant: home.Variant, recorder: Recorder) -> None:
        self.variant = variant
        self.cwd = variant.cwd
        self.recorder = recorder
        self.api = MockApi()
        self.panes: list[Pane] = []
        home.set_up(variant, self.api.url)

    # Starting.

    def start_cli(self, *args: str, name: str | None = None) -> Pane:
        """Start the CLI with `args` in a new tmux session, without waiting for it."""
        name = name or f"work-{len(self.panes) + 1}"
        return self.register_pane(self.recorder.start_session(name, self.cwd, args))

    def start_interactive(self, *args: str, name: str | None = None, link: bool = True) -> Pane:
        """Start the CLI and wait for its prompt. If `link` is false, xa logs no conversation id."""
        pane = self.start_cli(*args, name=name)
        self.wait_for_prompt()
        if link:
            self.recorder.link_conversation(pane)
        return pane

    def register_pane(self, pane: Pane) -> Pane:
        """Add `pane` to `panes`, make it the current pane, and return it."""
        self.panes.append(pane)
        self.pane = pane
        return pane

    # Inspecting.

    def read_process_file(self) -> Json:
        """Return the current CLI's `sessions/<pid>.json`, or an empty dict if it is unreadable."""
        try:
            return dict(json.loads((CLAUDE_DIR / f"sessions/{self.pane.pid}.json").read_text()))
        except (OSError, ValueError):
            return {}

    def capture_screen(self) -> str:
        """Return the text of the current pane, with 200 lines of scrollback."""
        return tmux.run_in_session(self.pane.name, "capture-pane", "-p", "-S", "-200")

    # Typing.

    def send_keys(self, *keys: str) -> None:
        tmux.run_in_session(self.pane.name, "send-keys", *keys)

    def submit_text(self, text: str) -> None:
        """Type `text` and press Enter."""
        self.send_keys("-l", text)
        time.sleep(0.5)  # Without this delay, the CLI treats Enter as part of a paste.
        self.send_keys("Enter")

    def start_turn(self, prompt: str, *replies: Reply) -> None:
        """Submit a prompt and return once the mock has served the last reply."""
        self.api.set_replies(prompt, *replies)
        self.submit_text(prompt)
        self.wait_until_served(replies[-1])

    def run_turn(self, prompt: str, *replies: Reply) -> None:
        """Submit `prompt`, have the mock serve `replies`, and wait until the CLI is idle."""
        self.start_turn(prompt, *replies)
        self.wait_until_idle()

    # Waiting.

    def wait_until(self, poll: Callable[[], T | None], description: str, timeout: float = 75) -> T:
        """Call `poll` until it returns a truthy value, and return that. Raises after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while not (value := poll()):
            if time.monotonic() > deadline:
                pane = f"; {self.read_process_file()}\n{self.capture_screen()}" if self.panes else ""
                raise TimeoutError(f"waiting for {description}{pane}")
            time.sleep(0.15)
        return value

    def wait_for_prompt(self) -> None:
        """Wait for the input prompt, then store the conversation id in the current pane."""
        self.wait_until(lambda: "❯" in self.capture_screen() and self.read_process_file(), "the prompt")
        time.sleep(1)
        if "Make auto mode" in self.capture_screen():
            self.send_keys("Escape")  # Decline the first-run offer.
            time.sleep(0.6)
        self.pane.conversation = self.wait_until(self.read_process_file, "the process file")["sessionId"]

    def wait_until_served(self, reply: Reply) -> None:
        """Wait until the mock API has served `reply`."""
        self.wait_until(lambda: any(served is reply for served in self.api.served), str(reply))

    def wait_until_idle(self) -> None:
        time.sleep(0.6)
        self.wait_until(lambda: self.read_process_file().get("status") == "idle", "idle")
        time.sleep(0.6)

    def wait_for_text(self, text: str) -> None:
        self.wait_until(lambda: text in self.capture_screen(), repr(text))

    def wait_for_descendant(self, name: str) -> int:
        """Wait for a descendant of the CLI whose command is `name`, then 1 s more, and return its pid."""
        child = self.wait_until(lambda: processes.find_descendant(self.pane.pid, name), f"a {name} child")
        time.sleep(1)
        return child

    # Terminating.

    def exit_cli(self) -> None:
        """Submit /exit and wait for the CLI to exit."""
        self.submit_text("/exit")
        self.wait_for_exit()

    def stop_with_signal(self, signal_number: int) -> None:
        """Send `signal_number` to the CLI and wait for it to exit."""
        os.kill(self.pane.pid, signal_number)
        self.wait_for_exit()

    def kill_tmux_session(self) -> None:
        """Kill the current pane's tmux session and wait for the CLI to exit."""
        tmux.run_in_session(self.pane.name, "kill-session")
        self.wait_for_exit()

    def wait_for_exit(self) -> None:
        """Wait for the current pane's processes to exit, record the exit status, and remove the pane."""
        pane = self.pane
        self.wait_until(
            lambda: not any(map(processes.is_running, (pane.pid, pane.leader))), "the CLI to exit"
        )
        time.sleep(1)
        if any(session["name"] == pane.name for session in tmux.list_sessions()):
            tmux.run_command("run-shell", "true")  # tmux 3.3a can miss a SIGCHLD; give it another.
            fields = ("status", "signal")
            pane.exit_status = {key: tmux.get_pane_field(pane.name, f"pane_dead_{key}") for key in fields}
            tmux.run_in_session(pane.name, "kill-session")
            time.sleep(0.3)
