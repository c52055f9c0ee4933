"""`kedi store`."""

from __future__ import annotations

import argparse
import sys

from kedi_lang.api.configuration import load_dotenv
from kedi_lang.reports.drawing import show
from kedi_lang.store.upkeep import add_arguments, upkeep


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser("kedi store", description="Show or delete stored answers.", allow_abbrev=False)
    add_arguments(parser)
    load_dotenv()
    heading, *table = upkeep(parser, parser.parse_args(words)).parts()
    show(heading, file=sys.stdout, wraps=False)
    if table:
        show(*table, file=sys.stdout)
    return 0
