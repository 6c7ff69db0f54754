"""Takes a screenshot of `browse` on the sample archive, in a real tmux. Needs chromium.

python tests/outputs/browse_picture.py target/release/xa-archive docs/browse.png tests
"""

import argparse
import html
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

SAMPLE_ARCHIVE = Path(__file__).parents[1] / "fixtures/archive-v1"
# The background, the text, and then red, green, yellow, blue, magenta and cyan.
THEMES = {
    "dark": "#16181d #d8dbe2 #f2777a #8fcf7f #e6c266 #78a9f0 #d792e8 #5fc9cf",
    "light": "#ffffff #1f2328 #c4282f #1a7f37 #9a6700 #0b5fcc #9330b8 #0f7a86",
}
CSS_BY_SGR_CODE = {
    1: "font-weight:bold",
    2: "opacity:.62",
    4: "text-decoration:underline",
}
CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 18, 12


def capture_screen(args: argparse.Namespace, home: Path) -> str:
    """Run `browse`, send `args.keys`, and return the screen with its colours as escape codes."""
    env = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "TZ": "UTC"}
    env |= {"HOME": str(home), "TMUX_TMPDIR": str(home)}
    env |= {
        "CLAUDE_CONFIG_DIR": str(home / "claude"),
        "CODEX_HOME": str(home / "codex"),
    }
    env |= {"XA_STATE_DIR": str(shutil.copytree(args.archive, home / "archive"))}
    env |= {"NO_COLOR": "1"} if args.no_color else {}

    def run_tmux(*arguments: str) -> str:
        return subprocess.check_output(["tmux", *arguments], env=env, text=True)

    size = "-x", str(args.columns), "-y", str(args.rows)
    run_tmux("new-session", "-d", *size, str(args.binary.resolve()), "browse")
    try:
        while "? keys" not in run_tmux("capture-pane", "-p"):
            time.sleep(0.1)
        for key in args.keys:
            run_tmux("send-keys", key)
        time.sleep(2)
        return run_tmux("capture-pane", "-p", "-e", "-N")
    finally:
        run_tmux("kill-server")


def render_html(screen: str, theme: str) -> str:
    """Convert `screen`, which has SGR escape codes, to an HTML page in the colours of `theme`."""
    background, foreground, *palette = THEMES[theme].split()
    color, effects, spans = foreground, set[int](), []
    for index, part in enumerate(re.split(r"\x1b\[([0-9;]*)m", screen)):
        if index % 2 == 0:
            style = [CSS_BY_SGR_CODE[code] for code in effects - {7}]
            style += [
                f"color:{background};background:{color}"
                if 7 in effects
                else f"color:{color}"
            ]
            spans.append(f'<span style="{";".join(style)}">{html.escape(part)}</span>')
            continue
        for code in map(int, re.sub(r"38;5;(\d)", r"3\1", part or "0").split(";")):
            if code == 0:
                color, effects = foreground, set()
            elif code in (*CSS_BY_SGR_CODE, 7):
                effects.add(code)
            elif 31 <= code <= 39:
                color = foreground if code > 36 else palette[code - 31]
    font = f"15px/{CELL_HEIGHT}px 'DejaVu Sans Mono'"
    body = f'<body style="margin:{MARGIN}px;background:{background};overflow:hidden">'
    return f'<meta charset="utf-8">{body}<pre style="margin:0;font:{font}">{"".join(spans)}</pre>'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("binary", type=Path)
    add("picture", type=Path)
    add("keys", nargs="*", help="text, or keys as tmux names them")
    add("--archive", type=Path, default=SAMPLE_ARCHIVE, help="it is copied first")
    add("--columns", type=int, default=80)
    add("--rows", type=int, default=24)
    add("--theme", choices=THEMES, default="dark")
    add("--no-color", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        source = Path(directory, "screen.html")
        source.write_text(
            render_html(capture_screen(args, Path(directory)), args.theme)
        )
        width, height = args.columns * CELL_WIDTH, args.rows * CELL_HEIGHT
        browser = ["chromium", "--headless", "--no-sandbox", "--disable-lcd-text"]
        browser += [f"--window-size={width + 2 * MARGIN},{height + 2 * MARGIN}"]
        browser += [f"--screenshot={args.picture.resolve()}", source.as_uri()]
        env = {"PATH": os.environ["PATH"], "HOME": directory}
        subprocess.run(browser, env=env, check=True, capture_output=True)


if __name__ == "__main__":
    main()
