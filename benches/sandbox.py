"""A scratch home directory per benchmark, so that no program reads the user's own."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inputs import Dataset, DatasetCache
from make_edge_cases import make_user_entry
from make_log import Json, to_json_lines
from table import Report
from timing import Job, OutputCheck, time_command


def parse_json_lines(text: str) -> list[Json]:
    return [json.loads(line) for line in text.split("\n") if line.strip()]


def get_file_sizes(root: Path) -> dict[str, int]:
    """Return the size of each file under `root`, by relative path."""
    paths = (f"{directory}/{name}" for directory, _, names in os.walk(root) for name in names)
    return {path.removeprefix(str(root)): os.stat(path).st_size for path in paths}


def remove_path(path: Path) -> None:
    """Delete the file or directory `path`, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def remove_and_sync(path: Path) -> None:
    """Delete `path` and flush pending writes, to prepare a cold run."""
    remove_path(path)
    os.sync()


def append_text(path: Path, text: str) -> None:
    with path.open("a") as file:
        file.write(text)


def link_tree(source: Path, target: Path) -> None:
    """Hard-link the files of `source` into `target`, and read them into the page cache."""

    def link_and_read(source_file: str, target_file: str) -> None:
        os.link(source_file, target_file)
        with open(target_file, "rb", buffering=0) as file:
            while file.read(1 << 20):
                pass

    shutil.copytree(source, target, copy_function=link_and_read, dirs_exist_ok=True)


class Sandbox:
    """A scratch home directory at `root`, and the environment that points programs at it."""

    def __init__(self, root: Path, binary: Path) -> None:
        self.root, self.binary = root, binary
        self.claude_dir, self.state_dir = root / ".claude", root / ".xa"
        self.codex_dir = root / ".codex"
        self.projects_dir, self.event_log = self.claude_dir / "projects", self.state_dir / "events.jsonl"
        for directory in (self.projects_dir, self.state_dir, root / "tmux", root / "bin"):
            directory.mkdir(parents=True)
        # `run` and `resume` must never reach the real Claude Code.
        (root / "bin/claude").write_text("#!/bin/sh\nexec sleep 600\n")
        (root / "bin/claude").chmod(0o755)
        self.env = {
            "PATH": f"{root / 'bin'}:{os.environ['PATH']}",
            "LANG": "C.UTF-8",
            "HOME": str(root),
            "CLAUDE_CONFIG_DIR": str(self.claude_dir),
            "XA_CLAUDE_HOME": str(self.claude_dir),
            "CODEX_HOME": str(self.codex_dir),
            "XA_STATE_DIR": str(self.state_dir),
            "TMUX_TMPDIR": str(root / "tmux"),
        }

    def add_transcripts(self, corpus: Dataset) -> None:
        """Hard-link the transcripts of `corpus` in. Call `copy_for_writing` before modifying one."""
        link_tree(corpus.path / "projects", self.projects_dir)
        if (corpus.path / "history.jsonl").exists():
            shutil.copy2(corpus.path / "history.jsonl", self.claude_dir)

    def copy_for_writing(self, transcript: Path) -> Path:
        """Replace the hard link `transcript` with a private copy, and return its absolute path."""
        path = self.claude_dir / transcript
        Path(shutil.copy2(path, self.root / "copy")).replace(path)
        return path

    def reset_state(self, log: Dataset | None = None) -> None:
        """Empty the state directory for a cold run, then copy in the event log of `log` if given."""
        remove_path(self.state_dir)
        self.state_dir.mkdir()
        if log:
            shutil.copyfile(log.path / "events.jsonl", self.event_log)
        os.sync()

    def make_job(self, args: list[str], check: OutputCheck, **options: Any) -> Job:
        """Return a job that runs xa-archive with `args`. `options` are further fields of Job."""
        return Job("ours", [self.binary, *args], self.env, check, **options)

    def run_command(self, *args: str) -> str:
        """Run xa-archive with `args`, untimed, and return its stdout."""
        return time_command([self.binary, *args], self.env)[1]

    def query_index(self, *args: str) -> list[Json]:
        """Return the JSON rows of subcommand `args`. Does not refresh, which would do the timed job's work."""
        return parse_json_lines(self.run_command(*args, "--json", "--no-refresh"))

    def find_most_written_file(self) -> str:
        """Return the path that sessions wrote most often."""
        writes = "SELECT path FROM file_events WHERE kind = 'write' GROUP BY path"
        ordered = f"{writes} ORDER BY count(*) DESC, path LIMIT 1"
        return str(self.query_index("sql", ordered)[0]["path"])

    def count_rows(self, from_clause: str) -> int:
        return int(self.query_index("sql", f"SELECT count(*) AS n FROM {from_clause}")[0]["n"])

    def run_tmux(self, *args: str) -> None:
        socket = self.root / f"tmux/tmux-{os.getuid()}/default"
        socket.parent.mkdir(mode=0o700, exist_ok=True)
        argv = ["tmux", "-S", str(socket), *args]
        subprocess.run(argv, env=self.env, capture_output=True, check=False)


@dataclass
class PromptAppender:
    """Appends one prompt at a time to the transcript at `path`, each with a unique word."""

    path: Path
    count: int = 0

    @property
    def last_word(self) -> str:
        """The unique word of the last prompt."""
        return f"zqtyped{self.count}x"

    def append_prompt(self) -> None:
        self.count += 1
        append_text(self.path, to_json_lines([make_user_entry(self.path.stem, f"Now try {self.last_word}")]))


@dataclass(frozen=True)
class SuiteContext:
    """The paths, inputs and options that every suite receives."""

    binary: Path
    library: Path | None
    peers_directory: Path
    scratch_directory: Path
    inputs: DatasetCache
    report: Report
    quick: bool  # leave out the slow indexers

    @contextmanager
    def open_sandbox(self, corpus: Dataset | None = None) -> Iterator[Sandbox]:
        """Yield a new sandbox with the transcripts of `corpus`, and delete it on exit."""
        root = self.scratch_directory / os.urandom(3).hex()
        sandbox = Sandbox(root, self.binary)
        try:
            if corpus:
                sandbox.add_transcripts(corpus)
            yield sandbox
        finally:
            sandbox.run_tmux("kill-server")
            shutil.rmtree(root, ignore_errors=True)
