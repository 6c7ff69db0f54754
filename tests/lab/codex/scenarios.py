"""The end-to-end tests that test_codex.py runs."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable
from signal import SIGKILL

import archive_cli
from codex import assertions
from codex.api import HttpError, make_code_mode_call, make_custom_tool_call, make_message, make_reasoning
from codex.harness import (
    BYPASS_HOOK_TRUST_FLAG,
    DIRECT_MODEL,
    PROJECT_DIR,
    CodexHarness,
    list_rollouts,
    wait_until,
    write_claude_transcript,
)
from sandbox import CODEX_DIR, HOME, STATE_DIR
from secret_removal import BLANK, TOKEN, assert_token_is_absent, remove_token

_READ_CALL = make_code_mode_call("exec_command", {"cmd": "cat tides.txt"})
_PATCH = """\
*** Begin Patch
*** Update File: tides.txt
@@
-low 12:25
+low 12:40
*** Delete File: old.txt
*** End Patch
"""
_ADD_FILE_PATCH = "*** Begin Patch\n*** Add File: moon.txt\n+full\n*** End Patch\n"
_ESCALATION_ARGUMENTS = {"sandbox_permissions": "require_escalated", "justification": "May I remove it?"}


def test_patches(harness: CodexHarness) -> None:
    """Patches are indexed, whether they are applied in code mode or by a direct tool call."""
    harness.run_headless(
        ["Correct the low tide"], make_code_mode_call("apply_patch", _PATCH), make_message("Corrected.")
    )
    first = assertions.wait_for_session(ended_by="completed", last_state="idle")
    assertions.assert_output_contains(["show", first["id"], "--diff"], "-low 12:25", "+low 12:40")
    direct_args = ["--model", DIRECT_MODEL, "Note the moon"]
    harness.run_headless(
        direct_args, make_custom_tool_call("apply_patch", _ADD_FILE_PATCH), make_message("Noted.")
    )
    assertions.wait_for_session(ended_by="completed", last_state="idle")
    assertions.assert_output_contains(["file", str(PROJECT_DIR / "moon.txt"), "--version", "1"], "full")
    assertions.assert_token_totals(harness.api.billed_tokens)


def test_reasoning(harness: CodexHarness) -> None:
    """Reasoning summaries are shown as thinking."""
    first_reply = make_reasoning("The almanac would know.") + make_message("I will look.") + _READ_CALL
    harness.run_headless(
        ["When is high tide?"], first_reply, make_reasoning("It is line one.") + make_message("At 06:10.")
    )
    found = assertions.wait_for_session(ended_by="completed", last_state="idle")
    assertions.assert_output_contains(["show", found["id"], "--kind", "thinking"], "almanac", "line one")
    assertions.assert_token_totals(harness.api.billed_tokens)


def test_compaction(harness: CodexHarness) -> None:
    """A compacted thread stays one session, with exact token totals."""
    archive_cli.run_command("setup")
    args = ["--config", "model_auto_compact_token_limit=1000", "When is high tide?"]
    harness.run_headless(
        args, _READ_CALL, _READ_CALL, make_message("The table was read twice."), make_message("At 06:10.")
    )
    assert '"compacted"' in next(iter(list_rollouts().values())).read_text()
    found = assertions.wait_for_session(ended_by="completed", last_state="idle", state="archived")
    assert len(archive_cli.list_sessions()) == 1
    assertions.assert_output_contains(["show", found["id"]], "At 06:10.")
    assertions.assert_token_totals(harness.api.billed_tokens)


def test_approval_prompt(harness: CodexHarness) -> None:
    """A pending approval is `awaiting_permission`, both while it is live and after a SIGKILL."""
    archive_cli.run_command("setup")
    remove = make_code_mode_call("exec_command", {"cmd": "rm old.txt", **_ESCALATION_ARGUMENTS})
    codex = ["codex", BYPASS_HOOK_TRUST_FLAG, "--no-daemon", "-a", "on-request", "-s", "read-only", "Tidy up"]
    pid = harness.start_tui(["run", "--detach", "--", *codex], remove, make_message("Removed."), remove)
    harness.wait_for_text("May I remove it?")
    assertions.wait_for_session(state="live", last_state="awaiting_permission")
    harness.send_key("y")
    harness.wait_for_text("Removed.")
    assertions.wait_for_session(state="live", last_state="idle")
    harness.submit_text("Once more")
    assertions.wait_for_session(state="live", last_state="awaiting_permission")
    os.kill(pid, SIGKILL)
    assertions.wait_for_session(ended_by="killed", last_state="awaiting_permission", exit_status=137)
    assert len(archive_cli.list_sessions()) == 1
    assertions.assert_token_totals(harness.api.billed_tokens)


def test_hook_trust(harness: CodexHarness) -> None:
    """`check` distinguishes untrusted hooks, which Codex skips, from hooks that run."""
    assertions.assert_output_contains(["setup"], "trust")
    harness.run_headless(["Hello"], make_message("Hello."), trusted=False)
    check = subprocess.run(["xa-archive", "check"], capture_output=True, text=True)
    assert check.returncode == 1 and "/hooks" in check.stdout, check
    quota = HttpError(429, {"type": "usage_limit_reached"})
    assert harness.run_headless(["Hello again"], _READ_CALL, quota) == 1
    assertions.wait_for_session(state="archived", ended_by="error", api_error="rate_limit")
    assertions.assert_output_contains(["check"], "Codex       on; a hook last ran")


def test_setup_remove(harness: CodexHarness) -> None:
    """The user's trusted hooks still run after `setup --remove` deletes the hooks that precede them."""
    archive_cli.run_command("setup")
    path, markers = CODEX_DIR / "hooks.json", [HOME / "own-group", HOME / "shared-group"]
    own, shared = ({"type": "command", "command": f"touch {marker}"} for marker in markers)
    settings = json.loads(path.read_text())
    settings["hooks"]["Stop"].append({"hooks": [own]})
    settings["hooks"]["SessionStart"][0]["hooks"].append(shared)
    path.write_text(json.dumps(settings))
    harness.trust_hooks()
    archive_cli.run_command("setup", "--remove")
    assert harness.run_headless(["Hello"], make_message("Hello."), trusted=False) == 0
    assert all(marker.exists() for marker in markers), path.read_text()


def test_second_home(harness: CodexHarness) -> None:
    """A second `CODEX_HOME` is a separate host, and hooks record sessions in both."""
    second = HOME / "codex-work"
    second.mkdir()
    shutil.copy(CODEX_DIR / "config.toml", second)
    for directory in [CODEX_DIR, second]:
        os.environ["CODEX_HOME"] = str(directory)
        archive_cli.run_command("setup")
    for directory, host in [(CODEX_DIR, "local"), (second, "codex-work")]:
        os.environ["CODEX_HOME"] = str(directory)
        harness.run_headless([f"Hello from {host}"], make_message("Hello."))
        shutil.rmtree(directory / "sessions")
        assertions.wait_for_session(host=host, source="hook", agent="codex", ended_by="completed")
        assertions.assert_output_contains(["check"], "Codex       on; a hook last ran")


def test_daemon(harness: CodexHarness) -> None:
    """A session stays live after its pane is killed, until the daemon that runs its turn stops."""
    gate = HOME / "gate"
    command = f"until [ -e {gate} ]; do sleep 0.1; done"
    wait = make_code_mode_call("exec_command", {"cmd": command, "yield_time_ms": 30000})
    run = ["run", "--detach", "--", "codex", "Wait for the tide to turn"]
    pid = harness.start_tui(run, wait, make_message("It has turned."))
    harness.wait_for_text("sleep 0.1")
    first = assertions.wait_for_session(state="live", last_state="tool_running", source="tmux")
    os.kill(pid, SIGKILL)
    time.sleep(1)
    assertions.wait_for_session(id=first["id"], state="live", last_state="tool_running")
    gate.touch()
    assertions.wait_for_session(id=first["id"], state="live", last_state="idle")
    subprocess.run(["codex", "app-server", "daemon", "stop"], check=True, capture_output=True)
    assertions.wait_for_session(id=first["id"], ended_by="killed", last_state="idle")
    assert len(archive_cli.list_sessions()) == 1
    assertions.assert_token_totals(harness.api.billed_tokens)


def test_restore_after_delete(harness: CodexHarness) -> None:
    """After `codex delete`, Codex continues the thread after either `restore` or `resume`."""
    harness.run_headless(["The harbour is Whitby"], make_message("Noted."))
    [(thread, path)] = list_rollouts().items()
    before = path.read_bytes()
    archive_cli.run_command("ingest")
    assert harness.run_codex("delete", "--force", thread).returncode == 0 and not list_rollouts()
    archive_cli.run_command("restore", thread)
    assert path.read_bytes() == before
    harness.run_headless(["resume", thread, "The boat is Puffin"], make_message("Noted too."))
    _check_resume_after_deletion(harness, thread, "Whitby", "Puffin")


def test_restore_fork(harness: CodexHarness) -> None:
    """Restoring a fork of a fork also restores both of its ancestors."""
    harness.run_headless(["The harbour is Whitby"], make_message("Noted."))
    threads = list(list_rollouts())
    for prompt in ["The boat is Puffin", "The skipper is away"]:
        harness.run_headless(["fork", threads[-1], prompt], make_message("Noted too."))
        threads += list_rollouts().keys() - threads
    archive_cli.run_command("ingest")
    for thread in reversed(threads):
        assert harness.run_codex("delete", "--force", thread).returncode == 0
    archive_cli.run_command("restore", threads[-1])
    assert list_rollouts().keys() == set(threads)
    harness.run_headless(["resume", threads[-1], "The wind is west"], make_message("Noted again."))
    _check_resume_after_deletion(harness, threads[-1], "Whitby", "Puffin", "skipper", "west")


def test_removed_secret(harness: CodexHarness) -> None:
    """After `secrets --remove`, a restored fork resumes with its parent's encrypted reasoning unchanged."""
    [reasoning] = make_reasoning(f"The token is {TOKEN}.")
    call = make_code_mode_call("exec_command", {"cmd": f"echo '{TOKEN}'"})
    harness.run_headless([f"Log in with {TOKEN}"], [reasoning, *call], make_message("Logged in."))
    [parent] = list_rollouts()
    fork_id = _fork_thread(harness, parent, "The boat is Puffin")
    assert str(list_rollouts()[parent]) in remove_token()
    for thread in (fork_id, parent):
        assert harness.run_codex("delete", "--force", thread).returncode == 0
    archive_cli.run_command("restore", fork_id)
    assert harness.run_headless(["resume", fork_id, "The wind is west"], make_message("Noted.")) == 0
    items = harness.api.requests[-1]["input"]
    sent = json.dumps(items)
    assert TOKEN not in sent and all(text in sent for text in (f"Log in with {BLANK}", "Puffin")), sent
    [sent_reasoning] = [item for item in items if item["type"] == "reasoning"]
    assert sent_reasoning["encrypted_content"] == reasoning["encrypted_content"], sent_reasoning
    assert sent_reasoning["summary"][0]["text"] == f"The token is {BLANK}.", sent_reasoning
    assert_token_is_absent()


def test_reverted_fork(harness: CodexHarness) -> None:
    """A fork of a reverted thread is restored with its rollouts, with or without databases."""
    thread = _start_thread(harness, "turn_a", "turn_b")
    _revert_last_turn(harness, thread)
    _send_prompt(harness, thread, "turn_c")
    fork_id = _fork_thread(harness, thread, "turn_d")
    archive_cli.run_command("ingest")
    refused = subprocess.run(["xa-archive", "forget", "--yes", thread], capture_output=True)
    assert refused.returncode == 1 and fork_id.encode() in refused.stderr, refused

    shutil.rmtree(CODEX_DIR / "sessions")
    archive_cli.run_command("restore", fork_id)
    assert len(list_rollouts()) == 3
    assert _send_prompt(harness, fork_id, "turn_e") == "acde"

    archive_cli.run_command("ingest")
    shutil.rmtree(CODEX_DIR / "sessions")
    for database in CODEX_DIR.glob("*.sqlite*"):
        database.unlink()
    archive_cli.run_command("restore", fork_id)
    assert _send_prompt(harness, fork_id, "turn_f") == "acdef"
    assert _send_prompt(harness, thread, "turn_g") == "acg"


def test_truncated_rollout(harness: CodexHarness) -> None:
    """A rollout is truncated and continued. After `restore`, it and its fork have every turn."""
    listed = _recover_rollout(harness, lambda content, kept_length: content[:kept_length])
    assert listed == "gecba", listed


def test_zeroed_rollout(harness: CodexHarness) -> None:
    """Like `test_truncated_rollout`, with NUL bytes instead of the lost turns."""
    listed = _recover_rollout(harness, lambda data, kept: data[: kept + 9].ljust(len(data), b"\0"))
    # Codex's database had already skipped turn e for its repeated ordinals, and never rereads it.
    assert listed == "gcba", listed


def test_newer_host(harness: CodexHarness) -> None:
    """`restore` gives Codex another host's later turns, also when the local file is an empty `.zst`."""
    laptop, backup = HOME / "laptop", HOME / "backup"
    thread = _start_thread(harness, "turn_a")
    shutil.copytree(CODEX_DIR, backup, symlinks=True)
    _send_prompt(harness, thread, "turn_b")
    CODEX_DIR.rename(laptop)
    backup.rename(CODEX_DIR)
    archive_cli.run_command("ingest", "--from", f"laptop={laptop}")
    archive_cli.run_command("restore", f"laptop:{thread}", "--force")
    assert _send_prompt(harness, thread, "turn_c") == "abc"

    archive_cli.run_command("ingest")
    path = list_rollouts()[thread]
    path.unlink()
    path.with_suffix(".jsonl.zst").touch()
    archive_cli.run_command("restore", f"laptop:{thread}")
    assert _send_prompt(harness, thread, "turn_d") == "abcd"
    assert _find_turn_letters(harness.list_turns(thread)) == "dcba"


def test_reverted_on_host(harness: CodexHarness) -> None:
    """Codex ignores another host's revert until the local thread is deleted, as `restore` advises."""
    laptop, backup = HOME / "laptop", HOME / "backup"
    thread = _start_thread(harness, "turn_a", "turn_b")
    shutil.copytree(CODEX_DIR, backup, symlinks=True)
    _revert_last_turn(harness, thread)
    _send_prompt(harness, thread, "turn_c")
    CODEX_DIR.rename(laptop)
    backup.rename(CODEX_DIR)
    archive_cli.run_command("ingest", "--from", f"laptop={laptop}")
    restore = ["xa-archive", "restore", f"laptop:{thread}"]
    stderr = subprocess.run(restore, capture_output=True, text=True, check=True).stderr
    assert "delete the conversation in Codex" in stderr, stderr
    assert _send_prompt(harness, thread, "turn_d") == "abd"

    archive_cli.run_command("ingest")
    assert harness.run_codex("delete", "--force", thread).returncode == 0
    archive_cli.run_command("restore", f"laptop:{thread}")
    assert _send_prompt(harness, thread, "turn_e") == "ace"


def test_handoff_from_claude(harness: CodexHarness) -> None:
    """`resume --fresh --agent codex` continues a Claude Code session from a brief with masked secrets."""
    secret = "ghp_" + "a1B2c3" * 6
    conversation = write_claude_transcript(f"The harbour is Whitby, and the token {secret}")
    read = make_code_mode_call("exec_command", {"cmd": f"cat {STATE_DIR}/briefs/*.md"})
    fresh = ["resume", conversation, "--fresh", "--agent", "codex", "--detach", "--", "--no-daemon"]
    harness.start_tui(fresh, read, make_message("Taking over."))
    harness.wait_for_text("Taking over.")
    sent, [brief] = json.dumps(harness.api.requests[-1]["input"]), STATE_DIR.glob("briefs/*.md")
    assert brief.name in sent and "Whitby" in sent and secret not in sent, sent[-2000:]
    found = assertions.wait_for_session(state="live", last_state="idle", agent="codex")
    assertions.assert_output_contains(["show", found["id"], "--brief"], "Whitby")


def _recover_rollout(harness: CodexHarness, damage: Callable[[bytes, int], bytes]) -> str:
    """Check what the model is sent after `damage`, and return the turns that Codex lists."""
    thread = _start_thread(harness, "turn_a")
    path = list_rollouts()[thread]
    kept_length = path.stat().st_size
    _send_prompt(harness, thread, "turn_b")
    _send_prompt(harness, thread, "turn_c")
    fork_id = _fork_thread(harness, thread, "turn_d")
    archive_cli.run_command("ingest")
    original = path.read_bytes()
    path.write_bytes(damage(original, kept_length))
    assert _send_prompt(harness, thread, "turn_e") == "ae"

    archive_cli.run_command("restore", thread, "--force")
    restored = path.read_bytes()
    assert restored.startswith(original) and b"\0" not in restored
    assert _send_prompt(harness, fork_id, "turn_f") == "abcdf"
    assert _send_prompt(harness, thread, "turn_g") == "abceg"
    return _find_turn_letters(harness.list_turns(thread))


def _start_thread(harness: CodexHarness, first_prompt: str, *later_prompts: str) -> str:
    """Start a thread, run one turn per prompt, and return its id."""
    harness.run_headless([first_prompt], make_message("Noted."))
    [thread] = list_rollouts()
    for prompt in later_prompts:
        _send_prompt(harness, thread, prompt)
    return thread


def _revert_last_turn(harness: CodexHarness, thread: str) -> None:
    revert = {"threadId": thread, "beforeTurnId": harness.list_turns(thread)[0]["id"]}
    harness.call_app_server(("thread/resume", {"threadId": thread}), ("thread/revert", revert))


def _fork_thread(harness: CodexHarness, thread: str, prompt: str) -> str:
    """Fork `thread` with `prompt`, and return the fork's id."""
    earlier = list_rollouts().keys()
    harness.run_headless(["fork", thread, prompt], make_message("Noted."))
    [fork_id] = list_rollouts().keys() - earlier
    return fork_id


def _send_prompt(harness: CodexHarness, thread: str, prompt: str) -> str:
    """Run one more turn, and return the letters of the prompts that the model was sent."""
    assert harness.run_headless(["resume", thread, prompt], make_message("Noted.")) == 0
    return _find_turn_letters(harness.api.requests[-1]["input"])


def _find_turn_letters(value: object) -> str:
    """Return the letter of each "turn_X" string in `value`, in order."""
    return "".join(re.findall(r'"turn_([a-z])"', json.dumps(value)))


def _check_resume_after_deletion(harness: CodexHarness, thread: str, *expected_words: str) -> None:
    """Delete every rollout, resume `thread`, and assert that the model is sent `expected_words`."""
    archive_cli.run_command("ingest")
    shutil.rmtree(CODEX_DIR / "sessions")
    resume = ["resume", thread, "--detach", "--", "--no-daemon", "Where were we?"]
    harness.start_tui(resume, make_message("At the quay."))
    harness.wait_for_text("At the quay.")
    sent = json.dumps(harness.api.requests[-1]["input"])
    assert all(word in sent for word in expected_words), f"the model was not sent {expected_words}"
    assertions.wait_for_session(state="live", last_state="idle", claude_session_id=thread)
    harness.submit_text("/quit")
    wait_until(
        lambda: archive_cli.list_sessions()[0]["state"] != "live",
        lambda: "the session is still live after /quit",
    )
    assertions.wait_for_session(ended_by="orderly", last_state="idle", exit_status=0)
    assertions.assert_token_totals(harness.api.billed_tokens)


TESTS = [
    test_patches,
    test_reasoning,
    test_compaction,
    test_approval_prompt,
    test_hook_trust,
    test_setup_remove,
    test_second_home,
    test_daemon,
    test_restore_after_delete,
    test_restore_fork,
    test_removed_secret,
    test_reverted_fork,
    test_truncated_rollout,
    test_zeroed_rollout,
    test_newer_host,
    test_reverted_on_host,
    test_handoff_from_claude,
]
