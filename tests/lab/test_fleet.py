"""End-to-end tests of docs/fleets.md: CI jobs that fail, and what their owner sees. See README.md."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import archive_cli
import jsonl
import mock_api
import processes
import runner
from lab import Lab
from mock_api import Reply, TextReply
from sandbox import CLAUDE_DIR, HOME, STATE_DIR
from steps import make_bash_call

_TIMEOUT_SECONDS = 120
_FLEETS_DOC = (Path(__file__).resolve().parents[2] / "docs/fleets.md").read_text()


def test_job_recipe(lab: Lab) -> None:
    """The manual's job, in a container, pushes when its agent is killed or the job is cancelled."""
    archive_cli.run_command("sync", str(HOME / "store"), "--host", "laptop")
    (recipient,) = re.findall(r"age1\w+", (STATE_DIR / "sync/identity.key").read_text())
    for name, expected_status in (("killed", 137), ("cancelled", 143)):
        lab.api.set_replies("Fix the failing tests", make_bash_call(f"echo {name}-job; sleep 100"))
        container = _start_job(lab, name, recipient)
        _wait_for_tool(lab, container.pid, name)
        if name == "killed":
            agent_pid = processes.find_descendant(container.pid, "claude")
            assert agent_pid
            os.kill(agent_pid, signal.SIGKILL)
        else:
            os.kill(processes.list_children(container.pid)[0], signal.SIGTERM)
        assert container.wait(_TIMEOUT_SECONDS) == expected_status, container.returncode
        shutil.rmtree(HOME / name)
    archive_cli.run_command("sync")
    _check_causes({"killed": 1, "signal": 1})
    assert list((HOME / "store").glob("tables/host=ci-killed/usage/*.parquet"))
    _check_resume(lab, "killed", "killed-job")


def _start_job(lab: Lab, name: str, recipient: str) -> subprocess.Popen[bytes]:
    """Run the manual's recipe in a new pid namespace, with a home of its own and only the public key."""
    (claude_dir := HOME / name / ".claude").mkdir(parents=True)
    shutil.copy(CLAUDE_DIR / ".claude.json", claude_dir)
    (claude_dir / "settings.json").write_text(
        '{"permissions": {"defaultMode": "default", "allow": ["Bash"]}}'
    )
    env = os.environ | {
        "HOME": str(HOME / name),
        "CLAUDE_CONFIG_DIR": str(claude_dir),
        "XA_STATE_DIR": str(HOME / name / ".xa"),
        "XA_SYNC_URL": str(HOME / "store"),
        "XA_SYNC_RECIPIENT": recipient,
        "XA_SYNC_HOST": f"ci-{name}",
        "XA_SYNC_TABLES": "1",
    }
    recipe = _FLEETS_DOC.split("```bash")[1].split("```")[0]
    argv = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-ec", recipe]
    return subprocess.Popen(argv, cwd=lab.cwd, env=env, stdout=sys.stderr)


def _wait_for_tool(lab: Lab, container_pid: int, name: str) -> None:
    """Wait until job `name` runs its tool, and has written the call to its transcript."""
    lab.wait_until(lambda: processes.find_descendant(container_pid, "sleep"), "the tool")
    projects = HOME / name / ".claude/projects"
    lab.wait_until(
        lambda: any(f"{name}-job" in path.read_text() for path in projects.glob("*/*.jsonl")), "the call"
    )


def test_stream_json_logs(lab: Lab) -> None:
    """The real CLI's logs give the causes of failed jobs, and the CLI resumes a job from its log alone."""
    jobs: dict[str, tuple[list[Reply], list[str]]] = {
        "passing": ([TextReply("All good.")], ["--include-partial-messages"]),
        "turns": ([make_bash_call("cat app.py"), make_bash_call("ls")], ["--max-turns=1"]),
        "budget": ([make_bash_call("pwd"), make_bash_call("ls")], ["--max-budget-usd=0.00001"]),
        "credit": ([mock_api.NO_CREDIT], []),
    }
    for name, (replies, flags) in jobs.items():
        lab.api.set_replies(f"Job {name}", *replies)
        argv = ["claude", "-p", f"Job {name}", "--output-format=stream-json", "--verbose", *flags]
        result = subprocess.run(argv, cwd=lab.cwd, capture_output=True, timeout=_TIMEOUT_SECONDS)
        (HOME / "artifacts" / name).mkdir(parents=True)
        (HOME / "artifacts" / name / "out.log").write_bytes(result.stdout)
    shutil.rmtree(CLAUDE_DIR / "projects")
    archive_cli.run_command("ingest", "--from", f"ci={HOME / 'artifacts'}", "--once")
    _check_causes({"turn_limit": 1, "budget": 1, "billing": 1})
    assert not archive_cli.run_text("sql", "SELECT * FROM unrecognized_records", "--json")
    _check_resume(lab, "turn_limit", "helo")


def _check_causes(expected: dict[str, int]) -> None:
    rows = archive_cli.run_text("query", "failed created>1d", "--count-by", "cause", "--json")
    counts = {row["cause"]: row["count"] for row in jsonl.parse_lines(rows)}
    assert counts == expected, counts


def _check_resume(lab: Lab, cause: str, earlier_text: str) -> None:
    """Resume the job that failed for `cause`, and check that the model receives `earlier_text`."""
    (job,) = jsonl.parse_lines(archive_cli.run_text("query", f"cause={cause}", "--json"))
    lab.api.set_replies("Carry on", TextReply("Finished."))
    selector = f"{job['host']}:{job['id']}"
    arguments = ["resume", selector, "--in", str(lab.cwd), "--detach", "--", "-p", "Carry on"]
    lab.register_pane(archive_cli.start_detached(*arguments))
    messages = lab.wait_until(lambda: lab.api.get_request_messages("Carry on"), "the resumed request")
    assert earlier_text in messages, messages


if __name__ == "__main__":
    sys.exit(runner.run_claude_tests(__file__, test_job_recipe, test_stream_json_logs))
