"""End-to-end tests of archiving, restoring and querying with the real CLI. See README.md."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from signal import SIGKILL

import archive_cli
import home
import jsonl
import runner
import steps
from lab import Lab
from mock_api import TextReply, ToolCall
from sandbox import CLAUDE_DIR, HOME

_FACT = "The release is called zebra"
_REPLY = "Noted: striped it is."
_SUBAGENT_TASK = "List every function"
_SUBAGENT_REPORT = "The only function is greet."
_CORRUPTIONS: dict[str, Callable[[bytes], bytes]] = {
    "stub": lambda content: content[: content.index(b"\n") + 1],
    "cut": lambda content: content[: content.rindex(b"\n", 0, content.index(b"Noted birch")) + 1],
    "zeros": lambda content: content[: content.index(b"Noted birch")].ljust(len(content), b"\0"),
}


def test_mirror_and_restore(lab: Lab) -> None:
    """A conversation is restored and resumed after its transcript grows, is rewritten and is deleted."""
    conversation = lab.start_interactive().conversation
    lab.run_turn(_FACT, TextReply(_REPLY))
    call = steps.run_subagent_turn(lab, _SUBAGENT_TASK, _SUBAGENT_REPORT)
    lab.exit_cli()
    transcript = _find_transcript(conversation)

    _check_mirror("copy", transcript)
    assert archive_cli.run_command("show", conversation, "--raw") == transcript.read_bytes()
    entries = jsonl.parse_lines(archive_cli.run_text("show", conversation, "--json"))
    assert all(isinstance(entry, dict) for entry in entries), entries
    _assert_contains(json.dumps(entries), _FACT, _REPLY)
    _assert_contains(
        archive_cli.run_text("show", conversation, "--subagent", call.id), _SUBAGENT_TASK, _SUBAGENT_REPORT
    )

    lab.start_interactive("--resume", conversation)
    steps.run_text_turn(lab)
    lab.exit_cli()
    _check_mirror("extend", transcript)
    content = transcript.read_bytes()
    assert archive_cli.run_command("show", conversation, "--raw") == content

    stub = content[: content.index(b"\n") + 1]
    transcript.write_bytes(stub)
    _check_mirror("recopy", transcript)
    assert archive_cli.run_command("show", conversation, "--raw") == stub
    archive_cli.run_command("restore", conversation, "--version", "1", "--force")
    assert transcript.read_bytes() == content, "version 1 is not what the rewrite replaced"

    archive_cli.run_command("mirror")
    files = _read_conversation_files(transcript)
    shutil.rmtree(CLAUDE_DIR / "projects")
    archive_cli.run_command("restore", conversation)
    assert _read_conversation_files(transcript) == files, "the restored files differ"
    lab.start_interactive("--resume", conversation)
    _assert_history_sent(lab)


def test_resume_after_kill(lab: Lab) -> None:
    """Hooks archive a killed session, and `resume` restores its deleted transcript without an ingest."""
    lab.recorder = archive_cli.HooksRecorder()
    conversation = lab.start_interactive().conversation
    lab.run_turn(_FACT, TextReply(_REPLY))
    lab.stop_with_signal(SIGKILL)
    _find_transcript(conversation).unlink()

    lab.register_pane(archive_cli.start_detached("resume", conversation, "--detach"))
    lab.wait_for_prompt()
    assert lab.pane.conversation == conversation
    _assert_history_sent(lab)


def test_resume_after_corruption(lab: Lab) -> None:
    """After a transcript is corrupted and then continued, `resume` restores every turn in order."""
    conversation = lab.start_interactive().conversation
    messages = []

    def run_turns_and_ingest(*words: str) -> None:
        for word in words:
            lab.run_turn(f"Remember {word}", TextReply(f"Noted {word}"))
            messages.extend([f"Remember {word}", f"Noted {word}"])
        lab.exit_cli()
        archive_cli.run_command("ingest")

    run_turns_and_ingest("alder", "birch", "cedar", "damson", "elder")
    transcript = _find_transcript(conversation)
    for name, corrupt in _CORRUPTIONS.items():
        transcript.write_bytes(corrupt(transcript.read_bytes()))
        if name == "stub":
            # The CLI refuses to resume a stub, but can start a new transcript with the same id.
            stub = transcript.read_bytes()
            archive_cli.run_command("ingest")
            transcript.unlink()
            lab.start_interactive("--session-id", conversation)
            run_turns_and_ingest(name)
            transcript.write_bytes(stub + transcript.read_bytes())
        else:
            lab.start_interactive("--resume", conversation)
            run_turns_and_ingest(name)
        assert "Noted elder" not in lab.api.get_request_messages(f"Remember {name}"), f"{name} lost no turn"

        lab.register_pane(archive_cli.start_detached("resume", conversation, "--detach"))
        lab.wait_for_prompt()
        earlier_messages = list(messages)
        run_turns_and_ingest(f"repaired-{name}")
        sent = lab.api.get_request_messages(f"Remember repaired-{name}")
        _assert_contains(sent, *earlier_messages)
        offsets = [sent.index(text) for text in earlier_messages]
        assert offsets == sorted(offsets), f"after {name}, the turns are out of order"


def test_mcp_tools(lab: Lab) -> None:
    """The CLI gets correct answers about earlier sessions from the tools of `xa-archive mcp`."""
    lab.recorder = archive_cli.RunRecorder()
    home.set_allowed_tools("Bash", "mcp__archive")
    killed = str(lab.start_interactive(name="doomed").id)
    lab.run_turn(_FACT, TextReply(_REPLY))
    steps.start_slow_tool(lab)
    lab.stop_with_signal(SIGKILL)
    finished = str(steps.start_with_one_turn(lab).id)
    lab.exit_cli()

    everything = ToolCall("mcp__archive__list_sessions", {})
    abrupt = ToolCall("mcp__archive__list_sessions", {"filter": "reason=abrupt", "limit": 5})
    diagnose = ToolCall("mcp__archive__diagnose", {"session": "doomed"})
    search = ToolCall("mcp__archive__search", {"text": "zebra"})
    read = ToolCall("mcp__archive__read_conversation", {"session": killed})
    config = HOME / "mcp.json"
    server = {"type": "stdio", "command": "xa-archive", "args": ["mcp"]}
    config.write_text(json.dumps({"mcpServers": {"archive": server}}))
    lab.api.set_replies("What died?", everything, abrupt, diagnose, search, read, TextReply("The build."))
    lab.start_cli("-p", "What died?", f"--mcp-config={config}")
    lab.wait_for_exit()

    _assert_contains(_get_tool_result(lab, everything), killed, finished)
    _assert_contains(_get_tool_result(lab, abrupt), killed, excluded=finished)
    _assert_contains(_get_tool_result(lab, diagnose), "killed", "sh build.sh")
    _assert_contains(_get_tool_result(lab, search), killed, "zebra", excluded=finished)
    _assert_contains(_get_tool_result(lab, read), _FACT, _REPLY)


def test_script_under_run(lab: Lab) -> None:
    """Each CLI that a script starts under `run` gets its own ending, independent of the script's."""
    lab.api.set_replies("Task one", TextReply("Done."))
    lab.api.set_replies("Task two", steps.make_bash_call("sleep 3; kill -9 $PPID"))
    lab.api.set_replies("Task three", TextReply("Done."))
    loop = 'for task in one two three; do claude -p "Task $task"; done; exit 1'
    archive_cli.run_command("setup")
    lab.register_pane(
        archive_cli.start_detached("run", "--name", "loop", "-d", "--", "sh", "-c", loop, cwd=lab.cwd)
    )
    lab.wait_for_exit()

    endings = [(row["title"], row["ended_by"], row["name"]) for row in archive_cli.list_sessions()]
    assert endings == [
        ("Task three", "completed", "loop"),
        ("Task two", "killed", None),
        ("Task one", "completed", None),
    ], endings


def _find_transcript(conversation: str) -> Path:
    (path,) = CLAUDE_DIR.glob(f"projects/*/{conversation}.jsonl")
    return path


def _read_conversation_files(transcript: Path) -> dict[Path, bytes]:
    """Return the content of `transcript` and of each file in its companion directory, by path."""
    paths = [transcript, *transcript.with_suffix("").rglob("*")]
    return {path: path.read_bytes() for path in paths if path.is_file()}


def _check_mirror(action: str, transcript: Path) -> None:
    """Assert that a dry run plans `action` for `transcript`, and that a real run leaves nothing to do."""
    plan = archive_cli.run_text("mirror", "--dry-run")
    planned = [line.split(maxsplit=1) for line in plan.splitlines()]
    actions = [planned_action for planned_action, path in planned if path.endswith(transcript.name)]
    assert actions == [action], plan
    assert archive_cli.run_text("mirror", "--dry-run") == plan, "the dry run changed the plan"
    archive_cli.run_command("mirror")
    remaining = archive_cli.run_text("mirror", "--dry-run")
    assert not remaining, f"actions remain after mirror: {remaining}"


def _assert_contains(text: str, *expected: str, excluded: str | None = None) -> None:
    """Assert that `text` contains each of `expected`, and does not contain `excluded`."""
    for part in expected:
        assert part in text, f"{part!r} is not in {text[-2000:]!r}"
    assert excluded is None or excluded not in text, f"{excluded!r} is in {text[-2000:]!r}"


def _assert_history_sent(lab: Lab) -> None:
    """Run one more turn, and assert that its request includes the earlier prompt and reply."""
    lab.run_turn("Where were we?", TextReply("At the release."))
    _assert_contains(lab.api.get_request_messages("Where were we?"), _FACT, _REPLY)


def _get_tool_result(lab: Lab, call: ToolCall) -> str:
    """Return the result of `call` as JSON. Asserts that the call succeeded."""
    result = lab.api.find_tool_result(call)
    assert result and not result.get("is_error"), f"{call.name} gave {result}"
    return json.dumps(result["content"])


if __name__ == "__main__":
    sys.exit(
        runner.run_claude_tests(
            __file__,
            test_mirror_and_restore,
            test_resume_after_kill,
            test_resume_after_corruption,
            test_mcp_tools,
            test_script_under_run,
        )
    )
