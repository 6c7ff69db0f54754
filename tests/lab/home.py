"""Sets up the sandbox's home directory, so that the CLI starts at its prompt and uses the mock API."""

from __future__ import annotations

import json
import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from jsonl import Json
from sandbox import BIN_DIR, CLAUDE_DIR, HOME, STATE_DIR

HOOK_LOG = HOME / "hooks.jsonl"

_DUMMY_KEY = "dummy-key-for-the-local-mock-0000"
_LOGGED_HOOKS = (
    "SessionStart",
    "SessionEnd",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "PermissionRequest",
    "Notification",
    "Stop",
    "StopFailure",
    "SubagentStart",
    "SubagentStop",
    "PreCompact",
    "PostCompact",
)


@dataclass(frozen=True)
class Variant:
    """The settings that differ between two runs of one ending."""

    cwd: Path
    size: str
    classic: bool  # The classic renderer, none of the user's own hooks, and no flags from xa.


VARIANTS = {
    "a": Variant(HOME / "work/my_app.v2", "80x24", classic=False),
    "c": Variant(HOME / "work/notes", "40x20", classic=True),
}


def set_up(variant: Variant, api_url: str) -> None:
    """Create the CLI's settings, a project and a tmux config, and point the environment at `api_url`."""
    CLAUDE_DIR.mkdir()
    STATE_DIR.mkdir(mode=0o700)
    variant.cwd.mkdir(parents=True)
    (variant.cwd / "app.py").write_text('def greet():\n    return "helo"\n')
    write_config(trusted_directories=[variant.cwd])
    permissions = {"defaultMode": "default", "allow": ["Bash", "Read", "Edit", "Agent"]}
    style = {"tui": "default"} if variant.classic else {"hooks": _create_logging_hooks()}
    (CLAUDE_DIR / "settings.json").write_text(json.dumps({"permissions": permissions} | style))
    (HOME / ".tmux.conf").write_text(
        f"set -g default-size {variant.size}\nset -g remain-on-exit on\n"
        "set -g status off\nset -s escape-time 0\n"
    )
    os.environ.update(
        ANTHROPIC_API_KEY=_DUMMY_KEY,
        ANTHROPIC_BASE_URL=api_url,
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
        CLAUDE_CODE_MAX_RETRIES="2",
        ENABLE_TOOL_SEARCH="false",  # Offer MCP tools outright.
    )


def write_config(trusted_directories: list[Path]) -> None:
    """Write a .claude.json that skips onboarding and trusts `trusted_directories`."""
    config = {
        "hasCompletedOnboarding": True,
        "theme": "dark",
        "customApiKeyResponses": {"approved": [_DUMMY_KEY[-20:]], "rejected": []},
        "projects": {str(directory): {"hasTrustDialogAccepted": True} for directory in trusted_directories},
    }
    (CLAUDE_DIR / ".claude.json").write_text(json.dumps(config))


def use_subscription() -> None:
    """Replace the dummy API key with a dummy subscription token. Only a subscription has usage limits."""
    os.environ["CLAUDE_CODE_OAUTH_TOKEN"] = os.environ.pop("ANTHROPIC_API_KEY")


def set_allowed_tools(*tools: str) -> None:
    """Allow only `tools`. Any other tool prompts for permission."""
    path = CLAUDE_DIR / "settings.json"
    settings = json.loads(path.read_text())
    settings["permissions"]["allow"] = tools
    path.write_text(json.dumps(settings))


def add_hook(event: str, shell_code: str) -> None:
    """Add a user hook that runs `shell_code` on `event`."""
    path = CLAUDE_DIR / "settings.json"
    settings = json.loads(path.read_text())
    handler = {"type": "command", "command": str(write_script(f"on-{event}", shell_code))}
    settings.setdefault("hooks", {}).setdefault(event, []).append({"hooks": [handler]})
    path.write_text(json.dumps(settings))


def write_script(name: str, body: str) -> Path:
    """Write an executable shell script `name` into the directory on PATH, and return its path."""
    path = BIN_DIR / name
    path.unlink(missing_ok=True)  # Never write through the link to a real program.
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def wrap_cli(shell_code: str) -> None:
    """Replace `claude` with a wrapper that runs `shell_code` first, except for xa's `--help` probe."""
    cli = shlex.quote(str((BIN_DIR / "claude").resolve()))
    write_script("claude", f'[ "$1" = --help ] && exit\n{shell_code}\nexec {cli} "$@"')


def _create_logging_hooks() -> Json:
    """Return hook settings that append each event's payload to `HOOK_LOG`."""
    script = write_script("log-hook", f"printf '%s\\n' \"$(cat)\" >> {HOOK_LOG}")
    handler = {"hooks": [{"type": "command", "command": str(script)}]}
    return {event: [handler] for event in _LOGGED_HOOKS}
