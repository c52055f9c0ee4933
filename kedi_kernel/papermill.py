"""Lets papermill pass parameters to a Kedi notebook.

papermill has no entry point for translators, but it loads those of engines. This module is imported only by it.
"""

from __future__ import annotations

from typing import Any

from papermill.engines import NBClientEngine  # type: ignore[import-untyped]
from papermill.translators import PythonTranslator, Translator, papermill_translators  # type: ignore[import-untyped]

__all__ = ["NBClientEngine"]


class KediTranslator(Translator):  # type: ignore[misc]
    @classmethod
    def translate(cls, value: Any) -> str:
        # A backtick can only be inside a Python string here, where an escape spells it without ending the span.
        return "`" + str(PythonTranslator.translate(value)).replace("`", r"\x60") + "`"

    @classmethod
    def assign(cls, name: str, value: str) -> str:
        return f"[{name}] = {value}"

    @classmethod
    def comment(cls, text: str) -> str:
        return f"# {text}"


papermill_translators.register("kedi", KediTranslator)
