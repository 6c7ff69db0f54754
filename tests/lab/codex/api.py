"""A loopback mock of the Responses API that serves scripted replies and counts their tokens."""

from __future__ import annotations

import json
import threading
from collections import Counter, deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from jsonl import Json

Reply = list[Json]
"""The output items of one response."""


@dataclass(frozen=True)
class HttpError:
    """An error response."""

    status: int
    error: Json


def make_message(text: str) -> Reply:
    parts = [{"type": "output_text", "text": text}]
    return [{"type": "message", "role": "assistant", "content": parts}]


def make_reasoning(summary: str) -> Reply:
    parts = [{"type": "summary_text", "text": summary}]
    return [{"type": "reasoning", "summary": parts, "encrypted_content": "b3BhcXVl"}]


def make_function_call(name: str, **arguments: Any) -> Reply:
    return [{"type": "function_call", "name": name, "arguments": json.dumps(arguments)}]


def make_custom_tool_call(name: str, text: str) -> Reply:
    return [{"type": "custom_tool_call", "name": name, "input": text}]


def make_code_mode_call(tool: str, argument: object) -> Reply:
    """Return an `exec` call whose JavaScript calls `tool` with `argument`, as most models do."""
    return make_custom_tool_call("exec", f"text(await tools.{tool}({json.dumps(argument)}))")


class MockApi:
    """The mock server. Append replies to `script`; afterwards read `requests` and `billed_tokens`."""

    def __init__(self) -> None:
        self.script: deque[Reply | HttpError] = deque()
        self.requests: list[Json] = []
        self.billed_tokens: Counter[str] = Counter()
        """Token totals by the archive's column names; `input_tokens` excludes cached tokens."""
        self._lock = threading.Lock()
        self._response_count = 0
        api = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                with api._lock:
                    status, content_type, body = api._handle_request(request)
                self.send_response(status)
                self.send_header("Content-Type", content_type)
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, format: str, *args: Any) -> None:
                """Disable request logging."""

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def _handle_request(self, request: Json) -> tuple[int, str, str]:
        """Return the status, content type and body of the response to `request`."""
        self._response_count += 1
        if _is_title_request(request):  # Codex records no usage for it.
            return 200, "text/event-stream", self._format_events(make_message('{"title": "Tides"}'), 10, 0, 5)
        self.requests.append(request)
        reply = (
            self.script.popleft() if self.script else HttpError(400, {"message": "no scripted reply is left"})
        )
        if isinstance(reply, HttpError):
            return reply.status, "application/json", json.dumps({"error": reply.error})
        # Each response has distinct counts, so a duplicate cannot cancel out an omission.
        uncached, cached, output = (
            700 + 101 * self._response_count,
            64 * self._response_count,
            30 + self._response_count,
        )
        self.billed_tokens.update(input_tokens=uncached, cache_read_tokens=cached, output_tokens=output)
        return 200, "text/event-stream", self._format_events(reply, uncached, cached, output)

    def _format_events(self, reply: Reply, uncached: int, cached: int, output: int) -> str:
        """Return `reply` and its token counts as server-sent events."""
        response: Json = {"id": f"resp_{self._response_count}"}
        events: list[Json] = [{"type": "response.created", "response": response}]
        for index, item in enumerate(reply):
            ids = {"id": f"item_{self._response_count}_{index}"}
            if item["type"].endswith("_call"):
                ids["call_id"] = f"call_{self._response_count}_{index}"
            events.append({"type": "response.output_item.done", "item": item | ids})
        usage = {
            "input_tokens": uncached + cached,
            "input_tokens_details": {"cached_tokens": cached},
            "output_tokens": output,
            "output_tokens_details": {"reasoning_tokens": output // 3},
            "total_tokens": uncached + cached + output,
        }
        events.append({"type": "response.completed", "response": response | {"usage": usage}})
        return "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)


def _is_title_request(request: Json) -> bool:
    """Return whether `request` is the TUI's title request, the only one that sets an output format."""
    return bool((request.get("text") or {}).get("format"))
