"""A repository that an agent changes through its shell, and the checks of what the archive makes of that."""

from __future__ import annotations

import subprocess
from pathlib import Path

import archive_cli
import jsonl

EDIT_COMMANDS = (
    "sed -i s/two/2/ numbers.txt",
    "python3 rewrite.py",
    "rm draft.txt",
    "head -c 2000 /dev/urandom > logo.bin",
    "git commit -q -a -m 'Rework the numbers'",
)
"""What the agent runs, one tool call each, before it is killed."""

_SET_UP_SCRIPT = r"""
git config --global user.name Lab; git config --global user.email lab@example.com; git init -q
printf 'one\ntwo\nthree\n' > numbers.txt; echo kept > kept.txt; head -c 1000 /dev/urandom > logo.bin
cat > rewrite.py <<'END'
from pathlib import Path
Path("kept.txt").write_text("rewritten\n"); Path("kept.txt").chmod(0o755)
Path("out").mkdir(); Path("out/generated.txt").write_text("generated\n")
END
git add -A; git commit -q -m Start; echo four >> numbers.txt; echo 'never committed' > draft.txt
"""
_WRITE_TREE_SCRIPT = 'export GIT_INDEX_FILE="$HOME/index"; rm -f "$HOME/index"; git add -A; git write-tree'


class Worktree:
    """A new repository at `root`, with an uncommitted edit and an untracked file."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._run_shell(_SET_UP_SCRIPT)
        self._original_files = self._read_files()
        self._original_tree = self._run_shell(_WRITE_TREE_SCRIPT).strip()

    def _run_shell(self, script: str) -> str:
        return subprocess.check_output(["sh", "-ec", script], cwd=self._root, text=True)

    def _read_files(self) -> dict[Path, tuple[int, bytes]]:
        paths = (path for path in self._root.rglob("*") if ".git" not in path.parts)
        return {path: (path.stat().st_mode, path.read_bytes() if path.is_file() else b"") for path in paths}

    def _read_git_change_times(self) -> dict[Path, int]:
        git_dir = self._root / ".git"
        return {path: path.stat().st_ctime_ns for path in [git_dir, *git_dir.rglob("*")]}

    def record_final_state(self) -> None:
        """Record what git says of `EDIT_COMMANDS`. Call it before the agent is killed."""
        tree = self._run_shell(_WRITE_TREE_SCRIPT).strip()
        self._git_diff = self._run_shell(f"git diff --no-renames {self._original_tree} {tree}")
        self._commit = self._run_shell("git rev-parse HEAD").strip()
        self._git_change_times = self._read_git_change_times()

    def assert_recorded_and_undone(self, conversation: str) -> None:
        """Assert that the diff equals git's, the commit names `conversation`, and `undo` restores all."""
        diff = archive_cli.run_text("show", conversation, "--diff")
        assert _select_diff_lines(diff) == _select_diff_lines(self._git_diff), f"{diff}\n{self._git_diff}"
        assert "taken later than its turn" in diff and "uncertain" not in diff, diff
        (info,) = jsonl.parse_lines(archive_cli.run_text("info", self._commit, "--json"))
        assert info["claude_session_id"] == conversation, info
        archive_cli.run_command("undo", self._commit, "--yes")
        assert self._read_files() == self._original_files
        assert self._read_git_change_times() == self._git_change_times
        archive_cli.run_command("check")


def _select_diff_lines(diff: str) -> list[str]:
    """Return the lines of `diff`, without comments and object ids."""
    return [line for line in diff.splitlines() if not line.startswith(("#", "index "))]
