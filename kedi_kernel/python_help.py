"""What a notebook's Python needs in order to follow Kedi's hints, look into its definitions and indent its cells."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from kedi_kernel.translation import CellMagic
from kedi_lang.reports.text import escaped, safe
from kedi_lang.runtime.help import help_on
from kedi_lang.syntax.interactive import completeness


def extend_python(shell: Any) -> None:
    # A built-in, as IPython's `display` is: it outlasts `%reset`, and hides no variable of the user's.
    vars(builtins).setdefault("kedi", import_module("kedi"))
    # Both `name?` and Shift+Tab come through this method.
    shell.inspector._get_info = partial(_described, shell.inspector._get_info)
    transformer = shell.input_transformer_manager
    transformer.check_complete = partial(_completeness, transformer.check_complete)


def _described(by_ipython: Callable[..., Any], value: Any, *arguments: Any, **keywords: Any) -> Any:
    level = keywords.get("detail_level", arguments[3] if len(arguments) > 3 else 0)
    if (text := help_on(value, has_source=bool(level))) is None:
        return by_ipython(value, *arguments, **keywords)
    return {"text/plain": safe(text), "text/html": f"<pre>{escaped(text)}</pre>"}


def _completeness(by_ipython: Callable[[str], tuple[str, int | None]], cell: str) -> tuple[str, int | None]:
    """IPython says when a `%%kedi` cell ends, and Kedi how far its next line is indented."""
    status, indent = by_ipython(cell)
    if status == "incomplete" and (magic := CellMagic.heading(cell)) and magic.name == "kedi":
        return status, len(completeness(magic.body)[1])
    return status, indent
