"""End-to-end tests of `xa-archive file`, on files that the real CLI reads and writes. See README.md."""

from __future__ import annotations

import shutil
import sys

import archive_cli
import home
import jsonl
import runner
import steps
from lab import Lab
from mock_api import TextReply, ToolCall
from sandbox import CLAUDE_DIR

_LONG_CONTENT = b"".join(b"line %d\n" % number for number in range(2000))
_ORIGINALS = {
    "plain.txt": b"one\ntwo\n",
    "open-ended.txt": b"one\n\ttwo",
    "windows.txt": b"one\r\ntwo\r\n",
    "marked.txt": b"\xef\xbb\xbfone\ntwo\n",
    "wide.txt": "\ufeffone\r\ntwo\r\n".encode("utf-16-le"),
    "long.txt": b"one\ntwo\n" + _LONG_CONTENT,
}


def _make_read_call(lab: Lab, name: str) -> ToolCall:
    return ToolCall("Read", {"file_path": str(lab.cwd / name)})


def _make_edit_call(lab: Lab, name: str, old: str, new: str) -> ToolCall:
    return ToolCall("Edit", {"file_path": str(lab.cwd / name), "old_string": old, "new_string": new})


def _make_write_call(lab: Lab, name: str, text: str) -> ToolCall:
    return ToolCall("Write", {"file_path": str(lab.cwd / name), "content": text})


def _ingest_and_delete_claude_directory() -> None:
    archive_cli.run_command("ingest")
    shutil.rmtree(CLAUDE_DIR)


def _list_versions(lab: Lab, name: str) -> list[jsonl.Json]:
    """Return the rows of `xa-archive file NAME --json`."""
    return jsonl.parse_lines(archive_cli.run_command("file", name, "--json", cwd=lab.cwd).decode())


def _read_version(lab: Lab, name: str, version: jsonl.Json, *flags: str) -> bytes:
    """Return the archived content of `version` of the file `name`."""
    return archive_cli.run_command("file", name, f"--version={version['version']}", *flags, cwd=lab.cwd)


def test_every_version_is_recovered(lab: Lab) -> None:
    """After files are edited, overwritten and deleted, `file` returns each version byte for byte."""
    home.set_allowed_tools("Bash", "Read", "Edit", "Write")
    for name, original in _ORIGINALS.items():
        (lab.cwd / name).write_bytes(original)
    expected_versions = {name: [original] for name, original in _ORIGINALS.items()}

    def run_turn_and_record(prompt: str, *calls: ToolCall) -> None:
        lab.run_turn(prompt, *calls, TextReply("Done."))
        for name, contents in expected_versions.items():
            contents.append((lab.cwd / name).read_bytes())

    conversation = lab.start_interactive().conversation
    reads = [_make_read_call(lab, name) for name in expected_versions]
    run_turn_and_record(
        "Expand the text",
        *reads,
        *(_make_edit_call(lab, name, "two", "2 $&\nthree") for name in expected_versions),
    )
    run_turn_and_record(
        "Drop the first", *(_make_edit_call(lab, name, "one", "") for name in expected_versions)
    )
    run_turn_and_record(
        "Start over", *(_make_write_call(lab, name, "new\r\ntext") for name in expected_versions)
    )
    # No backup follows the last turn, so these are known from the transcript alone.
    last = [
        _make_write_call(lab, "plain.txt", "draft\n"),
        _make_edit_call(lab, "plain.txt", "draft", "final"),
    ]
    commit = "git init -q; git add .; git -c user.name=a -c user.email=a@b commit -m Keep; rm *.txt"
    lab.run_turn("Finish", *last, steps.make_bash_call(commit), TextReply("Done."))
    expected_versions["plain.txt"] += [b"draft\n", b"final\n"]
    lab.exit_cli()
    _ingest_and_delete_claude_directory()

    for name, contents in expected_versions.items():
        assert not (lab.cwd / name).exists()
        found = [_read_version(lab, name, version) for version in _list_versions(lab, name)]
        assert found == contents, (
            f"{name}: {[content[:40] for content in found]}, not {[content[:40] for content in contents]}"
        )
    origin = archive_cli.run_command("file", "windows.txt:3", "--version=2", cwd=lab.cwd).decode()
    assert "Prompt: Expand the text" in origin, origin
    (info,) = jsonl.parse_lines(archive_cli.run_text("info", conversation, "--json"))
    assert len(info["files_changed"]) == len(expected_versions), info["files_changed"]
    assert [entry["subject"] for entry in info["commits"]] == ["Keep"], info["commits"]


def test_headless_versions(lab: Lab) -> None:
    """`claude -p` keeps no backups, so a written version is exact and a read one has proof `text`."""
    home.set_allowed_tools("Read", "Edit", "Write", "Agent")
    (lab.cwd / "windows.txt").write_bytes(_ORIGINALS["windows.txt"])
    calls = [_make_read_call(lab, "windows.txt"), _make_write_call(lab, "windows.txt", "gone\n")]
    delegated = [_make_write_call(lab, "notes.txt", "a \n"), _make_edit_call(lab, "notes.txt", "a", "b")]
    lab.api.set_replies("Take notes", *delegated, TextReply("Noted."))
    lab.api.set_replies("Tidy up", *calls, steps.make_subagent_call("Take notes"), TextReply("Done."))
    lab.start_cli("-p", "Tidy up")
    lab.wait_for_exit()
    _ingest_and_delete_claude_directory()

    read_version, written_version = _list_versions(lab, "windows.txt")
    assert (read_version["proof"], _read_version(lab, "windows.txt", read_version, "--inexact")) == (
        "text",
        b"one\ntwo\n",
    )
    assert _read_version(lab, "windows.txt", written_version) == b"gone\n"
    notes = _list_versions(lab, "notes.txt")
    final = (lab.cwd / "notes.txt").read_bytes()
    found = [_read_version(lab, "notes.txt", version) for version in notes]
    assert found == [final.replace(b"b", b"a"), final], (found, final)
    assert all(version["agent_id"] and version["prompt"] == "Tidy up" for version in notes), notes


if __name__ == "__main__":
    sys.exit(runner.run_claude_tests(__file__, test_every_version_is_recovered, test_headless_versions))
