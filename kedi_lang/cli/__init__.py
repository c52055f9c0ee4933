"""The `kedi` command."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from kedi_lang.errors import KediError

# Each is a module with `main(words) -> int`, imported only when it is asked for.
_SUBCOMMANDS = {name: f"kedi_lang.cli.{name}" for name in ("parse", "install", "skills", "a2a")}
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    module = _SUBCOMMANDS[words.pop(0)] if words and words[0] in _SUBCOMMANDS else "kedi_lang.cli.run"
    try:
        status: int = import_module(module).main(words)
    except KediError as error:
        sys.stdout.flush()
        print(error.render(use_color=sys.stderr.isatty() and not os.environ.get("NO_COLOR")), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return _INTERRUPTED
    return status
