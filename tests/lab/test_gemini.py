"""End-to-end tests with the real Gemini CLI. See README.md."""

from __future__ import annotations

import sys

import runner
from agents.gemini import Gemini
from agents.harness import AgentHarness
from agents.scenarios import test_lifecycle

if __name__ == "__main__":
    sys.exit(runner.run_tests(__file__, "gemini", lambda: AgentHarness(Gemini()), [test_lifecycle]))
