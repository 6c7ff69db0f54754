"""Generated inputs, cached by seed and read-only afterwards."""

import json
import re
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import make_edge_cases
import make_log
from make_log import Json
from table import MB

ENDED_SESSION_COUNT = 1_000


@dataclass(frozen=True)
class Dataset:
    """A generated directory, and the results expected from it."""

    path: Path

    @cached_property
    def expected(self) -> Json:
        """The expected counts and ids, from truth.json."""
        return dict(json.loads((self.path / "truth.json").read_text()))

    @cached_property
    def planted_words(self) -> list[Json]:
        """The unique words planted in the transcripts, each with its `kind` and `session`."""
        return list(json.loads((self.path / "needles.json").read_text()))

    @cached_property
    def rare_word(self) -> Json:
        """The first entry of `planted_words` that is in a prompt, which every peer indexes."""
        return next(needle for needle in self.planted_words if needle["kind"] == "prompt")

    @cached_property
    def largest_transcript(self) -> Path:
        """The largest main transcript, relative to the directory."""
        transcripts = self.path.glob("projects/*/*.jsonl")
        return max(transcripts, key=lambda p: p.stat().st_size).relative_to(self.path)

    @cached_property
    def first_prompt_word(self) -> str:
        """The longest word near the start of the largest transcript's first prompt."""
        with (self.path / self.largest_transcript).open() as file:
            entry = next(e for e in map(json.loads, file) if e["type"] == "user")
        content = entry["message"]["content"]
        text = content if isinstance(content, str) else content[0]["text"]
        return str(max(re.findall("[A-Za-z]+", text[:80]), key=len))


@dataclass(frozen=True)
class DatasetCache:
    """Generates each dataset on first use, in a subdirectory of `cache`."""

    cache: Path
    shared: Path
    seed: int
    real_corpus: Path | None = None

    def get_or_generate(self, name: str, write: Callable[[Path], object]) -> Dataset:
        """Return the dataset `name`. If it is not cached, `write` is called with a directory to fill."""
        path = self.cache / name
        if not path.exists():
            print(f"generating {name}", file=sys.stderr)
            partial = self.cache / f"{name}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            write(partial)
            partial.rename(path)
        return Dataset(path)

    def get_event_log(self, session_count: int) -> Dataset:
        return self.get_or_generate(
            f"log-{session_count}",
            lambda output_directory: make_log.write_log(output_directory, session_count, self.seed),
        )

    def has_corpus(self, megabytes: int) -> bool:
        return (self.cache / f"corpus-{megabytes}").exists()

    def get_corpus(self, megabytes: int) -> Dataset:
        """Return generated Claude Code transcripts that total `megabytes`."""

        def write_dataset(output_directory: Path) -> None:
            script = self.shared / "make_transcripts.py"
            argv = [sys.executable, script, output_directory, megabytes, self.seed]
            subprocess.run([str(word) for word in argv], check=True, stdout=sys.stderr)

        return self.get_or_generate(f"corpus-{megabytes}", write_dataset)

    def get_real_corpus(self) -> Dataset:
        """Return every public transcript in one directory, plus one with a planted word."""

        def write_dataset(output_directory: Path) -> None:
            for projects in sorted(self.shared.glob("real/*/projects")):
                for source in filter(Path.is_file, projects.rglob("*")):
                    target = output_directory / source.relative_to(projects.parent)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(source, target)
            make_edge_cases.write_tiny_transcripts(output_directory, 1, self.seed)
            (output_directory / "truth.json").write_text("{}")

        return self.get_or_generate("real", write_dataset)

    def get_recall_corpus(self) -> Dataset:
        """Return the real conversations that search accuracy is scored on, plus one with a planted word."""

        def write_dataset(output_directory: Path) -> None:
            with tarfile.open(self.shared / "recall/corpus.tar.xz") as corpus:
                corpus.extractall(output_directory)
            make_edge_cases.write_tiny_transcripts(output_directory, 1, self.seed)

        return self.get_or_generate("recall", write_dataset)

    def copy_real_corpus(self, agent: str) -> Dataset:
        """Return a copy of the directory of `agent` in `real_corpus`, whose mtimes may be changed.

        Claude Code's gets one more transcript, with a planted word.
        """

        def write_dataset(output_directory: Path) -> None:
            assert self.real_corpus is not None
            shutil.copytree(self.real_corpus / agent, output_directory, dirs_exist_ok=True)
            if agent == "claude":
                make_edge_cases.write_tiny_transcripts(output_directory, 1, self.seed)
                (output_directory / "truth.json").write_text("{}")

        return self.get_or_generate(f"real-{agent}", write_dataset)

    def get_tiny_transcripts(self, count: int = 50_000) -> Dataset:
        return self.get_or_generate(
            f"tiny-{count}",
            lambda output_directory: make_edge_cases.write_tiny_transcripts(
                output_directory, count, self.seed
            ),
        )

    def get_single_transcript(self, megabytes: int) -> Dataset:
        corpus, size = self.get_corpus(300).path, megabytes * MB
        return self.get_or_generate(
            f"single-{megabytes}",
            lambda output_directory: make_edge_cases.write_single_transcript(
                output_directory, corpus, size, self.seed
            ),
        )

    def get_ended_sessions(self) -> Dataset:
        """Return sessions whose processes have exited, but that have no `gone` event yet."""
        corpus = self.get_corpus(300).path
        return self.get_or_generate(
            "ended",
            lambda output_directory: make_edge_cases.write_ended_sessions(
                output_directory, corpus, ENDED_SESSION_COUNT, self.seed
            ),
        )
