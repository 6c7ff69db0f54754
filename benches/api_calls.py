"""Times calls instead of processes: the MCP tools, and the library functions behind them."""

import json
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from inputs import Dataset
from make_log import Json
from sandbox import Sandbox
from timing import (
    BENCHMARK_ERRORS,
    DEFAULT_RUN_COUNT,
    TIMEOUT_SECONDS,
    BenchmarkError,
    Result,
    raise_timeout,
    time_command,
)

FILTER = "cwd~api"
INITIALIZE_PARAMS = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "bench", "version": "1"},
}
LIBRARY_CALL_BY_TOOL = {
    "list_sessions": "query",
    "diagnose": "postmortem",
    "search": "search",
    "read_conversation": "read",
    "status": "status",
    "stats": "stats",
    "brief": "brief",
    "file_history": "file_history",
}


@dataclass
class McpClient:
    """A JSON-RPC client of the MCP server process `server`."""

    server: subprocess.Popen[bytes]
    last_id: int = 0

    def send_message(self, message: Json) -> None:
        assert self.server.stdin
        self.server.stdin.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
        self.server.stdin.flush()

    def send_request(self, method: str, params: Json) -> tuple[float, str]:
        """Return the seconds until the reply was read, and the reply."""
        assert self.server.stdout
        self.last_id += 1
        start = time.perf_counter()
        self.send_message({"id": self.last_id, "method": method, "params": params})
        for line in self.server.stdout:
            seconds, reply = time.perf_counter() - start, json.loads(line)
            if reply.get("id") == self.last_id:
                if "error" in reply or reply["result"].get("isError"):
                    raise BenchmarkError(line[:300].decode(errors="replace"))
                return seconds, line.decode()
        raise BenchmarkError("the server exited")

    def time_tool(self, name: str, arguments: Json, expected: str) -> Result:
        """Time repeated calls of the tool `name`. Each reply must contain `expected`."""
        params = {"name": name, "arguments": arguments}
        try:
            replies = [self.send_request("tools/call", params) for _ in range(DEFAULT_RUN_COUNT)]
        except BENCHMARK_ERRORS as error:
            return Result(name, error=str(error))
        if wrong := [reply for _, reply in replies if expected not in reply]:
            return Result(name, error=f"unexpected reply: {wrong[0][:200]!r}")
        return Result(name, [seconds for seconds, _ in replies], read_peak_memory(self.server.pid))


def read_peak_memory(pid: int) -> int:
    """Return the peak resident memory of `pid`, in bytes."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


def time_tools(sandbox: Sandbox, corpus: Dataset) -> list[Result]:
    """Time each tool's round trip to one running server."""
    session, pipe = {"session": corpus.largest_transcript.stem}, subprocess.PIPE
    newest = sandbox.query_index("query", FILTER)[0]["id"]
    calls = [
        ("list_sessions", {"filter": FILTER}, newest),
        ("diagnose", session, corpus.largest_transcript.stem),
        ("search", {"text": corpus.rare_word["word"]}, corpus.rare_word["session"]),
        ("read_conversation", session, corpus.first_prompt_word),
        ("status", {}, "sessions"),
        ("stats", {}, "groups"),
        ("diff", session, "diff"),
        ("brief", session, "## Task"),
        ("file_history", {"path": sandbox.find_most_written_file()}, "conversation_id"),
    ]
    argv = [str(sandbox.binary), "mcp"]
    with subprocess.Popen(argv, env=sandbox.env, stdin=pipe, stdout=pipe) as server:
        signal.signal(signal.SIGALRM, raise_timeout)
        signal.alarm(TIMEOUT_SECONDS)
        try:
            client = McpClient(server)
            client.send_request("initialize", INITIALIZE_PARAMS)
            client.send_message({"method": "notifications/initialized"})
            return [client.time_tool(*call) for call in calls]
        finally:
            signal.alarm(0)
            server.kill()


def time_library(library: Path | None, sandbox: Sandbox, corpus: Dataset) -> dict[str, Result]:
    """Run the benchmark executable `library` with the tools' arguments. Return its results by name."""
    if library is None:
        return {}
    parameters = {
        "BENCH_FILTER": FILTER,
        "BENCH_FILE": sandbox.find_most_written_file(),
        "BENCH_SESSION": corpus.largest_transcript.stem,
        "BENCH_WORD": corpus.rare_word["word"],
    }
    stdout = time_command([library, sandbox.state_dir, sandbox.claude_dir], sandbox.env | parameters)[1]
    return {name: Result(name, [median]) for name, median in json.loads(stdout).items()}
