"""A scripted mock of the Anthropic Messages API, on loopback only.

A script maps a *trigger* (a substring of a user prompt) to the replies that
follow it. The trigger occurring latest in a request's user text wins, so a
subagent's prompt can have its own script. The last reply of a script repeats,
which is what makes an HTTP error survive the client's retries.
"""

from __future__ import annotations

import hashlib
import json
import secrets
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from jsonl import Json


@dataclass(frozen=True)
class TextReply:
    """An assistant message that ends the turn. With no text, it has no content at all."""

    text: str
    stop_reason: str = "end_turn"
    thinking: str = ""
    """The text of a signed thinking block that comes first."""


@dataclass(frozen=True)
class ToolCall:
    """A tool call, optionally preceded by the text `preamble`."""

    name: str
    input: Json
    preamble: str = ""
    id: str = field(default_factory=lambda: f"toolu_01{secrets.token_hex(11)}")


@dataclass(frozen=True)
class HangingReply:
    """Streams `text`, then only pings until the client disconnects."""

    text: str = ""


@dataclass(frozen=True)
class BrokenStream:
    """Streams one whole block, then an error event."""

    text: str


@dataclass(frozen=True)
class HttpError:
    """An error response in the API's envelope."""

    status: int
    kind: str
    message: str


Reply = TextReply | ToolCall | HangingReply | BrokenStream | HttpError

RATE_LIMIT = HttpError(429, "rate_limit_error", "This request would exceed your organization's rate limit.")
BAD_KEY = HttpError(401, "authentication_error", "invalid x-api-key")
OVERLOADED = HttpError(529, "overloaded_error", "Overloaded")
TOO_LONG = HttpError(400, "invalid_request_error", "prompt is too long: 1214031 tokens > 1000000 maximum")
NO_CREDIT = HttpError(
    400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API."
)

_COMPACT_PROMPT = "create a detailed summary"


def _extract_user_texts(request: Json) -> list[str]:
    """Return the text blocks of the user messages in `request`."""
    texts: list[str] = []
    for message in request.get("messages", []):
        if message["role"] != "user":
            continue
        content = message["content"]
        if isinstance(content, str):
            texts.append(content)
        else:
            texts.extend(b["text"] for b in content if b["type"] == "text")
    return texts


def _sign_thinking(thinking: str, earlier_messages: list[Json]) -> str:
    """Return a signature of `thinking` that also binds it to the assistant's texts in `earlier_messages`."""
    blocks = [b for message in earlier_messages if message["role"] == "assistant" for b in message["content"]]
    earlier_texts = [block["text"] for block in blocks if block["type"] == "text"]
    return "".join(hashlib.sha256(repr(part).encode()).hexdigest() for part in (thinking, earlier_texts))


def _verify_thinking(messages: list[Json]) -> HttpError | None:
    """Return the API's error for the first thinking block that was altered, or follows an altered message."""
    for index, message in enumerate(messages):
        for number, block in enumerate(message["content"]):
            if not isinstance(block, dict) or block["type"] != "thinking":
                continue
            expected, actual = _sign_thinking(block["thinking"], messages[:index]), block.get("signature", "")
            if actual != expected:
                error = f"messages.{index}.content.{number}: Invalid `signature` in `thinking` block"
                if actual[:64] == expected[:64]:
                    error += ". The block is bound to a different conversation."
                return HttpError(400, "invalid_request_error", error)
    return None


class MockApi:
    """The mock server. `requests` holds every request body, and `served` every reply."""

    def __init__(self) -> None:
        self.response_headers: dict[str, str] = {}
        self.requests: list[Json] = []
        self.served: list[Reply] = []
        self.compact_reply: Reply = TextReply("<summary>The user and I worked on the project.</summary>")
        self._scripts: dict[str, list[Reply]] = {}
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _create_handler_class(self))
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._server.server_port}"

    def set_replies(self, trigger: str, *replies: Reply) -> None:
        """Serve `replies`, in order, to requests whose user text contains `trigger`."""
        with self._lock:
            self._scripts[trigger] = list(replies)

    def set_five_hour_limit(self, used_percent: int, resets_at: int) -> None:
        """Report a subscription's five-hour limit in every response. 100 percent rejects the request."""
        fields = {
            "status": "allowed" if used_percent < 100 else "rejected",
            "representative-claim": "five_hour",
            "reset": resets_at,
            "5h-utilization": used_percent / 100,
            "5h-reset": resets_at,
        }
        self.response_headers = {f"anthropic-ratelimit-unified-{name}": str(fields[name]) for name in fields}

    def get_request_messages(self, prompt: str) -> str:
        """Return the messages, as JSON, of the first request that contains `prompt`."""
        for request in self.requests:
            if request.get("tools") and any(prompt in text for text in _extract_user_texts(request)):
                return json.dumps(request["messages"])
        return ""

    def find_tool_result(self, call: ToolCall) -> Json | None:
        """Return the `tool_result` block that the CLI sent for `call`, if any."""
        for request in self.requests:
            for message in request["messages"]:
                for block in message["content"]:
                    if isinstance(block, dict) and block.get("tool_use_id") == call.id:
                        return block
        return None

    def handle_request(self, request: Json) -> Reply:
        """Record `request`, and return the scripted reply."""
        with self._lock:
            self.requests.append(request)
            reply = _verify_thinking(request["messages"]) or self._select_reply(request)
            self.served.append(reply)
            return reply

    def _select_reply(self, request: Json) -> Reply:
        texts = _extract_user_texts(request)
        if texts and _COMPACT_PROMPT in texts[-1]:
            return self.compact_reply
        if not request.get("tools"):  # Side request, such as title generation.
            return TextReply('{"title": "Project work"}')
        for text in reversed(texts):
            for trigger, replies in self._scripts.items():
                if trigger in text:
                    return replies.pop(0) if len(replies) > 1 else replies[0]
        return TextReply("OK.")


def _build_content_blocks(reply: TextReply | ToolCall | HangingReply | BrokenStream) -> list[Json]:
    if not isinstance(reply, ToolCall):
        return [] if reply == TextReply("") else [{"type": "text", "text": reply.text}]
    call = {"type": "tool_use", "id": reply.id, "name": reply.name, "input": reply.input}
    return [{"type": "text", "text": reply.preamble}, call] if reply.preamble else [call]


def _create_handler_class(api: MockApi) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def log_message(self, format: str, *args: Any) -> None:
            pass

        def do_HEAD(self) -> None:
            self.send_response(200)
            self.end_headers()

        def do_GET(self) -> None:
            self._send_error(HttpError(404, "not_found_error", "Not found"))

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            path = self.path.partition("?")[0]
            try:
                if path == "/v1/messages/count_tokens":
                    self._send_json(200, {"input_tokens": len(body) // 4})
                elif path == "/v1/messages":
                    self._handle_messages(json.loads(body))
                else:
                    self.do_GET()
            except ConnectionError:
                pass  # Expected: the tests interrupt and kill the CLI.

        def _handle_messages(self, request: Json) -> None:
            reply = api.handle_request(request)
            if isinstance(reply, HttpError):
                self._send_error(reply)
                return
            content = _build_content_blocks(reply)
            if isinstance(reply, TextReply) and reply.thinking:
                signature = _sign_thinking(reply.thinking, request["messages"])
                content.insert(0, {"type": "thinking", "thinking": reply.thinking, "signature": signature})
            message = {
                "id": f"msg_01{secrets.token_hex(11)}",
                "type": "message",
                "role": "assistant",
                "model": request["model"],
                "content": content,
                "stop_reason": reply.stop_reason if isinstance(reply, TextReply) else "tool_use",
                "stop_sequence": None,
                "usage": {"input_tokens": 1200, "output_tokens": 40},
            }
            if request.get("stream"):
                self._send_stream(message, reply)
            else:
                self._send_json(200, message)

        def _send_stream(self, message: Json, reply: Reply) -> None:
            self._send_headers(200, "text/event-stream")
            self._send_event("message_start", message={**message, "content": [], "stop_reason": None})
            for index, block in enumerate(message["content"]):
                if block["type"] == "text":
                    empty = {**block, "text": ""}
                    delta = {"type": "text_delta", "text": block["text"]}
                elif block["type"] == "thinking":
                    empty = {**block, "thinking": "", "signature": ""}
                    delta = {"type": "thinking_delta", "thinking": block["thinking"]}
                else:
                    empty = {**block, "input": {}}
                    delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
                self._send_event("content_block_start", index=index, content_block=empty)
                self._send_event("content_block_delta", index=index, delta=delta)
                if block["type"] == "thinking":
                    delta = {"type": "signature_delta", "signature": block["signature"]}
                    self._send_event("content_block_delta", index=index, delta=delta)
                while isinstance(reply, HangingReply):
                    time.sleep(0.5)
                    self._send_event("ping")
                self._send_event("content_block_stop", index=index)
            if isinstance(reply, BrokenStream):
                time.sleep(1)
                self._send_event("error", error={"type": "api_error", "message": "Server error"})
                return
            stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
            self._send_event("message_delta", delta=stop, usage={"output_tokens": 40})
            self._send_event("message_stop")

        def _send_event(self, kind: str, **fields: Any) -> None:
            data = json.dumps({"type": kind, **fields})
            self.wfile.write(f"event: {kind}\ndata: {data}\n\n".encode())

        def _send_error(self, error: HttpError) -> None:
            detail = {"type": error.kind, "message": error.message}
            self._send_json(error.status, {"type": "error", "error": detail})

        def _send_json(self, status: int, body: Json) -> None:
            self._send_headers(status, "application/json")
            self.wfile.write(json.dumps(body).encode())

        def _send_headers(self, status: int, content_type: str) -> None:
            self.send_response(status)
            self.send_header("content-type", content_type)
            self.send_header("request-id", f"req_01{secrets.token_hex(11)}")
            for name, value in api.response_headers.items():
                self.send_header(name, value)
            self.end_headers()

    return Handler
