"""End-to-end tests with the real OpenCode. See README.md."""

from __future__ import annotations

import sys

import runner
from agents.harness import AgentHarness
from agents.opencode import OpenCode
from agents.scenarios import test_lifecycle

if __name__ == "__main__":
    sys.exit(runner.run_tests(__file__, "opencode", lambda: AgentHarness(OpenCode()), [test_lifecycle]))
