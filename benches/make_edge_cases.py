"""Generate edge cases: many tiny transcripts, one huge transcript, and many ended sessions.

Each is a Claude Code directory, with expected results in the format of make_transcripts.py.
"""

import itertools
import json
import os
import random
import re
from datetime import UTC, datetime
from pathlib import Path

from make_log import PROJECTS, START_TIMESTAMP, Json, make_start_events, make_uuid, to_json_lines

CWD = "/home/dev/code/api"
RARE_WORD = "zqlonewordx"
COMMON_WORD = "error"  # in every tiny transcript, and common in the others


def make_transcript_path(claude_dir: Path, cwd: str, conversation: str) -> Path:
    """Return the path of `conversation`'s transcript, and create its directory."""
    directory = claude_dir / "projects" / re.sub(r"[^A-Za-z0-9]", "-", cwd)
    directory.mkdir(parents=True, exist_ok=True)
    return directory / f"{conversation}.jsonl"


def make_user_entry(conversation: str, text: str, cwd: str = CWD, ts: float = START_TIMESTAMP) -> Json:
    timestamp = datetime.fromtimestamp(ts, UTC).isoformat(timespec="milliseconds")
    return {
        "parentUuid": None,
        "isSidechain": False,
        "type": "user",
        "message": {"role": "user", "content": text},
        "uuid": make_uuid(random.Random(conversation + text)),
        "timestamp": timestamp.replace("+00:00", "Z"),
        "userType": "external",
        "cwd": cwd,
        "sessionId": conversation,
        "version": "2.1.170",
    }


def make_turn_lines(conversation: str, text: str, cwd: str, ts: float = START_TIMESTAMP) -> str:
    """Return the transcript lines of the prompt `text` and a fixed reply."""
    question = make_user_entry(conversation, text, cwd, ts)
    answer = make_user_entry(conversation, "reply", cwd, ts + 2)
    answer |= {"type": "assistant", "parentUuid": question["uuid"]}
    answer["message"] = {
        "model": "claude-sonnet-4-6",
        "id": f"msg_{conversation}",
        "role": "assistant",
        "content": [{"type": "text", "text": "The import was missing. It is fixed."}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 5, "output_tokens": 10},
    }
    return to_json_lines([question, answer])


def write_expected_results(output_directory: Path, conversation_count: int, conversation: str) -> None:
    """Write needles.json, which says that `conversation` contains `RARE_WORD`, and truth.json."""
    needle = {"word": RARE_WORD, "kind": "prompt", "session": conversation}
    (output_directory / "needles.json").write_text(json.dumps([needle]))
    (output_directory / "truth.json").write_text(json.dumps({"sessions": conversation_count}))


def write_tiny_transcripts(output_directory: Path, count: int, seed: int) -> None:
    rng = random.Random(seed)
    ids = [make_uuid(rng) for _ in range(count)]
    for index, conversation in enumerate(ids):
        cwd = f"/home/dev/code/{rng.choice(PROJECTS)}-{rng.randrange(30)}"
        text = f"Fix the {COMMON_WORD} in build {index if index else RARE_WORD}"
        body = make_turn_lines(conversation, text, cwd, START_TIMESTAMP + 600 * index)
        make_transcript_path(output_directory, cwd, conversation).write_text(body)
    write_expected_results(output_directory, count, ids[0])


def copy_with_new_ids(source: Path, conversation: str, copy_index: int) -> bytes:
    """Return the content of `source` with new ids, so that nothing counts as a duplicate."""
    tag = b"%05x" % copy_index
    data = source.read_bytes().replace(source.stem.encode(), conversation.encode())
    data = data.replace(b'"msg_01', b'"msg_' + tag)
    data = data.replace(b'"toolu_01', b'"toolu_' + tag)
    return re.sub(rb'uid":"[0-9a-f]{5}', b'uid":"' + tag, data)


def write_single_transcript(output_directory: Path, corpus: Path, size: int, seed: int) -> None:
    """Concatenate the conversations of `corpus` into one transcript of `size` bytes."""
    conversation = make_uuid(random.Random(seed))
    sources = itertools.cycle(sorted(corpus.glob("projects/*/*.jsonl")))
    with make_transcript_path(output_directory, CWD, conversation).open("wb") as file:
        for copy_index, source in enumerate(sources):
            data, remaining = copy_with_new_ids(source, conversation, copy_index), size - file.tell()
            file.write(data[: data.rfind(b"\n", 0, remaining) + 1])
            if len(data) >= remaining:
                break
        file.write(make_turn_lines(conversation, f"Finish with {RARE_WORD}", CWD).encode())
    write_expected_results(output_directory, 1, conversation)


def make_pane_log(rng: random.Random, resume_id: str = "") -> bytes:
    """Return terminal output, 60 KB at the median. With `resume_id`, it ends in the exit banner."""
    frames = (
        f"\x1b[{rng.randint(1, 23)};1H\x1b[38;5;153m●\x1b[39m Compiling "
        f"unit {frame} of the workspace\x1b[K\r\n"
        for frame in range(1 + int(rng.lognormvariate(6.8, 1.2)))
    )
    reset = "\x1b[?25h\x1b[?1049l\x1b[?2004l\r\n"
    banner = f"{reset}Resume this session with:\r\nclaude --resume {resume_id}\r\n"
    start = "\x1b[?2004h\x1b[?1049h\x1b[?25l"
    return (start + "".join(frames) + (banner if resume_id else "")).encode()


def write_ended_sessions(output_directory: Path, corpus: Path, count: int, seed: int) -> None:
    """Write `count` sessions that have no `gone` event: events.jsonl, pane logs and transcripts."""
    rng = random.Random(seed)
    # xa turns only "/" into "-", so it finds no project with other punctuation.
    directories = {f"-home-dev-code-{name}": f"/home/dev/code/{name}" for name in PROJECTS}
    sources = sorted(corpus.glob("projects/*/*.jsonl"))
    sources = [source for source in sources if source.parent.name in directories]
    (output_directory / "panes").mkdir()
    events: list[Json] = []
    for copy_index, source in zip(range(count), itertools.cycle(sources)):
        conversation, cwd = make_uuid(rng), directories[source.parent.name]
        data = copy_with_new_ids(source, conversation, copy_index)
        first = data.split(b'"timestamp":"', 1)[1][:24].decode()
        started = datetime.fromisoformat(first).timestamp() - 5
        events += make_start_events(rng, started, cwd, conversation)
        screen = make_pane_log(rng, conversation if rng.random() < 0.7 else "")
        for path, content in (
            (make_transcript_path(output_directory, cwd, conversation), data),
            (output_directory / "panes" / f"{events[-1]['id']}.log", screen),
        ):
            path.write_bytes(content)
            os.utime(path, (source.stat().st_mtime,) * 2)
    events.sort(key=lambda event: event["ts"])
    (output_directory / "events.jsonl").write_text(to_json_lines(events))
