"""The command line of the test_*.py scripts, which runs each test in its own sandbox. See README.md."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import home
import sandbox
from lab import Lab
from recorder import PlainTmuxRecorder

_Fixture = TypeVar("_Fixture")


def run_claude_tests(script: str, *tests: Callable[[Lab], None]) -> int:
    """Call `run_tests` with a new `Lab` for each of `tests`."""
    return run_tests(script, "claude", lambda: Lab(home.VARIANTS["a"], PlainTmuxRecorder()), tests)


def run_tests(
    script: str,
    agent: str,
    create_fixture: Callable[[], _Fixture],
    tests: Sequence[Callable[[_Fixture], None]],
) -> int:
    """Run the `tests` that the command line selects, and return the exit status.

    For each test, `script` is executed again in a new sandbox, where `create_fixture` builds its argument.
    """
    by_name = {test.__name__.removeprefix("test_"): test for test in tests}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--cli", type=sandbox.parse_executable_path, required=True, help=f"the real `{agent}` binary")
    add("--binary", type=sandbox.parse_executable_path, required=True, help="xa-archive")
    add("--program", type=sandbox.parse_executable_path, action="append", default=[], help="also put on PATH")
    add("--inside", action="store_true", help=argparse.SUPPRESS)
    add("names", nargs="*", help=f"any of {', '.join(by_name)} (default: all)")
    args = parser.parse_args()
    if unknown := set(args.names) - set(by_name):
        parser.error(f"no such test: {', '.join(sorted(unknown))}")
    if args.inside:
        sandbox.enter_sandbox(args.cli, args.binary, agent=agent, other_programs=args.program)
        by_name[args.names[0]](create_fixture())
        return 0
    names, failure_count = args.names or list(by_name), 0
    for name in names:
        flags = ["--inside", f"--cli={args.cli}", f"--binary={args.binary}"]
        flags += [f"--program={program}" for program in args.program]
        result = sandbox.run_script(Path(script).name, [*flags, name])
        failure_count += result.returncode != 0
        print(f"FAIL {name}: {result.stderr.rstrip()}" if result.returncode else f"ok   {name}", flush=True)
    print(f"{len(names) - failure_count} passed, {failure_count} failed")
    return int(failure_count > 0)
