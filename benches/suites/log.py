"""The event log alone: cold ingest, a filtered query, and a small append."""

import random
import shutil

import archive_jobs
from inputs import Dataset
from make_log import make_later_events, to_json_lines
from peers import PeerJobs
from sandbox import Sandbox, SuiteContext, append_text
from table import MB
from timing import Job, time_interleaved, time_job

MEMORY_LIMIT = 100 * MB
MAX_SLOWDOWN = 1.5


def make_xa_list_job(peers: PeerJobs, log: Dataset, runs: int) -> Job:
    """Copy `log` into the peers' sandbox, and return a job in which Python xa lists it."""
    shutil.copyfile(log.path / "events.jsonl", peers.sandbox.event_log)
    newest = log.expected["newest"]
    return peers.make_xa_list_job(lambda stdout: all(key in stdout for key in newest), runs=runs)


def make_appended_events_job(sandbox: Sandbox, seed: int) -> Job:
    """Return an `ingest` job that appends 100 events to the log before each run."""
    rng, session_count = random.Random(f"later {seed}"), sandbox.count_rows("sessions")

    def prepare() -> None:
        nonlocal session_count
        events = make_later_events(rng, 100)
        session_count += sum(event["event"] == "created" for event in events)
        append_text(sandbox.event_log, to_json_lines(events))

    return sandbox.make_job(
        ["ingest"], lambda _: sandbox.count_rows("sessions") == session_count, prepare=prepare, runs=15
    )


def run_suite(context: SuiteContext) -> None:
    small_log, medium_log, large_log = (context.inputs.get_event_log(n) for n in (1_000, 100_000, 1_000_000))
    with (
        context.report.open_section("Event log, 100,000 sessions") as table,
        context.open_sandbox() as sandbox,
        context.open_sandbox() as peer_sandbox,
    ):
        peers = PeerJobs(context.peers_directory, peer_sandbox)
        cold, duckdb, xa = time_interleaved(
            archive_jobs.make_log_ingest_job(sandbox, medium_log, runs=5),
            peers.make_duckdb_ingest_job(medium_log, 100_000),
            make_xa_list_job(peers, medium_log, runs=3),
        )
        table.add_comparison("cold `ingest`", cold, duckdb, 1)
        table.add_comparison("cold `ingest`", cold, xa, 5)
        table.add_peak_memory("cold `ingest`", cold, MEMORY_LIMIT)
        query, scan = time_interleaved(
            archive_jobs.make_oom_query_job(sandbox, medium_log),
            peers.make_duckdb_oom_query_job(medium_log, 9),
        )
        table.add_comparison("`query reason=oom_killed`", query, scan, 30)
        table.add_comparison("`query reason=oom_killed`", query, xa, 600)

    with (
        context.report.open_section("Event log, 1,000 and 1,000,000 sessions") as table,
        context.open_sandbox() as small,
        context.open_sandbox() as large,
        context.open_sandbox() as peer_sandbox,
    ):
        for label, sandbox, log in (("1,000", small, small_log), ("1,000,000", large, large_log)):
            cold = time_job(archive_jobs.make_log_ingest_job(sandbox, log, runs=1))
            table.add_time(f"cold `ingest`, {label}", cold)
            table.add_peak_memory(f"cold `ingest`, {label}", cold, MEMORY_LIMIT)
        listing = make_xa_list_job(PeerJobs(context.peers_directory, peer_sandbox), small_log, runs=15)
        query, xa = time_interleaved(archive_jobs.make_oom_query_job(small, small_log), listing)
        table.add_comparison("`query reason=oom_killed`, 1,000", query, xa)
        seed = context.inputs.seed
        base, grown = time_interleaved(
            make_appended_events_job(small, seed), make_appended_events_job(large, seed)
        )
        table.add_time("`ingest` 100 new events, 1,000", base)
        limit = 0 if base.error else round(MAX_SLOWDOWN * base.median_seconds, 4)
        table.add_time(f"the same, 1,000,000: within {MAX_SLOWDOWN}x", grown, limit)
        table.add_peak_memory("the same, 1,000,000", grown, MEMORY_LIMIT)
