"""The interface through which the tests configure and drive one agent's CLI."""

from __future__ import annotations

import json
import signal
from abc import ABC, abstractmethod
from pathlib import Path

from agents.api import Reply, ToolCall
from jsonl import Json

CREDENTIAL = "lab-credential-7Lm2Xv9Rt4Kb"
"""The API key that each CLI is given, and that the archive must not contain."""


class AgentCli(ABC):
    name: str
    """The agent's id in xa-archive, which is also its command."""
    directory: Path
    hook_file: Path
    ready_text: str
    """Text that the terminal UI shows once it accepts input."""
    interrupt_key_count = 1
    """How often Escape must be pressed to interrupt a turn."""
    interrupt_signal = signal.SIGTERM
    """A signal on which a headless run interrupts its turn."""
    interrupt_attempt_count = 1
    """Above 1 if the CLI's exit on that signal races with its record of the interrupt."""
    reports_process = True
    """Whether hooks report the start and the end of the process. If not, only `run` shows what ended it."""
    records_failures = True
    """Whether the transcript of a headless run always records an interrupt or an API error."""
    records_side_requests = True
    """Whether the tokens of a request that offers no tools, such as a compaction, are recorded."""
    reads_brief_in_shell = False
    """Whether its other tools refuse a file outside the project, such as a brief."""
    compact_command = "/compact"
    quit_command = "/quit"

    @abstractmethod
    def configure(self, api_url: str, project: Path) -> dict[str, str]:
        """Write the settings that use `api_url` and store `CREDENTIAL`. Return the environment variables."""

    @abstractmethod
    def build_headless_arguments(self, prompt: str, conversation: str | None) -> list[str]:
        """Return the arguments that run `prompt`, in `conversation` or else in a new one."""

    def build_fork_arguments(self, prompt: str, conversation: str) -> list[str] | None:
        """Return the arguments that run `prompt` in a fork of `conversation`, if a headless run can."""
        return None

    def build_subagent_replies(self, prompt: str, work: ToolCall) -> list[Reply]:
        """Return the replies that start a subagent on `prompt` and call `work`, if there are subagents."""
        return []

    @abstractmethod
    def delete_conversation(self, conversation: str) -> None: ...

    @abstractmethod
    def call_shell(self, command: str) -> ToolCall: ...

    @abstractmethod
    def call_write(self, path: Path, content: str) -> ToolCall: ...

    @abstractmethod
    def call_edit(self, path: Path, old_text: str, new_text: str) -> ToolCall: ...


def write_json(path: Path, value: Json) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
