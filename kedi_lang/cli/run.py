"""`kedi FILE` and `kedi -c TEXT`."""

from __future__ import annotations

import argparse
import os
from contextlib import closing
from functools import partial

from kedi_lang.agents.selection import environment_backend
from kedi_lang.api.configuration import configure, load_dotenv
from kedi_lang.api.options import RunOptions
from kedi_lang.api.sessions import open_session
from kedi_lang.backends import BACKENDS, HARNESS
from kedi_lang.cli.parse import check_syntax, source_of
from kedi_lang.runtime.arguments import ProgramArguments
from kedi_lang.runtime.configuration import CASSETTE_MODES
from kedi_lang.runtime.rendering import render
from kedi_lang.syntax.parser import parse_or_raise
from kedi_lang.terminal import TerminalObserver
from kedi_lang.version import __version__

_USAGE = """kedi FILE [options] [--NAME VALUE ...]
       kedi -c TEXT [options] [--NAME VALUE ...]
       kedi parse FILE"""


def main(words: list[str]) -> int:
    parser = _parser()
    options, rest = parser.parse_known_args(words)
    file = None
    if options.command is None:
        if not rest or rest[0].startswith("-"):
            parser.error(
                f"unknown option {rest[0]}; a program's options follow its file" if rest else "give a FILE or -c TEXT"
            )
        file = rest.pop(0)
    source = source_of(file, options.command)
    if options.parse:
        return check_syntax(source)
    program = parse_or_raise(source)

    _configure(options)
    observer = partial(TerminalObserver, quiet=options.quiet, may_ask=True)
    with closing(open_session(new_observer=observer, arguments=ProgramArguments(rest))) as session:
        outcome = session.run_program(program)
    if outcome.has_result:
        print(render(outcome.result))
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "kedi",
        usage=_USAGE,
        description="Run a Kedi program and print its result.",
        epilog="Other options after the source reach the program: --top-k 3 is args.top_k.",
        allow_abbrev=False,
    )
    parser.add_argument("-c", "--command", metavar="TEXT", help="run this text instead of a file")
    parser.add_argument("-p", "--parse", action="store_true", help="check the syntax and run nothing")
    parser.add_argument("--adapter", choices=BACKENDS, metavar="NAME", help=f"the backend: {', '.join(BACKENDS)}")
    parser.add_argument(
        "--adapter-model", metavar="ID", help="the default model, such as openai:gpt-4o-mini (else the embedded one)"
    )
    parser.add_argument("--cassette", metavar="PATH", help="record calls to this file and replay them from it")
    parser.add_argument("--cassette-mode", choices=CASSETTE_MODES, help="default: auto")
    parser.add_argument("--quiet", action="store_true", help="hide progress and notices")
    parser.add_argument("--version", action="version", version=f"kedi {__version__}")
    return parser


def _configure(options: argparse.Namespace) -> None:
    load_dotenv()
    backend = options.adapter or environment_backend().name
    chosen: RunOptions = {"agent": backend} if BACKENDS[backend].kind == HARNESS else {"adapter": backend}
    if model := options.adapter_model or os.environ.get("KEDI_ADAPTER_MODEL") or os.environ.get("MODEL_NAME"):
        chosen["model"] = model
    if options.cassette:
        chosen["cassette"] = options.cassette
    if options.cassette_mode:
        chosen["cassette_mode"] = options.cassette_mode
    configure(**chosen)
