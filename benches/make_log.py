"""Generate xa event logs: about 3 events and 650 bytes a session, all ended."""

import json
import random
import uuid
from collections import Counter, deque
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Json = dict[str, Any]

START_TIMESTAMP = 1_766_000_000.0
SPAN_SECONDS = 365 * 86_400
PROJECTS = ("api", "web-app", "billing", "infra", "ml-train", "docs", "auth-service")
LABELS = ("keep", "flaky build", "retry later", "déjà vu", "")
COMMANDS = ("make -j16 test", "cargo build --release", 'pytest -k "not slow" -x')
REASON_WEIGHTS = {
    "clean_exit": 55,
    "abrupt": 15,
    "interrupted": 8,
    "tool_crash": 8,
    "oom_killed": 6,
    "missing": 5,
    "replaced": 3,
}


def to_json_lines(entries: Iterable[Json]) -> str:
    return "".join(json.dumps(e, separators=(",", ":")) + "\n" for e in entries)


def make_uuid(rng: random.Random) -> str:
    return str(uuid.UUID(int=rng.getrandbits(128), version=4))


def make_start_events(rng: random.Random, ts: float, cwd: str, conversation: str) -> list[Json]:
    """Return the `created` and `url_acquired` events of a new session."""
    session_id = f"{rng.getrandbits(48):012x}"
    name = f"{Path(cwd).name}-{session_id[-6:]}"
    created = {"ts": ts, "event": "created", "id": session_id, "name": name, "cwd": cwd}
    created |= {"claude_bin": "claude", "tmux_created_ts": int(ts)}
    created["pane_log"] = f"/home/dev/.xa/panes/{session_id}.log"
    url = {"ts": ts + 2, "event": "url_acquired", "id": session_id, "name": name}
    url["url"] = f"https://claude.ai/code/session_01{rng.getrandbits(88):022x}"
    url["claude_session_id"] = conversation
    return [created, url]


def make_forensics(rng: random.Random, reason: str) -> Json:
    """Return the `forensics` field of a `gone` event with `reason`."""
    exit_codes = {"oom_killed": 137, "tool_crash": rng.choice((1, 2, 127))}
    fields: Json = {
        "last_tool_name": "Bash",
        "last_tool_command": rng.choice(COMMANDS),
        "last_tool_exit_code": exit_codes.get(reason),
        "user_interrupted": reason == "interrupted",
    }
    return fields | ({"oom_signals": ["Killed"]} if reason == "oom_killed" else {})


def make_session(rng: random.Random, ts: float) -> tuple[str, list[Json]]:
    """Return the end reason and the events of a random session that starts at `ts`."""
    cwd = f"/home/dev/code/{rng.choice(PROJECTS)}"
    events = make_start_events(rng, ts, cwd, make_uuid(rng))[: 2 if rng.random() < 0.9 else 1]
    session_id, end_ts = events[0]["id"], ts + 3 + rng.expovariate(1 / 1800)
    reason = rng.choices(list(REASON_WEIGHTS), list(REASON_WEIGHTS.values()))[0]
    gone = {"ts": end_ts + 30, "event": "gone", "id": session_id, "name": events[0]["name"]}
    gone["reason"] = reason
    if reason != "missing":
        gone["death_ts"] = end_ts
    if reason in ("oom_killed", "tool_crash", "interrupted") or rng.random() < 0.7:
        gone["forensics"] = make_forensics(rng, reason)
    events.append(gone)
    if rng.random() < 0.09:
        label = rng.choice(LABELS)
        events.append({"ts": end_ts + 60, "event": "labeled", "id": session_id, "label": label})
    # Never hide an oom_killed session: xa-archive would omit it, and the peers would not.
    if rng.random() < 0.02 and reason != "oom_killed":
        events.append({"ts": end_ts + 90, "event": "hidden", "id": session_id, "hidden": True})
    return reason, events


def write_log(output_directory: Path, session_count: int, seed: int) -> None:
    """Write events.jsonl, and its expected query results in truth.json."""
    rng = random.Random(seed)
    reasons: Counter[str] = Counter()
    newest: deque[str] = deque(maxlen=30)
    newest_oom: deque[str] = deque(maxlen=30)
    with (output_directory / "events.jsonl").open("w") as log:
        for index in range(session_count):
            ts = START_TIMESTAMP + SPAN_SECONDS * (index + rng.random()) / session_count
            reason, events = make_session(rng, ts)
            log.write(to_json_lines(events))
            reasons[reason] += 1
            newest.appendleft(events[0]["id"])
            if reason == "oom_killed":
                newest_oom.appendleft(events[0]["id"])
    truth = {"reasons": reasons, "newest": [*newest], "newest_oom": [*newest_oom]}
    (output_directory / "truth.json").write_text(json.dumps(truth))


def make_later_events(rng: random.Random, count: int) -> list[Json]:
    """Return exactly `count` events that leave no session open."""
    events: list[Json] = []
    while len(events + (more := make_session(rng, START_TIMESTAMP + SPAN_SECONDS)[1])) <= count:
        events += more
    label = {"ts": START_TIMESTAMP + SPAN_SECONDS, "event": "labeled", "id": events[0]["id"]}
    return events + [label | {"label": "keep"}] * (count - len(events))
