"""What must hold for every agent with its real CLI. The steps share one home, since a first start is slow."""

from __future__ import annotations

import json
import signal
import subprocess

import archive_cli
import jsonl
from agents.api import RateLimit, Text
from agents.cli import CREDENTIAL
from agents.harness import AgentHarness
from codex.assertions import assert_output_contains, assert_token_totals, wait_for_session
from codex.harness import PROJECT_DIR, wait_until, write_claude_transcript
from jsonl import Json
from sandbox import STATE_DIR

FIRST_PROMPT = "Tabulate the tides"


def select_rows(sql: str) -> list[list[object]]:
    return [list(row.values()) for row in jsonl.parse_lines(archive_cli.run_text("sql", sql, "--json"))]


def wait_for_ending(harness: AgentHarness, ended_by: str, **expected: object) -> Json:
    """Wait for the newest session to end. `ended_by` is known only if hooks report the process."""
    return wait_for_session(ended_by=ended_by if harness.cli.reports_process else "unknown", **expected)


def get_recording(harness: AgentHarness) -> Json:
    """Return what `check` reports about the agent's hooks."""
    recording: Json = json.loads(archive_cli.run_text("check", "--json"))["other_recording"][harness.cli.name]
    return recording


def check_answered_run(harness: AgentHarness) -> str:
    """Check a run with commands and edits, and the evidence that its hooks ran. Return its conversation."""
    cli, path = harness.cli, PROJECT_DIR / "tides.txt"
    archive_cli.run_command("setup")
    assert "xa-archive" in cli.hook_file.read_text()
    recording = get_recording(harness)
    assert recording["installed"] and not recording["last_hook"], recording
    harness.run_prompt(
        FIRST_PROMPT,
        cli.call_write(path, "high 06:10\n"),
        cli.call_edit(path, "06:10", "06:15"),
        cli.call_shell("echo no gauge >&2; exit 3"),
        cli.call_shell("seq 3 | split -l 9 - gauge-"),
        *cli.build_subagent_replies("Check the moon", cli.call_shell("echo waxing")),
        Text("The table is ready.", reasoning="One gauge is missing."),
    )
    session = wait_for_ending(harness, "completed", agent=cli.name, last_state="idle", cwd=str(PROJECT_DIR))
    recording = get_recording(harness)
    assert recording["last_hook"] and not recording["broken"] and not recording["failures"], recording
    calls = select_rows("SELECT exit_code, is_error FROM tool_calls WHERE command IS NOT NULL ORDER BY ts")
    assert calls[:2] == [[3, 1], [0, 0]], calls
    assert len(archive_cli.list_sessions()) == 1
    assert_output_contains(["show", session["id"]], FIRST_PROMPT, "The table is ready.")
    assert_output_contains(["search", "gauge is missing"], session["id"])
    assert archive_cli.run_text("file", str(path), "--version", "2") == "high 06:15\n"
    # Only a snapshot shows the file that `split` created.
    wait_until(lambda: select_rows("SELECT 1 FROM snapshot_changes"), lambda: "the turn has no snapshot")
    archive_cli.run_command("undo", session["id"], str(PROJECT_DIR / "gauge-aa"), "--yes")
    assert [file.name for file in PROJECT_DIR.glob("[!.]*")] == [path.name]
    return str(session["claude_session_id"])


def signal_long_command(harness: AgentHarness, number: signal.Signals) -> None:
    """Send the signal `number` to a headless run, once it is seen to be running a command."""
    arguments = harness.cli.build_headless_arguments(f"Wait for {number.name}", None)
    process = harness.start_headless(arguments, harness.call_long_command())
    harness.wait_for_long_command()
    wait_for_session(state="live", last_state="tool_running")
    harness.signal_headless(process, number)


def interrupt_headless_run(harness: AgentHarness) -> None:
    """Interrupt a headless run. Repeat that if the CLI has exited before it could record anything."""
    for _ in range(harness.cli.interrupt_attempt_count):
        signal_long_command(harness, harness.cli.interrupt_signal)
        wait_until(lambda: archive_cli.list_sessions()[0]["ended_by"], lambda: "the run has not ended")
        if archive_cli.list_sessions()[0]["ended_by"] != "killed":
            return
        wait_for_session(last_state="tool_running")


def check_signalled_runs(harness: AgentHarness) -> None:
    signal_long_command(harness, signal.SIGKILL)
    conversation = wait_for_session(ended_by="killed", last_state="tool_running")["claude_session_id"]
    harness.run_prompt("Continue", Text("Continued."), conversation=conversation)
    wait_for_ending(harness, "completed", last_state="idle", claude_session_id=conversation)
    interrupt_headless_run(harness)
    if harness.cli.records_failures:
        wait_for_ending(harness, "signal", last_state="interrupted")
    else:  # The CLI may exit before it records that its command was cancelled.
        assert wait_for_ending(harness, "signal")["last_state"] in ("interrupted", "tool_running")


def check_rate_limited_run(harness: AgentHarness) -> None:
    arguments = harness.cli.build_headless_arguments("Exceed the limit", None)
    if harness.cli.reports_process:
        harness.start_headless(arguments, RateLimit()).wait()
    else:
        harness.api.script.append(RateLimit(allows_retry=False))  # OpenCode would retry for 80 s.
        archive_cli.start_detached("run", "--detach", "--", harness.cli.name, *arguments, cwd=PROJECT_DIR)
    wait_for_session(ended_by="error", last_state="api_error", api_error="rate_limit")


def check_unrecorded_rate_limit(harness: AgentHarness) -> None:
    """Check that the ending claims no API error if the agent has left no evidence of one."""
    harness.start_headless(harness.cli.build_headless_arguments("Exceed the limit", None), RateLimit()).wait()
    wait_for_session(ended_by="error", confidence="guess", last_state="replying", api_error=None)


def check_fork(harness: AgentHarness, conversation: str) -> None:
    """Check that the replies that a fork copies stay with its parent."""
    if arguments := harness.cli.build_fork_arguments("And the neap tides?", conversation):
        harness.run_headless(arguments, Text("Next week."))
        [[fork]] = select_rows("SELECT conversation_id FROM messages WHERE text = 'Next week.'")
        assert fork != conversation
        assert select_rows(f"SELECT count(*) FROM usage WHERE conversation_id = '{fork}' AND cost > 0") == [
            [1]
        ]


def check_resume_after_deletion(harness: AgentHarness, conversation: str) -> None:
    """Check `restore`, then `resume` in the terminal UI, with its live states and a compaction."""
    cli = harness.cli
    cli.delete_conversation(conversation)
    archive_cli.run_command("restore", conversation)
    harness.run_prompt("Is it restored?", Text("It is restored."), conversation=conversation)
    assert FIRST_PROMPT in harness.api.requests[-1]
    assert_output_contains(["show", conversation], "It is restored.")

    cli.delete_conversation(conversation)
    harness.start_tui(["resume", conversation, "--detach"], harness.call_long_command())
    harness.wait_for_text("It is restored.")  # Gemini CLI accepts input before it has loaded the history.
    harness.submit_prompt("Watch the gauge")
    harness.wait_for_long_command()
    assert FIRST_PROMPT in harness.api.requests[-1] and "It is restored." in harness.api.requests[-1]
    wait_for_session(state="live", last_state="tool_running", claude_session_id=conversation)
    harness.interrupt_turn()
    wait_for_session(state="live", last_state="interrupted")
    harness.api.script.append(Text("The gauge is steady."))
    harness.submit_prompt("Just report it")
    wait_for_session(state="live", last_state="idle")
    harness.compact_conversation(conversation)
    harness.quit_tui()
    wait_for_session(ended_by="orderly", last_state="idle", exit_status=0)


def check_fresh_start(harness: AgentHarness) -> None:
    """Check a handoff from a conversation of Claude Code."""
    cli, conversation = harness.cli, write_claude_transcript("Chart the currents")
    arguments = ["resume", conversation, "--fresh", "--agent", cli.name, "--detach"]
    reads = [cli.call_shell(f"cat {STATE_DIR}/briefs/*.md")] if cli.reads_brief_in_shell else []
    harness.start_tui(arguments, *reads, Text("I have taken over."))
    harness.wait_for_text("I have taken over.")
    assert f"Take over the work of conversation {conversation}" in harness.api.requests[-1]
    assert not reads or "Chart the currents" in harness.api.requests[-1]
    harness.quit_tui()
    wait_for_session(ended_by="orderly", last_state="idle", resumable=True)


def check_archive(harness: AgentHarness) -> None:
    assert_token_totals(harness.api.billed_tokens)
    # OpenCode does not record the model of a request for a title.
    assert not select_rows("SELECT * FROM usage WHERE cost IS NULL AND message_id NOT LIKE '%/totals'")
    unrecognized = select_rows("SELECT * FROM unrecognized_records")
    assert not unrecognized, unrecognized
    search = ["rg", "--search-zip", "--text", "--files-with-matches"]
    for text, is_expected in [(FIRST_PROMPT, True), (CREDENTIAL, False)]:
        result = subprocess.run([*search, text, str(STATE_DIR)], capture_output=True)
        assert result.returncode == int(not is_expected), (text, result)


def check_hook_removal(harness: AgentHarness) -> None:
    archive_cli.run_command("setup", "--remove")
    assert not get_recording(harness)["installed"]
    path = harness.cli.hook_file
    assert "xa-archive" not in path.read_text() if path.name == "settings.json" else not path.exists()


def test_lifecycle(harness: AgentHarness) -> None:
    conversation = check_answered_run(harness)
    check_signalled_runs(harness)
    if harness.cli.records_failures:
        check_rate_limited_run(harness)
    else:
        check_unrecorded_rate_limit(harness)
    check_fork(harness, conversation)
    check_resume_after_deletion(harness, conversation)
    check_fresh_start(harness)
    check_archive(harness)
    check_hook_removal(harness)
