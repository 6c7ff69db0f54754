"""Generate the directories of pi, Copilot CLI, Gemini CLI and OpenCode from Claude Code's conversations."""

import hashlib
import itertools
import json
import random
import sqlite3
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from make_edge_cases import CWD, RARE_WORD
from make_log import START_TIMESTAMP, Json
from make_rollouts import format_timestamp, iter_content_blocks

# The tokens of each request. The cached ones are not part of the input.
INPUT_TOKENS, OUTPUT_TOKENS, CACHED_TOKENS = 900, 120, 20_000
OPENCODE_DATABASE = ".local/share/opencode/opencode.db"
# The layout of OpenCode 1.x, which both peers read.
OPENCODE_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE project (id TEXT PRIMARY KEY, worktree TEXT, time_created INTEGER, time_updated INTEGER);
CREATE TABLE session (id TEXT PRIMARY KEY, project_id TEXT, parent_id TEXT, slug TEXT, directory TEXT,
  title TEXT, version TEXT, time_created INTEGER, time_updated INTEGER);
CREATE TABLE message (id TEXT PRIMARY KEY, session_id TEXT, time_created INTEGER, time_updated INTEGER,
  data TEXT);
CREATE TABLE part (id TEXT PRIMARY KEY, message_id TEXT, session_id TEXT, time_created INTEGER,
  time_updated INTEGER, data TEXT);
CREATE TABLE event_sequence (aggregate_id TEXT PRIMARY KEY, seq INTEGER);
CREATE INDEX message_by_session ON message (session_id, time_created, id);
CREATE INDEX part_by_message ON part (message_id, id);
CREATE INDEX part_by_session ON part (session_id);"""


@dataclass(frozen=True)
class Response:
    """The response to one request: a reply, or a shell command with its output."""

    thinking: str
    text: str
    command: str = ""


def iter_steps(transcript: Path) -> Iterator[str | Response]:
    """Yield each prompt and each response of the Claude Code `transcript`."""
    commands, thinking = {}, ""
    for role, block in iter_content_blocks(transcript):
        if block["type"] == "thinking":
            thinking = block["thinking"]
        elif block["type"] == "tool_use":
            commands[block["id"]] = " ".join(map(str, block["input"].values()))
        elif block["type"] == "text" and role == "user":
            yield block["text"]
        elif block["type"] == "text":
            yield Response(thinking, block["text"])
            thinking = ""
        elif block["type"] == "tool_result":
            yield Response(thinking, str(block["content"]), commands.pop(block["tool_use_id"], "") or "true")
            thinking = ""


def to_compact_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


class ConversationWriter(ABC):
    """Writes one conversation in an agent's format, below the directory `home`."""

    def __init__(self, home: Path, index: int, rng: random.Random) -> None:
        self.home, self.rng = home, rng
        self.ts = self.start_ts = START_TIMESTAMP + 3_600.0 * index
        self.id = self.make_id()
        self.records: list[Json] = []

    def make_id(self) -> str:
        return str(uuid.UUID(bytes=self.rng.randbytes(16), version=4))

    def advance_time(self) -> str:
        self.ts += 0.5
        return format_timestamp(self.ts)

    def write_records(self, relative_path: str, header: Json) -> int:
        path = self.home / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.write_text("".join(to_compact_json(record) + "\n" for record in [header, *self.records]))

    @abstractmethod
    def add_prompt(self, text: str) -> None: ...

    @abstractmethod
    def add_response(self, response: Response) -> None: ...

    @abstractmethod
    def save(self) -> int:
        """Write the conversation, and return its size in bytes."""


class PiWriter(ConversationWriter):
    def add_message(self, **message: object) -> None:
        index = len(self.records)
        links = {"id": f"{index + 1:08x}", "parentId": f"{index:08x}" if index else None}
        entry = {"type": "message", **links, "timestamp": self.advance_time()}
        self.records.append({**entry, "message": message | {"timestamp": int(self.ts * 1000)}})

    def add_prompt(self, text: str) -> None:
        self.add_message(role="user", content=[{"type": "text", "text": text}])

    def add_response(self, response: Response) -> None:
        call_id, text = self.make_id(), {"type": "text", "text": response.text}
        call = {"type": "toolCall", "id": call_id, "name": "bash", "arguments": {"command": response.command}}
        thinking = [{"type": "thinking", "thinking": response.thinking}] if response.thinking else []
        usage = {"input": INPUT_TOKENS, "output": OUTPUT_TOKENS, "cacheRead": CACHED_TOKENS, "cacheWrite": 0}
        self.add_message(
            role="assistant",
            content=[*thinking, call if response.command else text],
            model="gpt-5.5",
            usage=usage | {"totalTokens": sum(usage.values())},
            stopReason="toolUse" if response.command else "stop",
        )
        if response.command:
            self.add_message(role="toolResult", toolCallId=call_id, toolName="bash", content=[text])

    def save(self) -> int:
        start = format_timestamp(self.start_ts)
        name = f"{start.replace(':', '-').replace('.', '-')}_{self.id}.jsonl"
        header = {"type": "session", "version": 3, "id": self.id, "timestamp": start, "cwd": CWD}
        return self.write_records(f".pi/agent/sessions/--project--/{name}", header)


class CopilotWriter(ConversationWriter):
    model = "gpt-5.5"

    def add_event(self, kind: str, **data: object) -> None:
        links = {"id": self.make_id(), "parentId": self.records[-1]["id"] if self.records else self.id}
        self.records.append({"type": kind, "data": data, **links, "timestamp": self.advance_time()})

    def add_prompt(self, text: str) -> None:
        self.add_event("user.message", content=text)

    def make_usage(self, request_count: int) -> Json:
        counts = {"inputTokens": INPUT_TOKENS + CACHED_TOKENS, "outputTokens": OUTPUT_TOKENS}
        counts |= {"cacheReadTokens": CACHED_TOKENS, "cacheWriteTokens": 0}
        return {name: count * request_count for name, count in counts.items()}

    def add_response(self, response: Response) -> None:
        call = {"toolCallId": self.make_id(), "arguments": {"command": response.command}}
        self.add_event("session.usage_record", usage=self.make_usage(1) | {"model": self.model})
        self.add_event(
            "assistant.message",
            model=self.model,
            content="" if response.command else response.text,
            reasoningText=response.thinking,
            toolRequests=[call | {"name": "bash"}] if response.command else [],
        )
        if response.command:
            self.add_event("tool.execution_start", **call, toolName="bash")
            result = {"content": response.text}
            self.add_event(
                "tool.execution_complete", toolCallId=call["toolCallId"], success=True, result=result
            )

    def save(self) -> int:
        count = sum(record["type"] == "session.usage_record" for record in self.records)
        metrics = {self.model: {"requests": {"count": count}, "usage": self.make_usage(count)}}
        self.add_event("session.shutdown", shutdownType="routine", modelMetrics=metrics)
        data = {"sessionId": self.id, "copilotVersion": "1.0.102", "context": {"cwd": CWD}}
        header = {"type": "session.start", "data": data, "id": self.id, "parentId": None}
        header |= {"timestamp": format_timestamp(self.start_ts)}
        return self.write_records(f".copilot/session-state/{self.id}/events.jsonl", header)


class GeminiWriter(ConversationWriter):
    def add_message(self, **fields: object) -> Json:
        message = {"id": self.make_id(), "timestamp": self.advance_time(), **fields}
        self.records += [message, {"$set": {"lastUpdated": message["timestamp"]}}]
        return message

    def add_prompt(self, text: str) -> None:
        self.add_message(type="user", content=[{"text": text}])

    def add_response(self, response: Response) -> None:
        tokens = {"input": INPUT_TOKENS + CACHED_TOKENS, "output": OUTPUT_TOKENS, "cached": CACHED_TOKENS}
        reply = self.add_message(
            type="gemini",
            content="" if response.command else response.text,
            thoughts=[{"subject": "", "description": response.thinking}] if response.thinking else [],
            tokens=tokens | {"thoughts": 0, "tool": 0, "total": tokens["input"] + OUTPUT_TOKENS},
            model="gemini-2.5-pro",
        )
        if response.command:
            ids = {"id": self.make_id(), "name": "run_shell_command"}
            output = {"output": f"Output: {response.text}\nProcess Group PGID: 51"}
            result = [{"functionResponse": {**ids, "response": output}}]
            call = {**ids, "args": {"command": response.command}, "timestamp": self.advance_time()}
            ended = {"status": "success", "result": result, "resultDisplay": response.text}
            self.records += [
                reply | {"toolCalls": [call | state]} for state in ({"status": "scheduled"}, ended)
            ]
            self.add_message(type="user", content=result)

    def save(self) -> int:
        start, project = format_timestamp(self.start_ts), ".gemini/tmp/project"
        header = {"sessionId": self.id, "projectHash": hashlib.sha256(CWD.encode()).hexdigest()}
        header |= {"startTime": start, "lastUpdated": start, "kind": "main"}
        name = f"session-{start[:16].replace(':', '-')}-{self.id[:8]}.jsonl"
        size = self.write_records(f"{project}/chats/{name}", header)
        (self.home / project / ".project_root").write_text(CWD)
        return size


class OpenCodeWriter(ConversationWriter):
    def make_id(self) -> str:
        return f"ses_{self.rng.randbytes(13).hex()}"

    def add_message(self, parts: list[Json], **data: object) -> None:
        self.advance_time()
        milliseconds = int(self.ts * 1000)
        data["time"] = {"created": milliseconds, "completed": milliseconds}
        self.records.append({"milliseconds": milliseconds, "data": data, "parts": parts})

    def add_prompt(self, text: str) -> None:
        self.add_message([{"type": "text", "text": text}], role="user")

    def add_response(self, response: Response) -> None:
        state = {"status": "completed", "input": {"command": response.command}, "output": response.text}
        call = {"type": "tool", "tool": "bash", "callID": self.make_id(), "state": state}
        thinking = [{"type": "reasoning", "text": response.thinking}] if response.thinking else []
        cache = {"read": CACHED_TOKENS, "write": 0}
        self.add_message(
            [*thinking, call if response.command else {"type": "text", "text": response.text}],
            role="assistant",
            providerID="openai",
            modelID="gpt-5.5",
            tokens={"input": INPUT_TOKENS, "output": OUTPUT_TOKENS, "reasoning": 0, "cache": cache},
            finish="tool-calls" if response.command else "stop",
        )

    def save(self) -> int:
        """Add the messages to the database, and to the session `self.id` if that exists."""
        path = self.home / OPENCODE_DATABASE
        path.parent.mkdir(parents=True, exist_ok=True)
        old_size = path.stat().st_size if path.exists() else 0
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            if not old_size:
                database.executescript(OPENCODE_SCHEMA)
                database.execute("INSERT INTO project VALUES ('project', ?, 0, 0)", [CWD])
            database.execute(
                "INSERT INTO session VALUES (?1, 'project', NULL, 'build', ?2, 'A build', '1.19.5', ?3, ?4) "
                "ON CONFLICT DO UPDATE SET time_updated = ?4",
                [self.id, CWD, int(self.start_ts * 1000), int(self.ts * 1000)],
            )
            database.execute("REPLACE INTO event_sequence VALUES (?, ?)", [self.id, int(self.ts)])
            for record in self.records:
                message_id = f"msg_{record['milliseconds']:x}{self.id[4:18]}"
                columns = [self.id, record["milliseconds"], record["milliseconds"]]
                row = [message_id, *columns, to_compact_json(record["data"])]
                database.execute("INSERT INTO message VALUES (?, ?, ?, ?, ?)", row)
                for index, part in enumerate(record["parts"]):
                    row = [f"prt_{message_id[4:]}{index}", message_id, *columns, to_compact_json(part)]
                    database.execute("INSERT INTO part VALUES (?, ?, ?, ?, ?, ?)", row)
        return path.stat().st_size - old_size


WRITERS: dict[str, type[ConversationWriter]] = {
    "pi": PiWriter,
    "copilot": CopilotWriter,
    "gemini": GeminiWriter,
    "opencode": OpenCodeWriter,
}


def write_agent_directory(output_directory: Path, agent: str, corpus: Path, size: int, seed: int) -> None:
    """Convert the transcripts of `corpus`, cyclically, until `size` bytes are written below home/.

    Also writes the expected results, in needles.json and truth.json.
    """
    rng, written, request_count = random.Random(seed), 0, 0
    ids: list[str] = []
    transcripts = itertools.cycle(sorted(corpus.glob("projects/*/*.jsonl")))
    while written < size:
        writer = WRITERS[agent](output_directory / "home", len(ids), rng)
        writer.add_prompt(f"Look into build {len(ids) or RARE_WORD}")
        for step in iter_steps(next(transcripts)):
            if isinstance(step, str):
                writer.add_prompt(step)
            else:
                writer.add_response(step)
                request_count += 1
        written += writer.save()
        ids.append(writer.id)
    tokens = {
        "input_tokens": INPUT_TOKENS * request_count,
        "output_tokens": OUTPUT_TOKENS * request_count,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": CACHED_TOKENS * request_count,
    }
    needle = {"word": RARE_WORD, "kind": "prompt", "session": ids[0]}
    (output_directory / "needles.json").write_text(json.dumps([needle]))
    (output_directory / "truth.json").write_text(json.dumps({"sessions": len(ids), "tokens": tokens}))
