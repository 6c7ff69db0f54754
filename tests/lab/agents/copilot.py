"""Configures and drives GitHub Copilot CLI."""

from __future__ import annotations

import shutil
from pathlib import Path

from agents.api import Reply, Text, ToolCall
from agents.cli import CREDENTIAL, AgentCli, write_json
from sandbox import HOME

_MODEL = "claude-sonnet-4.6"


class Copilot(AgentCli):
    name = "copilot"
    directory = HOME / "copilot-home"
    hook_file = directory / "hooks/xa-archive.json"
    ready_text = "/ commands"
    interrupt_key_count = 2

    def configure(self, api_url: str, project: Path) -> dict[str, str]:
        write_json(self.directory / "config.json", {"trustedFolders": [str(project)], "labToken": CREDENTIAL})
        return {
            "COPILOT_HOME": str(self.directory),
            "COPILOT_OFFLINE": "true",
            "COPILOT_ALLOW_ALL": "true",
            "COPILOT_MODEL": _MODEL,
            "COPILOT_PROVIDER_BASE_URL": f"{api_url}/v1",
            "COPILOT_PROVIDER_API_KEY": CREDENTIAL,
        }

    def build_headless_arguments(self, prompt: str, conversation: str | None) -> list[str]:
        return [*(["--resume", conversation] if conversation else []), "--yolo", "-p", prompt]

    def delete_conversation(self, conversation: str) -> None:
        shutil.rmtree(self.directory / "session-state" / conversation)

    def call_shell(self, command: str) -> ToolCall:
        return ToolCall("bash", {"command": command, "description": "Run it", "initial_wait": 300})

    def call_write(self, path: Path, content: str) -> ToolCall:
        return ToolCall("create", {"path": str(path), "file_text": content})

    def call_edit(self, path: Path, old_text: str, new_text: str) -> ToolCall:
        return ToolCall("edit", {"path": str(path), "old_str": old_text, "new_str": new_text})

    def build_subagent_replies(self, prompt: str, work: ToolCall) -> list[Reply]:
        task = {"agent_type": "general-purpose", "name": "helper", "mode": "sync", "description": "Delegate"}
        return [ToolCall("task", task | {"prompt": prompt}), work, Text("The subagent is done.")]
