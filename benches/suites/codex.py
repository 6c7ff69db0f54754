"""Codex's rollouts: speed compared with the peers that read them, and correctness."""

import archive_jobs
import make_rollouts
from inputs import Dataset
from make_edge_cases import COMMON_WORD
from peers import PeerJobs, parse_ccusage_totals
from sandbox import SuiteContext, link_tree
from suites.transcripts import check_index_contents
from table import MB, Table
from timing import Job, time_interleaved


def measure_cold_ingest(table: Table, peers: PeerJobs, corpus: Dataset, is_large: bool, quick: bool) -> None:
    peer_jobs = [] if quick else [peers.make_index_job("agentsview", corpus.expected["sessions"], True, 1)]
    cold, *others = time_interleaved(
        archive_jobs.make_ingest_job(peers.sandbox, corpus, True, 1 if is_large else 3), *peer_jobs
    )
    if quick:
        table.add_time("cold `ingest`", cold)
    for peer in others:
        table.add_comparison("cold `ingest`", cold, peer, 5)
    table.add_peak_memory("cold `ingest`", cold)


def measure_search(table: Table, peers: PeerJobs, corpus: Dataset, is_large: bool) -> None:
    sandbox, rare = peers.sandbox, ("rare", corpus.rare_word["word"], corpus.rare_word["session"])
    for label, word, conversation in (rare, ("common", COMMON_WORD, "")):
        argv = ["rg", "--no-ignore", "-cF", word, str(sandbox.codex_dir)]
        fresh, rg = time_interleaved(
            archive_jobs.make_search_job(sandbox, word, conversation, runs=15),
            Job("rg", argv, sandbox.env, archive_jobs.make_id_check(conversation), runs=5),
        )
        table.add_comparison(f"`search`, {label} word", fresh, rg, 4 if is_large else 2)


def measure_stats(table: Table, peers: PeerJobs, corpus: Dataset, is_large: bool) -> None:
    expected_tokens = corpus.expected["tokens"]
    by_day, ccusage = time_interleaved(
        archive_jobs.make_daily_stats_job(peers.sandbox, expected_tokens["output_tokens"], runs=15),
        peers.make_ccusage_job(
            lambda stdout: parse_ccusage_totals(stdout) == expected_tokens, 1 if is_large else 5, "codex"
        ),
    )
    table.add_comparison("`stats --by day`", by_day, ccusage, 15)


def measure_rollouts(context: SuiteContext, megabytes: int, is_large: bool) -> None:
    """Report on `megabytes` of rollouts. `is_large` reduces the run counts and raises the search target."""
    source, seed = context.inputs.get_corpus(300).path, context.inputs.seed
    corpus = context.inputs.get_or_generate(
        f"rollouts-{megabytes}",
        lambda output_directory: make_rollouts.write_rollouts(output_directory, source, megabytes * MB, seed),
    )
    with (
        context.report.open_section(f"Codex's rollouts, {megabytes:,} MB") as table,
        context.open_sandbox() as sandbox,
    ):
        link_tree(corpus.path / "sessions", sandbox.codex_dir / "sessions")
        peers = PeerJobs(context.peers_directory, sandbox)
        measure_cold_ingest(table, peers, corpus, is_large, context.quick)
        measure_search(table, peers, corpus, is_large)
        measure_stats(table, peers, corpus, is_large)
        check_index_contents(table, sandbox, corpus)


def run_suite(context: SuiteContext) -> None:
    measure_rollouts(context, 300, is_large=False)


def run_3gb_suite(context: SuiteContext) -> None:
    measure_rollouts(context, 3_000, is_large=True)
