"""Configures and drives Gemini CLI."""

from __future__ import annotations

import shutil
from pathlib import Path

from agents.api import Reply, ToolCall
from agents.cli import CREDENTIAL, AgentCli, write_json
from sandbox import HOME

_MODEL = "gemini-2.5-pro"


class Gemini(AgentCli):
    name = "gemini"
    directory = HOME / "gemini-home/.gemini"
    hook_file = directory / "settings.json"
    ready_text = "Type your message"
    interrupt_attempt_count = 4
    records_failures = False
    records_side_requests = False
    reads_brief_in_shell = True
    compact_command = "/compress"

    def configure(self, api_url: str, project: Path) -> dict[str, str]:
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "maxAttempts": 1},
            "model": {"name": _MODEL},
            "tools": {"allowed": ["run_shell_command"]},
        }
        write_json(self.hook_file, settings)
        write_json(self.directory / "trustedFolders.json", {str(project): "TRUST_FOLDER"})
        write_json(self.directory / "oauth_creds.json", {"access_token": CREDENTIAL})
        return {
            "GEMINI_CLI_HOME": str(self.directory.parent),
            "GEMINI_API_KEY": CREDENTIAL,
            "GOOGLE_GEMINI_BASE_URL": api_url,
            "NODE_COMPILE_CACHE": str(HOME / "node-cache"),  # This shortens every start but the first.
        }

    def build_headless_arguments(self, prompt: str, conversation: str | None) -> list[str]:
        return [*(["--resume", conversation] if conversation else []), "--yolo", "-p", prompt]

    def delete_conversation(self, conversation: str) -> None:
        [path] = self.directory.glob(f"tmp/*/chats/session-*-{conversation[:8]}.jsonl")
        path.unlink()
        shutil.rmtree(path.parent / conversation, ignore_errors=True)

    def call_shell(self, command: str) -> ToolCall:
        return ToolCall("run_shell_command", {"command": command, "description": "Run it"})

    def call_write(self, path: Path, content: str) -> ToolCall:
        return ToolCall("write_file", {"file_path": path.name, "content": content})

    def call_edit(self, path: Path, old_text: str, new_text: str) -> ToolCall:
        edit = {"instruction": "Correct it", "old_string": old_text, "new_string": new_text}
        return ToolCall("replace", edit | {"file_path": path.name})

    def build_subagent_replies(self, prompt: str, work: ToolCall) -> list[Reply]:
        start = ToolCall("invoke_agent", {"agent_name": "generalist", "prompt": prompt})
        return [start, work, ToolCall("complete_task", {"result": {"response": "The subagent is done."}})]
