"""Jobs that deal with what a session left behind: a leaked secret, and changed files."""

import random
import string
from collections.abc import Iterator

from make_edge_cases import make_transcript_path, make_turn_lines
from make_log import make_uuid
from sandbox import Sandbox, append_text
from timing import Job

from . import snapshots

RUN_COUNT = 7
REPOSITORY_FILE_COUNT = 500


def iter_secret_jobs(sandbox: Sandbox) -> Iterator[tuple[str, Job]]:
    """Plant a token in a new conversation, and yield a label and a job for each form of `secrets`."""
    generator, cwd = random.Random(1), str(sandbox.root)
    conversation = make_uuid(generator)
    token = "ghp_" + "".join(generator.choices(string.ascii_letters + string.digits, k=36))
    transcript = make_transcript_path(sandbox.claude_dir, cwd, conversation)
    transcript.write_text(make_turn_lines(conversation, f"Use the token {token}", cwd))
    sandbox.run_command("ingest")
    secret_id = sandbox.query_index("secrets", f"id={conversation}")[0]["id"]
    yield "`secrets`", sandbox.make_job(["secrets", "--json"], lambda stdout: secret_id in stdout, runs=3)
    where = ["secrets", "--where", secret_id, "--json"]
    yield "`secrets --where`", sandbox.make_job(where, lambda stdout: conversation in stdout, runs=3)

    def is_removed(_: str) -> bool:
        return token not in sandbox.run_command("show", conversation, "--raw")

    remove = ["secrets", "--remove", secret_id, "--yes"]
    yield "`secrets --remove`", sandbox.make_job(remove, is_removed, runs=1)


def iter_undo_jobs(sandbox: Sandbox) -> Iterator[tuple[str, Job]]:
    """Record a turn that changes files, and yield a label and a job for each form of `undo`."""
    paths = snapshots.create_repository(sandbox, REPOSITORY_FILE_COUNT)[-snapshots.CHANGED_COUNT :]
    snapshots.run_hook(sandbox, "UserPromptSubmit")
    for path in paths:
        append_text(path, "changed = 1\n")
    for event in ("Stop", "SessionEnd"):
        snapshots.run_hook(sandbox, event)
    sandbox.run_command("ingest")
    args = ["undo", snapshots.CONVERSATION]
    plan = sandbox.make_job([*args, "--dry-run"], lambda stdout: paths[0].name in stdout, runs=RUN_COUNT)
    yield "`undo --dry-run`", plan

    def is_undone(_: str) -> bool:
        return not any("changed" in path.read_text() for path in paths)

    yield f"`undo`, {len(paths)} files", sandbox.make_job([*args, "--yes"], is_undone, runs=1)
