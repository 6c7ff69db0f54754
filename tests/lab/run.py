"""Ends real Claude Code sessions in known ways, each in its own sandbox. See README.md."""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import capture
import sandbox
import scoring
from archive_cli import HooksRecorder, RunRecorder
from endings import ENDINGS, SMOKE_ENDINGS
from home import VARIANTS
from lab import Lab
from python_xa import XaRecorder

_SCORED_RECORDERS = {"run": RunRecorder, "hooks": HooksRecorder}


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--cli", type=sandbox.parse_executable_path, required=True, help="the real `claude` binary")
    add("--mode", choices=("xa", *_SCORED_RECORDERS), required=True, help="the recorder")
    add("--binary", type=sandbox.parse_executable_path, help="xa-archive, for the modes run and hooks")
    add("--out", type=Path, help="directory for the captures; in a scored mode, of mismatches only")
    add("--keep", action="store_true", help="keep the captures of matching endings too")
    add("--variants", default="a", help=f"letters from {''.join(VARIANTS)} (default: a)")
    add("--jobs", type=int, default=2, help="sandboxes at a time (default: 2)")
    add("--held-out", action="store_true", help="select the endings marked held_out")
    add("--smoke", action="store_true", help="select a few representative endings")
    add("--inside", action="store_true", help=argparse.SUPPRESS)
    add("names", nargs="*", help="endings to select (default: all)")
    args = parser.parse_args()
    required_option = "out" if args.mode == "xa" else "binary"
    if not getattr(args, required_option):
        parser.error(f"--mode {args.mode} needs --{required_option}")
    if unknown := (set(args.names) - set(ENDINGS)) | (set(args.variants) - set(VARIANTS)):
        parser.error(f"no such ending or variant: {', '.join(sorted(unknown))}")
    return args


def select_endings(args: argparse.Namespace) -> list[str]:
    """Return the names of the endings that `args` selects, or all if it selects none."""
    selected = [
        name
        for name, ending in ENDINGS.items()
        if name in args.names or (args.held_out and ending.held_out) or (args.smoke and name in SMOKE_ENDINGS)
    ]
    return selected or list(ENDINGS)


def run_ending(args: argparse.Namespace) -> None:
    """Inside the sandbox, run one ending, save its capture, and print one line per mismatch."""
    sandbox.enter_sandbox(args.cli, args.binary, args.out)
    ending, variant = ENDINGS[args.names[0]], VARIANTS[args.variants]
    is_scored = args.mode in _SCORED_RECORDERS
    lab = Lab(variant, _SCORED_RECORDERS[args.mode]() if is_scored else XaRecorder(variant.classic))
    try:
        subject = ending.script(lab) or lab.pane
        for mismatch in scoring.find_mismatches(ending, subject) if is_scored else ():
            print(mismatch)
    finally:
        capture.save_evidence(args.out)
    capture.save_expected_result(args.out, lab, ending, subject)


def run_ending_in_sandbox(args: argparse.Namespace, root: Path, name: str, variant: str) -> bool:
    """Run the ending `name` in a new sandbox, with its capture under `root`. Return whether it passed."""
    capture_directory = root / f"{name}.{variant}"
    shutil.rmtree(capture_directory, ignore_errors=True)
    capture_directory.mkdir(parents=True)
    flags = [
        f"--cli={args.cli}",
        f"--mode={args.mode}",
        f"--out={capture_directory}",
        f"--variants={variant}",
    ]
    flags += [f"--binary={args.binary}"] if args.binary else []
    result = sandbox.run_script("run.py", ["--inside", *flags, name])
    errors = [f"MISMATCH {capture_directory.name}: {mismatch}" for mismatch in result.stdout.splitlines()]
    if result.returncode:
        errors.append(f"FAIL {capture_directory.name}: {result.stderr.rstrip()}")
    print("\n".join(errors) or f"ok   {capture_directory.name}", flush=True)
    keep_capture = not errors if args.mode == "xa" else args.keep or bool(errors)
    if not keep_capture:
        shutil.rmtree(capture_directory)
    return not errors


def main() -> int:
    args = parse_args()
    if args.inside:
        run_ending(args)
        return 0
    jobs = [(name, variant) for variant in args.variants for name in select_endings(args)]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(args.jobs) as pool:
        root = Path(args.out or scratch).resolve()
        pass_count = sum(pool.map(lambda job: run_ending_in_sandbox(args, root, *job), jobs))
    print(f"{'captured' if args.mode == 'xa' else 'matched'} {pass_count}/{len(jobs)}")
    return int(pass_count < len(jobs))


if __name__ == "__main__":
    sys.exit(main())
