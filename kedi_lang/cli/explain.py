"""`kedi explain`: says what each model call of a file would get, and runs nothing."""

from __future__ import annotations

import argparse

from kedi_lang.api.configuration import current_configuration, load_dotenv
from kedi_lang.api.explaining import explain_program
from kedi_lang.cli.arguments import add_backend_options
from kedi_lang.cli.parse import source_of
from kedi_lang.cli.run import configure_from
from kedi_lang.syntax.parser import parse_or_raise


def main(words: list[str]) -> int:
    about = "List the backend, model, tools and requirements of each model call. Nothing is imported or run."
    parser = argparse.ArgumentParser("kedi explain", description=about, allow_abbrev=False)
    parser.add_argument("file", metavar="FILE")
    add_backend_options(parser)
    parser.set_defaults(cassette=None, cassette_mode=None)
    options = parser.parse_args(words)
    program = parse_or_raise(source_of(options.file, None))
    load_dotenv()
    configure_from(options)
    explanation = explain_program(program, current_configuration())
    print(explanation)
    return 1 if explanation.has_errors else 0
