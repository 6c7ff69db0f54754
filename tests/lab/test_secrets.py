"""End-to-end tests of resuming after `secrets --remove`. See README.md."""

from __future__ import annotations

import json
import shutil
import sys

import archive_cli
import runner
from lab import Lab
from mock_api import HttpError, TextReply
from sandbox import CLAUDE_DIR
from secret_removal import BLANK, TOKEN, assert_token_is_absent, remove_token


def test_restored_conversation(lab: Lab) -> None:
    """A restored conversation resumes, with one thinking block altered and another after altered text."""
    conversation = _record_conversation(lab)
    remove_token()
    shutil.rmtree(CLAUDE_DIR / "projects")
    sent = _resume_conversation(lab, conversation)
    assert TOKEN not in sent and f"Using {BLANK}." in sent and "Pushed." in sent, sent
    # The API rejects the thinking blocks, and the CLI sends the conversation again without them.
    assert any(isinstance(reply, HttpError) for reply in lab.api.served)
    assert '"thinking"' not in sent, sent
    assert_token_is_absent()


def test_unedited_transcript(lab: Lab) -> None:
    """The CLI's own transcript is named, is resumed as it is, and does not bring the token back."""
    conversation = _record_conversation(lab)
    [transcript] = CLAUDE_DIR.glob(f"projects/*/{conversation}.jsonl")
    original = transcript.read_bytes()
    assert str(transcript) in remove_token()
    sent = _resume_conversation(lab, conversation)
    assert f"Using {TOKEN}." in sent and transcript.read_bytes().startswith(original), sent
    assert not any(isinstance(reply, HttpError) for reply in lab.api.served)
    assert_token_is_absent()


def _record_conversation(lab: Lab) -> str:
    """Record two turns under `run`, so that a pane log has the token too. Return the conversation's id."""
    lab.recorder = archive_cli.RunRecorder()
    conversation = lab.start_interactive().conversation
    lab.run_turn(f"Log in with {TOKEN}", TextReply(f"Using {TOKEN}.", thinking=f"The token is {TOKEN}."))
    lab.run_turn("Push the branch", TextReply("Pushed.", thinking="A plain push will do."))
    lab.exit_cli()
    assert conversation
    return conversation


def _resume_conversation(lab: Lab, conversation: str) -> str:
    """Resume `conversation` for one turn, and return the messages of the request that the API accepted."""
    lab.register_pane(archive_cli.start_detached("resume", conversation, "--detach"))
    lab.wait_for_prompt()
    answer = TextReply("At the push.")
    lab.run_turn("Where were we?", answer)
    lab.wait_for_text(answer.text)
    lab.exit_cli()
    return json.dumps(lab.api.requests[lab.api.served.index(answer)]["messages"])


if __name__ == "__main__":
    sys.exit(runner.run_claude_tests(__file__, test_restored_conversation, test_unedited_transcript))
