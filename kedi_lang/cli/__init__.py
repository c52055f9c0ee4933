"""The `kedi` command."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from kedi_lang.model.errors import KediError
from kedi_lang.reports.drawing import show_error
from kedi_lang.runtime.latest import hint_at_exit

# Each is a module with `main(words) -> int`, imported only when it is asked for.
_SUBCOMMANDS = {
    name: f"kedi_lang.cli.{name}" for name in ("parse", "explain", "map", "install", "skills", "store", "a2a", "lsp")
}
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        # Windows gives a file or a pipe a code page of 256 characters.
        is_code_page = sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING")
        # An answer that the terminal's encoding cannot hold has been paid for all the same.
        sys.stdout.reconfigure(encoding="utf-8" if is_code_page else None, errors="backslashreplace")
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has left, as `head` does. Python flushes once more when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status


def _dispatch(words: list[str]) -> int:
    module = _SUBCOMMANDS[words.pop(0)] if words and words[0] in _SUBCOMMANDS else "kedi_lang.cli.run"
    try:
        status: int = import_module(module).main(words)
    except KediError as error:
        error.hint = error.hint and hint_at_exit(error.hint)
        sys.stdout.flush()
        show_error(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return _INTERRUPTED
    return status
