"""A loopback mock of the Chat Completions and Gemini APIs that serves scripted replies."""

from __future__ import annotations

import json
import threading
from collections import Counter, deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from jsonl import Json

SUMMARY = "Summary of the tide tables\n\n## Objective\nTabulate them"
"""The reply to a request that offers no tools, such as one for a title or a compaction.

OpenCode requires the heading."""

_CACHED_TOKENS, _OUTPUT_TOKENS, _REASONING_TOKENS = 400, 50, 20


@dataclass(frozen=True)
class Text:
    text: str
    reasoning: str = ""


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Json


@dataclass(frozen=True)
class RateLimit:
    """An HTTP 429, which is served for every request until the script is cleared."""

    allows_retry: bool = True


Reply = Text | ToolCall | RateLimit


class MockApi(ThreadingHTTPServer):
    """Append replies to `script`; afterwards read `requests` and `billed_tokens`."""

    def __init__(self, bills_side_requests: bool) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script: deque[Reply] = deque()
        self.requests: list[str] = []
        self.billed_tokens: Counter[str] = Counter()
        self._bills_side_requests = bills_side_requests
        self._reply_count = 0
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def take_reply(self, request: Json) -> tuple[Reply, int]:
        """Return the next reply for `request`, and its number."""
        with self._lock:
            reply: Reply = Text(SUMMARY)
            if request.get("tools") and request.get("tool_choice") != "none" and self.script:
                self.requests.append(json.dumps(request))
                reply = self.script[0]
                if isinstance(reply, RateLimit):
                    return reply, 0
                self.script.popleft()
            elif not self._bills_side_requests:
                return reply, 1
            self._reply_count += 1
            self.billed_tokens.update(
                input_tokens=1000 * self._reply_count - _CACHED_TOKENS,
                output_tokens=_OUTPUT_TOKENS,
                cache_read_tokens=_CACHED_TOKENS,
            )
            return reply, self._reply_count


def _build_chat_events(reply: Text | ToolCall, number: int, model: str) -> list[str]:
    delta: Json
    if isinstance(reply, Text):
        delta, finish_reason = {"content": reply.text}, "stop"
    else:
        function = {"name": reply.name, "arguments": json.dumps(reply.arguments)}
        call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
        delta, finish_reason = {"tool_calls": [call]}, "tool_calls"
    usage = {
        "prompt_tokens": 1000 * number,
        "prompt_tokens_details": {"cached_tokens": _CACHED_TOKENS},
        "completion_tokens": _OUTPUT_TOKENS,
        "completion_tokens_details": {"reasoning_tokens": _REASONING_TOKENS},
        "total_tokens": 1000 * number + _OUTPUT_TOKENS,
    }
    deltas = [{"reasoning_content": reply.reasoning}] if isinstance(reply, Text) and reply.reasoning else []
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": {"role": "assistant"} | each}]} for each in [*deltas, delta]
    ]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}], "usage": usage})
    header = {"id": f"chat_{number}", "object": "chat.completion.chunk", "created": 0, "model": model}
    return [*(json.dumps(header | chunk) for chunk in chunks), "[DONE]"]


def _build_gemini_event(reply: Text | ToolCall, number: int) -> str:
    parts: list[Json]
    if reply == Text(SUMMARY):
        parts = [{"text": f"<state_snapshot>{SUMMARY}</state_snapshot>"}]
    elif isinstance(reply, Text):
        parts = [{"text": reply.reasoning, "thought": True}] if reply.reasoning else []
        parts.append({"text": reply.text})
    else:
        parts = [{"functionCall": {"name": reply.name, "args": reply.arguments}}]
    usage = {
        "promptTokenCount": 1000 * number,
        "cachedContentTokenCount": _CACHED_TOKENS,
        "candidatesTokenCount": _OUTPUT_TOKENS - _REASONING_TOKENS,
        "thoughtsTokenCount": _REASONING_TOKENS,
        "totalTokenCount": 1000 * number + _OUTPUT_TOKENS,
    }
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    return json.dumps({"candidates": [candidate], "usageMetadata": usage})


class _Handler(BaseHTTPRequestHandler):
    server: MockApi

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if ":countTokens" in self.path:
            return self._send(200, {"Content-Type": "application/json"}, json.dumps({"totalTokens": 10}))
        reply, number = self.server.take_reply(request)
        if isinstance(reply, RateLimit):
            error = {"type": "rate_limit_exceeded", "code": 429, "message": "Rate limit reached"}
            # These headers shorten the retries.
            headers = {"Retry-After": "0", "Retry-After-Ms": "10"}
            headers |= {} if reply.allows_retry else {"X-Should-Retry": "false"}
            return self._send(
                429, {"Content-Type": "application/json"} | headers, json.dumps({"error": error})
            )
        if ":generateContent" in self.path:
            return self._send(200, {"Content-Type": "application/json"}, _build_gemini_event(reply, number))
        if ":streamGenerateContent" in self.path:
            events = [_build_gemini_event(reply, number)]
        else:
            events = _build_chat_events(reply, number, request["model"])
        body = "".join(f"data: {event}\n\n" for event in events)
        return self._send(200, {"Content-Type": "text/event-stream"}, body)

    def _send(self, status: int, headers: dict[str, str], body: str) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body.encode()))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass
