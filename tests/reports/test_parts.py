import io
from dataclasses import dataclass

import pytest
from rich.cells import cell_len
from rich.console import Console

from kedi_lang.reports.drawing import Reportable, as_html, as_text
from kedi_lang.reports.figures import counted, duration, joined, share
from kedi_lang.reports.parts import Line, Table
from kedi_lang.reports.text import CUT, LIMIT, brief, size

HOSTILE = "[bold red]a[/] :cat: <img src=x> \x1b[2J\x9b1m"
SPELLED_OUT = r"[bold red]a[/] :cat: <img src=x> \x1b[2J\x9b1m"


@dataclass(frozen=True, repr=False)
class Scores(Reportable):
    name: str

    def parts(self):
        yield Line(self.name, "strong")
        yield Line("by label", "quiet")
        yield Table(("label", "rows"), [(self.name, "7"), (Line("b", "bad"), "1,200")], numbers={1})


def test_a_report_is_its_lines_and_tables():
    assert repr(Scores("teams")) == "teams\nby label\nlabel   rows\nteams      7\nb      1,200"


def test_text_stays_text_in_every_form():
    console = Console(file=io.StringIO(), force_terminal=True, width=200)
    console.print(report := Scores(HOSTILE))
    assert repr(report).count(SPELLED_OUT) == console.file.getvalue().count(SPELLED_OUT) == 2
    assert report._repr_html_().count(SPELLED_OUT.replace("<", "&lt;").replace(">", "&gt;")) == 2


def test_plain_text_does_not_depend_on_the_environment(monkeypatch):
    before = repr(Scores("a long name " * 5))
    for name, value in {"COLUMNS": "20", "FORCE_COLOR": "1", "TERM": "dumb", "TTY_COMPATIBLE": "1"}.items():
        monkeypatch.setenv(name, value)
    assert repr(Scores("a long name " * 5)) == before


def test_wide_characters_line_up_and_a_narrow_table_loses_nothing():
    table = Table(("city", "rows"), [("東京都", "1"), ("Ankara", "22"), ("x" * 50, "333")], numbers={1})
    assert {cell_len(line) for line in as_text(table).split("\n")} == {56}
    narrow = as_text(table, width=20)
    assert max(map(cell_len, narrow.split("\n"))) <= 20
    assert (narrow.count("x"), "333" in narrow) == (50, True)


def test_an_endless_table_is_cut():
    table = Table(("a", "b"), iter(lambda: ("left", "right"), None))
    assert size(as_text(table)) + size(as_html(table)) <= LIMIT
    assert CUT in as_text(table) and CUT in as_html(table)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (counted(1, "call"), "1 call"),
        (counted(1200, "reply", "replies"), "1,200 replies"),
        (joined(*map(share, (0, 0.00001, 0.875, 0.99999, 1))), "0.0% · 0.1% · 87.5% · 99.9% · 100.0%"),
        (joined(*map(duration, (0.421, 35.2, 720, 9000)), 0, ""), "0.42 s · 35 s · 12 min · 2.5 h"),
        (brief("one\n  two three", 9), "one two …"),
    ],
)
def test_figures(written, expected):
    assert written == expected
