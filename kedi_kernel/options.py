"""Reads the line of a magic."""

from __future__ import annotations

import argparse
import keyword
import shlex
from dataclasses import dataclass, replace
from typing import NoReturn

from kedi_lang.agents.options import agent_layer
from kedi_lang.agents.selection import check_backend_name
from kedi_lang.agents.state import NO_DIRECTIVES, AgentState
from kedi_lang.model.backends import FRAMEWORK
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.question import Backend


class MagicParser(argparse.ArgumentParser):
    """Fails the cell on a bad line. IPython's `UsageError` would only print, which nbval takes for success."""

    def __init__(self, usage: str) -> None:
        super().__init__(prog=usage, add_help=False, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise ConfigurationError(message, hint=f"Write {self.prog}")

    def parse_line(self, line: str) -> argparse.Namespace:
        words = shlex.shlex(line, posix=True)
        # A backslash is part of a Windows path, and a `#` inside a word is part of its name.
        words.whitespace_split, words.escape, words.commenters = True, "", ""
        arguments = []
        try:
            for word in words:
                if word.startswith("#"):
                    break
                arguments.append(word)
        except ValueError:
            self.error("a quote is not closed")
        return self.parse_args(arguments)


@dataclass(frozen=True, slots=True)
class CellOptions:
    result_name: str | None = None
    overrides: AgentState = NO_DIRECTIVES
    is_quiet: bool = False


NO_OPTIONS = CellOptions()


def cell_options(line: str) -> CellOptions:
    if not line:
        return NO_OPTIONS
    parser = MagicParser("%%kedi [-o NAME] [--model ID] [--adapter NAME] [--quiet]")
    parser.add_argument("-o")
    parser.add_argument("--model")
    parser.add_argument("--adapter")
    parser.add_argument("--quiet", action="store_true")
    given = parser.parse_line(line)
    if given.o is not None and (not given.o.isidentifier() or keyword.iskeyword(given.o)):
        parser.error(f"-o needs a variable name, not {given.o!r}")
    overrides = NO_DIRECTIVES if given.model is None else agent_layer(model=given.model)
    if given.adapter is not None:
        check_backend_name(given.adapter, FRAMEWORK, other_way=f"> agent: {given.adapter}")
        overrides = replace(overrides, backend=Backend(given.adapter))
    return CellOptions(given.o, overrides, given.quiet)
