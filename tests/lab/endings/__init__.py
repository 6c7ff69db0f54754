"""Sessions that end in a known way. Importing a module registers its endings."""

from endings import (  # noqa: F401
    api_errors,
    false_positives,
    headless,
    incomplete_transcript,
    mixed,
    multi_session,
    programmatic,
    signals,
    startup,
    terminal,
    user_exit,
)
from endings.registry import ENDINGS, AcceptedValues, Ending

__all__ = ["ENDINGS", "SMOKE_ENDINGS", "AcceptedValues", "Ending"]

SMOKE_ENDINGS = (
    "slash_exit",
    "esc_tool_exit",
    "tool_fail_last_exit",
    "api_429_exit",
    "sigkill_mid_tool",
    "sigterm_idle",
    "permission_prompt_sigkill",
    "subagent_sigkill",
    "tmux_kill_session",
    "clear_exit",
    "resume_exit",
    "headless_ok",
    "headless_hook_stops",
)
