#!/usr/bin/env python3
"""Time xa-archive and comparable programs (its peers), and print Markdown tables.

Times are medians of whole processes with a warm cache, followed by peak resident
memory. A ratio is the peer's time over ours. The exit status is 1 if any command
failed or printed incorrect output; a missed target only shows in its table.
Needs Linux, and the peers from install-peers.sh.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from inputs import DatasetCache
from sandbox import SuiteContext
from suites import (
    agents,
    codex,
    corpus,
    edge_cases,
    log,
    mirror,
    outputs,
    record,
    search,
    snapshots,
    storage,
    subcommands,
    sync,
    transcripts,
    turns,
    verdicts,
)
from table import FAILED, MET, MISSED, Report


def run_3gb_suite(context: SuiteContext) -> None:
    mirror.measure_mirror(context, 3_000, runs=1)
    transcripts.measure_generated_corpus(context, 3_000, is_large=True)


SUITES = {
    "log": log.run_suite,
    "mirror": mirror.run_suite,
    "transcripts": transcripts.run_suite,
    "real": transcripts.run_real_suite,
    "corpus": corpus.run_suite,
    "tiny": corpus.run_tiny_suite,
    "search": search.run_suite,
    "search-3gb": search.run_3gb_suite,
    "transcripts-3gb": run_3gb_suite,
    "verdicts": verdicts.run_suite,
    "record": record.run_suite,
    "snapshots": snapshots.run_suite,
    "turns": turns.run_suite,
    "outputs": outputs.run_suite,
    "subcommands": subcommands.run_suite,
    "edge-cases": edge_cases.run_suite,
    "storage": storage.run_suite,
    "sync": sync.run_suite,
    "sync-small": sync.run_small_suite,
    "codex": codex.run_suite,
    "codex-3gb": codex.run_3gb_suite,
    "agents": agents.run_suite,
}


def parse_existing_path(text: str) -> Path:
    """Argparse type: check that the path `text` exists, and return it resolved."""
    if not os.path.exists(text):
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).resolve()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--binary", type=parse_existing_path, required=True, help="a release build")
    add("--peers", type=parse_existing_path, required=True, help="from install-peers.sh")
    add("--work", type=Path, required=True, help="cached inputs and scratch: 20 GB")
    add("--shared", type=parse_existing_path, required=True, help="make_transcripts.py, real/")
    add("--corpus", type=parse_existing_path, help="real transcripts: claude/projects/, codex/sessions/")
    add("--library", type=parse_existing_path, help="the executable built from library.rs")
    add("--seed", type=int, default=7)
    add("--quick", action="store_true", help="leave out cc-search and agentsview")
    add("suites", nargs="*", metavar="SUITE", help=f"default: {' '.join(SUITES)}")
    args = parser.parse_args()
    if unknown := [name for name in args.suites if name not in SUITES]:
        parser.error(f"no suite {unknown[0]}; choose from {', '.join(SUITES)}")
    return args


def enter_network_namespace() -> None:
    """Re-execute this script in a new network namespace, if possible, so that no child has a network."""
    if os.environ.get("BENCH_OFFLINE"):
        return
    unshare = ["unshare", "--net", *(["--map-current-user"] if os.getuid() else [])]
    if subprocess.run([*unshare, "true"], check=False).returncode == 0:
        env = os.environ | {"BENCH_OFFLINE": "1"}
        os.execvpe("unshare", [*unshare, sys.executable, *sys.argv], env)
    print("no network namespace: relying on the peers' offline flags", file=sys.stderr)


def main() -> int:
    args = parse_arguments()
    enter_network_namespace()
    work_directory, report = args.work.resolve(), Report()
    work_directory.mkdir(parents=True, exist_ok=True)
    inputs = DatasetCache(work_directory / f"seed-{args.seed}", args.shared, args.seed, args.corpus)
    cores, load = len(os.sched_getaffinity(0)), os.getloadavg()[0]
    print(f"Seed {args.seed}, {cores} cores, load {load:.1f} at the start.\n")
    with (
        tempfile.TemporaryDirectory(dir=work_directory, ignore_cleanup_errors=True) as scratch,
        contextlib.chdir(scratch),
    ):
        paths = args.binary, args.library, args.peers, Path(scratch)
        for name in args.suites or SUITES:
            start = time.monotonic()
            SUITES[name](SuiteContext(*paths, inputs, report, args.quick))
            print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    met, missed, failed = (report.outcomes[key] for key in (MET, MISSED, FAILED))
    print(f"{met} met, {missed} missed, {failed} failed.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
