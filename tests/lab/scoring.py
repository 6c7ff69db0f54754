"""Compares the archive's verdict on an ending with the first value of each of its labels."""

from __future__ import annotations

import json

import archive_cli
import jsonl
import python_xa
from endings import AcceptedValues, Ending
from jsonl import Json
from recorder import Pane
from sandbox import STATE_DIR


def find_mismatches(ending: Ending, subject: Pane) -> list[str]:
    """Ingest, and return a message for each error in the verdict on `subject` or in the event log."""
    before = python_xa.list_sessions()
    archive_cli.run_command("ingest")
    rows = archive_cli.list_sessions()
    xa_errors = {*_find_xa_errors(before, rows), *_find_xa_errors(python_xa.list_sessions(), rows)}
    return _find_verdict_mismatches(ending, subject, rows) + sorted(xa_errors)


def _find_verdict_mismatches(ending: Ending, subject: Pane, rows: list[Json]) -> list[str]:
    """Return a message for each column of `subject`'s row that differs from `ending`'s labels."""
    if subject.id is None and ending.before_hooks:
        return [f"no hook ran, yet there are {len(rows)} sessions"] if rows else []
    key, value = ("id", subject.id) if subject.id else ("pid", subject.pid)
    found = [row for row in rows if row.get(key) == value]
    if len(found) != 1:
        return [f"{len(found)} sessions have {key} {value}, expected 1"]
    required = _get_required_values(ending.accepted)
    if ending.exits_zero_on_signal and subject.id:  # `run` recorded exit status 0.
        was_interrupted = required["last_state"] == ["interrupted"]
        required |= {"ended_by": ["orderly"], "reason": ["interrupted" if was_interrupted else "clean_exit"]}
    return _find_status_mismatches(found[0], required) + [
        f"{column} is {json.dumps(actual)}, expected {json.dumps(expected[0])} ({found[0]['confidence']})"
        for column, expected in required.items()
        if (actual := found[0].get(column, "absent")) not in expected
    ]


def _find_status_mismatches(row: Json, required: AcceptedValues) -> list[str]:
    """Return a message if `row` is a headless run that stopped early, and `status` does not list it."""
    has_stopped_early = required.get("ended_by") == ["error"] or (
        row["entrypoint"] == "sdk-cli" and required.get("last_state") == ["interrupted"]
    )
    if has_stopped_early and row["id"] not in archive_cli.run_text("status", "--json"):
        return ["`status` does not list it"]
    return []


def _get_required_values(accepted: AcceptedValues) -> AcceptedValues:
    """Narrow `accepted` to the values that a live run must produce."""
    required = {column: values[:1] for column, values in accepted.items()}
    if required["reason"] in (["replaced"], ["missing"]):  # A recorded ending takes precedence.
        required["reason"] = ["clean_exit"]
    if required.get("ended_by") == ["oom"]:  # Simulated, so the kernel counted no OOM kill.
        required["ended_by"] = ["oom", "killed"]
    return required


def _find_xa_errors(listing: python_xa.Listing, rows: list[Json]) -> list[str]:
    """Return a message for each session that our events made Python xa list or mark as ended wrongly."""
    log = jsonl.read_file(STATE_DIR / "events.jsonl")
    created = {event["id"] for event in log if event["event"] == "created"}
    from_tmux = {row["id"] for row in rows if row["source"] == "tmux"}
    unknown_ids = [row["id"] for row in listing.rows if row["id"] not in created]
    wrongly_ended = [session for session in listing.marked_ended if session not in from_tmux]
    return [
        *(f"Python xa lists {session}, which has no `created` event" for session in unknown_ids),
        *(f"Python xa marks {session} as ended, though only hooks recorded it" for session in wrongly_ended),
    ]
