"""Reads JSON Lines."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def parse_lines(text: str) -> list[Json]:
    # Not `splitlines`: a raw U+2028 is legal inside a JSON string.
    return [json.loads(line) for line in text.split("\n") if line.strip()]


def read_file(path: Path) -> list[Json]:
    """Return the objects in `path`, or an empty list if it does not exist."""
    return parse_lines(path.read_text()) if path.exists() else []
