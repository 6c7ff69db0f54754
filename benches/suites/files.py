"""Jobs that query the history of the most often written file."""

from collections.abc import Iterator

from sandbox import Sandbox, parse_json_lines
from timing import Job

RUN_COUNT = 7


def iter_file_jobs(sandbox: Sandbox) -> Iterator[tuple[str, Job]]:
    """Yield a label and a job for each form of the `file` subcommand."""
    path = sandbox.find_most_written_file()
    versions = sandbox.query_index("file", path)
    last = [version for version in versions if version["how"] == "created"][-1]
    number = str(last["version"])

    def has_every_version(stdout: str) -> bool:
        return len(parse_json_lines(stdout)) == len(versions)

    listing = sandbox.make_job(["file", path, "--json"], has_every_version, runs=RUN_COUNT)
    yield f"`file`, {len(versions):,} versions", listing
    yield ("`file --version`", sandbox.make_job(["file", path, "--version", number], bool, runs=RUN_COUNT))
    line_args = ["file", f"{path}:1", "--version", number, "--json"]
    yield (
        "`file PATH:LINE`",
        sandbox.make_job(line_args, lambda stdout: parse_json_lines(stdout)[0]["written"], runs=RUN_COUNT),
    )
