"""Generate a Codex directory by converting the conversations of a Claude Code directory.

Three threads in four use code mode and the current format, and the rest the legacy format. Usage:
make_rollouts.py OUT CORPUS MEGABYTES [SEED]
"""

import itertools
import json
import random
import sys
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from make_edge_cases import CWD, RARE_WORD
from make_log import START_TIMESTAMP, Json

# Stands for the system prompt, which Codex writes at the start of each rollout.
INSTRUCTIONS = "Work with care, and say what you did. " * 550


def format_timestamp(ts: float) -> str:
    text = datetime.fromtimestamp(ts, UTC).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")


class RolloutBuilder:
    """Builds one thread's lines, and sums its token usage."""

    def __init__(self, index: int, rng: random.Random) -> None:
        self.rng, self.ts = rng, START_TIMESTAMP + 3_600.0 * index
        self.legacy = index % 4 == 3
        self.model = "gpt-5.5" if self.legacy else "gpt-6.3-astra"
        self.id, self.turn_id = self.make_uuid(), ""
        day, time = format_timestamp(self.ts)[:19].replace(":", "-").split("T")
        directory = Path("sessions", *day.split("-"))
        self.path = directory / f"rollout-{day}T{time}-{self.id}.jsonl"
        self.lines: list[str] = []
        self.total_usage: Counter[str] = Counter()
        meta: Json = {"id": self.id, "timestamp": format_timestamp(self.ts), "cwd": CWD}
        meta |= {"originator": "codex-tui", "source": "cli", "cli_version": "0.130.0"}
        if not self.legacy:
            meta |= {"cli_version": "0.177.4", "history_mode": "paginated"}
        self.add_record("session_meta", **meta, base_instructions={"text": INSTRUCTIONS})

    def make_uuid(self) -> str:
        """Return a UUIDv7 for the current timestamp."""
        time, rest = f"{int(self.ts * 1000):012x}", self.rng.randbytes(9).hex()
        return f"{time[:8]}-{time[8:]}-7{rest[:3]}-8{rest[3:6]}-{rest[6:]}"

    def add_record(self, kind: str, /, **payload: object) -> None:
        self.ts += 0.5
        line: Json = {"timestamp": format_timestamp(self.ts)}
        if not self.legacy:
            line["ordinal"] = len(self.lines)
        line |= {"type": kind, "payload": payload}
        self.lines.append(json.dumps(line, separators=(",", ":")) + "\n")

    def add_completed_item(self, **item: object) -> None:
        ids = {"thread_id": self.id, "turn_id": self.turn_id}
        item["id"] = f"exec-{self.make_uuid()}"
        self.add_record("event_msg", type="item_completed", **ids, item=item)

    def add_message(self, role: str, text: str) -> None:
        author, kind = ("User", "input") if role == "user" else ("Agent", "output")
        content = [{"type": f"{kind}_text", "text": text}]
        self.add_record("response_item", type="message", role=role, content=content)
        if self.legacy:
            self.add_record("event_msg", type=f"{author.lower()}_message", message=text)
        else:
            self.add_completed_item(type=f"{author}Message", content=[{"type": "text", "text": text}])

    def end_turn(self) -> None:
        if self.turn_id:
            self.add_record("event_msg", type="task_complete", turn_id=self.turn_id)

    def start_turn(self, text: str) -> None:
        """End the current turn, and start one with the prompt `text`."""
        self.end_turn()
        self.turn_id = self.make_uuid()
        self.add_record("event_msg", type="task_started", turn_id=self.turn_id)
        self.add_record("turn_context", turn_id=self.turn_id, cwd=CWD, model=self.model)
        self.add_message("user", text)

    def add_reasoning(self, text: str) -> None:
        summary = [{"type": "summary_text", "text": text}]
        encrypted = {"encrypted_content": self.rng.randbytes(600).hex()}
        self.add_record("response_item", type="reasoning", summary=summary, **encrypted)

    def add_token_usage(self) -> None:
        """Add the records of one response's random token usage."""
        cached, output = self.rng.randrange(90_000), self.rng.randrange(20, 900)
        usage = {"input_tokens": cached + self.rng.randrange(1, 4_000)}
        usage |= {"cached_input_tokens": cached, "output_tokens": output}
        usage["total_tokens"] = usage["input_tokens"] + output
        self.total_usage.update(usage)
        if not self.legacy:
            reply = {"response_id": f"resp_{self.make_uuid()}", "model": self.model}
            self.add_record("token_usage_record", turn_id=self.turn_id, **reply, usage=usage)
        info = {"total_token_usage": self.total_usage, "last_token_usage": usage}
        self.add_record("event_msg", type="token_count", info=info)

    def add_command(self, command: str, output: str) -> None:
        """Add the records of a call of `command` that prints `output`."""
        call = {"call_id": f"call_{self.rng.randbytes(12).hex()}"}
        arguments = json.dumps({"cmd": command})
        if self.legacy:
            kind, heading = "function_call", "Wall time: 0\nProcess exited with code 0"
            call_fields = {"name": "exec_command", "arguments": arguments}
        else:
            kind, heading = "custom_tool_call", "Script completed"
            script = f"text((await tools.exec_command({arguments})).output)"
            call_fields = {"name": "exec", "input": script}
        self.add_record("response_item", type=kind, **call, **call_fields)
        self.add_token_usage()
        if not self.legacy:
            execution = {"command": ["/bin/bash", "-lc", command], "status": "completed"}
            self.add_completed_item(
                type="CommandExecution", **execution, aggregated_output=output, exit_code=0
            )
        tool_output = f"{heading}\nOutput:\n{output}"
        self.add_record("response_item", type=f"{kind}_output", **call, output=tool_output)


def iter_content_blocks(transcript: Path) -> Iterator[tuple[str, Json]]:
    """Yield the entry type and the block for each content block of a Claude Code transcript."""
    with transcript.open() as file:
        for entry in map(json.loads, file):
            content = entry.get("message", {}).get("content", [])
            if isinstance(content, str):
                content = [{"type": "text", "text": content}]
            yield from ((entry["type"], block) for block in content)


def convert_transcript(transcript: Path, rollout: RolloutBuilder) -> None:
    """Add the messages and tool calls of the Claude Code `transcript` to `rollout`."""
    commands = {}
    for role, block in iter_content_blocks(transcript):
        if block["type"] == "text" and role == "user":
            rollout.start_turn(block["text"])
        elif block["type"] == "text":
            rollout.add_message(role, block["text"])
            rollout.add_token_usage()
        elif block["type"] == "thinking":
            rollout.add_reasoning(block["thinking"])
        elif block["type"] == "tool_use":
            commands[block["id"]] = " ".join(map(str, block["input"].values()))
        elif block["type"] == "tool_result":
            command = commands.pop(block["tool_use_id"], "true")
            rollout.add_command(command, str(block["content"]))
    rollout.end_turn()


def write_rollouts(output_directory: Path, corpus: Path, size: int, seed: int) -> None:
    """Convert the transcripts of `corpus`, cyclically, until `size` bytes are written.

    Also writes the expected results, in needles.json and truth.json.
    """
    rng, written = random.Random(seed), 0
    ids: list[str] = []
    total: Counter[str] = Counter()
    transcripts = itertools.cycle(sorted(corpus.glob("projects/*/*.jsonl")))
    while written < size:
        rollout = RolloutBuilder(len(ids), rng)
        rollout.start_turn(f"Look into build {len(ids) or RARE_WORD}")
        convert_transcript(next(transcripts), rollout)
        (output_directory / rollout.path).parent.mkdir(parents=True, exist_ok=True)
        written += (output_directory / rollout.path).write_text("".join(rollout.lines))
        ids.append(rollout.id)
        total += rollout.total_usage
    tokens = {
        "input_tokens": total["input_tokens"] - total["cached_input_tokens"],
        "output_tokens": total["output_tokens"],
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": total["cached_input_tokens"],
    }
    needle = {"word": RARE_WORD, "kind": "prompt", "session": ids[0]}
    truth = {"sessions": len(ids), "tokens": tokens}
    (output_directory / "needles.json").write_text(json.dumps([needle]))
    (output_directory / "truth.json").write_text(json.dumps(truth))


if __name__ == "__main__":
    directory, source, megabytes, *rest = sys.argv[1:]
    write_rollouts(Path(directory), Path(source), int(megabytes) * 10**6, int(rest[0]) if rest else 7)
