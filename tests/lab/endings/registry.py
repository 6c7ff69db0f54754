"""An ending is a script that ends a session in a known way, with the verdicts accepted for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from lab import Lab
from recorder import Pane

AcceptedValues = dict[str, list[str | None]]
Script = Callable[[Lab], Pane | None]  # Returns the pane to check, or None for `lab.pane`.


@dataclass(frozen=True)
class Ending:
    name: str
    script: Script
    accepted: AcceptedValues
    held_out: bool  # Not among the captures that the classifier's rules were written against.
    before_hooks: bool  # The CLI ends before it runs any hook.
    exits_zero_on_signal: bool


ENDINGS: dict[str, Ending] = {}


def register_ending(
    reason: str | None,
    ended_by: str = "",
    last_state: str = "",
    api_error: str = "",
    *,
    held_out: bool = False,
    before_hooks: bool = False,
    exits_zero_on_signal: bool = False,
) -> Callable[[Script], Script]:
    """Return a decorator that registers a script in `ENDINGS` under its function's name.

    Each label is a space-separated list of accepted values. The first is the correct one; the others are
    accepted only without hooks and an exit status. A `reason` of None means that the session is still alive.
    Labels are model-labelled.
    """
    labels = {"ended_by": ended_by, "last_state": last_state, "api_error": api_error}
    accepted: AcceptedValues = {"reason": [*reason.split()] if reason else [None]}
    accepted |= {column: [*values.split()] for column, values in labels.items() if values}

    def register(script: Script) -> Script:
        name = script.__name__
        ENDINGS[name] = Ending(name, script, accepted, held_out, before_hooks, exits_zero_on_signal)
        return script

    return register
