"""How many invoices' totals the embedded models get right, beside two rules. Scans are counted apart.

`python -m benchmarks.invoice_totals INVOICES SCANS FIRST_SEED MODEL` takes others. Seeds below 150 and from 1,000 to
1,023 were used in tuning.
"""

from __future__ import annotations

import logging
import re
import sys
import tempfile
import time
from collections import Counter
from decimal import Decimal
from pathlib import Path

import kedi
from benchmarks.invoices import Invoice, scanned
from kedi import Cited, Page
from kedi_lang.adapters.local.figures import figures_in


@kedi.query
def transcribed(page: Page) -> str:
    """kedi
    > model: local:HuggingFaceTB/SmolVLM-500M-Instruct
    [text] << Write out the table in <<page>> with all its rows, and then the total due.
    = <text>
    """


@kedi.query
def total_of(text: str) -> Cited[float]:
    """kedi
    >> <text>
    The invoice asks for a payment of [total: Cited[float]].
    = `total`
    """


def amounts_in(text: str) -> list[Decimal]:
    return [figure.value for figure in figures_in(text) if figure.value.as_tuple().exponent == -2]


def largest_amount(text: str) -> Decimal | None:
    return max(amounts_in(text), default=None)


def amount_after_the_last_total(text: str) -> Decimal | None:
    return next(iter(amounts_in(re.split(r"(?i)\b(?:total|amount due|to pay)\b", text)[-1])), None)


def score(title: str, seeds: range, *, as_scans: bool) -> None:
    right, began = Counter[str](), time.process_time()
    for seed in seeds:
        invoice = Invoice.made_up(seed)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "invoice.pdf")).write_bytes(
                scanned(invoice.pdf(), seed) if as_scans else invoice.pdf()
            )
            try:
                text = "\n".join(transcribed(page) if page.is_scan else page.text for page in kedi.pages(path))
                total = total_of(text)
            except kedi.errors.ModelCallError as error:
                print(f"{seed:>5} {invoice.layout:<10} failed: {error.message}", flush=True)
                continue
        is_right = total.value == float(invoice.total)
        right["Kedi"] += is_right
        right["with the amount in its quote"] += is_right and invoice.total in amounts_in(total.quote)
        for rule in (largest_amount, amount_after_the_last_total):
            right[rule.__name__.replace("_", " ")] += rule(text) == invoice.total
        verdict = "right" if is_right else f"WRONG, {total.value} for {invoice.total}"
        print(f"{seed:>5} {invoice.layout:<10} {verdict}: {total.quote!r}", flush=True)
    counts = "; ".join(f"{name} {count}" for name, count in right.items())
    print(f"Right of {len(seeds)} {title}: {counts}. CPU {time.process_time() - began:.0f} s", flush=True)


def main(invoices: int = 30, scans: int = 3, first_seed: int = 150, model: str = "HuggingFaceTB/SmolLM3-3B") -> None:
    kedi.configure(model=f"local:{model}")
    logging.getLogger("kedi").setLevel(logging.ERROR)
    score("invoices with text (target: 90%)", range(first_seed, first_seed + invoices), as_scans=False)
    score("scans", range(first_seed, first_seed + scans), as_scans=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:4]), *sys.argv[4:])
