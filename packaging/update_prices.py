#!/usr/bin/env python3
"""Regenerates src/pricing/prices.csv from the price list in the latest release of LiteLLM (MIT licence)."""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

Entry = dict[str, Any]
Row = dict[str, float]

OUTPUT_PATH = Path(__file__).resolve().parents[1] / "src/pricing/prices.csv"
PRICE_LIST = "litellm/model_prices_and_context_window_backup.json"
PRICE_KEYS = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
    "cache_write_1h": "cache_creation_input_token_cost_above_1hr",
}
COLUMNS = [*PRICE_KEYS, "above", "fast", "us", "flex", "ultrafast", "regional", "gov"]
AGENT_MODELS = re.compile(
    r"claude-|gpt-(4\.1|[5-9]|\d\d|daybreak)|o[3-9]|codex-|gemini-(2\.5|[3-9])[.\d]*-(pro|flash)(-lite)?(-preview)?$"
)

# What the list lacks, from the vendors' pricing pages: the last prices of retired models, in the order of
# COLUMNS, and the fast-mode multipliers of some models.
RETIRED_PRICES: dict[str, list[list[float]]] = {
    "claude-3-haiku": [[0.25, 1.25, 0.03, 0.3, 0.5]],
    "claude-3-5-haiku": [[0.8, 4, 0.08, 1, 1.6]],
    "claude-3-5-sonnet": [[3, 15, 0.3, 3.75, 6]],
    "claude-3-7-sonnet": [[3, 15, 0.3, 3.75, 6]],
    "claude-sonnet-4": [[3, 15, 0.3, 3.75, 6], [6, 22.5, 0.6, 7.5, 12, 200_000]],
    "claude-sonnet-4-5": [[3, 15, 0.3, 3.75, 6], [6, 22.5, 0.6, 7.5, 12, 200_000]],
    "claude-3-opus": [[15, 75, 1.5, 18.75, 30]],
    "claude-opus-4": [[15, 75, 1.5, 18.75, 30]],
    "claude-opus-4-1": [[15, 75, 1.5, 18.75, 30]],
    "codex-mini": [[1.5, 6, 0.375]],
}
FAST_MULTIPLIERS = {"claude-opus-4-6": 6, "claude-opus-4-7": 6, "claude-opus-4-8": 2, "claude-opus-5-6": 2}


def download_wheel(directory: Path) -> Path:
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    subprocess.run([*command, f"--dest={directory}", "litellm"], check=True)
    return next(directory.glob("litellm-*.whl"))


def strip_version_suffix(model: str) -> str:
    return re.sub(r"(-20\d\d-?\d\d-?\d\d)?(-v\d(:\d)?)?$", "", model)


def select_bedrock_entries(entries: dict[str, Entry], region: str) -> dict[str, Entry]:
    """Return the entries of Amazon Bedrock's ids for `region`, by model name."""
    pattern = re.compile(rf"{region}\.(?:anthropic|openai)\.(.+)")
    return {strip_version_suffix(match[1]): entries[key] for key in entries if (match := pattern.match(key))}


def build_price_rows(entry: Entry) -> list[Row]:
    """Return a row of dollars per million tokens for each prompt size that `entry` prices."""
    matches = (re.fullmatch(r"input_cost_per_token_above_(\d+)k_tokens", key) for key in entry)
    rows = []
    for threshold in [0, *sorted(int(match[1]) for match in matches if match)]:
        suffix = f"_above_{threshold}k_tokens" if threshold else ""
        prices = {column: entry.get(key + suffix) for column, key in PRICE_KEYS.items()}
        row = {column: price * 1e6 for column, price in prices.items() if price is not None}
        rows.append(row | ({"above": threshold * 1000} if threshold else {}))
    return rows


def compute_multipliers(entry: Entry) -> Row:
    """Return the multipliers of the service tiers and of US-only inference."""
    key, specific = PRICE_KEYS["input"], entry.get("provider_specific_entry", {})
    multipliers = {column: specific[column] for column in ("fast", "us") if column in specific}
    for column, tier in {"fast": "priority", "flex": "flex", "ultrafast": "ultrafast"}.items():
        if f"{key}_{tier}" in entry:
            multipliers[column] = entry[f"{key}_{tier}"] / entry[key]
    return multipliers


def build_table(entries: dict[str, Entry]) -> dict[str, list[Row]]:
    """Return the rows of each model that a coding agent may use."""
    entries = {key: entry for key, entry in entries.items() if entry.get(PRICE_KEYS["input"])}
    models = {
        key.removeprefix("gemini/"): entry for key, entry in entries.items() if key.startswith("gemini/")
    }
    models |= select_bedrock_entries(entries, "global") | {
        key: entry
        for key, entry in entries.items()
        if entry.get("litellm_provider") in ("anthropic", "openai") and key == strip_version_suffix(key)
    }
    table = {
        model: [row | compute_multipliers(entry) for row in build_price_rows(entry)]
        for model, entry in models.items()
        if AGENT_MODELS.match(model) and entry.get("mode") in ("chat", "responses")
    }
    for model, price_lists in RETIRED_PRICES.items():
        table[model] = [dict(zip(COLUMNS, prices, strict=False)) for prices in price_lists]
    for model, multiplier in FAST_MULTIPLIERS.items():
        table[model] = [{"fast": multiplier} | row for row in table[model]]
    for column, region in {"regional": "us", "gov": "us-gov"}.items():
        for model, entry in select_bedrock_entries(entries, region).items():
            if rows := table.get(model):
                ratio = round(entry[PRICE_KEYS["input"]] * 1e6 / rows[0]["input"], 3)
                table[model] = [row | {column: ratio} for row in rows] if ratio != 1 else rows
    return table


def format_row(model: str, row: Row) -> str:
    cells = [f"{row[column]:.7g}" if column in row else "" for column in COLUMNS]
    return ",".join([model, *cells]).rstrip(",")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path, nargs="?", help="a LiteLLM wheel (default: download the latest)")
    wheel_argument = parser.parse_args().wheel
    with tempfile.TemporaryDirectory() as directory:
        wheel = wheel_argument or download_wheel(Path(directory))
        with zipfile.ZipFile(wheel) as archive:
            table = build_table(json.loads(archive.read(PRICE_LIST)))
    version = wheel.name.split("-")[1]
    lines = [
        f"# Generated by packaging/update_prices.py from the price list of LiteLLM {version}. Do not edit.",
        "# US dollars for a million tokens. docs/cost.md explains the columns.",
        ",".join(["model", *COLUMNS]),
        *(format_row(model, row) for model in sorted(table) for row in table[model]),
    ]
    OUTPUT_PATH.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
