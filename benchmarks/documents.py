"""`kedi.pages` beside PDFium, and the memory of a `.map` over the pictures of 2,000 pages beside that of 200.

`python -m benchmarks.documents PAGES` takes fewer.
"""

from __future__ import annotations

import os
import random
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pypdfium2
from reportlab.pdfgen.canvas import Canvas

import kedi
from benchmarks.harness import medians, report
from benchmarks.invoices import Invoice
from benchmarks.mapping import endpoint

WORDS = "the buyer shall pay each sum within thirty days of delivery unless both parties agree in writing".split()  # noqa: SIM905
LOOK = '''
import sys, kedi

@kedi.query
def kind_of(page: kedi.Page) -> str:
    """kedi
    > adapter: direct
    > model: openai-chat:fake
    >> <<page>> is a [kind].
    = <kind>
    """

assert len(set(kind_of.map(pages := kedi.pages(sys.argv[1]), concurrency=64))) and kedi.usage().calls == len(pages)
'''


def write_contract(path: Path, pages: int) -> Path:
    chance, canvas = random.Random(0), Canvas(str(path))
    for _ in range(pages):
        for line in range(45):
            canvas.drawString(50, 790 - 16 * line, " ".join(chance.choices(WORDS, k=14)))
        canvas.showPage()
    canvas.save()
    return path


def read_with_pdfium(paths: list[Path]) -> list[str]:
    texts = []
    for path in paths:
        with pypdfium2.PdfDocument(path) as document:
            for page in document:
                texts.append(page.get_textpage().get_text_bounded())
                page.close()
    return texts


def seconds(read: object, paths: list[Path]) -> float:
    start = time.process_time()
    read(paths)
    return time.process_time() - start


def compare_reading(work: str, paths: list[Path]) -> None:
    assert [page.text.split() for page in kedi.pages(paths)] == [text.split() for text in read_with_pdfium(paths)]
    found = medians({read: partial(seconds, read, paths) for read in (kedi.pages, read_with_pdfium)})
    report(f"Text of {work}: kedi.pages / pypdfium2", found[kedi.pages], found[read_with_pdfium], "s", at_most=1.2)


def peak(path: Path) -> float:
    """In MB, with the store on and 64 rows at once."""
    (script := path.with_suffix(".py")).write_text(LOOK)
    with endpoint(0.2) as environment:
        variables = environment | {"PYTHONPATH": str(Path(__file__).parents[1])}
        with subprocess.Popen([sys.executable, script, path], env=variables, stderr=subprocess.PIPE) as child:
            said = child.stderr.read().decode()
            _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(said)
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main(pages: int = 2000) -> None:
    with tempfile.TemporaryDirectory() as folder:
        few, many = (write_contract(Path(folder, f"contract-{count}.pdf"), count) for count in (pages // 10, pages))
        compare_reading(f"{pages:,} pages", [many])
        invoices = [Path(folder, f"{seed}.pdf") for seed in range(pages // 4)]
        for seed, path in enumerate(invoices):
            path.write_bytes(Invoice.made_up(seed).pdf())
        compare_reading(f"{len(invoices):,} invoices", invoices)
        report(
            f"Peak of a map over pictures: {pages:,} / {pages // 10:,} pages", peak(many), peak(few), "MB", at_most=1.3
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
