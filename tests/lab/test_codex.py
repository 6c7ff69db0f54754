"""End-to-end tests with the real Codex CLI. See README.md."""

from __future__ import annotations

import sys

import runner
from codex import scenarios, status_scenarios, undo_scenarios
from codex.harness import CodexHarness

if __name__ == "__main__":
    tests = scenarios.TESTS + status_scenarios.TESTS + undo_scenarios.TESTS
    sys.exit(runner.run_tests(__file__, "codex", CodexHarness, tests))
