"""`mirror`: speed compared with rsync, peak memory, and the disk cost of old versions."""

import filecmp
import os
from pathlib import Path

import archive_jobs
from make_edge_cases import make_user_entry
from make_log import to_json_lines
from peers import PeerJobs
from sandbox import Sandbox, SuiteContext, append_text, get_file_sizes
from table import MB
from timing import time_interleaved


def touch_transcripts(sandbox: Sandbox) -> None:
    """Set each file's mtime to now, since old files are compressed. The storage suite measures that."""
    for name in get_file_sizes(sandbox.claude_dir):
        os.utime(sandbox.copy_for_writing(Path(name.lstrip("/"))))


def measure_mirror(context: SuiteContext, megabytes: int, runs: int) -> None:
    """Report on a cold and an unchanged `mirror` of `megabytes` of transcripts."""
    corpus = context.inputs.get_corpus(megabytes)
    with (
        context.report.open_section(f"Mirror, {megabytes:,} MB") as table,
        context.open_sandbox(corpus) as sandbox,
    ):
        touch_transcripts(sandbox)
        peers = PeerJobs(context.peers_directory, sandbox)
        cold, rsync = time_interleaved(
            archive_jobs.make_mirror_job(sandbox, True, runs), peers.make_rsync_job(True, runs)
        )
        table.add_comparison("cold `mirror`", cold, rsync, 2)
        table.add_peak_memory("cold `mirror`", cold)
        unchanged, rsync = time_interleaved(
            archive_jobs.make_mirror_job(sandbox, False, 15), peers.make_rsync_job(False, 15)
        )
        table.add_comparison("unchanged `mirror`", unchanged, rsync, 5)
        names = [name.lstrip("/") for name in get_file_sizes(sandbox.claude_dir)]
        same = filecmp.cmpfiles(sandbox.claude_dir, sandbox.state_dir / "mirror", names, shallow=False)
        table.add_equality_check("files with the same bytes", len(same[0]), len(names))


def run_suite(context: SuiteContext) -> None:
    measure_mirror(context, 300, runs=5)
    huge, rewritten = context.inputs.get_single_transcript(2_000), context.inputs.get_single_transcript(20)
    with context.report.open_section("Mirror, one transcript") as table:
        with context.open_sandbox(huge) as sandbox:
            touch_transcripts(sandbox)
            peers = PeerJobs(context.peers_directory, sandbox)
            cold, rsync = time_interleaved(
                archive_jobs.make_mirror_job(sandbox, True, 1), peers.make_rsync_job(True, 1)
            )
            table.add_comparison("cold `mirror`, 2 GB", cold, rsync)
            table.add_peak_memory("cold `mirror`, 2 GB", cold)
        with context.open_sandbox(rewritten) as sandbox:
            path = sandbox.copy_for_writing(rewritten.largest_transcript)
            original_size = path.stat().st_size
            archive_sizes = []
            for draft in range(101):
                os.truncate(path, original_size)
                append_text(path, to_json_lines([make_user_entry(path.stem, f"Draft {draft:03}")]))
                sandbox.run_command("mirror")
                archive_sizes.append(sum(get_file_sizes(sandbox.state_dir).values()))
            job = "growth from 100 rewrites of the last line, 20 MB"
            table.add_size(job, archive_sizes[-1] - archive_sizes[0], 2 * MB)
            mirrored = sandbox.state_dir / "mirror" / rewritten.largest_transcript
            same = filecmp.cmp(path, mirrored, shallow=False)
            table.add_equality_check("the last rewrite is mirrored", same, True)
