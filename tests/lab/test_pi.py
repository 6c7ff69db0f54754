"""End-to-end tests with the real pi. See README.md."""

from __future__ import annotations

import sys

import runner
from agents.harness import AgentHarness
from agents.pi import Pi
from agents.scenarios import test_lifecycle

if __name__ == "__main__":
    sys.exit(runner.run_tests(__file__, "pi", lambda: AgentHarness(Pi()), [test_lifecycle]))
