"""Codex, through its SDK's app server."""

from kedi_lang.adapters.codex.adapter import CodexAdapter

__all__ = ["CodexAdapter"]
