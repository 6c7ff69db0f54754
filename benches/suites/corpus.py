"""Ingest, search, export and mirror on a large set of real transcripts, each beside its peer."""

import os
import time
from pathlib import Path

import archive_jobs
from inputs import Dataset
from peers import PeerJobs
from sandbox import PromptAppender, Sandbox, SuiteContext, get_file_sizes, remove_path
from suites.search import make_ripgrep_job
from table import Table
from timing import Job, Result, time_interleaved, time_job

OLD_AGE_SECONDS = 90 * 86_400
COLD_RUN_COUNT = 3


def set_ages(directory: Path, age_seconds: float) -> None:
    """Make each file in `directory` about `age_seconds` old, in the same order. Old files are compressed."""
    paths = sorted(filter(Path.is_file, directory.rglob("*")), key=lambda path: path.stat().st_mtime)
    start = time.time() - age_seconds - len(paths)
    for index, path in enumerate(paths):
        os.utime(path, (start + index,) * 2)


def measure_cold_ingests(
    table: Table, peers: PeerJobs, corpus: Dataset, label: str, target_speedup: float
) -> Result:
    ours, claudex = time_interleaved(
        archive_jobs.make_ingest_job(peers.sandbox, corpus, True, COLD_RUN_COUNT),
        peers.make_index_job("claudex", 1, True, COLD_RUN_COUNT),
    )
    table.add_comparison(f"cold `ingest`, {label}", ours, claudex, target_speedup)
    table.add_peak_memory(f"cold `ingest`, {label}", ours)
    return ours


def measure_updates(table: Table, peers: PeerJobs, corpus: Dataset, label: str) -> None:
    """Add the rows for a regex, an unchanged mirror and an appended line. Needs both indexes."""
    sandbox, word, conversation = peers.sandbox, corpus.rare_word["word"], corpus.rare_word["session"]
    for pattern in (rf"{word}|error \d{{12}}z", rf"{word}|error\W{{30}}~!"):
        ours, ripgrep = time_interleaved(
            archive_jobs.make_search_job(sandbox, pattern, conversation, "--regex", runs=3),
            make_ripgrep_job(sandbox, ["-li", pattern], lambda stdout: conversation in stdout, 3),
        )
        table.add_comparison(f"`--regex {pattern}`, {label}", ours, ripgrep, 1)
    ours, rsync = time_interleaved(
        archive_jobs.make_mirror_job(sandbox, False, 15), peers.make_rsync_job(False, 15)
    )
    table.add_comparison(f"unchanged `mirror`, {label}", ours, rsync, 5)


def measure_appended_line(table: Table, peers: PeerJobs, transcript: Path, label: str) -> None:
    appender = PromptAppender(peers.sandbox.copy_for_writing(transcript))
    ours, claudex = time_interleaved(
        archive_jobs.make_appended_ingest_job(peers.sandbox, appender, runs=9),
        peers.make_index_job("claudex", 1, False, 9),
        before_round=appender.append_prompt,
    )
    table.add_comparison(f"`ingest`, one line appended to {label}", ours, claudex, 2)


def measure_export(table: Table, sandbox: Sandbox, cold_ingest: Result) -> None:
    output = sandbox.root / "export.md"
    export = time_job(
        sandbox.make_job(
            ["export", "--format", "markdown", "-o", str(output)], lambda _: output.stat().st_size, runs=1
        )
    )
    baseline = Result("our cold `ingest`", cold_ingest.samples, error=cold_ingest.error)
    table.add_comparison("the first Markdown `export`, masked", export, baseline, 1)
    remove_path(output)


def measure_claude(context: SuiteContext, corpus: Dataset) -> None:
    with context.report.open_section("Real corpus") as table, context.open_sandbox(corpus) as sandbox:
        peers = PeerJobs(context.peers_directory, sandbox)
        sizes = get_file_sizes(sandbox.claude_dir)
        set_ages(sandbox.projects_dir, OLD_AGE_SECONDS)
        measure_cold_ingests(table, peers, corpus, "old files", 1.3)
        measure_updates(table, peers, corpus, "old files")
        set_ages(sandbox.projects_dir, 0)
        cold_ingest = measure_cold_ingests(table, peers, corpus, "recent files", 2)
        index_bytes = sum(path.stat().st_size for path in sandbox.state_dir.glob("index.db*"))
        table.add_size("index: 15% of the source", index_bytes, sum(sizes.values()) * 0.15)
        measure_updates(table, peers, corpus, "recent files")
        measure_export(table, sandbox, cold_ingest)
        by_size = [Path(name.lstrip("/")) for name in sorted(sizes, key=sizes.__getitem__)]
        measure_appended_line(table, peers, by_size[len(by_size) // 2], "the median transcript")
        measure_appended_line(table, peers, by_size[-1], "the largest transcript")


def measure_codex(context: SuiteContext, corpus: Dataset) -> None:
    with context.report.open_section("Real corpus, Codex") as table, context.open_sandbox() as sandbox:
        sandbox.codex_dir.symlink_to(corpus.path)
        rollout_count = len(get_file_sizes(corpus.path))
        for label, age_seconds, target_speedup in (("old", OLD_AGE_SECONDS, 1.3), ("recent", 0, 2)):
            set_ages(corpus.path, age_seconds)
            job: Job = sandbox.make_job(
                ["ingest"],
                lambda stdout: f"{rollout_count} indexed" in stdout,
                prepare=sandbox.reset_state,
                runs=COLD_RUN_COUNT,
            )
            peer_job = PeerJobs(context.peers_directory, sandbox).make_index_job("claudex", 1, True, job.runs)
            ours, claudex = time_interleaved(job, peer_job)
            table.add_comparison(f"cold `ingest`, {label} files", ours, claudex, target_speedup)


def run_suite(context: SuiteContext) -> None:
    if context.inputs.real_corpus is None:
        print("The corpus suite needs --corpus, and was skipped.\n")
        return
    measure_claude(context, context.inputs.copy_real_corpus("claude"))
    measure_codex(context, context.inputs.copy_real_corpus("codex"))


def run_tiny_suite(context: SuiteContext) -> None:
    for count in (20_000, 50_000):
        corpus = context.inputs.get_tiny_transcripts(count)
        with (
            context.report.open_section(f"{count:,} tiny transcripts") as table,
            context.open_sandbox(corpus) as sandbox,
        ):
            measure_cold_ingests(table, PeerJobs(context.peers_directory, sandbox), corpus, "recent files", 1)
