"""End-to-end tests with the real Copilot CLI. See README.md."""

from __future__ import annotations

import sys

import runner
from agents.copilot import Copilot
from agents.harness import AgentHarness
from agents.scenarios import test_lifecycle

if __name__ == "__main__":
    sys.exit(runner.run_tests(__file__, "copilot", lambda: AgentHarness(Copilot()), [test_lifecycle]))
