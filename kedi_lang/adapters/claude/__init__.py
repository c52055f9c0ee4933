"""Claude Code, through the Claude Agent SDK."""

from kedi_lang.adapters.claude.adapter import ClaudeAdapter

__all__ = ["ClaudeAdapter"]
