"""The options that the adapters of Claude Code and Codex share."""

from __future__ import annotations

from kedi_lang.adapters.built_in import BuiltInAdapter
from kedi_lang.model.hooks import HookHandler


class CodingAgentAdapter(BuiltInAdapter):
    def __init__(
        self,
        model: str | None = None,
        *,
        codemode: object = False,
        hook_handler: HookHandler | None = None,
        tool_reason: bool = False,
    ) -> None:
        self._take_hooks(hook_handler, tool_reason)
        self.model, self.codemode = model, codemode
