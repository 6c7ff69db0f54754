"""Sets up a project and a Codex that uses the mock API, and drives that Codex."""

from __future__ import annotations

import itertools
import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import archive_cli
import tmux
from codex.api import HttpError, MockApi, Reply
from jsonl import Json
from sandbox import CLAUDE_DIR, CODEX_DIR, HOME

PROJECT_DIR = HOME / "work/tides"
DIRECT_MODEL = "gpt-5.5"
"""The one model that calls its tools without code mode."""

# The hooks are the lab's own, and no user can review them. Never pass this flag outside the sandbox.
BYPASS_HOOK_TRUST_FLAG = "--dangerously-bypass-hook-trust"

_CONFIG = """\
model = "gpt-6.3-astra"
model_provider = "lab"
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
model_providers.lab = {{ name = "lab", base_url = "{url}", env_key = "LAB_KEY" }}
projects."{project}".trust_level = "trusted"
"""


class CodexHarness:
    """A project, a mock API and a Codex configured to use it. Create it inside the sandbox."""

    def __init__(self) -> None:
        self.api = MockApi()
        self.tmux_session = ""
        self._session_numbers = itertools.count(1)
        os.environ["LAB_KEY"] = "dummy"
        PROJECT_DIR.mkdir(parents=True)
        (PROJECT_DIR / "tides.txt").write_text("high 06:10\nlow 12:25\n")
        (PROJECT_DIR / "old.txt").write_text("last year's table\n")
        CODEX_DIR.mkdir()
        (CODEX_DIR / "config.toml").write_text(_CONFIG.format(url=self.api.url, project=PROJECT_DIR))
        archive_cli.run_command("ingest")  # Other subcommands read Codex's directory only after an ingest.

    def run_headless(self, args: list[str], *replies: Reply | HttpError, trusted: bool = True) -> int:
        """Run `codex exec` with `args`, assert that it consumed all `replies`, and return its exit status."""
        self.api.script.extend(replies)
        flags = ["--skip-git-repo-check", *([BYPASS_HOOK_TRUST_FLAG] if trusted else [])]
        result = self.run_codex("exec", *flags, *args)
        assert not self.api.script, f"replies were left over: {result.stderr[-1500:]}"
        return result.returncode

    def run_codex(self, *args: str) -> subprocess.CompletedProcess[str]:
        argv, devnull = ["codex", *args], subprocess.DEVNULL
        return subprocess.run(argv, cwd=PROJECT_DIR, stdin=devnull, capture_output=True, text=True)

    def trust_hooks(self) -> None:
        """Store trust in every hook, under the key and hash that Codex lists, as `/hooks` does."""
        result = self.call_app_server(("hooks/list", {"cwds": [str(PROJECT_DIR)]}))
        with (CODEX_DIR / "config.toml").open("a") as config:
            for hook in result["data"][0]["hooks"]:
                config.write(f'hooks.state."{hook["key"]}".trusted_hash = "{hook["currentHash"]}"\n')

    def call_app_server(self, *requests: tuple[str, Json]) -> Json:
        """Send each (method, params) to a new `codex app-server`, and return the last result."""
        client = {"name": "lab", "version": "1"}
        initialize = {"clientInfo": client, "capabilities": {"experimentalApi": True}}
        argv, pipe = ["codex", "app-server"], subprocess.PIPE
        with subprocess.Popen(argv, cwd=PROJECT_DIR, stdin=pipe, stdout=pipe, text=True) as server:
            assert server.stdin and server.stdout
            for request_id, (method, params) in enumerate([("initialize", initialize), *requests]):
                request = {"id": request_id, "method": method, "params": params}
                print(json.dumps(request), file=server.stdin, flush=True)
                messages = map(json.loads, server.stdout)
                response = next(message for message in messages if message.get("id") == request_id)
                assert "result" in response, response
            server.stdin.close()
            server.stdout.read()
        result: Json = response["result"]
        return result

    def list_turns(self, thread: str) -> list[Json]:
        """Return the turns in Codex's history database, newest first."""
        result = self.call_app_server(("thread/turns/list", {"threadId": thread}))
        return list(result["data"])

    def start_tui(self, args: list[str], *replies: Reply | HttpError) -> int:
        """Run the xa-archive subcommand `args`, which starts Codex's TUI in tmux. Return Codex's pid."""
        self.api.script.extend(replies)
        pane = archive_cli.start_detached(*args, cwd=PROJECT_DIR)
        self.tmux_session = pane.name
        return pane.pid

    def start_supervised(self, *args: str) -> int:
        """Start Codex with `args` under `xa-archive run`, and return its pid."""
        return self.start_tui(["run", "--detach", "--", "codex", *args])

    def start_unsupervised(self, *args: str) -> int:
        """Start Codex with `args` in a new plain tmux session, and return its pid."""
        self.tmux_session = f"plain{next(self._session_numbers)}"
        flags = ["-dP", "-F", "#{pane_pid}", "-s", self.tmux_session, "-c", str(PROJECT_DIR)]
        return int(tmux.run_command("new-session", *flags, "codex", *args))

    def wait_for_text(self, text: str) -> None:
        def capture_screen() -> str:
            return tmux.run_in_session(self.tmux_session, "capture-pane", "-p")

        wait_until(lambda: text in capture_screen(), lambda: f"no {text!r} in:\n{capture_screen()}")

    def submit_text(self, text: str) -> None:
        """Type `text` and press Enter."""
        tmux.run_in_session(self.tmux_session, "send-keys", "-l", text)
        time.sleep(0.5)  # Without this delay, Codex treats Enter as part of a paste.
        self.send_key("Enter")

    def send_key(self, key: str) -> None:
        tmux.run_in_session(self.tmux_session, "send-keys", key)


def list_rollouts() -> dict[str, Path]:
    """Return each rollout's path by its id, oldest first."""
    paths = sorted(CODEX_DIR.glob("sessions/**/rollout-*.jsonl"))
    return {path.stem[-36:]: path for path in paths}


def wait_until(condition: Callable[[], object], describe_failure: Callable[[], str]) -> None:
    """Poll `condition` for up to 40 s, then fail with the message from `describe_failure`."""
    deadline = time.monotonic() + 40
    while not condition():
        assert time.monotonic() < deadline, describe_failure()
        time.sleep(0.1)


def write_claude_transcript(prompt: str) -> str:
    """Write a Claude Code conversation in `PROJECT_DIR` that has only `prompt`, and return its id."""
    conversation = "5f0c7a52-7b1e-4c52-9a40-3d8f0e6b21c7"
    entry = {"type": "user", "uuid": "1", "sessionId": conversation, "cwd": str(PROJECT_DIR)}
    line = {**entry, "timestamp": "2026-03-02T12:00:00Z", "message": {"role": "user", "content": prompt}}
    transcript = CLAUDE_DIR / f"projects/tides/{conversation}.jsonl"
    transcript.parent.mkdir(parents=True)
    transcript.write_text(json.dumps(line) + "\n")
    return conversation
