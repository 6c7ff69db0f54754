"""The xa-archive jobs that several suites time, each with a check of its output."""

from inputs import Dataset
from sandbox import PromptAppender, Sandbox, get_file_sizes, parse_json_lines
from timing import Job, OutputCheck


def make_id_check(session_id: str) -> OutputCheck:
    """Return a check that human-readable output, which shortens ids, contains `session_id`."""
    return lambda stdout: session_id[:6] in stdout


def make_hit_check(conversation: str) -> OutputCheck:
    """Return a check for a search hit in `conversation`, or in any if that is empty."""
    return lambda stdout: any(conversation in (h["conversation_id"] or "") for h in parse_json_lines(stdout))


def is_word_indexed(sandbox: Sandbox, word: str, conversation: str) -> bool:
    """Return whether a search for `word` has a hit in `conversation`."""
    return any(h["conversation_id"] == conversation for h in sandbox.query_index("search", word))


def make_search_job(sandbox: Sandbox, word: str, conversation: str, *flags: str, runs: int) -> Job:
    return sandbox.make_job(["search", word, "--json", *flags], make_hit_check(conversation), runs=runs)


def make_mirror_job(sandbox: Sandbox, cold: bool, runs: int) -> Job:
    def check(_: str) -> bool:
        """Compare sizes. `ingest` compresses old files, so a copy may be a `.zst` instead."""
        copies, sources = (
            get_file_sizes(sandbox.state_dir / "mirror/projects"),
            get_file_sizes(sandbox.projects_dir),
        )
        return len(copies) == len(sources) and all(
            copies.get(name) == size or f"{name}.zst" in copies for name, size in sources.items()
        )

    return sandbox.make_job(
        ["mirror"], check, prepare=lambda: sandbox.reset_state() if cold else None, runs=runs
    )


def make_ingest_job(sandbox: Sandbox, corpus: Dataset, cold: bool, runs: int) -> Job:
    def check(_: str) -> bool:
        expected = corpus.expected.get("sessions")
        complete = expected is None or sandbox.count_rows("conversations") == expected
        return complete and is_word_indexed(sandbox, corpus.rare_word["word"], corpus.rare_word["session"])

    return sandbox.make_job(
        ["ingest"], check, prepare=lambda: sandbox.reset_state() if cold else None, runs=runs
    )


def make_appended_ingest_job(sandbox: Sandbox, appender: PromptAppender, runs: int) -> Job:
    """Return an `ingest` job that must index the last prompt of `appender`."""
    return sandbox.make_job(
        ["ingest"], lambda _: is_word_indexed(sandbox, appender.last_word, appender.path.stem), runs=runs
    )


def make_log_ingest_job(sandbox: Sandbox, log: Dataset, runs: int) -> Job:
    """Return a cold `ingest` job on the event log `log`."""
    return sandbox.make_job(
        ["ingest"],
        lambda _: sandbox.count_rows("sessions") == sum(log.expected["reasons"].values()),
        prepare=lambda: sandbox.reset_state(log),
        runs=runs,
    )


def make_oom_query_job(sandbox: Sandbox, log: Dataset) -> Job:
    """Return a `query` job that must list the newest OOM-killed sessions of `log`."""
    return sandbox.make_job(
        ["query", "reason=oom_killed"],
        lambda stdout: all(make_id_check(key)(stdout) for key in log.expected["newest_oom"]),
    )


def make_daily_stats_job(sandbox: Sandbox, output_tokens: int, runs: int) -> Job:
    """Return a job that runs `stats --by day`, whose rows must sum to `output_tokens`."""

    def has_expected_total(stdout: str) -> bool:
        return bool(sum(row["output_tokens"] or 0 for row in parse_json_lines(stdout)) == output_tokens)

    return sandbox.make_job(["stats", "--by", "day", "--json"], has_expected_total, runs=runs)
