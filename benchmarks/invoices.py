"""Draws invoices of invented companies. A seed decides the layout, the wording, the notation and the figures.

`python -m benchmarks.invoices` draws those of the example notebook again.
"""

from __future__ import annotations

import random
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from io import BytesIO
from pathlib import Path

import pypdfium2
from PIL import Image, ImageFilter
from reportlab.lib.utils import ImageReader, simpleSplit
from reportlab.pdfgen.canvas import Canvas

NAMES = [
    "Quillmoor",
    "Brackwell",
    "Ostrava Finch",
    "Tarnwick",
    "Veldhoven Ash",
    "Marlowe Pike",
    "Zennor Gale",
    "Hollin",
]
TRADES = {
    "Stationers": ["Copy paper", "Ring binders", "Ink cartridges", "Desk lamps", "Envelopes", "Marker pens"],
    "Timber": ["Oak planks", "Pine battens", "Wood glue", "Brass hinges", "Fence posts", "Deck oil"],
    "Catering": ["Soup lunches", "Coffee urns", "Fruit platters", "Table linen", "Cheese boards", "Waiting staff"],
    "Design": ["Logo drafts", "Web pages", "Photo editing", "Brochure layout", "Icon sets", "Proofreading"],
}
STREETS = ["Weir Lane", "Kiln Road", "Lantern Street", "Orchard Quay"]
TOWNS = ["Eastmarrow", "Port Selwick", "Dunhollow", "Little Averne"]
TOTALS = ["Total", "TOTAL", "Total due", "Amount due", "Grand total", "Amount payable", "Invoice total", "To pay"]
SUBTOTALS = ["Subtotal", "Net amount", "Sub-total", "Total before tax"]
# Before and after the figure, and the marks for thousands and for cents.
NOTATIONS = [("$", "", ",."), ("£", "", ",."), ("", " USD", ",."), ("", "", ",."), ("", " €", ".,"), ("CHF ", "", "'.")]
FONTS = [("Helvetica", "Helvetica-Bold"), ("Times-Roman", "Times-Bold"), ("Courier", "Courier-Bold")]
LAYOUTS = ("table", "banner", "receipt", "letter", "boxes", "two pages")
CENT = Decimal("0.01")


@dataclass
class Invoice:
    seller: str
    address: str
    buyer: str
    number: str
    day: date
    items: list[tuple[str, int, Decimal]]
    """Each with its quantity and its unit price."""
    layout: str = "table"
    tax: tuple[str, int] = ("VAT", 20)
    discount: int = 0
    shipping: Decimal = Decimal(0)
    labels: tuple[str, str] = ("Subtotal", "Total due")
    notation: tuple[str, str, str] = NOTATIONS[0]
    fonts: tuple[str, str] = FONTS[0]

    @classmethod
    def made_up(cls, seed: int) -> Invoice:
        chance = random.Random(seed)
        trade, (seller, buyer) = chance.choice(list(TRADES)), chance.sample(NAMES, 2)
        goods = chance.sample(TRADES[trade], chance.randint(2, 5))
        return cls(
            f"{seller} {trade}",
            f"{chance.randint(2, 240)} {chance.choice(STREETS)}, {chance.choice(TOWNS)}",
            f"{buyer} Ltd",
            f"{chance.choice(['INV-', 'No. ', '2031/'])}{chance.randint(100, 9999)}",
            date(2031, 1, 1) + timedelta(chance.randrange(330)),
            [(name, chance.randint(1, 12), chance.randint(150, 24_000) * CENT) for name in goods],
            LAYOUTS[seed % len(LAYOUTS)],
            (chance.choice(["VAT", "Sales tax", "GST"]), chance.choice([0, 5, 8, 10, 20])),
            chance.choice([0, 0, 10, 15]),
            chance.choice([0, 0, 1250, 4000]) * CENT,
            (chance.choice(SUBTOTALS), chance.choice(TOTALS)),
            chance.choice(NOTATIONS),
            chance.choice(FONTS),
        )

    @property
    def sums(self) -> list[tuple[str, Decimal]]:
        """From the subtotal to the total."""
        net = sum(quantity * price for _, quantity, price in self.items)
        off = (net * self.discount / 100).quantize(CENT)
        tax = ((net - off) * self.tax[1] / 100).quantize(CENT)
        steps = [(f"Discount {self.discount}%", -off), ("Shipping", self.shipping), ("{} {}%".format(*self.tax), tax)]
        return [
            (self.labels[0], net),
            *(step for step in steps if step[1]),
            (self.labels[1], net - off + self.shipping + tax),
        ]

    @property
    def total(self) -> Decimal:
        return self.sums[-1][1]

    def money(self, amount: Decimal) -> str:
        before, after, marks = self.notation
        return f"{'-' * (amount < 0)}{before}{format(abs(amount), ',.2f').translate(str.maketrans(',.', marks))}{after}"

    def pdf(self) -> bytes:
        sheet = _Sheet(self)
        getattr(sheet, self.layout.replace(" ", "_"))()
        return sheet.canvas.getpdfdata()


class _Sheet:
    """Has one method for each layout."""

    def __init__(self, invoice: Invoice) -> None:
        self.invoice, self.left, self.right, self.y = invoice, 60, 535, 780
        self.canvas = Canvas(None, invariant=True)

    def table(self) -> None:
        self._heading()
        self._items(self.invoice.items)
        self._sums()
        self._terms()

    def banner(self) -> None:
        """The total stands at the top only."""
        invoice = self.invoice
        self._heading()
        self._line(invoice.labels[1], size=12)
        self._line(invoice.money(invoice.total), size=22, bold=True, gap=20)
        self._items(invoice.items)
        self._sums(invoice.sums[:-1])
        self._terms()

    def receipt(self) -> None:
        invoice, self.left, self.right, self.y = self.invoice, 15, 235, 440
        self.canvas.setPageSize((250, 470))
        self._line(invoice.seller.upper(), bold=True)
        self._line(f"{invoice.number}  {invoice.day:%d/%m/%Y} 14:32", gap=10)
        for name, quantity, price in invoice.items:
            self._line(f"{quantity} x {name}", invoice.money(quantity * price), size=9)
        paid = (invoice.total // 50 + 1) * 50
        for label, amount in [*invoice.sums, ("Cash", paid), ("Change", paid - invoice.total)]:
            self._line(label, invoice.money(amount), size=9, bold=label == invoice.labels[1])
        self._line("Thank you for your custom")

    def letter(self) -> None:
        invoice, money = self.invoice, self.invoice.money
        self._heading()
        goods = ", ".join(
            f"{quantity} {name.lower()} at {money(price)} each" for name, quantity, price in invoice.items
        )
        changes = "".join(f" {label} comes to {money(amount)}." for label, amount in invoice.sums[1:-1])
        text = (
            f"Dear customer, we supplied {goods}, which makes {money(invoice.sums[0][1])}.{changes} Please send "
            f"{money(invoice.total)} within 30 days. A fee of {money(Decimal(25))} is added to late payments."
        )
        for line in simpleSplit(text, invoice.fonts[0], 11, self.right - self.left):
            self._line(line)

    def boxes(self) -> None:
        """The sums stand side by side, each under its label."""
        self._heading()
        self._items(self.invoice.items)
        labels, amounts = zip(*self.invoice.sums, strict=True)
        self.canvas.rect(self.left - 6, self.y - 24, self.right - self.left + 12, 40)
        self._line("", *labels, size=9, bold=True, step=96)
        self._line("", *map(self.invoice.money, amounts), size=9, step=96, gap=30)
        self._terms()

    def two_pages(self) -> None:
        invoice = self.invoice
        first, rest = invoice.items[:-1], invoice.items[-1:]
        self._heading()
        self._items(first)
        self._line(
            "", "Carried forward", invoice.money(sum(quantity * price for _, quantity, price in first)), step=120
        )
        self.canvas.showPage()
        self.y = 780
        self._line(f"Invoice {invoice.number}", "Page 2 of 2", gap=20)
        self._items(rest)
        self._sums()
        self._terms()

    def _heading(self) -> None:
        invoice = self.invoice
        self._line(invoice.seller, size=20, bold=True)
        self._line(invoice.address, gap=20)
        self._line(f"Invoice {invoice.number}", f"{invoice.day.day} {invoice.day:%B %Y}")
        self._line(f"Bill to: {invoice.buyer}", gap=20)

    def _items(self, items: list[tuple[str, int, Decimal]]) -> None:
        self._line("Description", "Qty", "Unit price", "Amount", bold=True, gap=4)
        self.canvas.line(self.left, self.y + 16, self.right, self.y + 16)
        for name, quantity, price in items:
            self._line(name, str(quantity), self.invoice.money(price), self.invoice.money(quantity * price))
        self.y -= 20

    def _sums(self, sums: list[tuple[str, Decimal]] | None = None) -> None:
        for label, amount in sums or self.invoice.sums:
            self._line("", label, self.invoice.money(amount), bold=label == self.invoice.labels[1], step=120)
        self.y -= 20

    def _terms(self) -> None:
        self._line(f"Payable within 30 days to account {self.invoice.day.toordinal() * 37}.", size=9)

    def _line(self, first: str, *cells: str, size: int = 11, bold: bool = False, gap: int = 0, step: int = 105) -> None:
        """`cells` stand right, `step` apart."""
        self.y -= size - 11
        self.canvas.setFont(self.invoice.fonts[bold], size)
        self.canvas.drawString(self.left, self.y, first)
        for place, cell in enumerate(cells, 1 - len(cells)):
            self.canvas.drawRightString(self.right + place * step, self.y, cell)
        self.y -= 19 + gap


def scanned(pdf: bytes, seed: int = 0) -> bytes:
    """As an office scanner gives it: a grey JPEG at 150 dots an inch, a little askew and blurred, with no text."""
    chance, canvas = random.Random(seed), Canvas(None, invariant=True)
    with pypdfium2.PdfDocument(pdf) as document:
        for page in document:
            picture = page.render(150 / 72, grayscale=True).to_pil()
            picture = picture.rotate(chance.uniform(-1, 1), Image.Resampling.BICUBIC, fillcolor=255)
            picture = picture.filter(ImageFilter.GaussianBlur(0.5)).point(lambda level: 20 + level * 0.88)
            picture.save(file := BytesIO(), "JPEG", quality=60)
            canvas.setPageSize(page.get_size())
            canvas.drawImage(ImageReader(file), 0, 0, *page.get_size())
            canvas.showPage()
    return canvas.getpdfdata()


def draw_examples(folder: Path) -> None:
    def invoice(seller: str, number: str, day: int, *items: tuple[str, int, int], **options: object) -> bytes:
        priced = [(name, quantity, cents * CENT) for name, quantity, cents in items]
        return Invoice(
            seller, "8 Weir Lane, Dunhollow", "Hollin Ltd", number, date(2031, 3, day), priced, **options
        ).pdf()

    timber = [("Oak planks", 12, 4850), ("Brass hinges", 8, 625), ("Deck oil", 2, 3190)]
    paper = [("Copy paper", 10, 540), ("Desk lamps", 2, 3800)]
    lunch = [("Soup lunches", 9, 750), ("Coffee urns", 2, 2400)]
    folder.mkdir(exist_ok=True)
    (folder / "brackwell.pdf").write_bytes(invoice("Brackwell Timber", "INV-2041", 3, *timber, layout="two pages"))
    (folder / "quillmoor.pdf").write_bytes(invoice("Quillmoor Stationers", "No. 118", 11, *paper, layout="receipt"))
    (folder / "tarnwick.pdf").write_bytes(scanned(invoice("Tarnwick Catering", "2031/77", 19, *lunch)))


if __name__ == "__main__":
    draw_examples(Path(__file__).parents[1] / "notebooks" / "invoices")
