"""End-to-end tests of `sync` with a real S3 server. Pass `--program PATH/weed`. See README.md."""

from __future__ import annotations

import json
import os
import queue
import random
import re
import signal
import subprocess
import sys
import threading
import uuid
from collections import Counter
from pathlib import Path

import processes
import runner
from lab import Lab
from mock_api import TextReply
from s3_server import BUCKET, Fault, S3Proxy, S3Server
from sandbox import CLAUDE_DIR, HOME

_URL = f"s3://{BUCKET}/xa"
_KEY = Path("/home/key.txt")
# Read before the sandbox hides the directory.
_SYNC_DOC = (Path(__file__).resolve().parents[2] / "docs/sync.md").read_text()
[_RECOVERY_SCRIPT] = [code for code in re.findall(r"```sh\n(.*?)```", _SYNC_DOC, re.S) if "age -d" in code]
_JOB_COUNT = 200
_FAULT_SEED = 1
_FAULT_ROUND_COUNT = 30


class _Machine:
    """A home directory with its own archive and Claude Code directory."""

    def __init__(self, name: str, home: Path | None = None) -> None:
        self.name = name
        self.home = home or Path("/home") / name
        self.claude_dir = self.home / ".claude"
        self.claude_dir.mkdir(parents=True, exist_ok=True)
        self.variables = {
            "HOME": str(self.home),
            "CLAUDE_CONFIG_DIR": str(self.claude_dir),
            "CODEX_HOME": str(self.home / ".codex"),
            "XA_STATE_DIR": str(self.home / ".xa"),
            "TMUX_TMPDIR": str(self.home),
            "XA_SYNC_URL": _URL,
            "XA_SYNC_HOST": name,
        }

    def start_command(self, *args: str) -> subprocess.Popen[str]:
        argv, pipe = ["xa-archive", *args], subprocess.PIPE
        return subprocess.Popen(argv, env=os.environ | self.variables, stdout=pipe, stderr=pipe, text=True)

    def run_command(self, *args: str) -> str:
        return _wait_for_success(self.start_command(*args))

    def get_transcript_path(self, number: int) -> Path:
        path = self.claude_dir / f"projects/-work/{uuid.UUID(int=number)}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def append_prompt(self, number: int, text: str) -> None:
        entry = {"type": "user", "uuid": str(uuid.uuid4()), "sessionId": str(uuid.UUID(int=number))}
        with self.get_transcript_path(number).open("a") as file:
            print(json.dumps(entry | {"message": {"content": text}}), file=file)

    def read_versions(self, host: str, number: int) -> list[str]:
        """Return every version of a transcript, oldest first."""
        versions: list[str] = []
        while True:
            flags = ["--raw", "--no-refresh", f"--version={len(versions) + 1}"]
            process = self.start_command("show", f"{host}:{uuid.UUID(int=number)}", *flags)
            stdout, stderr = process.communicate()
            if process.returncode:
                assert "no version" in stderr, stderr
                return versions
            versions.append(stdout)


def _wait_for_success(process: subprocess.Popen[str]) -> str:
    stdout, stderr = process.communicate()
    assert process.returncode == 0, f"{process.args!r}: {stdout}{stderr}"
    return stdout


def _create_key() -> str:
    """Create `_KEY` with stock age, make it every machine's identity, and return its public key."""
    subprocess.run(["age-keygen", "-o", _KEY], check=True, capture_output=True)
    os.environ["XA_SYNC_IDENTITY"] = str(_KEY)
    return subprocess.check_output(["age-keygen", "-y", _KEY], text=True).strip()


def test_two_homes(lab: Lab) -> None:
    """The real CLI resumes each home's conversation in the other. Stock age and zstd recover a transcript."""
    server = S3Server()
    laptop, desk = _Machine("laptop", HOME), _Machine("desk")
    (desk.claude_dir / ".claude.json").write_bytes((CLAUDE_DIR / ".claude.json").read_bytes())
    key = HOME / ".xa/sync/identity.key"
    laptop.run_command("sync")
    laptop.run_command("setup", "--sync")
    first, second = str(uuid.uuid4()), str(uuid.uuid4())
    _run_headless(lab, laptop, "The release is called zebra", "--session-id", first)
    _run_headless(lab, desk, "The branch is called okapi", "--session-id", second)

    def has_first_conversation() -> bool:
        """Whether the push that follows the laptop's session has arrived."""
        desk.run_command("sync", f"--identity={key}")
        return "Noted." in desk.start_command("show", f"laptop:{first}").communicate()[0]

    lab.wait_until(has_first_conversation, "the automatic push")
    for machine in (laptop, desk):
        machine.run_command("sync")
    for machine, selector, fact in ((desk, f"laptop:{first}", "zebra"), (laptop, f"desk:{second}", "okapi")):
        assert fact in _resume_conversation(lab, machine, selector)
    for machine in (desk, laptop):
        machine.run_command("sync")
    assert "Where were we, desk?" in laptop.run_command("show", f"desk:{first}")

    objects = Path("/tmp/objects")
    objects.mkdir()
    desk.run_command("sync")
    for name in server.list_keys("xa/hosts/desk/"):
        (objects / Path(name).name).write_bytes(server.send_request("GET", name))
    [transcript] = desk.claude_dir.glob(f"projects/*/{first}.jsonl")
    assert _recover_transcript(objects, key, first) == transcript.read_bytes()


def _run_headless(lab: Lab, machine: _Machine, prompt: str, *flags: str) -> None:
    lab.api.set_replies(prompt, TextReply("Noted."))
    argv, environment = ["claude", "-p", prompt, *flags], os.environ | machine.variables
    subprocess.run(argv, cwd=lab.cwd, env=environment, stdin=subprocess.DEVNULL, check=True, timeout=120)


def _resume_conversation(lab: Lab, machine: _Machine, selector: str) -> str:
    """Run one turn of `selector` through `resume`, and return the messages that the real CLI sent."""
    prompt = f"Where were we, {machine.name}?"
    lab.api.set_replies(prompt, TextReply("At the start."))
    machine.run_command("resume", selector, "--detach", "--", "-p", prompt)
    messages = lab.wait_until(lambda: lab.api.get_request_messages(prompt), "the request")
    lab.wait_until(lambda: not processes.find_descendant(1, "claude"), "the CLI to exit")
    return messages


def _recover_transcript(objects: Path, key: Path, conversation: str) -> bytes:
    """Run the steps of docs/sync.md."""
    environment = {"PATH": "/usr/bin:/bin", "OBJECTS": str(objects), "KEY": str(key), "ID": conversation}
    subprocess.run(["sh", "-ec", _RECOVERY_SCRIPT], cwd=objects.parent, env=environment, check=True)
    return (objects.parent / f"{conversation}.jsonl").read_bytes()


def test_simultaneous_jobs(_lab: Lab) -> None:
    """200 jobs that have only the public key push to an empty bucket at once, and one machine pulls all."""
    S3Server()
    recipient = _create_key()
    del os.environ["XA_SYNC_IDENTITY"]
    jobs = [_Machine(f"job-{number}") for number in range(_JOB_COUNT)]
    for number, job in enumerate(jobs):
        job.append_prompt(number, f"Build number {number}")
    for process in [job.start_command("sync", f"--recipient={recipient}") for job in jobs]:
        _wait_for_success(process)

    reader = _Machine("reader")
    reader.run_command("sync", f"--identity={_KEY}")
    for number, job in enumerate(jobs):
        path = job.get_transcript_path(number)
        copy = reader.home / ".xa/hosts" / job.name / "mirror" / path.relative_to(job.claude_dir)
        assert copy.read_bytes() == path.read_bytes(), job.name
    assert len(reader.run_command("query", "--json", "--limit=0").splitlines()) == _JOB_COUNT
    proxy = S3Proxy()
    reader.run_command("sync")
    assert proxy.requests == [("GET", 0)] * 3, proxy.requests
    proxy.requests.clear()
    jobs[0].append_prompt(0, "One more turn")
    jobs[0].run_command("sync")
    assert [method for method, _ in proxy.requests] == ["GET", "GET", "GET", "PUT"], proxy.requests


def test_faults(lab: Lab) -> None:
    """Nothing is lost to seeded kills, timeouts, 503s, cut connections, and damaged or deleted objects."""
    server, proxy, generator = S3Server(), S3Proxy(), random.Random(_FAULT_SEED)
    _create_key()
    machines = [_Machine("laptop"), _Machine("desk")]
    states: dict[tuple[_Machine, int], list[str]] = {}
    fault_counts: Counter[str] = Counter()
    for round_number in range(_FAULT_ROUND_COUNT):
        machine, number = generator.choice(machines), generator.randrange(2)
        path = machine.get_transcript_path(number)
        if path.exists() and generator.random() < 0.3:
            path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
        machine.append_prompt(number, generator.randbytes(generator.choice((10, 10_000))).hex())
        machine.run_command("ingest")
        states.setdefault((machine, number), []).append(path.read_text())
        _sync_with_faults(machine, proxy, random.Random(generator.random()), fault_counts)
        # A writer does not replace a damaged object that was stored only after its next listing.
        lab.wait_until(lambda: not proxy.open_connections, "the last request")
        damage = random.Random(generator.random())
        if round_number % 4 == 3 and (names := server.list_keys("xa/hosts/")):
            _damage_object(server, damage.choice(names), damage)

    proxy.choose_fault = lambda _method: "none"
    assert {"503", "timeout", "lost_response", "kill"} <= set(fault_counts), fault_counts
    # Each machine first replaces its own damaged objects, and meanwhile reports the other's.
    for machine in machines:
        machine.start_command("sync").communicate()
    readers = [*machines, _Machine("new")]
    for reader in readers:
        reader.run_command("sync")
        reader.run_command("check")
    for (writer, number), expected_states in states.items():
        for reader in readers:
            versions = reader.read_versions("local" if reader is writer else writer.name, number)
            assert versions[-1] == expected_states[-1], (writer.name, reader.name, number)
            for state in expected_states:
                assert any(version.startswith(state) for version in versions), (writer.name, reader.name)


def _sync_with_faults(
    machine: _Machine, proxy: S3Proxy, generator: random.Random, counts: Counter[str]
) -> None:
    """Run one sync, and count the faults in `counts`. It may be killed during any request, or just after."""
    faults: list[Fault] = ["none", "503", "timeout", "lost_response", "truncated_response"]
    remaining_faults = iter(generator.choices(faults, weights=(30, 4, 1, 2, 2), k=100))
    kill_index = generator.randrange(2, 14)
    kill_delay = generator.choice((0, 0, 0.005, 0.02))
    proxy.requests.clear()
    started: queue.Queue[subprocess.Popen[str]] = queue.Queue()

    def choose_fault(_method: str) -> Fault:
        fault: Fault = next(remaining_faults, "none")
        counts[fault] += 1
        if len(proxy.requests) == kill_index:
            counts["kill"] += 1
            threading.Timer(kill_delay, lambda: started.get().kill()).start()
        return fault

    proxy.choose_fault = choose_fault
    os.environ["AWS_TIMEOUT"] = "1s"
    process = machine.start_command("sync")
    del os.environ["AWS_TIMEOUT"]
    started.put(process)
    stderr = process.communicate()[1]
    assert process.returncode in (0, 1, -signal.SIGKILL), stderr


def _damage_object(server: S3Server, name: str, generator: random.Random) -> None:
    """Delete the object `name`, truncate it, or change one byte of it."""
    content = bytearray(server.send_request("GET", name))
    offset, kind = generator.randrange(1, len(content) or 2), generator.choice(("delete", "cut", "flip"))
    if kind == "delete" or offset >= len(content):
        server.send_request("DELETE", name)
        return
    content[offset] ^= 0xFF
    server.send_request("PUT", name, bytes(content[: offset + 1] if kind == "cut" else content))


def test_recovery_after_rewrite(_lab: Lab) -> None:
    """The documented steps recover a transcript that spans objects, has grown and was rewritten."""
    _create_key()
    laptop = _Machine("laptop")
    path = laptop.get_transcript_path(1)
    for index in range(9):
        laptop.append_prompt(1, f"Turn {index}")
        with path.open("a") as file:
            print(json.dumps({"type": "filler", "data": "x" * 2**20}), file=file)
    for should_rewrite in (False, False, True, False):
        if should_rewrite:
            path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
        laptop.append_prompt(1, "One more")
        laptop.run_command("sync", "/tmp/store")
    assert _recover_transcript(Path("/tmp/store/hosts/laptop"), _KEY, path.stem) == path.read_bytes()


if __name__ == "__main__":
    sys.exit(
        runner.run_claude_tests(
            __file__, test_two_homes, test_simultaneous_jobs, test_faults, test_recovery_after_rewrite
        )
    )
