"""Sets up a project and an agent that uses the mock API, and drives that agent."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from collections.abc import Callable

import archive_cli
import tmux
from agents.api import MockApi, Reply, ToolCall
from agents.cli import AgentCli
from codex.harness import PROJECT_DIR, wait_until
from sandbox import HOME

_TOOL_MARKER = HOME / "tool-started"
_OUTPUT_PATH = HOME / "output"
_KEY_RETRY_SECONDS = 8


class AgentHarness:
    """A project, a mock API and an agent configured to use it. Create it inside the sandbox."""

    def __init__(self, cli: AgentCli) -> None:
        self.cli, self.api = cli, MockApi(cli.records_side_requests)
        self.tmux_session = ""
        PROJECT_DIR.mkdir(parents=True)
        subprocess.run(["git", "init", "--quiet", str(PROJECT_DIR)], check=True)
        os.environ.update(cli.configure(self.api.url, PROJECT_DIR))

    def start_headless(self, arguments: list[str], *replies: Reply) -> subprocess.Popen[bytes]:
        self.api.script.clear()
        self.api.script.extend(replies)
        with _OUTPUT_PATH.open("wb") as output:
            return subprocess.Popen(
                [self.cli.name, *arguments],
                cwd=PROJECT_DIR,
                env=os.environ | {"PWD": str(PROJECT_DIR)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def run_prompt(self, prompt: str, *replies: Reply, conversation: str | None = None) -> None:
        """Run `prompt` headless, and assert that it consumed all `replies`."""
        self.run_headless(self.cli.build_headless_arguments(prompt, conversation), *replies)

    def run_headless(self, arguments: list[str], *replies: Reply) -> None:
        status = self.start_headless(arguments, *replies).wait()
        assert status == 0 and not self.api.script, f"exit {status}: {_OUTPUT_PATH.read_text()[-1500:]}"

    def call_long_command(self) -> ToolCall:
        """Return a call that keeps running, and whose start `wait_for_long_command` detects."""
        _TOOL_MARKER.unlink(missing_ok=True)
        return self.cli.call_shell(f"touch {_TOOL_MARKER}; sleep 200")

    def wait_for_long_command(self) -> None:
        wait_until(_TOOL_MARKER.exists, lambda: f"the command did not start: {_OUTPUT_PATH.read_text()}")

    def signal_headless(self, process: subprocess.Popen[bytes], number: signal.Signals) -> None:
        os.killpg(process.pid, number)
        process.wait()

    def start_tui(self, arguments: list[str], *replies: Reply) -> None:
        """Run the xa-archive subcommand `arguments`, which starts the terminal UI in tmux."""
        self.api.script.clear()
        self.api.script.extend(replies)
        self.tmux_session = archive_cli.start_detached(*arguments, cwd=PROJECT_DIR).name
        self.wait_for_text(self.cli.ready_text)

    def capture_screen(self) -> str:
        return tmux.run_in_session(self.tmux_session, "capture-pane", "-p")

    def wait_for_text(self, text: str) -> None:
        wait_until(lambda: text in self.capture_screen(), lambda: f"no {text!r} in:\n{self.capture_screen()}")

    def submit_prompt(self, text: str) -> None:
        """Submit `text`, and wait until the API has received it."""
        self._submit_text(text, lambda: any(text in request for request in self.api.requests))

    def compact_conversation(self, conversation: str) -> None:
        self._submit_text(
            self.cli.compact_command, lambda: "Compacted" in archive_cli.run_text("show", conversation)
        )

    def quit_tui(self) -> None:
        self._submit_text(self.cli.quit_command, lambda: archive_cli.list_sessions()[0]["state"] != "live")

    def interrupt_turn(self) -> None:
        self._send_keys_until(
            ["Escape"] * self.cli.interrupt_key_count,
            lambda: archive_cli.list_sessions()[0]["last_state"] == "interrupted",
        )

    def _submit_text(self, text: str, has_effect: Callable[[], bool]) -> None:
        tmux.run_in_session(self.tmux_session, "send-keys", "-l", text)
        self.wait_for_text(text)
        self._send_keys_until(["Enter"], has_effect)

    def _send_keys_until(self, keys: list[str], has_effect: Callable[[], bool]) -> None:
        """Send `keys`, and repeat them until `has_effect`: a busy terminal UI drops or misreads keys."""
        retry_time = 0.0

        def poll_effect() -> bool:
            nonlocal retry_time
            if retry_time and has_effect():
                return True
            if time.monotonic() >= retry_time:
                for key in keys:
                    time.sleep(0.3)  # Without this delay, a key is read as part of the preceding input.
                    tmux.run_in_session(self.tmux_session, "send-keys", key)
                retry_time = time.monotonic() + _KEY_RETRY_SECONDS
            return False

        wait_until(poll_effect, lambda: f"{keys} had no effect on:\n{self.capture_screen()}")
