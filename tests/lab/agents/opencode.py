"""Configures and drives OpenCode 2. Only its terminal UI uses the shared service."""

from __future__ import annotations

import signal
import subprocess
from pathlib import Path

from agents.api import Reply, Text, ToolCall
from agents.cli import CREDENTIAL, AgentCli, write_json
from sandbox import HOME

_MODEL = "claude-sonnet-4-6"


class OpenCode(AgentCli):
    name = "opencode"
    directory = HOME / "data/opencode"
    hook_file = HOME / ".config/opencode/plugins/xa-archive.js"
    ready_text = "commands"
    interrupt_key_count = 2
    interrupt_signal = signal.SIGINT
    interrupt_attempt_count = 4
    reports_process = False
    quit_command = "/exit"

    def configure(self, api_url: str, project: Path) -> dict[str, str]:
        provider = {
            "env": ["LAB_KEY"],
            "package": "@opencode/ai/providers/openai-compatible",
            "settings": {"baseURL": f"{api_url}/v1"},
            "models": {_MODEL: {}},
        }
        write_json(
            HOME / ".config/opencode/opencode.json",
            {"model": f"lab/{_MODEL}", "providers": {"lab": provider}},
        )
        write_json(self.directory / "auth.json", {"other": {"type": "api", "key": CREDENTIAL}})
        disabled = {f"OPENCODE_DISABLE_{name}": "1" for name in ("AUTOUPDATE", "MODELS_FETCH")}
        return disabled | {"XDG_DATA_HOME": str(self.directory.parent), "LAB_KEY": CREDENTIAL}

    def build_headless_arguments(self, prompt: str, conversation: str | None) -> list[str]:
        return [
            "run",
            "--standalone",
            "--auto",
            prompt,
            *(["--session", conversation] if conversation else []),
        ]

    def build_fork_arguments(self, prompt: str, conversation: str) -> list[str] | None:
        return [*self.build_headless_arguments(prompt, conversation), "--fork"]

    def build_subagent_replies(self, prompt: str, work: ToolCall) -> list[Reply]:
        task = {"agent": "general", "description": "Delegate", "prompt": prompt}
        return [ToolCall("subagent", task), work, Text("The subagent is done.")]

    def delete_conversation(self, conversation: str) -> None:
        subprocess.run(
            [self.name, "session", "delete", "--standalone", conversation], check=True, capture_output=True
        )

    def call_shell(self, command: str) -> ToolCall:
        return ToolCall("shell", {"command": command})

    def call_write(self, path: Path, content: str) -> ToolCall:
        return ToolCall("write", {"path": str(path), "content": content})

    def call_edit(self, path: Path, old_text: str, new_text: str) -> ToolCall:
        return ToolCall("edit", {"path": str(path), "oldString": old_text, "newString": new_text})
