"""The `a2a` harness: a remote agent, reached through a2a-sdk."""

from kedi_lang.adapters.a2a.adapter import A2AAdapter

__all__ = ["A2AAdapter"]
