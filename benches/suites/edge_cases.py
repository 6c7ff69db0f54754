"""Edge cases: many tiny transcripts, one huge transcript, and a million sessions."""

import archive_jobs
from inputs import Dataset
from make_edge_cases import COMMON_WORD
from peers import PeerJobs
from sandbox import PromptAppender, SuiteContext, parse_json_lines
from timing import time_interleaved, time_job

from .outputs import make_output_file_job


def measure_transcripts(context: SuiteContext, title: str, corpus: Dataset) -> None:
    with context.report.open_section(title) as table, context.open_sandbox(corpus) as sandbox:
        peers, appender = (
            PeerJobs(context.peers_directory, sandbox),
            PromptAppender(sandbox.copy_for_writing(corpus.largest_transcript)),
        )
        cold, claudex = time_interleaved(
            archive_jobs.make_ingest_job(sandbox, corpus, True, 1),
            peers.make_index_job("claudex", corpus.expected["sessions"], True, 1),
        )
        table.add_comparison("cold `ingest`", cold, claudex)
        table.add_peak_memory("cold `ingest`", cold)
        table.add_time(
            "unchanged `ingest`", time_job(archive_jobs.make_ingest_job(sandbox, corpus, False, 3))
        )
        rare = "rare word", corpus.rare_word["word"], corpus.rare_word["session"]
        for label, word, conversation in (rare, ("word found everywhere", COMMON_WORD, "")):
            fresh, rg, stale, claudex = time_interleaved(
                archive_jobs.make_search_job(sandbox, word, conversation, runs=3),
                peers.make_ripgrep_job(word, conversation, runs=3),
                archive_jobs.make_search_job(sandbox, word, conversation, "--no-refresh", runs=5),
                peers.make_claudex_search_job(word, conversation, runs=5),
            )
            table.add_comparison(f"`search`, {label}", fresh, rg)
            table.add_comparison(f"`search --no-refresh`, {label}", stale, claudex)
        largest = corpus.largest_transcript.stem
        info = sandbox.make_job(["info", largest], archive_jobs.make_id_check(largest), runs=3)
        table.add_time("`info`", time_job(info))
        table.add_time("`query`", time_job(sandbox.make_job(["query", "--json"], parse_json_lines, runs=3)))
        if corpus.expected["sessions"] > 1:
            markdown = make_output_file_job(sandbox, ["export", "--format", "markdown"], rare[1], 1)
            table.add_time("`export --format markdown`, the first", time_job(markdown))
        appended, claudex = time_interleaved(
            archive_jobs.make_appended_ingest_job(sandbox, appender, runs=1),
            peers.make_index_job("claudex", 1, False, runs=1),
            before_round=appender.append_prompt,
        )
        table.add_comparison("`ingest`, one line appended", appended, claudex)


def measure_million_sessions(context: SuiteContext) -> None:
    log = context.inputs.get_event_log(1_000_000)
    with context.report.open_section("1,000,000 sessions") as table, context.open_sandbox() as sandbox:
        table.add_time("cold `ingest`", time_job(archive_jobs.make_log_ingest_job(sandbox, log, runs=1)))
        duckdb = PeerJobs(context.peers_directory, sandbox).make_duckdb_oom_query_job(log, runs=1)
        query, scan = time_interleaved(archive_jobs.make_oom_query_job(sandbox, log), duckdb)
        table.add_comparison("`query reason=oom_killed`", query, scan)
        for unmatched_filter in ("cwd~nowhere", "name=nobody"):
            job = sandbox.make_job(["query", unmatched_filter, "--json"], lambda stdout: not stdout, runs=3)
            table.add_time(f"`query {unmatched_filter}`, no match", time_job(job))
        oom_count = str(log.expected["reasons"]["oom_killed"])
        args = ["query", "--count-by", "reason", "--json"]
        counts = sandbox.make_job(args, lambda stdout: oom_count in stdout, runs=3)
        table.add_time("`query --count-by reason`", time_job(counts))
        session_id = log.expected["newest_oom"][0]
        info = sandbox.make_job(["info", session_id], archive_jobs.make_id_check(session_id), runs=3)
        table.add_time("`info`", time_job(info))


def run_suite(context: SuiteContext) -> None:
    measure_transcripts(context, "50,000 tiny transcripts", context.inputs.get_tiny_transcripts())
    measure_transcripts(context, "One 2 GB transcript", context.inputs.get_single_transcript(2_000))
    measure_million_sessions(context)
