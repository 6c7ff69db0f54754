"""Configures and drives pi."""

from __future__ import annotations

from pathlib import Path

from agents.api import ToolCall
from agents.cli import CREDENTIAL, AgentCli, write_json
from sandbox import HOME

_MODEL = "gpt-5.5"


class Pi(AgentCli):
    name = "pi"
    directory = HOME / "pi-agent"
    hook_file = directory / "extensions/xa-archive.js"
    ready_text = _MODEL

    def configure(self, api_url: str, project: Path) -> dict[str, str]:
        provider = {"baseUrl": f"{api_url}/v1", "api": "openai-completions", "models": [{"id": _MODEL}]}
        write_json(self.directory / "models.json", {"providers": {"lab": provider | {"apiKey": CREDENTIAL}}})
        write_json(self.directory / "auth.json", {"lab": {"type": "api_key", "key": CREDENTIAL}})
        settings = {"retry": {"baseDelayMs": 10}, "compaction": {"keepRecentTokens": 1}}
        write_json(
            self.directory / "settings.json", settings | {"defaultProvider": "lab", "defaultModel": _MODEL}
        )
        return {"PI_CODING_AGENT_DIR": str(self.directory), "PI_OFFLINE": "1"}

    def build_headless_arguments(self, prompt: str, conversation: str | None) -> list[str]:
        return [*(["--session", conversation] if conversation else []), "-p", prompt]

    def build_fork_arguments(self, prompt: str, conversation: str) -> list[str] | None:
        return ["--fork", conversation, "-p", prompt]

    def delete_conversation(self, conversation: str) -> None:
        [path] = self.directory.glob(f"sessions/*/*_{conversation}.jsonl")
        path.unlink()

    def call_shell(self, command: str) -> ToolCall:
        return ToolCall("bash", {"command": command})

    def call_write(self, path: Path, content: str) -> ToolCall:
        return ToolCall("write", {"path": path.name, "content": content})

    def call_edit(self, path: Path, old_text: str, new_text: str) -> ToolCall:
        return ToolCall("edit", {"path": path.name, "edits": [{"oldText": old_text, "newText": new_text}]})
