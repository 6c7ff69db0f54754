"""Classifying endings: many ended sessions compared with Python xa, and one large postmortem."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import archive_jobs
from inputs import ENDED_SESSION_COUNT, Dataset
from peers import PeerJobs
from sandbox import Sandbox, SuiteContext, link_tree, parse_json_lines
from timing import OutputCheck, time_interleaved, time_job


def make_all_ended_check(sandbox: Sandbox) -> OutputCheck:
    """Return a check that the log has a `gone` event per session, over 90% of them with a last tool."""

    def check(_: str) -> bool:
        gone = [e for e in parse_json_lines(sandbox.event_log.read_text()) if e["event"] == "gone"]
        with_forensics = sum(bool(e.get("forensics", {}).get("last_tool_name")) for e in gone)
        return len(gone) == ENDED_SESSION_COUNT and with_forensics > 0.9 * ENDED_SESSION_COUNT

    return check


def is_snapshot_file(path: Path) -> bool:
    """Return whether to snapshot `path`. A copied lock or manifest would look like a restored backup."""
    return path.is_file() and path.name not in ("manifest.jsonl", "ingest.lock")


def snapshot_state(sandbox: Sandbox, ended: Dataset) -> Callable[[], None]:
    """Save the index, and return a function that restores it and the event log of `ended`."""
    saved = sandbox.root / "saved"
    shutil.rmtree(saved, ignore_errors=True)
    saved.mkdir()
    for path in filter(is_snapshot_file, sandbox.state_dir.iterdir()):
        shutil.copy2(path, saved)

    def restore_snapshot() -> None:
        for path in filter(is_snapshot_file, sandbox.state_dir.iterdir()):
            path.unlink()
        for path in saved.iterdir():
            shutil.copy2(path, sandbox.state_dir)
        shutil.copyfile(ended.path / "events.jsonl", sandbox.event_log)
        os.sync()

    return restore_snapshot


def run_suite(context: SuiteContext) -> None:
    ended, corpus = context.inputs.get_ended_sessions(), context.inputs.get_corpus(300)
    with context.report.open_section("Verdicts") as table:
        with (
            context.open_sandbox(ended) as peer_sandbox,
            context.open_sandbox() as unindexed,
            context.open_sandbox(ended) as indexed,
        ):
            unindexed.run_command("ingest")  # only records this machine as the archive's owner
            unindexed.add_transcripts(ended)
            for sandbox in (peer_sandbox, unindexed, indexed):
                link_tree(ended.path / "panes", sandbox.state_dir / "panes")
            indexed.run_command("ingest")
            xa, first, second = time_interleaved(
                PeerJobs(context.peers_directory, peer_sandbox).make_xa_list_job(
                    make_all_ended_check(peer_sandbox), prepare=snapshot_state(peer_sandbox, ended), runs=3
                ),
                *(
                    b.make_job(
                        ["reconcile"], make_all_ended_check(b), prepare=snapshot_state(b, ended), runs=3
                    )
                    for b in (unindexed, indexed)
                ),
            )
            job = f"`reconcile` {ENDED_SESSION_COUNT:,} ended sessions"
            table.add_comparison(f"{job}, nothing indexed yet", first, xa)
            table.add_comparison(f"{job}, transcripts indexed", second, xa)
        with context.open_sandbox(corpus) as sandbox:
            sandbox.run_command("ingest")
            largest = corpus.largest_transcript.stem
            info = time_job(sandbox.make_job(["info", largest], archive_jobs.make_id_check(largest)))
            table.add_time("`info`, largest conversation of 300 MB", info, 0.020)
