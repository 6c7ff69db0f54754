"""pi, Copilot CLI, Gemini CLI and OpenCode: speed compared with the peers, and OpenCode's large database."""

import random
import shutil
import sqlite3
import statistics
from contextlib import closing
from pathlib import Path

import archive_jobs
from inputs import Dataset
from make_agent_directories import OPENCODE_DATABASE, WRITERS, OpenCodeWriter, Response, write_agent_directory
from peers import PeerJobs, parse_ccusage_totals
from sandbox import Sandbox, SuiteContext, link_tree, parse_json_lines
from suites.transcripts import check_index_contents
from table import MB, Table
from timing import time_interleaved, time_job

DATASET_MEGABYTES = 300
LARGE_DATABASE_MEGABYTES = 1_000
TURN_COUNT = 9


def measure_cold_ingest(table: Table, peers: PeerJobs, dataset: Dataset, quick: bool) -> None:
    sandbox = peers.sandbox
    peer_jobs = [] if quick else [peers.make_index_job("agentsview", dataset.expected["sessions"], True, 1)]
    cold, *others = time_interleaved(archive_jobs.make_ingest_job(sandbox, dataset, True, 2), *peer_jobs)
    if quick:
        table.add_time("cold `ingest`", cold)
    for peer in others:
        table.add_comparison("cold `ingest`", cold, peer, 5)
        with closing(sqlite3.connect(sandbox.root / ".agentsview/sessions.db")) as database:
            select = "SELECT count(*) FROM messages WHERE instr(content, ?)"
            [count] = database.execute(select, [dataset.rare_word["word"]]).fetchone()
        table.add_equality_check("planted words that agentsview stored", count, 1)
    table.add_peak_memory("cold `ingest`", cold)


def measure_stats(table: Table, peers: PeerJobs, dataset: Dataset, agent: str) -> None:
    tokens = dataset.expected["tokens"]
    by_day, ccusage = time_interleaved(
        archive_jobs.make_daily_stats_job(peers.sandbox, tokens["output_tokens"], runs=15),
        peers.make_ccusage_job(lambda stdout: parse_ccusage_totals(stdout) == tokens, 3, agent),
    )
    table.add_comparison("`stats --by day`", by_day, ccusage, 15)


def count_bytes_read() -> int:
    """Return how many bytes this process and its finished children have read."""
    return int(dict(map(str.split, Path("/proc/self/io").read_text().splitlines()))["rchar:"])


def measure_large_database(table: Table, sandbox: Sandbox, dataset: Dataset, seed: int) -> None:
    """Enlarge the archived database with an `event` table, in which OpenCode repeats every update."""
    path = sandbox.root / OPENCODE_DATABASE
    Path(shutil.copy(path, sandbox.root / "copy")).replace(path)
    # A running OpenCode keeps the database open.
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = OFF; CREATE TABLE event (aggregate_id TEXT, data TEXT)")
        while path.stat().st_size < LARGE_DATABASE_MEGABYTES * MB:
            database.execute("INSERT INTO event SELECT session_id, data FROM part LIMIT 50000")
        database.executescript("PRAGMA journal_mode = WAL; SELECT count(*) FROM session")
        label = f"a database of {path.stat().st_size / MB:,.0f} MB"
        sandbox.run_command("ingest")
        job = sandbox.make_job(["query", "--json"], parse_json_lines, runs=15)
        table.add_time(f"`query`, which checks {label} that is unchanged", time_job(job), 0.020)
        sessions = "SELECT session_id FROM part GROUP BY 1 ORDER BY count(*)"
        ids = [session_id for [session_id] in database.execute(sessions)]
        byte_counts = []
        for number in range(TURN_COUNT):
            writer = OpenCodeWriter(sandbox.root, dataset.expected["sessions"] + number, random.Random(seed))
            writer.id, word = ids[(2 * number + 1) * len(ids) // (2 * TURN_COUNT)], f"zqturn{number}x"
            writer.add_prompt(f"Now try {word}")
            writer.add_response(Response("", "Done."))
            writer.save()
            start_count = count_bytes_read()
            sandbox.run_command("query")
            byte_counts.append(count_bytes_read() - start_count)
            if not archive_jobs.is_word_indexed(sandbox, word, writer.id):
                raise LookupError(f"{word} was not indexed")
    table.add_size("read for one new turn, median conversation", statistics.median(byte_counts), 5 * MB)
    table.add_size(f"read for one new turn, most of {TURN_COUNT} conversations", max(byte_counts), 5 * MB)


def measure_agent(context: SuiteContext, agent: str) -> None:
    source, seed = context.inputs.get_corpus(300).path, context.inputs.seed
    dataset = context.inputs.get_or_generate(
        f"{agent}-{DATASET_MEGABYTES}",
        lambda directory: write_agent_directory(directory, agent, source, DATASET_MEGABYTES * MB, seed),
    )
    with (
        context.report.open_section(f"`{agent}`, {DATASET_MEGABYTES} MB") as table,
        context.open_sandbox() as sandbox,
    ):
        link_tree(dataset.path / "home", sandbox.root)
        # With this variable, only the directories that are named are read.
        del sandbox.env["XA_CLAUDE_HOME"]
        peers = PeerJobs(context.peers_directory, sandbox)
        measure_cold_ingest(table, peers, dataset, context.quick)
        measure_stats(table, peers, dataset, agent)
        check_index_contents(table, sandbox, dataset)
        if agent == "opencode":
            measure_large_database(table, sandbox, dataset, seed)


def run_suite(context: SuiteContext) -> None:
    for agent in WRITERS:
        measure_agent(context, agent)
