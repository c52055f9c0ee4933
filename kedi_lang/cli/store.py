"""`kedi store`."""

from __future__ import annotations

import argparse

from kedi_lang.api.configuration import load_dotenv
from kedi_lang.model.ledger import aligned
from kedi_lang.model.trace import printable
from kedi_lang.store.upkeep import add_arguments, upkeep


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser("kedi store", description="Show or delete stored answers.", allow_abbrev=False)
    add_arguments(parser)
    load_dotenv()
    report = upkeep(parser, parser.parse_args(words))
    print(printable(report.heading + ("\n" + aligned([report.columns, *report.rows], 2) if report.rows else "")))
    return 0
