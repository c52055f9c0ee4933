"""`kedi lsp` and `kedi-lsp`: speaks the Language Server Protocol on standard input and output."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from importlib.util import find_spec

from kedi_lang.model.call_errors import MissingExtraError
from kedi_lang.version import __version__


def main(argv: Sequence[str] | None = None, command: str = "kedi-lsp") -> int:
    parser = argparse.ArgumentParser(command, description="The Kedi language server. It never runs a program.")
    parser.add_argument("--stdio", action="store_true", help="accepted for the editors that pass it; the only mode")
    parser.add_argument("--version", action="version", version=f"kedi-lsp {__version__}")
    parser.parse_args(argv)
    if find_spec("pygls") is None:
        print(MissingExtraError("the language server", "lsp"), file=sys.stderr)
        return 1
    from kedi_lang.lsp.features import server

    server.start_io()
    return 0
