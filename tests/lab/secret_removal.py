"""Removes a made-up token with `secrets --remove`, and checks that the archive stays free of it."""

from __future__ import annotations

import archive_cli
import jsonl
from sandbox import STATE_DIR

TOKEN = "ghp_" + "R7kPz2XwQ9mVb4LnT6yHc8JdF3sGa5UeW1oN"
BLANK = "*" * len(TOKEN)


def remove_token() -> str:
    """Remove the only secret that `secrets` lists, and return the output."""
    archive_cli.run_command("ingest")
    [secret] = jsonl.parse_lines(archive_cli.run_text("secrets", "--json"))
    output = archive_cli.run_text("secrets", "--remove", secret["id"], "--yes")
    assert_token_is_absent()
    return output


def assert_token_is_absent() -> None:
    """Ingest, then assert that `check` passes and that no file has either end of the token."""
    archive_cli.run_command("ingest")
    archive_cli.run_command("check")
    for path in STATE_DIR.rglob("*"):
        content = path.read_bytes() if path.is_file() else b""
        assert TOKEN[:12].encode() not in content and TOKEN[-12:].encode() not in content, path
