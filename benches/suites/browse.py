"""Times `browse` from a key press to the screen update, in a real tmux."""

import os
import subprocess
import time
from collections.abc import Callable, Iterable

from inputs import Dataset
from make_edge_cases import COMMON_WORD
from sandbox import Sandbox
from table import Table
from timing import BenchmarkError, Result

LATENCY_LIMIT, TIMEOUT = 0.030, 120  # seconds

Screen = list[str]


class Terminal:
    """Runs `browse` in tmux, over one control-mode connection, because starting a client is too slow."""

    def __init__(self, sandbox: Sandbox) -> None:
        command = ["new-session", "-x80", "-y24", str(sandbox.binary), "browse"]
        env, pipe = sandbox.env | {"CODEX_HOME": str(sandbox.root / ".codex")}, subprocess.PIPE
        # tmux's `%output` notifications can split a character.
        argv = ["tmux", "-C", *command]
        self.client = subprocess.Popen(argv, env=env, stdin=pipe, stdout=pipe, errors="replace")
        self.read_response()

    def read_response(self) -> Screen:
        """Return the output lines of the next tmux command response."""
        assert self.client.stdout
        lines: Screen = []
        for line in self.client.stdout:
            if line.startswith("%end"):
                return lines
            lines = [] if line.startswith("%begin") else [*lines, line.rstrip()]
        raise BenchmarkError("browse exited")

    def run_command(self, command: str) -> Screen:
        assert self.client.stdin
        os.write(self.client.stdin.fileno(), f"{command}\n".encode())
        return self.read_response()

    def wait_until(self, condition: Callable[[Screen], bool]) -> Screen:
        """Poll until `condition` is true of the screen, and return that screen."""
        start = time.monotonic()
        while not condition(screen := self.run_command("capture-pane -p")):
            if time.monotonic() - start > TIMEOUT:
                raise BenchmarkError(f"timed out; the screen starts with {screen[:3]}")
            time.sleep(0.0005)
        return screen

    def time_key_press(self, key: str) -> float:
        """Press `key`, and return the seconds until the screen's first rows change."""
        before, start = self.run_command("capture-pane -p")[:11], time.perf_counter()
        self.run_command(f"send-keys '{key}'")
        self.wait_until(lambda screen: screen[:11] != before)
        return time.perf_counter() - start

    def wait_for_results(self) -> Screen:
        return self.wait_until(lambda screen: "─" in screen[1] and "searching" not in screen[1])


def make_max_result(samples: Iterable[float]) -> Result:
    """Return a result whose only sample is the largest of `samples`."""
    return Result("ours", [max(samples)])


def measure_typing(table: Table, terminal: Terminal, label: str, text: str) -> Screen:
    """Type `text`, and add rows for the latency of each key and of its results. Return the last screen."""
    echo_times, result_times = [], []
    for key in text:
        start = time.perf_counter()
        if key == " ":  # It changes nothing that tmux shows.
            terminal.run_command("send-keys Space")
            continue
        echo_times.append(terminal.time_key_press(key))
        screen = terminal.wait_for_results()
        result_times.append(time.perf_counter() - start)
    table.add_time(f"{label}: slowest key shown", make_max_result(echo_times), LATENCY_LIMIT)
    table.add_time(f"{label}: its list, median", Result("ours", result_times), LATENCY_LIMIT)
    table.add_time(f"{label}: its list, slowest", make_max_result(result_times))
    terminal.time_key_press("C-u")
    terminal.wait_for_results()
    return screen


def measure_paging(table: Table, terminal: Terminal, conversation: str) -> None:
    """Open `conversation`, and add rows for the latency of its first page and of PageDown."""
    terminal.run_command(f"send-keys -l conversation={conversation}")
    terminal.wait_until(lambda screen: conversation in screen[0] and "1 of 1 " in screen[1])
    start = time.perf_counter()
    terminal.time_key_press("Enter")
    terminal.wait_until(lambda screen: "step 1 of" in screen[1])
    first = Result("ours", [time.perf_counter() - start])
    table.add_time("`browse`, the largest: first page", first)
    pages = [terminal.time_key_press("PageDown") for _ in range(10)]
    table.add_time("`browse`, the largest: slowest key", make_max_result(pages), LATENCY_LIMIT)


def measure_browse(table: Table, sandbox: Sandbox, corpus: Dataset) -> None:
    """Add the rows for moving, searching and paging in `browse`."""
    terminal = Terminal(sandbox)
    try:
        terminal.wait_for_results()
        moves = [terminal.time_key_press("Down") for _ in range(20)]
        table.add_time("`browse`, moving down: slowest key", make_max_result(moves), LATENCY_LIMIT)
        screen = measure_typing(table, terminal, "`browse`, a rare word", corpus.rare_word["word"])
        table.add_equality_check("it is found", corpus.rare_word["word"] in "".join(screen[2:]), True)
        question = f"why did the {COMMON_WORD} build fail"
        measure_typing(table, terminal, "`browse`, a question", question)
        measure_paging(table, terminal, corpus.largest_transcript.stem)
    finally:
        sandbox.run_tmux("kill-server")
        terminal.client.communicate()
