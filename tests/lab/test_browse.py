"""End-to-end test of `xa-archive browse`. See README.md."""

from __future__ import annotations

import sys

import archive_cli
import jsonl
import processes
import runner
import tmux
from lab import Lab
from mock_api import TextReply
from recorder import Pane
from sandbox import STATE_DIR

_FACT = "The release is called zebra"
_REPLY = "Noted: striped it is."


def test_search_and_resume(lab: Lab) -> None:
    """Typing part of a word finds an earlier conversation, and the `r` key resumes it."""
    lab.recorder = archive_cli.HooksRecorder()
    conversation = lab.start_interactive().conversation
    lab.run_turn(_FACT, TextReply(_REPLY))
    lab.exit_cli()
    lab.start_interactive()
    lab.run_turn("Tidy the imports", TextReply("Tidied."))
    lab.exit_cli()

    tmux.run_command("new-session", "-d", "-s", "me", "-x80", "-y24", "exec xa-archive browse")
    lab.register_pane(Pane.from_tmux_session("me", None))
    lab.wait_for_text("1 of 2")
    lab.send_keys("stripe")
    lab.wait_for_text("1 of 1")
    lab.send_keys("Enter")
    lab.wait_for_text(f"▌ {_REPLY}")
    lab.send_keys("r")

    def list_created_sessions() -> list[str]:
        events = jsonl.read_file(STATE_DIR / "events.jsonl")
        return [event["name"] for event in events if event["event"] == "created"]

    name = lab.wait_until(list_created_sessions, "the resumed session")[0]
    lab.wait_until(lambda: tmux.get_pane_field(name, "pane_pid"), "its pane")
    pane = lab.register_pane(Pane.from_tmux_session(name, None))
    pane.pid = lab.wait_until(lambda: processes.list_children(pane.leader), "the CLI")[0]
    lab.wait_for_prompt()
    assert lab.pane.conversation == conversation
    lab.run_turn("Where were we?", TextReply("At the release."))
    sent = lab.api.get_request_messages("Where were we?")
    assert _FACT in sent and _REPLY in sent, sent


if __name__ == "__main__":
    sys.exit(runner.run_claude_tests(__file__, test_search_and_resume))
