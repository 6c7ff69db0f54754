"""End-to-end tests of `status`, notifications and usage limits. See README.md."""

from __future__ import annotations

import re
import subprocess
import sys
import time
from pathlib import Path
from signal import SIGKILL

import archive_cli
import home
import jsonl
import mock_api
import runner
import steps
import tmux
from jsonl import Json
from lab import Lab
from mock_api import TextReply
from sandbox import HOME

_NOTIFICATION_LOG = HOME / "notifications.jsonl"
_MANUAL_PAGE = (Path(__file__).parents[2] / "docs/status.md").read_text()
_RESET_RECIPE = _MANUAL_PAGE.split("### Continuing after a usage limit")[1].split("```")[1].removeprefix("sh")
_STALLED_AFTER_SECONDS = 20
_EXPECTED_STATES = {
    "finished": ("idle", "done"),
    "permission": ("awaiting_permission", "waiting for permission"),
    "question": ("awaiting_permission", "waiting for an answer"),
    "plan": ("awaiting_permission", "waiting on a plan"),
    "limited": ("api_error", "stopped by a rate limit"),
    "tool": ("tool_running", "working in a tool"),
    "hung": ("replying", "working"),
}
_EXPECTED_NOTIFICATIONS = {
    "permission": "waiting",
    "question": "waiting",
    "plan": "waiting",
    "limited": "api_error",
    "tool": "stalled",
    "hung": "stalled",
}


def test_states_and_notifications(lab: Lab) -> None:
    """`status` reports each session's state, and a slow `--exec` command runs once per state change."""
    lab.recorder = archive_cli.HooksRecorder()
    # The first CLI in a home opens a dialog, which the watcher would announce.
    lab.start_interactive(name="finished")
    command = f'echo "{{\\"at\\": $(date +%s.%N), \\"payload\\": $(cat)}}" >> {_NOTIFICATION_LOG}; sleep 600'
    trigger_flags = ["--on=waiting,stalled,api_error", f"--stalled-after={_STALLED_AFTER_SECONDS}s"]
    watch_command = ["xa-archive", "ingest", "--watch", *trigger_flags, "--exec", command]
    subprocess.Popen(watch_command, stdout=subprocess.DEVNULL)
    _start_live_sessions(lab)

    live = _get_live_sessions()
    assert {name: (row["last_state"], row["ending"]) for name, row in live.items()} == _EXPECTED_STATES, live
    assert list(live)[:4] == ["permission", "question", "plan", "limited"], list(live)
    assert live["permission"]["activity"]["detail"] == "rm app.py"
    assert live["question"]["activity"]["detail"] == "Which one?"
    assert live["finished"]["last_reply"] == "There is one file, app.py."
    assert live["limited"]["api_error"] == "rate_limit"
    for name, row in live.items():
        assert tmux.run_command("display", "-pt", row["activity"]["tmux"], "#S") == name

    lab.wait_until(
        lambda: len(jsonl.read_file(_NOTIFICATION_LOG)) >= len(_EXPECTED_NOTIFICATIONS), "every notification"
    )
    time.sleep(6)
    notifications = [
        (_get_tmux_name(line["payload"]), line["payload"]["event"])
        for line in jsonl.read_file(_NOTIFICATION_LOG)
    ]
    assert sorted(notifications) == sorted(_EXPECTED_NOTIFICATIONS.items()), notifications
    print(archive_cli.run_text("status", f"--stalled-after={_STALLED_AFTER_SECONDS}s"))
    print(
        "seconds late:",
        *(f"{_compute_notification_delay(line):.1f}" for line in jsonl.read_file(_NOTIFICATION_LOG)),
    )

    lab.pane = next(pane for pane in lab.panes if pane.name == "permission")
    lab.stop_with_signal(SIGKILL)
    assert "permission" not in _get_live_sessions()
    assert "killed at a permission prompt" in archive_cli.run_text("status")


def test_trust_dialog(lab: Lab) -> None:
    """A CLI at its trust dialog is listed once, with hooks only and under `run`."""
    home.write_config(trusted_directories=[])
    for name, recorder in {"hooks": archive_cli.HooksRecorder(), "run": archive_cli.RunRecorder()}.items():
        lab.recorder = recorder
        lab.start_cli(name=name)
        lab.wait_for_text("I trust this folder")
    rows = jsonl.parse_lines(archive_cli.run_text("status", "--json"))
    states = sorted((_get_tmux_name(row), row["ending"]) for row in rows)
    assert states == [("hooks", "waiting at a dialog"), ("run", "waiting at a dialog")], rows


def test_usage_limit(lab: Lab) -> None:
    """The status line records a limit, and the manual's recipe resumes a run that the limit stopped."""
    home.use_subscription()
    archive_cli.run_command("setup", "--status-line")
    lab.api.set_five_hour_limit(42, int(time.time()) + 3600)
    lab.start_interactive()
    steps.run_text_turn(lab)
    lab.wait_for_text("claude 5h 42%")
    assert re.search("claude 5h +42%", archive_cli.run_text("status"))
    lab.exit_cli()

    lab.api.set_five_hour_limit(100, int(time.time()) + 10)
    steps.start_headless(lab, [mock_api.RATE_LIMIT])
    lab.wait_for_exit()
    lab.api.set_five_hour_limit(0, int(time.time()) + 5 * 3600)
    reply = TextReply("Going on.")
    lab.api.set_replies("Please go on", reply)
    subprocess.Popen(_RESET_RECIPE, shell=True, stdout=subprocess.DEVNULL)
    lab.wait_until_served(reply)
    assert "Summarise this project" in lab.api.get_request_messages("Please go on")


def test_default_models_are_priced(lab: Lab) -> None:
    """The CLI's default model, and the model behind each alias, has a built-in price."""
    for flags in [[], ["--model=opus"], ["--model=sonnet"], ["--model=haiku"]]:
        steps.start_headless(lab, [TextReply("It greets.")], *flags)
        lab.wait_for_exit()
    archive_cli.run_command("ingest")
    rows = jsonl.parse_lines(archive_cli.run_text("sql", "SELECT model, cost FROM usage", "--json"))
    assert len(rows) == 4 and all(row["cost"] for row in rows), rows


def _start_live_sessions(lab: Lab) -> None:
    """Leave one session in each of `_EXPECTED_STATES`. The current session becomes the first."""
    steps.run_successful_turn(lab)
    home.set_allowed_tools()
    lab.start_interactive(name="permission")
    lab.start_turn("Clean up", steps.make_bash_call("rm app.py"))
    lab.wait_for_text("Do you want")
    home.set_allowed_tools("Bash")
    lab.start_interactive(name="question")
    steps.open_dialog(lab, steps.make_question_call())
    lab.start_interactive("--permission-mode=plan", name="plan")
    steps.propose_plan(lab)
    lab.start_interactive(name="limited")
    steps.run_api_error_turn(lab, mock_api.RATE_LIMIT)
    lab.start_interactive(name="tool")
    steps.start_slow_tool(lab)
    lab.start_interactive(name="hung")
    steps.start_hanging_reply(lab)


def _get_live_sessions() -> dict[str, Json]:
    """Return the live rows of `status --json`, by tmux session name."""
    rows = jsonl.parse_lines(archive_cli.run_text("status", "--json"))
    return {_get_tmux_name(row): row for row in rows if row["state"] == "live"}


def _get_tmux_name(row: Json) -> str:
    return str(row["activity"]["tmux"]).partition(":")[0]


def _compute_notification_delay(record: Json) -> float:
    """Return the seconds between when a notification was due and when its command ran."""
    activity = record["payload"]["activity"]
    is_stalled = record["payload"]["event"] == "stalled"
    due = activity["quiet_since"] + _STALLED_AFTER_SECONDS if is_stalled else activity["since"]
    return float(record["at"] - due)


if __name__ == "__main__":
    tests = [
        test_states_and_notifications,
        test_trust_dialog,
        test_usage_limit,
        test_default_models_are_priced,
    ]
    sys.exit(runner.run_claude_tests(__file__, *tests))
