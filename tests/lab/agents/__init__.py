"""One set of end-to-end tests for every agent besides Claude Code and Codex."""
