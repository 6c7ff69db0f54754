#!/usr/bin/env python3
"""Installs and tests each package from build.py, in a new home directory with no Rust and no registry."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from build import CPU, NAME, SYSTEM, VERSION

USER_ENTRY = {"type": "user", "cwd": "/srv/orchard", "message": {"content": "Prune the pears"}}
SESSION_START_PAYLOAD = {"hook_event_name": "SessionStart", "session_id": "9e21b7c4", "cwd": "/srv/orchard"}
Command = list[str | Path]


class ScratchHome:
    """A home directory with one conversation in it, and the packages to install."""

    def __init__(self, path: Path, packages: Path) -> None:
        self.path, self.packages = path, packages
        self.install_directory = path / "installed"
        transcript = path / ".claude/projects/-srv-orchard/5f0c7a52.jsonl"
        transcript.parent.mkdir(parents=True)
        transcript.write_text(json.dumps(USER_ENTRY) + "\n")
        (path / "tools").mkdir()
        for tool in ("node", "npm", "npx", "uv", "uvx"):
            (path / "tools" / tool).symlink_to(shutil.which(tool) or sys.exit(f"{tool} is not on PATH"))
        self.environment = {
            "PATH": f"{path}/tools:/usr/bin:/bin",
            "HOME": str(path),
            "TMUX_TMPDIR": str(path),
            "CLAUDE_CONFIG_DIR": str(path / ".claude"),
            "CODEX_HOME": str(path / ".codex"),
            "XA_STATE_DIR": str(path / ".xa"),
            "UV_OFFLINE": "1",
            "UV_PYTHON": sys.executable,
            "npm_config_offline": "true",
            "npm_config_update_notifier": "false",
        }
        assert not shutil.which("cargo", path=self.environment["PATH"]), "Rust is on the path"

    def run_command(self, *command: str | Path, stdin: str = "") -> str:
        """Run `command` in this home directory and return its stdout. Raises if it fails."""
        return subprocess.check_output(command, input=stdin, text=True, cwd=self.path, env=self.environment)

    def find_wheel(self) -> Path:
        return next(self.packages.glob("*.whl"))


def install_with_pip(home: ScratchHome) -> Command:
    home.run_command(sys.executable, "-m", "venv", home.install_directory)
    home.run_command(home.install_directory / "bin/pip", "install", "--no-index", home.find_wheel())
    return [home.install_directory / "bin" / NAME]


def install_with_uvx(home: ScratchHome) -> Command:
    return ["uvx", "--quiet", "--from", home.find_wheel(), NAME]


def install_with_npm(home: ScratchHome) -> Command:
    home.run_command(
        "npm", "install", "--global", "--prefix", home.install_directory, *home.packages.glob("*.tgz")
    )
    return [home.install_directory / "bin" / NAME]


def install_with_npx(home: ScratchHome) -> Command:
    return ["npx", "--yes", *(f"--package={package}" for package in home.packages.glob("*.tgz")), NAME]


def install_from_tarball(home: ScratchHome) -> Command:
    directory = f"{NAME}-{VERSION}-{SYSTEM}-{CPU}"
    home.run_command("tar", "xzf", home.packages / f"{directory}.tar.gz")
    return [home.path / directory / NAME]


def check_installation(home: ScratchHome, program: Command) -> None:
    """Check that `program` ingests and searches, and that its hook works after the caches are deleted."""
    home.run_command(*program, "ingest")
    assert "pears" in home.run_command(*program, "search", "prune")
    home.run_command(*program, "setup")
    for cache in (".cache", ".npm", "Library/Caches"):
        shutil.rmtree(home.path / cache, ignore_errors=True)
    settings = json.loads((home.path / ".claude/settings.json").read_text())
    home.run_command(
        "sh",
        "-c",
        settings["hooks"]["SessionStart"][0]["hooks"][0]["command"],
        stdin=json.dumps(SESSION_START_PAYLOAD),
    )
    recording = json.loads(home.run_command(*program, "check", "--json"))["recording"]
    assert recording["last_hook"] and not recording["broken"], recording


def check_without_libc(home: ScratchHome, program: Command) -> None:
    """Check that `program` runs in a chroot that has no dynamic loader and no C library."""
    (home.path / "proc").mkdir()
    chroot_command: Command = ["unshare", "--pid", "--fork", "--mount-proc", f"--root={home.path}"]
    chroot_command += [Path("/") / Path(program[0]).relative_to(home.path)]
    directories = ["--claude-dir", "/.claude", "--state-dir", "/.xa"]
    for subcommand in ("ingest", "setup"):
        home.run_command(*chroot_command, *directories, subcommand)
    assert "pears" in home.run_command(*chroot_command, *directories, "search", "prune")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", type=Path, help="the directory that build.py filled")
    packages = parser.parse_args().packages.resolve()
    cases: list[tuple[Callable[[ScratchHome], Command], Callable[[ScratchHome, Command], None]]]
    cases = [
        (install, check_installation)
        for install in (
            install_with_pip,
            install_with_uvx,
            install_with_npm,
            install_with_npx,
            install_from_tarball,
        )
    ]
    if SYSTEM == "linux" and os.geteuid() == 0:
        cases.append((install_from_tarball, check_without_libc))
    for install, check in cases:
        # A hook's detached ingest may still be writing.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            home = ScratchHome(Path(directory).resolve(), packages)
            check(home, install(home))
        print(f"ok: {install.__name__}, {check.__name__}")


if __name__ == "__main__":
    main()
