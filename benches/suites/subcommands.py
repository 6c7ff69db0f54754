"""Every subcommand, MCP tool and library call, on archives of 10 MB, 300 MB and 3 GB."""

import random
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import archive_jobs
from inputs import Dataset
from make_edge_cases import COMMON_WORD, make_pane_log, make_transcript_path, make_turn_lines
from make_log import make_uuid
from peers import PeerJobs
from sandbox import Sandbox, SuiteContext, get_file_sizes, parse_json_lines, remove_path
from table import Table
from timing import Job, OutputCheck, time_interleaved, time_job

from . import browse, files, hosts, recovery, status
from .outputs import make_output_file_job, make_parquet_job, measure_api_calls
from .record import make_hook_job

RUN_COUNT = 7
LabeledJobs = Iterator[tuple[str, Job]]


def make_substring_check(text: str) -> OutputCheck:
    return lambda stdout: text in stdout


def iter_ingest_jobs(sandbox: Sandbox, corpus: Dataset, log: Dataset, is_large: bool) -> LabeledJobs:
    warm = archive_jobs.make_ingest_job(sandbox, corpus, False, RUN_COUNT)
    yield "`ingest`, cold", replace(warm, prepare=lambda: sandbox.reset_state(log), runs=1)
    if not is_large:
        yield "`ingest --rebuild`", sandbox.make_job(["ingest", "--rebuild"], warm.check, runs=1)
    yield "`ingest`, unchanged", warm
    yield "`mirror`, unchanged", archive_jobs.make_mirror_job(sandbox, False, RUN_COUNT)
    log_size = sandbox.event_log.stat().st_size
    idle = sandbox.make_job(
        ["reconcile"], lambda _: sandbox.event_log.stat().st_size == log_size, runs=RUN_COUNT
    )
    yield "`reconcile`, unchanged", idle
    yield "`check`", sandbox.make_job(["check"], bool, runs=1)


def iter_read_jobs(sandbox: Sandbox, corpus: Dataset, log: Dataset) -> LabeledJobs:
    def make_job(check: OutputCheck, *args: str, runs: int = RUN_COUNT) -> Job:
        return sandbox.make_job(list(args), check, runs=runs)

    largest, oom_session_id = corpus.largest_transcript.stem, log.expected["newest_oom"][0]
    word, has_hit = corpus.rare_word["word"], archive_jobs.make_hit_check(corpus.rare_word["session"])
    yield "`query`", make_job(lambda stdout: len(parse_json_lines(stdout)) == 30, "query", "--json")
    yield "`query`, no match", make_job(lambda stdout: not stdout, "query", "cwd~nil", "--json")
    yield "`query --count-by`", make_job(make_substring_check("oom_killed"), "query", "--count-by", "reason")
    for condition in ("failed", "active>2000-01-01"):
        yield f"`query {condition}`", make_job(parse_json_lines, "query", condition, "--json")
    yield "`query --count-by cause`", make_job(parse_json_lines, "query", "--count-by", "cause", "--json")
    yield (
        "`query commit=`, no match",
        make_job(lambda stdout: not stdout, "query", "commit=0a1b2c3", "--json"),
    )
    yield "`info`, the last ended", make_job(make_substring_check("Session"), "info")
    yield "`search`, with a filter", make_job(has_hit, "search", word, "tokens>0", "--json")
    yield "`search`, rare word", make_job(has_hit, "search", word, "--json")
    yield "`search`, common word", make_job(archive_jobs.make_hit_check(""), "search", COMMON_WORD, "--json")
    pattern = f"{word[:6]}.{word[7:]}"
    yield "`search --regex`", make_job(has_hit, "search", "--regex", pattern, "--json", runs=1)
    yield "`info`, largest", make_job(archive_jobs.make_id_check(largest), "info", largest)
    has_first_prompt = make_substring_check(corpus.first_prompt_word)
    yield "`show`, largest", make_job(has_first_prompt, "show", largest, runs=3)
    yield "`show --raw`, largest", make_job(has_first_prompt, "show", largest, "--raw", runs=3)
    yield "`show --diff`, largest", make_job(bool, "show", largest, "--diff", runs=3)
    (sandbox.state_dir / "panes").mkdir(exist_ok=True)
    (sandbox.state_dir / f"panes/{oom_session_id}.log").write_bytes(make_pane_log(random.Random(0)))
    for flag in ("--pane", "--screen"):
        yield f"`show {flag}`", make_job(make_substring_check("Compiling"), "show", oom_session_id, flag)
    for key in ("day", "week", "project", "model", "tool"):
        yield f"`stats --by {key}`", make_job(parse_json_lines, "stats", "--by", key, "--json")
    costliest = "stats", "--by", "session", "--sort", "-cost", "--limit", "5", "--json"
    yield "`stats --by session --limit`", make_job(parse_json_lines, *costliest)
    has_total = make_substring_check(str(corpus.expected["tokens"]["output_tokens"]))
    yield "`sql`", make_job(has_total, "sql", "SELECT sum(output_tokens) FROM usage", "--json")


def is_valid_brief(stdout: str) -> bool:
    return "## Task" in stdout and "## Last turns" in stdout and len(stdout) <= 12_000


def measure_relative_to_query(table: Table, sandbox: Sandbox, corpus: Dataset) -> None:
    """Time the subcommands that may cost at most twice what `query` does."""
    query = sandbox.make_job(["query", "--json"], parse_json_lines, runs=RUN_COUNT)
    brief = sandbox.make_job(
        ["show", corpus.largest_transcript.stem, "--brief"], is_valid_brief, runs=RUN_COUNT
    )
    for label, job in (("`show --brief`, largest", brief), *files.iter_file_jobs(sandbox)):
        result, baseline = time_interleaved(job, query)
        table.add_time(label, result, 2 * baseline.median_seconds)
    status.measure_status(table, sandbox, query)


def iter_export_jobs(peers: PeerJobs, corpus: Dataset, log: Dataset) -> LabeledJobs:
    sandbox, largest, word = peers.sandbox, corpus.largest_transcript.stem, corpus.first_prompt_word
    yield "`export --format parquet`, the first", make_parquet_job(peers, 1)
    yield "`export --format parquet`", make_parquet_job(peers, 3)
    yield "`report`", make_output_file_job(sandbox, ["report"], log.expected["newest_oom"][0][:6], 3)
    yield "`report --session`", make_output_file_job(sandbox, ["report", "--session", largest], word, 1)
    session = ["export", "--format", "markdown", "--session", largest]
    yield "`export --session`, largest", make_output_file_job(sandbox, session, word, 1)
    markdown = ["export", "--format", "markdown", f"id={largest}"]
    yield "`export --format markdown`, largest", make_output_file_job(sandbox, markdown, word, 1)


def iter_write_jobs(sandbox: Sandbox, corpus: Dataset, log: Dataset) -> LabeledJobs:
    """Yield a label and a job for each subcommand that changes the archive or the agent's files."""

    def make_logging_job(*args: str, marker: str) -> Job:
        """Return a job that runs `args`, which must append a line with `marker` to the event log."""
        counts = [sandbox.event_log.read_text().count(marker)]

        def check(_: str) -> bool:
            counts.append(sandbox.event_log.read_text().count(marker))
            return counts[-1] > counts[-2]

        return sandbox.make_job(list(args), check, runs=RUN_COUNT)

    oom_session_id, destination = log.expected["newest_oom"][0], sandbox.root / "restored"
    for subcommand, *rest in (("label", "timed"), ("hide",)):
        marker = '"timed"' if rest else '"hidden":true'
        job = make_logging_job(subcommand, oom_session_id, *rest, marker=marker)
        undo = subcommand, oom_session_id, "--clear"
        yield f"`{subcommand}`", replace(job, prepare=partial(sandbox.run_command, *undo))
    length = (sandbox.claude_dir / corpus.largest_transcript).stat().st_size
    restore = sandbox.make_job(
        ["restore", corpus.largest_transcript.stem, "--to", str(destination)],
        lambda _: length in get_file_sizes(destination).values(),
        prepare=lambda: remove_path(destination),
        runs=3,
    )
    yield "`restore --to`, largest", restore

    cwd, conversation = str(sandbox.root), make_uuid(random.Random(0))
    make_transcript_path(sandbox.claude_dir, cwd, conversation).write_text(
        make_turn_lines(conversation, "A secret", cwd)
    )
    sandbox.run_command("ingest")
    resume = sandbox.make_job(
        ["resume", conversation, "--dry-run"], make_substring_check(conversation), runs=RUN_COUNT
    )
    yield "`resume --dry-run`", resume
    from_clause = f"conversations WHERE id = '{conversation}'"
    forget = sandbox.make_job(
        ["forget", conversation, "--yes"], lambda _: not sandbox.count_rows(from_clause), runs=1
    )
    yield "`forget`", forget

    settings = sandbox.claude_dir / "settings.json"
    setup = sandbox.make_job(
        ["setup"],
        lambda _: "SessionStart" in settings.read_text(),
        prepare=lambda: settings.write_text("{}"),
        runs=3,
    )
    yield "`setup`", setup
    yield "`run --detach`", make_logging_job("run", "--detach", "--", "claude", marker='"created"')
    sandbox.run_tmux("kill-server")


def measure_archive(context: SuiteContext, megabytes: int, session_count: int) -> None:
    """Report on every subcommand, with `megabytes` of transcripts and a log of `session_count` sessions."""
    corpus, log = context.inputs.get_corpus(megabytes), context.inputs.get_event_log(session_count)
    title = f"Every subcommand, {megabytes:,} MB and {session_count:,} sessions"
    with context.report.open_section(title) as table, context.open_sandbox(corpus) as sandbox:
        for label, job in chain(
            iter_ingest_jobs(sandbox, corpus, log, is_large=megabytes > 300),
            iter_read_jobs(sandbox, corpus, log),
            iter_export_jobs(PeerJobs(context.peers_directory, sandbox), corpus, log),
        ):
            table.add_time(label, time_job(job))
        measure_api_calls(table, context, sandbox, corpus)
        browse.measure_browse(table, sandbox, corpus)
        measure_relative_to_query(table, sandbox, corpus)
        for label, job in iter_write_jobs(sandbox, corpus, log):
            table.add_time(label, time_job(job))
        for label, job in chain(recovery.iter_secret_jobs(sandbox), recovery.iter_undo_jobs(sandbox)):
            table.add_time(label, time_job(job))
        with context.open_sandbox() as laptop:
            for label, job in chain(hosts.iter_sync_jobs(sandbox, laptop), hosts.iter_ci_jobs(sandbox)):
                table.add_time(label, time_job(job))
        for event in ("SessionStart", "Stop"):  # last: Stop leaves an ingest running
            table.add_time(f"`hook`, {event}", time_job(make_hook_job(sandbox, event)), 0.005)


def run_suite(context: SuiteContext) -> None:
    measure_archive(context, 10, 100)
    measure_archive(context, 300, 1_000)
    if context.inputs.has_corpus(3_000):
        measure_archive(context, 3_000, 10_000)
