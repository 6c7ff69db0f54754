"""Indexing and search: speed compared with each peer, size on disk, and correctness."""

import archive_jobs
from inputs import Dataset
from make_edge_cases import COMMON_WORD
from peers import CCUSAGE_FIELDS, INDEXERS, PeerJobs, parse_ccusage_totals, run_untimed
from sandbox import PromptAppender, Sandbox, SuiteContext, get_file_sizes, remove_path
from table import MB, Table
from timing import DEFAULT_RUN_COUNT, time_interleaved

COLD_INGEST_SPEEDUPS = {"claudex": 0, "cc-search": 2, "agentsview": 5}


def query_token_totals(sandbox: Sandbox) -> dict[str, int]:
    sums = ", ".join(f"sum({name}) AS {name}" for name in CCUSAGE_FIELDS)
    return sandbox.query_index("sql", f"SELECT {sums} FROM usage")[0]


def measure_cold_ingest(
    table: Table, peers: PeerJobs, corpus: Dataset, is_large: bool, indexers: list[str]
) -> None:
    sandbox, min_count = peers.sandbox, corpus.expected.get("sessions", 1)
    runs = 1 if is_large else 3
    cold, *others = time_interleaved(
        archive_jobs.make_ingest_job(sandbox, corpus, True, runs),
        *(
            peers.make_index_job(name, min_count, True, 1 if name == "agentsview" else runs)
            for name in indexers
        ),
    )
    for peer in others:
        table.add_comparison("cold `ingest`", cold, peer, COLD_INGEST_SPEEDUPS[peer.name])
    table.add_peak_memory("cold `ingest`", cold)
    index = {path.name: path.stat().st_size for path in sandbox.state_dir.glob("index.db*")}
    source = sum(get_file_sizes(sandbox.claude_dir).values())
    table.add_size("index: 25% of the source", sum(index.values()), source / 4)
    table.add_size("write-ahead log left", index.get("index.db-wal", 0), 5 * MB)


def measure_search(table: Table, peers: PeerJobs, corpus: Dataset, is_large: bool) -> None:
    rare = "rare", corpus.rare_word["word"], corpus.rare_word["session"]
    for label, word, conversation in (rare, ("common", COMMON_WORD, "")):
        stale, claudex, fresh, rg = time_interleaved(
            archive_jobs.make_search_job(
                peers.sandbox, word, conversation, "--no-refresh", runs=DEFAULT_RUN_COUNT
            ),
            peers.make_claudex_search_job(word, conversation, runs=DEFAULT_RUN_COUNT),
            archive_jobs.make_search_job(peers.sandbox, word, conversation, runs=15),
            peers.make_ripgrep_job(word, conversation, runs=5 if is_large else 15),
        )
        table.add_comparison(f"`search --no-refresh`, {label} word", stale, claudex)
        table.add_comparison(f"`search`, {label} word", fresh, rg, 4 if is_large else 2)


def measure_stats(table: Table, peers: PeerJobs, corpus: Dataset, is_large: bool) -> None:
    """Time `stats` and ccusage. If `corpus` has no expected totals, each must repeat its own."""
    sandbox, expected_tokens = peers.sandbox, corpus.expected.get("tokens")
    our_totals = expected_tokens or query_token_totals(sandbox)
    their_totals = expected_tokens or parse_ccusage_totals(run_untimed(peers.make_ccusage_job(bool, 1)))
    by_day, ccusage = time_interleaved(
        archive_jobs.make_daily_stats_job(sandbox, our_totals["output_tokens"], runs=15),
        peers.make_ccusage_job(
            lambda stdout: parse_ccusage_totals(stdout) == their_totals, 1 if is_large else 5
        ),
    )
    table.add_comparison("`stats --by day`", by_day, ccusage, 15)
    for name in () if expected_tokens else CCUSAGE_FIELDS:
        table.add_row(name, f"{our_totals[name]:,}", f"ccusage: {their_totals[name]:,}")


def measure_appended_line(
    table: Table, peers: PeerJobs, appender: PromptAppender, indexers: list[str]
) -> None:
    appended, *others = time_interleaved(
        archive_jobs.make_appended_ingest_job(peers.sandbox, appender, runs=9),
        *(peers.make_index_job(name, 1, False, 9 if name == "claudex" else 3) for name in indexers),
        before_round=appender.append_prompt,
    )
    for peer in others:
        target_speedup = 2 if peer.name == "claudex" else 0
        table.add_comparison("`ingest`, one line appended", appended, peer, target_speedup)


def check_index_contents(table: Table, sandbox: Sandbox, corpus: Dataset, label_suffix: str = "") -> None:
    """Add rows that check the planted words and the token totals of `corpus`."""
    found = sum(archive_jobs.is_word_indexed(sandbox, n["word"], n["session"]) for n in corpus.planted_words)
    table.add_equality_check(f"planted words found{label_suffix}", found, len(corpus.planted_words))
    actual, expected = query_token_totals(sandbox), corpus.expected["tokens"]
    match_count = sum(actual[name] == expected[name] for name in expected)
    table.add_equality_check(f"token totals that are exact{label_suffix}", match_count, len(expected))


def measure_corpus(
    table: Table, context: SuiteContext, sandbox: Sandbox, corpus: Dataset, is_large: bool
) -> None:
    """Add the rows for ingest, search and stats. With `is_large`, the slow peers run only once."""
    peers, appender = (
        PeerJobs(context.peers_directory, sandbox),
        PromptAppender(sandbox.copy_for_writing(corpus.largest_transcript)),
    )
    indexers = ["claudex"] if context.quick else list(INDEXERS)
    measure_cold_ingest(table, peers, corpus, is_large, indexers)
    measure_search(table, peers, corpus, is_large)
    measure_stats(table, peers, corpus, is_large)
    measure_appended_line(table, peers, appender, ["claudex"] if is_large else indexers)


def measure_generated_corpus(context: SuiteContext, megabytes: int, is_large: bool) -> None:
    corpus = context.inputs.get_corpus(megabytes)
    with (
        context.report.open_section(f"Transcripts, {megabytes:,} MB") as table,
        context.open_sandbox(corpus) as sandbox,
    ):
        measure_corpus(table, context, sandbox, corpus, is_large)
        check_index_contents(table, sandbox, corpus)
        if not is_large:
            remove_path(sandbox.projects_dir)
            sandbox.run_command("ingest", "--rebuild")
            check_index_contents(table, sandbox, corpus, ", source deleted and index rebuilt")


def run_suite(context: SuiteContext) -> None:
    measure_generated_corpus(context, 300, is_large=False)


def run_real_suite(context: SuiteContext) -> None:
    corpus = context.inputs.get_real_corpus()
    with context.report.open_section("Real transcripts") as table, context.open_sandbox(corpus) as sandbox:
        measure_corpus(table, context, sandbox, corpus, is_large=False)
        table.add_equality_check("problems reported", sandbox.count_rows("problems"), 0)
