"""Print results as Markdown tables."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from timing import BENCHMARK_ERRORS, Result

MB = 1_000_000
HEADER = ("Job", "Ours", "Peer", "Ratio", "Target", "Met")
MET, MISSED, FAILED = "yes", "**no**", "**FAILED**"


def format_duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if abs(seconds) >= 1 else f"{seconds * 1000:.1f} ms"


def format_size(byte_count: float) -> str:
    return f"{byte_count / MB:.{0 if byte_count >= 10 * MB else 1}f} MB"


def format_result(result: Result) -> str:
    """Format the median time and peak memory of `result`, or its error."""
    if result.error:
        return result.error
    return format_duration(result.median_seconds) + (
        f", {format_size(result.peak_memory)}" if result.peak_memory else ""
    )


def format_outcome(is_met: bool) -> str:
    """Return the cell for a target that was met or missed."""
    return MET if is_met else MISSED


class Table:
    """The rows of one section. A slow result is a missed target; incorrect output is a failure."""

    def __init__(self) -> None:
        self.rows: list[tuple[str, ...]] = []

    def add_row(
        self, job: str, ours: str, peer: str = "", ratio: str = "", target: str = "", outcome: str = ""
    ) -> None:
        cells = (job, ours, peer, ratio, target, outcome)
        self.rows.append(tuple(" ".join(c.split()).replace("|", r"\|") for c in cells))
        if sys.stderr.isatty():
            print(" ", job, file=sys.stderr)

    def add_comparison(self, job: str, ours: Result, peer: Result, target_speedup: float = 0) -> None:
        """Add a row that compares `ours` with `peer`. A `target_speedup` of 0 sets no target."""
        ratio, outcome = "", FAILED
        if not (ours.error or peer.error):
            speedup = peer.median_seconds / ours.median_seconds
            ratio = f"{speedup:.{2 if speedup < 10 else 0}f}x"
            outcome = format_outcome(speedup >= target_speedup) if target_speedup else ""
        target = f"{target_speedup:g}x" if target_speedup else ""
        peer_cell = f"{peer.name}: {format_result(peer)}"
        self.add_row(job, format_result(ours), peer_cell, ratio, target, outcome)

    def add_time(self, job: str, ours: Result, limit_seconds: float = 0) -> None:
        """Add a row for the time of `ours`. A `limit_seconds` of 0 sets no target."""
        outcome = FAILED
        if not ours.error:
            outcome = format_outcome(ours.median_seconds < limit_seconds) if limit_seconds else ""
        target = f"< {limit_seconds * 1000:g} ms" if limit_seconds else ""
        self.add_row(job, format_result(ours), target=target, outcome=outcome)

    def add_size(self, job: str, used_bytes: float, limit_bytes: float) -> None:
        self.add_row(
            job,
            format_size(used_bytes),
            target=f"< {format_size(limit_bytes)}",
            outcome=format_outcome(used_bytes < limit_bytes),
        )

    def add_peak_memory(self, job: str, ours: Result, limit_bytes: int = 150 * MB) -> None:
        if not ours.error:  # the job's time row already reports the error
            self.add_size(f"{job}: peak memory", ours.peak_memory, limit_bytes)

    def add_equality_check(self, job: str, actual: object, expected: object) -> None:
        """Add a row that fails unless `actual` equals `expected`."""
        outcome = MET if actual == expected else FAILED
        self.add_row(job, str(actual), target=str(expected), outcome=outcome)

    def to_markdown(self) -> str:
        """Render the rows, without the columns that are empty."""
        used_columns = [i for i in range(len(HEADER)) if any(row[i] for row in self.rows)]
        rows = [HEADER, ("---",) * len(HEADER), *self.rows]
        return "\n".join(f"| {' | '.join(row[i] for i in used_columns)} |" for row in rows)


class Report:
    """Prints tables, and counts their rows by outcome."""

    def __init__(self) -> None:
        self.outcomes: Counter[str] = Counter()

    @contextmanager
    def open_section(self, title: str) -> Iterator[Table]:
        """Yield a table, and print it under `title` on exit. An error ends only this section."""
        table = Table()
        try:
            yield table
        except BENCHMARK_ERRORS as error:
            table.add_row("stopped", f"{type(error).__name__}: {error}", outcome=FAILED)
        self.outcomes.update(row[-1] for row in table.rows)
        print(f"### {title}\n\n{table.to_markdown()}\n", flush=True)
