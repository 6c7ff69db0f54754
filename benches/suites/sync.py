"""`sync` with an S3 server on loopback: a first push beside rclone, a turn, and a fleet of CI jobs."""

import itertools
import json
import math
import os
import random
import re
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import s3
from make_edge_cases import CWD, RARE_WORD, make_transcript_path, make_turn_lines
from make_log import make_uuid
from sandbox import PromptAppender, Sandbox, SuiteContext, link_tree, remove_path
from table import MB, Table, format_duration, format_outcome, format_size
from timing import Job, time_command, time_interleaved, time_job

# The claims and the keys are listed too, and a listing has up to this many objects on a page.
FIXED_REQUEST_COUNT = 4
PAGE_SIZE = 1_000


@dataclass(frozen=True)
class Sizes:
    """The inputs of the suite. Without `corpus_megabytes`, the first push is of the real corpus."""

    corpus_megabytes: int | None = None
    transcript_megabytes: int = 200
    host_counts: tuple[int, ...] = (100, 1_000, 10_000)
    push_run_count: int = 3


def make_store_url() -> str:
    return f"s3://{s3.BUCKET}/{os.urandom(4).hex()}"


@contextmanager
def open_client(context: SuiteContext) -> Iterator[Sandbox]:
    """Yield a sandbox whose environment names the server."""
    with context.open_sandbox() as sandbox:
        sandbox.env |= s3.build_client_env(s3.SERVER_PORT)
        yield sandbox


def count_sync(sandbox: Sandbox, relay: s3.CountingRelay, *args: str) -> dict[str, dict[str, int]]:
    """Run `sync` through `relay`, whose counts are reset first, and return its report."""
    relay.reset_counts()
    return dict(
        json.loads(time_command([sandbox.binary, "sync", "--json", *args], sandbox.env | relay.env)[1])
    )


def measure_first_push(context: SuiteContext, sizes: Sizes, relay: s3.CountingRelay) -> None:
    with context.report.open_section("Sync, the first push") as table, open_client(context) as sandbox:
        source = sandbox.root / "source"
        if sizes.corpus_megabytes or not context.inputs.real_corpus:
            corpus = context.inputs.get_corpus(sizes.corpus_megabytes or 300)
            link_tree(corpus.path / "projects", source / "claude/projects")
        else:
            for agent in ("claude", "codex"):
                link_tree(context.inputs.copy_real_corpus(agent).path, source / agent)
        sandbox.env |= {name: str(source / "claude") for name in ("CLAUDE_CONFIG_DIR", "XA_CLAUDE_HOME")}
        sandbox.env["CODEX_HOME"] = str(source / "codex")
        # Each run reads its store's URL from the environment.
        env, urls = dict(sandbox.env), (make_store_url() for _ in itertools.count())

        def prepare_push() -> None:
            remove_path(sandbox.state_dir / "sync")
            env["XA_SYNC_URL"] = next(urls)
            env["RCLONE_CONFIG_TARGET_REMOTE"] = next(urls).replace("s3://", "store:")

        def prepare_cold_push() -> None:
            sandbox.reset_state()
            prepare_push()

        env["RCLONE_CONFIG_TARGET_TYPE"] = "alias"
        argv: list[str | Path] = [sandbox.binary, "sync", "--json"]
        push = Job("ours", argv, env, lambda out: json.loads(out)["pushed"]["bytes"], prepare_push)
        push = replace(push, runs=sizes.push_run_count)
        argv = [context.peers_directory / "bin/rclone", "copy", source, "target:"]
        rclone = replace(push, name="rclone", argv=argv, check=lambda _: True)
        cold, warm, peer = time_interleaved(replace(push, prepare=prepare_cold_push), push, rclone)
        table.add_comparison("first `sync` of an ingested archive", warm, peer, 2)
        table.add_comparison("first `sync`, with the first ingest", cold, peer)

        prepare_push()
        relay.reset_counts()
        time_command(rclone.argv, env | relay.env)
        peer_bytes = relay.sent_bytes
        count_sync(sandbox, relay, make_store_url())
        ratio = peer_bytes / relay.sent_bytes
        sizes_text = format_size(relay.sent_bytes), f"rclone: {format_size(peer_bytes)}"
        table.add_row("bytes sent", *sizes_text, f"{ratio:.2f}x", "4x", format_outcome(ratio >= 4))


def measure_turn(context: SuiteContext, sizes: Sizes, relay: s3.CountingRelay) -> None:
    corpus = context.inputs.get_single_transcript(sizes.transcript_megabytes)
    title = f"Sync, one turn on a {sizes.transcript_megabytes} MB transcript"
    with context.report.open_section(title) as table, open_client(context) as sandbox:
        sandbox.add_transcripts(corpus)
        appender = PromptAppender(sandbox.copy_for_writing(corpus.largest_transcript))
        sandbox.run_command("sync", make_store_url())
        appender.append_prompt()
        table.add_equality_check("objects pushed", count_sync(sandbox, relay)["pushed"]["object_count"], 1)
        for job, count, limit in (
            ("bytes sent", relay.sent_bytes, MB),
            ("requests", relay.request_count, 10),
        ):
            table.add_row(job, f"{count:,}", target=f"< {limit:,}", outcome=format_outcome(count < limit))
        job_options = {"prepare": appender.append_prompt, "runs": 5}
        push = sandbox.make_job(["sync"], lambda stdout: "Pushed 1 object" in stdout, **job_options)
        table.add_time("`sync`", time_job(push))


def write_job_transcript(claude_dir: Path, number: int) -> None:
    """Write the transcript of job `number`. All jobs have one prompt and directory, and start in one minute."""
    conversation = make_uuid(random.Random(number))
    prompt = f"Fix the failing tests{'' if number else f' in {RARE_WORD}'}"
    lines = make_turn_lines(conversation, prompt, CWD, time.time() // 3600 * 3600 - 3600 + number % 60)
    make_transcript_path(claude_dir, CWD, conversation).write_text(lines)


def push_job(template: Sandbox, url: str, recipient: str, number: int) -> None:
    """Push job `number` from a new home, as a host of its own."""
    job = Sandbox(template.root / f"job-{number}", template.binary)
    write_job_transcript(job.claude_dir, number)
    argv = [str(job.binary), "sync", url, "--host", f"ci-{number}", "--recipient", recipient]
    result = subprocess.run(argv, env=template.env | job.env, capture_output=True, text=True, check=False)
    if result.returncode:
        raise OSError(f"job {number}: {result.stderr}")
    remove_path(job.root)


def compare_reads(table: Table, label: str, fleet: Sandbox, single: Sandbox) -> None:
    """Add rows that compare the reading subcommands on `fleet` with those on `single`."""
    for args, expected in ((["query"], "Fix the"), (["status"], "live"), (["search", RARE_WORD], RARE_WORD)):
        job = fleet.make_job(args, re.compile(expected).search, runs=15)
        many, one = time_interleaved(job, replace(job, name="one host", env=single.env))
        table.add_comparison(f"`{args[0]}`, {label}", many, one, 0.5)


def measure_fleet(context: SuiteContext, sizes: Sizes, relay: s3.CountingRelay) -> None:
    with (
        context.report.open_section("Sync, hosts of one job each") as table,
        open_client(context) as owner,
        context.open_sandbox() as single,
    ):
        url, identity = make_store_url(), owner.state_dir / "sync/identity.key"
        owner.run_command("sync", url, "--host", "owner")
        recipient = re.findall(r"age1\w+", identity.read_text())[0]
        first_seconds_per_host = 0.0
        for start, host_count in itertools.pairwise((0, *sizes.host_counts)):
            with ThreadPoolExecutor(8) as pool:
                list(
                    pool.map(lambda number: push_job(owner, url, recipient, number), range(start, host_count))
                )
            for number in range(start, host_count):
                write_job_transcript(single.claude_dir, number)
            single.run_command("ingest")
            label = f"{host_count:,} hosts"
            with open_client(context) as fleet:
                args = ["sync", url, "--identity", str(identity), "--host", f"laptop-{host_count}"]
                pull = time_job(fleet.make_job(args, lambda stdout: "Pulled" in stdout, runs=1))
                table.add_time(f"pull, {label}", pull)
                table.add_peak_memory(f"pull, {label}", pull, 200 * MB)
                table.add_equality_check(f"sessions, {label}", fleet.count_rows("sessions"), host_count)
                seconds_per_host = pull.median_seconds / host_count
                first_seconds_per_host = first_seconds_per_host or seconds_per_host
                limit = 2 * first_seconds_per_host
                target, outcome = f"< {format_duration(limit)}", format_outcome(seconds_per_host < limit)
                table.add_row(
                    f"pull per host, {label}", format_duration(seconds_per_host), "", "", target, outcome
                )
                count_sync(fleet, relay)
                limit = FIXED_REQUEST_COUNT + math.ceil(host_count / PAGE_SIZE)
                cells = str(relay.request_count), "", "", f"<= {limit}"
                table.add_row(
                    f"requests with nothing new, {label}",
                    *cells,
                    format_outcome(relay.request_count <= limit),
                )
                compare_reads(table, label, fleet, single)


def measure_all(context: SuiteContext, sizes: Sizes) -> None:
    with (
        context.open_sandbox() as server,
        s3.run_server(context.peers_directory / "bin/weed", server.root / "data", server.env),
        s3.CountingRelay() as relay,
    ):
        for measure in (measure_first_push, measure_turn, measure_fleet):
            measure(context, sizes, relay)
        relay.shutdown()


def run_suite(context: SuiteContext) -> None:
    measure_all(context, Sizes())


def run_small_suite(context: SuiteContext) -> None:
    """Check in a few minutes that the suite works. Its inputs are too small for the targets."""
    measure_all(
        context, Sizes(corpus_megabytes=5, transcript_megabytes=2, host_counts=(5, 20), push_run_count=1)
    )
