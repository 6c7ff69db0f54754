"""The real Codex CLI, against a mock of the Responses API."""
