"""Jobs that involve other machines: `sync` with a directory, and a CI job's supervisor and artifact."""

import itertools
import json
from collections.abc import Iterator

from make_edge_cases import make_transcript_path, make_turn_lines
from sandbox import PromptAppender, Sandbox, remove_path
from timing import Job, OutputCheck

from .sync import write_job_transcript

RUN_COUNT = 5
CONVERSATION = "5f0c7a52-0000-4000-8000-000000000001"


def make_count_check(direction: str, has_objects: bool = True) -> OutputCheck:
    """Return a check of whether a sync has objects in `direction`, which is "pushed" or "pulled"."""
    return lambda stdout: bool(json.loads(stdout)[direction]["object_count"]) == has_objects


def iter_sync_jobs(sandbox: Sandbox, laptop: Sandbox) -> Iterator[tuple[str, Job]]:
    """Yield a label and a job for each form of `sync`. `laptop` is empty, and pulls what `sandbox` pushes."""
    store, cwd = sandbox.root / "store", str(sandbox.root)
    appender = PromptAppender(make_transcript_path(sandbox.claude_dir, cwd, CONVERSATION))
    appender.path.write_text(make_turn_lines(CONVERSATION, "Start", cwd))
    args, has_pushed = ["sync", str(store), "--json"], make_count_check("pushed")
    yield "`sync`, the first push", sandbox.make_job([*args, "--host", "desk"], has_pushed, runs=1)
    yield "`sync`, nothing new", sandbox.make_job(args, make_count_check("pushed", False), runs=RUN_COUNT)
    after_turn = {"prepare": appender.append_prompt, "runs": RUN_COUNT}
    yield "`sync`, one turn", sandbox.make_job(args, has_pushed, **after_turn)
    pull = [*args, "--host", "laptop", "--identity", str(sandbox.state_dir / "sync/identity.key")]
    yield "`sync`, the first pull", laptop.make_job(pull, make_count_check("pulled"), runs=1)
    remove_path(laptop.state_dir)

    def has_tables(_: str) -> bool:
        return any(store.glob("tables/*/usage/*.parquet"))

    yield "`sync --tables`, the first", sandbox.make_job([*args, "--tables"], has_tables, runs=1)
    after_turn["runs"] = 1
    yield "`sync --tables`, one turn", sandbox.make_job([*args, "--tables"], has_pushed, **after_turn)


def iter_ci_jobs(sandbox: Sandbox) -> Iterator[tuple[str, Job]]:
    """Yield a label and a job for supervising a command, and for importing an artifact."""
    run = ["run", "--no-tmux", "--", "echo", "supervised"]
    yield "`run --no-tmux`", sandbox.make_job(run, lambda stdout: "supervised" in stdout, runs=RUN_COUNT)
    artifact, numbers = sandbox.root / "artifact", itertools.count(1)

    def replace_artifact() -> None:
        remove_path(artifact)
        write_job_transcript(artifact, next(numbers))

    args = ["ingest", "--from", f"ci={artifact}", "--once"]
    job = sandbox.make_job(
        args, lambda stdout: "1 indexed" in stdout, prepare=replace_artifact, runs=RUN_COUNT
    )
    yield "`ingest --once`, one job", job
