"""Storage: the size of a compressed archive, and the time that compression costs."""

import json
import os
import shutil
import time
from pathlib import Path

import archive_jobs
from inputs import Dataset
from make_edge_cases import COMMON_WORD
from peers import PeerJobs
from sandbox import Sandbox, SuiteContext, get_file_sizes, remove_path
from table import MB, Table
from timing import OutputCheck, time_interleaved

DAY_SECONDS = 86_400
MAX_SLOWDOWN = 1.5
RECENT_MTIME = int(time.time()) - DAY_SECONDS
OLD_MTIME = RECENT_MTIME - 60 * DAY_SECONDS


def copy_backdated(sandbox: Sandbox, corpus: Dataset, mtime: int) -> None:
    """Copy the transcripts in, and set their `mtime`. A hard link would change the dataset's too."""
    shutil.copytree(corpus.path / "projects", sandbox.projects_dir, dirs_exist_ok=True)
    for path in filter(Path.is_file, sandbox.projects_dir.rglob("*")):
        os.utime(path, (mtime, mtime))


def format_time(seconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def get_archive_size(sandbox: Sandbox) -> int:
    """Return the bytes in the state directory, without the index."""
    return sum(n for name, n in get_file_sizes(sandbox.state_dir).items() if "/index.db" not in name)


def delete_source(sandbox: Sandbox) -> None:
    """Delete the source transcripts, without running the ingest that would compress their copies."""
    remove_path(sandbox.projects_dir)
    sandbox.projects_dir.mkdir()


def measure_reads(table: Table, plain: Sandbox, compressed: Sandbox, word: str) -> None:
    """Time the same commands on the `plain` and `compressed` archives. Their output must be equal."""
    for sandbox in (plain, compressed):
        delete_source(sandbox)
        sandbox.run_command("query")
    hit = plain.query_index("search", word, "--kind", "tool_output")[0]
    conversation = hit["conversation_id"]
    jobs = {
        "`search`": ["search", word],
        "`search` in tool output": ["search", word, "--kind", "tool_output"],
        "`info`": ["info", conversation],
        "`show --at`": ["show", conversation, "--at", str(hit["ts"])],
    }
    for name, args in jobs.items():
        expected = plain.run_command(*args).replace(str(plain.root), str(compressed.root))
        # The time of a hit in spilled output is its file's mtime.
        expected = expected.replace(format_time(RECENT_MTIME), format_time(OLD_MTIME))
        is_same_output: OutputCheck = expected.__eq__
        plain_result, compressed_result = time_interleaved(
            plain.make_job(args, bool), compressed.make_job(args, is_same_output)
        )
        plain_result.name = "plain"
        table.add_comparison(
            f"{name}, compressed", compressed_result, plain_result, round(1 / MAX_SLOWDOWN, 2)
        )


def measure_real_corpus(context: SuiteContext) -> None:
    corpus = context.inputs.get_recall_corpus()
    with (
        context.report.open_section("Storage, real transcripts") as table,
        context.open_sandbox() as plain,
        context.open_sandbox() as compressed,
    ):
        for sandbox, mtime in ((plain, RECENT_MTIME), (compressed, OLD_MTIME)):
            copy_backdated(sandbox, corpus, mtime)
            sandbox.run_command("ingest")
        source = sum(get_file_sizes(compressed.claude_dir).values())
        measure_reads(table, plain, compressed, "error")
        compressed.run_command("ingest")
        table.add_size("archive: a sixth of the source", get_archive_size(compressed), source / 6)
        table.add_equality_check(
            "damaged files", json.loads(compressed.run_command("check", "--json"))["faults"], []
        )


def measure_generated_corpus(context: SuiteContext, megabytes: int) -> None:
    corpus = context.inputs.get_corpus(megabytes)
    with (
        context.report.open_section(f"Storage, {megabytes:,} MB of old files") as table,
        context.open_sandbox() as plain,
        context.open_sandbox() as compressed,
    ):
        copy_backdated(compressed, corpus, OLD_MTIME)
        peers = (
            []
            if context.quick
            else [PeerJobs(context.peers_directory, compressed).make_index_job("cc-search", 1, True, 3)]
        )
        cold, *others = time_interleaved(archive_jobs.make_ingest_job(compressed, corpus, True, 3), *peers)
        for peer in others:
            table.add_comparison("cold `ingest`", cold, peer, 2)
        table.add_peak_memory("cold `ingest`", cold, 150 * MB)
        uncompressed = [
            name for name in get_file_sizes(compressed.state_dir / "mirror") if not name.endswith(".zst")
        ]
        table.add_equality_check("plain copies", len(uncompressed), 0)
        copy_backdated(plain, corpus, RECENT_MTIME)
        plain.run_command("ingest")
        measure_reads(table, plain, compressed, COMMON_WORD)


def run_suite(context: SuiteContext) -> None:
    measure_real_corpus(context)
    measure_generated_corpus(context, 300)
