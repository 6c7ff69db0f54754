"""Search by question, by regex and for a common word, compared with ripgrep."""

import re

import archive_jobs
from inputs import Dataset
from sandbox import Sandbox, SuiteContext, get_file_sizes, parse_json_lines
from table import Table
from timing import Job, OutputCheck, time_interleaved, time_job

# The last has nothing but words that are in most conversations, which is the slow case.
QUESTIONS = (
    "why does the backup abort when an invalid pattern is detected",
    "where did we fix the memory leak in the parser",
    "timout connecting to the proxy",
    "which test file returns the default value of a function",
)


def make_ripgrep_job(sandbox: Sandbox, arguments: list[str], check: OutputCheck, runs: int) -> Job:
    argv = ["rg", "--no-ignore", *arguments, str(sandbox.projects_dir)]
    return Job("rg -l", argv, sandbox.env, check, runs=runs)


def measure_questions(table: Table, sandbox: Sandbox, corpus: Dataset, runs: int) -> None:
    word, conversation = corpus.rare_word["word"], corpus.rare_word["session"]
    *results, peer = time_interleaved(
        *(archive_jobs.make_search_job(sandbox, question, "", runs=runs) for question in QUESTIONS),
        make_ripgrep_job(sandbox, ["-lF", word], lambda stdout: conversation in stdout, runs),
    )
    for question, result in zip(QUESTIONS, results, strict=True):
        table.add_comparison(f"`search {question}`", result, peer, 2)


def measure_regexes(table: Table, sandbox: Sandbox, corpus: Dataset, runs: int) -> None:
    word, conversation = corpus.rare_word["word"], corpus.rare_word["session"]
    for label, pattern in (
        ("part of a rare word", rf"{word[2:8]}\w+"),
        ("one of two words", f"({word}|zqabsent)"),
        ("a common word, with no match", rf"{word}|error \d{{12}}z"),
    ):
        found, peer = time_interleaved(
            archive_jobs.make_search_job(sandbox, pattern, conversation, "--regex", runs=runs),
            make_ripgrep_job(sandbox, ["-li", pattern], lambda stdout: conversation in stdout, runs),
        )
        table.add_comparison(f"`--regex`, {label}", found, peer, 1)


def measure_unlimited_search(table: Table, sandbox: Sandbox) -> None:
    exact = re.compile(r'"exact":true')
    job = sandbox.make_job(
        ["search", "the", "--limit", "0", "--json"],
        lambda stdout: len(exact.findall(stdout)) == stdout.count("\n") > 1000,
        runs=1,
    )
    result = time_job(job)
    table.add_time("`search the --limit 0`", result)
    table.add_peak_memory("`search the --limit 0`", result)


def measure_search(context: SuiteContext, title: str, corpus: Dataset, runs: int) -> None:
    with context.report.open_section(f"Search, {title}") as table, context.open_sandbox(corpus) as sandbox:
        sandbox.run_command("ingest")
        index_bytes = sum(path.stat().st_size for path in sandbox.state_dir.glob("index.db*"))
        source_bytes = sum(get_file_sizes(sandbox.claude_dir).values())
        table.add_size("index: 25% of the source", index_bytes, source_bytes / 4)
        measure_questions(table, sandbox, corpus, runs)
        measure_regexes(table, sandbox, corpus, runs)
        measure_unlimited_search(table, sandbox)
        ranked_first_count = sum(
            parse_json_lines(sandbox.run_command("search", needle["word"], "--json"))[0]["conversation_id"]
            == needle["session"]
            for needle in corpus.planted_words
        )
        table.add_equality_check("planted words found first", ranked_first_count, len(corpus.planted_words))


def run_suite(context: SuiteContext) -> None:
    measure_search(context, "real conversations, 60 MB", context.inputs.get_recall_corpus(), runs=15)
    measure_search(context, "300 MB", context.inputs.get_corpus(300), runs=15)


def run_3gb_suite(context: SuiteContext) -> None:
    measure_search(context, "3,000 MB", context.inputs.get_corpus(3_000), runs=5)
