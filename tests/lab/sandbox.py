"""Re-executes a script in throwaway network, mount and pid namespaces."""

from __future__ import annotations

import argparse
import os
import resource
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

HOME = Path("/home/dev")
BIN_DIR = HOME / ".local/bin"
CLAUDE_DIR = HOME / ".claude"
CODEX_DIR = HOME / ".codex"
STATE_DIR = HOME / ".xa"

_LAB_DIRECTORY = Path(__file__).resolve().parent
_HIDDEN_DIRECTORIES = (HOME.parent, Path("/tmp"), Path("/root"))
_MACHINE_ID = Path("/etc/machine-id")
_TIMEOUT_SECONDS = 300
_ENVIRONMENT = {
    "PATH": f"{BIN_DIR}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
    "HOME": HOME,
    "CLAUDE_CONFIG_DIR": CLAUDE_DIR,
    "CODEX_HOME": CODEX_DIR,
    "XA_STATE_DIR": STATE_DIR,
    "TMUX_TMPDIR": "/tmp",
    "LANG": "C.UTF-8",
    "SHELL": "/bin/bash",
    "USER": "dev",
}


def parse_executable_path(path: str) -> Path:
    """Argparse type: check that `path` is an executable file, and return its absolute path."""
    if not (Path(path).is_file() and os.access(path, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{path} is not an executable file")
    return Path(path).resolve()


def run_script(script: str, args: list[str]) -> subprocess.CompletedProcess[str]:
    """Run the lab's `script` in a new sandbox. The script must call `enter_sandbox` first."""
    unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    env = ["env", "-i", *(f"{name}={value}" for name, value in _ENVIRONMENT.items())]
    argv = [*unshare, *env, sys.executable, "-B", str(_LAB_DIRECTORY / script), *args]
    try:
        return subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(argv, 1, "", f"still running after {_TIMEOUT_SECONDS} s")


def enter_sandbox(
    cli: Path,
    binary: Path | None = None,
    output_directory: Path | None = None,
    agent: str = "claude",
    other_programs: Sequence[Path] = (),
) -> None:
    """Hide /home, /root and /tmp except for `output_directory`, and put the given programs on PATH."""
    if os.getpid() != 1 or [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise SystemExit("refusing to run outside the sandbox")
    _run_command("ip", "link", "set", "lo", "up")
    programs = {agent: cli} | ({"xa-archive": binary} if binary else {})
    programs |= {program.name: program for program in other_programs}
    visible_paths = {
        _LAB_DIRECTORY,
        Path(sys.prefix),
        Path(sys.base_prefix),
        *(p.parent for p in programs.values()),
    }
    # A CLI from npm needs its other files and its dependencies.
    visible_paths.update(path for path in cli.parents if path.name == "node_modules")
    _hide_directories(visible_paths | ({output_directory} if output_directory else set()))
    BIN_DIR.mkdir(parents=True)
    for name, target in (programs | {"python3": Path(sys.executable).resolve()}).items():
        (BIN_DIR / name).symlink_to(target)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Some endings are crashes.
    os.chdir(HOME)
    _fork_from_init()


def _hide_directories(visible_paths: set[Path]) -> None:
    """Mount a tmpfs over each of `_HIDDEN_DIRECTORIES`, then bind-mount `visible_paths` back."""
    if exposed := [path for path in visible_paths if path in _HIDDEN_DIRECTORIES or path == HOME]:
        raise SystemExit(f"{exposed[0]} must stay hidden: use a subdirectory")
    handles = {path: os.open(path, os.O_PATH) for path in sorted(visible_paths)}
    for hidden in _HIDDEN_DIRECTORIES:
        _run_command("mount", "-t", "tmpfs", "tmpfs", str(hidden))
    for path, fd in handles.items():
        path.mkdir(parents=True, exist_ok=True)
        _run_command("mount", "--no-canonicalize", "--bind", f"/proc/1/fd/{fd}", str(path))
        os.close(fd)
    if _MACHINE_ID.exists():  # The CLI copies it into sessions/<pid>.json.
        Path("/home/machine-id").write_text("0123456789abcdef" * 2 + "\n")
        _run_command("mount", "--bind", "/home/machine-id", str(_MACHINE_ID))


def _fork_from_init() -> None:
    """Fork, and return in the child. Pid 1 reaps orphans and exits with it, which ends the sandbox."""
    child = os.fork()
    while child:
        pid, status = os.wait()
        if pid == child:
            os._exit(int(status != 0))


def _run_command(*argv: str) -> None:
    subprocess.run(argv, check=True)
