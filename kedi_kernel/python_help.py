"""What a notebook's Python needs in order to follow Kedi's hints and to look into its definitions."""

from __future__ import annotations

import builtins
import html
from importlib import import_module
from typing import Any

from kedi_lang.model.secrets import redact
from kedi_lang.reports.text import safe
from kedi_lang.runtime.help import help_on


def extend_python(shell: Any) -> None:
    # A built-in, as IPython's `display` is: it outlasts `%reset`, and hides no variable of the user's.
    vars(builtins).setdefault("kedi", import_module("kedi"))
    describe = shell.inspector._get_info

    # Both `name?` and Shift+Tab come through here, in every version of IPython.
    def described(value: Any, *arguments: Any, **keywords: Any) -> Any:
        level = keywords.get("detail_level", arguments[3] if len(arguments) > 3 else 0)
        if (text := help_on(value, has_source=bool(level))) is None:
            return describe(value, *arguments, **keywords)
        text = safe(redact(text))
        return {"text/plain": text, "text/html": f"<pre>{html.escape(text)}</pre>"}

    shell.inspector._get_info = described
