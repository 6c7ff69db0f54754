"""Assertions about what xa-archive reports for the Codex sessions that have run."""

from __future__ import annotations

from collections import Counter

import archive_cli
import jsonl
from codex.harness import wait_until
from jsonl import Json

TOKEN_TOTALS_SQL = """SELECT sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
    sum(cache_read_input_tokens) AS cache_read_tokens FROM usage"""


def wait_for_session(**expected: object) -> Json:
    """Wait until the newest session has the `expected` fields, and return it.

    Polls, because hooks and ingests run in the background.
    """
    sessions: list[Json] = []

    def newest_matches() -> bool:
        sessions[:] = archive_cli.list_sessions()
        return bool(sessions) and all(sessions[0].get(name) == value for name, value in expected.items())

    wait_until(
        newest_matches, lambda: f"expected {expected}, but the newest of {len(sessions)} is {sessions[:1]}"
    )
    return sessions[0]


def assert_token_totals(billed: Counter[str]) -> None:
    """Ingest, and assert that the archive's token totals equal `billed`."""
    archive_cli.run_command("ingest")
    [counted] = jsonl.parse_lines(archive_cli.run_text("sql", TOKEN_TOTALS_SQL, "--json"))
    assert counted == dict(billed), f"counted {counted}, and the API billed {dict(billed)}"


def assert_output_contains(args: list[str], *expected: str) -> None:
    """Assert that the stdout of `xa-archive` with `args` contains each of `expected`."""
    stdout = archive_cli.run_text(*args)
    for part in expected:
        assert part in stdout, f"{part!r} is not in {stdout[-2000:]!r}"
