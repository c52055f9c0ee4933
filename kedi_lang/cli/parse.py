"""`kedi parse`: checks a program's syntax and runs nothing."""

from __future__ import annotations

import argparse
from pathlib import Path

from kedi_lang.model.errors import KediError
from kedi_lang.model.source import Source
from kedi_lang.syntax.parser import Mode, parse_or_raise
from kedi_lang.syntax.source_files import read_source


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser("kedi parse", description="Check a program's syntax.", allow_abbrev=False)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("file", nargs="?", metavar="FILE")
    source.add_argument("-c", "--command", metavar="TEXT", help="check this text instead of a file")
    options = parser.parse_args(words)
    return check_syntax(source_of(options.file, options.command))


def check_syntax(source: Source) -> int:
    parse_or_raise(source, mode=Mode.of_file(source.path))
    print("Parsed successfully.")
    return 0


def source_of(file: str | None, command: str | None) -> Source:
    if file is None:
        return Source(command or "", "<command>")
    try:
        return read_source(Path(file), file)
    except OSError as error:
        hint = "Give the path of a .kedi file, or Kedi source with -c."
        raise KediError(f"cannot read {file}: {error.strerror}", hint=hint) from None
