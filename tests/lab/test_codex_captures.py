"""Runs the Codex suites of the kit in `shared/agents-lab`, and checks each ending and total."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonl
import sandbox
from codex.assertions import TOKEN_TOTALS_SQL
from jsonl import Json

_COMPLETED = ("completed", "idle", None)
_COMPLETED_AFTER_TOOL_FAILURE = ("completed", "tool_failed", None)  # The kit's last command exits with 3.
_KILLED = ("killed", "tool_running", None)
_ABORTED = ("signal", "interrupted", None)
_RATE_LIMITED = ("error", "api_error", "rate_limit")

# `ended_by`, `last_state` and `api_error` of each scenario's first session. Later sessions complete.
_EXPECTED_ENDINGS: dict[str, tuple[str, str, str | None]] = {
    "codex/tui_killed": ("unknown", "idle", None),  # Its lock is not in the capture.
    "codex/aged": _COMPLETED_AFTER_TOOL_FAILURE,
    "codex/clean": _COMPLETED_AFTER_TOOL_FAILURE,
    "codex/fork": _COMPLETED_AFTER_TOOL_FAILURE,
    "codex/http_429": _RATE_LIMITED,
    "codex/http_429_quota": _RATE_LIMITED,
    "codex/restore": _COMPLETED_AFTER_TOOL_FAILURE,
    "codex/sigint_mid_tool": _ABORTED,
    "codex/sigkill_mid_tool": _KILLED,
    "codex/sigterm_mid_tool": _ABORTED,
    "codex/subagent": _COMPLETED,
    "codex-direct/clean": _COMPLETED_AFTER_TOOL_FAILURE,
    "codex-direct/sigint_mid_tool": _ABORTED,
    "codex-direct/sigkill_mid_tool": _KILLED,
    "codex-legacy/clean": _COMPLETED_AFTER_TOOL_FAILURE,
    "codex-legacy/http_429_quota": ("error", "replying", None),  # It records no error.
    "codex-legacy/migrate": _COMPLETED_AFTER_TOOL_FAILURE,
    "codex-legacy/sigint_mid_tool": _ABORTED,
    "codex-legacy/sigkill_mid_tool": ("unknown", "tool_running", None),  # It takes no lock.
}
# The number of sessions in a capture's `files/`, where it is not 1.
_SESSION_COUNTS = {"codex/fork": 2, "codex/aged": 3}


def _sum_billed_tokens(name: str, truth: Json) -> Json:
    """Return the token totals that the mock API reported during scenario `name`."""
    served = [reply for run in truth["runs"][: _SESSION_COUNTS.get(name, 1)] for reply in run["served"]]
    inputs = [reply["input"] for reply in served if reply["status"] == 200 and not reply["side"]]
    cached = 400 * len(inputs)
    uncached, output = sum(inputs) - cached, 50 * len(inputs)
    return {"input_tokens": uncached, "output_tokens": output, "cache_read_tokens": cached}


def _check_capture(name: str, capture: Path, home: Path, binary: Path) -> None:
    """Ingest `capture` into a new archive in `home`, and assert its endings and token totals."""
    truth = json.loads((capture / "truth.json").read_text())
    shutil.copytree(capture / "files", home / ".codex")
    if not name.startswith("codex-legacy/"):
        (home / ".codex/thread-writer-locks").mkdir()
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "TMUX_TMPDIR": str(home)}

    def run_json(*args: str) -> list[Json]:
        return jsonl.parse_lines(subprocess.check_output([binary, *args], env=environment, text=True))

    run_json("ingest", "--json")
    sessions = run_json("query", "--json", "--all")
    endings = [(row["ended_by"], row["last_state"], row["api_error"]) for row in sessions]
    expected = [_COMPLETED] * (_SESSION_COUNTS.get(name, 1) - 1) + [_EXPECTED_ENDINGS[name]]
    assert endings == expected, f"expected {expected}, got {endings}"
    if truth["runs"]:  # The TUI scenario records no token usage.
        counted, billed = run_json("sql", TOKEN_TOTALS_SQL, "--json")[0], _sum_billed_tokens(name, truth)
        assert counted == billed, f"counted {counted}, and the API billed {billed}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--kit", type=Path, required=True, help="the directory agents-lab")
    add("--modules", type=Path, required=True, help="a node_modules with both versions of Codex")
    add("--binary", type=sandbox.parse_executable_path, required=True, help="xa-archive")
    add("--out", type=Path, required=True, help="where the captures go; never commit them")
    args = parser.parse_args()

    def run_scenario(name: str) -> bool:
        kit_command = [sys.executable, "-B", args.kit / "run.py", "--modules", args.modules]
        argv = [*kit_command, "--out", args.out, *name.split("/")]
        result = subprocess.run(argv, capture_output=True, text=True)
        try:
            assert result.returncode == 0, result.stderr
            with tempfile.TemporaryDirectory() as home:
                _check_capture(name, args.out / name, Path(home), args.binary)
        except AssertionError as error:
            print(f"FAIL {name}: {error}", flush=True)
            return False
        print(f"ok   {name}", flush=True)
        return True

    with ThreadPoolExecutor(3) as pool:  # The scenarios mostly sleep.
        results = list(pool.map(run_scenario, _EXPECTED_ENDINGS))
    print(f"{sum(results)} passed, {results.count(False)} failed")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
