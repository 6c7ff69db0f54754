"""Times whole processes, alternating between them, and validates their output."""

import os
import signal
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

TIMEOUT_SECONDS = 1800  # a process still running by then is considered hung
SLOW_RUN_SECONDS = 1.0  # above this, the 1 ms that GNU time adds is negligible
DEFAULT_RUN_COUNT = 31

Argv = Sequence[str | Path]
OutputCheck = Callable[[str], object]  # takes stdout; truthy if it is correct


class BenchmarkError(Exception):
    """A command failed, timed out or printed incorrect output."""


# The exceptions that fail a job: a check raises these for a missing file or malformed output.
BENCHMARK_ERRORS = (BenchmarkError, OSError, ValueError, LookupError, TypeError)


@dataclass(frozen=True)
class Job:
    """A command to time `runs` times, with a check of its output."""

    name: str
    argv: Argv
    env: Mapping[str, str]
    check: OutputCheck
    prepare: Callable[[], object] = lambda: None  # before each run, untimed
    runs: int = DEFAULT_RUN_COUNT
    stdin: Path = Path(os.devnull)


@dataclass
class Result:
    """The measurements of one job, or its error."""

    name: str
    samples: list[float] = field(default_factory=list)
    peak_memory: int = 0  # resident bytes; 0 when not measured
    error: str = ""

    @property
    def median_seconds(self) -> float:
        return statistics.median(self.samples)


def raise_timeout(*_: object) -> NoReturn:
    """The handler of SIGALRM."""
    raise BenchmarkError(f"timed out after {TIMEOUT_SECONDS} s")


def time_command(argv: Argv, env: Mapping[str, str], stdin: Path = Path(os.devnull)) -> tuple[float, str]:
    """Run `argv`, and return the seconds from spawn to exit, and its stdout. Raises if it fails."""
    arguments = [str(word) for word in argv]
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        actions = [
            (os.POSIX_SPAWN_OPEN, 0, str(stdin), os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, stdout.fileno(), 1),
            (os.POSIX_SPAWN_DUP2, stderr.fileno(), 2),
        ]
        signal.signal(signal.SIGALRM, raise_timeout)
        start = time.perf_counter()
        pid = os.posix_spawnp(arguments[0], arguments, env, file_actions=actions, setsid=True)
        try:
            signal.alarm(TIMEOUT_SECONDS)
            status = os.waitpid(pid, 0)[1]
            seconds = time.perf_counter() - start
        except BaseException:
            os.killpg(pid, signal.SIGKILL)
            raise
        finally:
            signal.alarm(0)
        stdout.seek(0)
        stderr.seek(0)
        if status:
            message = stderr.read()[-300:].decode(errors="replace")
            raise BenchmarkError(f"exit {os.waitstatus_to_exitcode(status)}: {message}")
        return seconds, stdout.read().decode(errors="replace")


def add_sample(job: Job, result: Result) -> None:
    """Run `job` once, check its output, and add the measurement to `result`.

    The first run measures memory, and its time is discarded unless the job is slow or runs only once. Memory
    is read through GNU time, because a direct child would inherit this process's resident size as a floor on
    ru_maxrss.
    """
    job.prepare()
    if result.peak_memory:
        seconds, stdout = time_command(job.argv, job.env, job.stdin)
        result.samples.append(seconds)
    else:
        with tempfile.NamedTemporaryFile() as usage:
            argv = ["/usr/bin/time", "-f", "%M", "-o", usage.name, *job.argv]
            seconds, stdout = time_command(argv, job.env, job.stdin)
            result.peak_memory = int(usage.read()) * 1024
        if seconds >= SLOW_RUN_SECONDS or job.runs == 1:
            result.samples.append(seconds)
    if not job.check(stdout):
        raise BenchmarkError(f"unexpected output: {stdout[:200]!r}")


def time_interleaved(*jobs: Job, before_round: Callable[[], object] = lambda: None) -> list[Result]:
    """Time `jobs` in round-robin order, so that drift affects them equally. Return a result per job."""
    results = [Result(job.name) for job in jobs]
    while pending := [
        (job, result)
        for job, result in zip(jobs, results, strict=True)
        if not result.error and len(result.samples) < job.runs
    ]:
        before_round()
        for job, result in pending:
            try:
                add_sample(job, result)
            except BENCHMARK_ERRORS as error:
                result.error = f"{type(error).__name__}: {error}"
    return results


def time_job(job: Job) -> Result:
    return time_interleaved(job)[0]
