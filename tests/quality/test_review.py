"""The kernel's side of a review, driven by the messages that its widget sends, and its file."""

import csv
import io
import shutil
from datetime import date
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kedi
from kedi.errors import KediError
from kedi_lang.model.events import Caution
from kedi_lang.quality.expected import labelled
from kedi_lang.tables.spreadsheets import inert, kept_as_text, restored
from tests.support.fake_provider import KEY, HttpError, sure
from tests.support.jobs import paid
from tests.support.programs import Watcher

PROGRAM = """
> adapter: direct
~Order(item: str, count: int, gift: bool, due: date | None, tags: list[Literal["new", "used"]])
@triage(ticket):
  >> <ticket> is for [value: Literal["billing", "tech", "007"]].
  = <value>
@copied(text) -> str:
  >> <text> says [value].
  = <value>
@heavy(parcel, kilos: float, sent: date, fragile: bool) -> bool:
  >> <parcel> <kilos> <sent> <fragile> is heavy: [value: bool].
  = `value`
@order(text) -> Order:
  >> <text> orders [value: Order].
  = `value`
= `dict(triage=triage, copied=copied, heavy=heavy, order=order)`
"""
TEXTS = [
    *(
        "=1+1",
        "+49 30 1234",
        "-x",
        "@SUM(A1)",
        "\t=1",
        "007",
        "1e5",
        "3/4",
        "March 1",
        "12:30 PM",
        "TRUE",
        "NA",
        "#N/A",
    ),
    *("'quoted", "'=1", '"a", b; =c\td', " padded ", "two\nlines", "Müller's café, 5 €", "12345678901234567890"),
]
ORDER = {"item": "pen", "count": 2, "gift": False, "due": None, "tags": ["new"]}


class Screen:
    def __init__(self, review):
        self.review, self.widget = review, review._widget

    def send(self, action, *entries):
        page = self.widget.page
        entries = list(entries) or (page["card"] or {}).get("entries")
        self.widget._handle_custom_msg({"action": action, "turn": page["turn"], "entries": entries}, [])
        return self.widget.page

    @property
    def text(self):
        return self.widget.page["card"]["cells"][0][1]


@pytest.fixture
def functions(session, provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    provider.script = lambda request: sure(0.9, value="tech")
    return session.execute(PROGRAM)


def read(function, rows="labels.csv"):
    found = labelled(function, rows, "expected")
    return list(zip(found.rows, found.wanted, strict=True))


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_the_least_confident_come_first_and_a_review_resumes(functions, provider, table):
    def script(request):
        if request.prompt.startswith("broken"):
            raise HttpError(400)
        return sure(float(request.prompt.split()[0]), value="tech")

    provider.script, triage = script, functions["triage"]
    tickets = {"id": [1, 2, 3, 4, 5], "ticket": ["0.9", "0.4", "broken", "0.6", "0.9"]}
    screen = Screen(kedi.review(triage, table(tickets), "labels.csv"))
    shown = repr(screen.review)
    assert (screen.text, screen.send("save")["fault"]) == ("broken", "Not saved: triage needs a choice.")
    assert not Path("labels.csv").exists()
    assert screen.send("save", 0)["card"]["confidence"] == "40%"
    assert read(triage) == [(("broken",), "billing")]
    screen.send("skip")
    assert (screen.text, screen.send("save")["decided"], screen.send("save", 2)["decided"]) == ("0.6", 2, 3)
    assert pd.read_csv("labels.csv")["id"].tolist() == [3, 4, 1]

    paid(provider)
    assert repr(kedi.review(triage, table(tickets), "labels.csv")) == shown
    screen = Screen(kedi.review(triage, table({"ticket": ["0.9", "0.9", "0.4"]}), "labels.csv"))
    assert (len(paid(provider)), screen.review.decided, screen.text) == (1, 1, "0.4")
    assert screen.send("skip")["card"]["entries"] == [2]
    screen.send("save", 0)
    assert screen.send("save")["card"] is None
    assert screen.send("resume")["place"] == 0
    assert read(triage) == [(("broken",), "billing"), (("0.6",), "tech"), (("0.9",), "billing"), (("0.9",), "tech")]
    screen.send("skip")
    assert screen.send("clear")["decided"] == 1
    assert kedi.compare(triage, "labels.csv", "expected").scores["triage"].score == pytest.approx(2 / 3)


def test_a_message_about_a_row_that_has_gone_is_dropped(functions):
    screen = Screen(kedi.review(functions["triage"], ["a", "b"], "labels.csv"))
    message = {"action": "save", "turn": screen.widget.page["turn"], "entries": [0]}
    for _ in range(2):
        screen.widget._handle_custom_msg(message, [])
    assert read(functions["triage"]) == [(("a",), "billing")]


def test_two_reviews_of_one_file_keep_each_others_decisions(functions):
    screens = [Screen(kedi.review(functions["triage"], [text], "labels.csv")) for text in ("a", f"b {KEY}")]
    assert screens[1].text == "b [redacted]"
    for screen in screens:
        screen.send("save")
    assert [row for row, _ in read(functions["triage"])] == [("a",), ("b [redacted]",)]


def test_a_decision_that_cannot_be_saved_stays_on_show(functions):
    Path("gone").mkdir()
    screen = Screen(kedi.review(functions["triage"], ["a", "b"], "gone/labels.csv"))
    Path("gone").rmdir()
    page = screen.send("save")
    assert (page["place"], page["decided"]) == (0, 0)
    assert page["fault"].startswith("Not saved: cannot write")


def test_a_record_is_corrected_field_by_field(functions, provider):
    provider.script, order = lambda request: sure(0.5, value=ORDER), functions["order"]
    screen = Screen(kedi.review(order, ["a", "b"], "labels.csv"))
    assert [field["type"] for field in screen.widget.fields] == ["text", "text", "one", "text", "many"]
    assert screen.widget.page["card"]["entries"] == ["pen", "2", 1, "", [0]]
    assert "count must be int" in screen.send("save", "pen", "two", 1, "", [0])["fault"]
    screen.send("save", "007", "3", 0, "2030-01-02", [0, 1])
    screen.send("save")
    record = order.__signature__.return_annotation
    wanted = [record("007", 3, True, date(2030, 1, 2), ["new", "used"]), record(**ORDER)]
    for rows in ("labels.csv", pd.read_csv("labels.csv"), pl.read_csv("labels.csv")):
        assert [label for _, label in read(order, rows)] == wanted


def saved_again(path, encoding, delimiter, ending, change=str):
    """As a spreadsheet writes: with few quotation marks, an empty line, and its lines and columns reordered."""
    names, *lines = csv.reader(io.StringIO(Path(path).read_text("utf-8-sig"), newline=""))
    text = io.StringIO()
    cells = [[change(cell) for cell in line[::-1]] for line in [names, *lines[::-1], [""] * len(names)]]
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(cells)
    Path("again.csv").write_bytes(text.getvalue().encode(encoding))
    return "again.csv"


def test_text_stays_text_and_comes_back_whole(functions):
    copied = functions["copied"]
    screen = Screen(kedi.review(copied, TEXTS, "labels.csv"))
    assert screen.send("save", " ")["fault"] == "Not saved: the text is empty."
    for text in TEXTS:
        screen.send("save", text)
    whole = [((text,), text) for text in TEXTS]
    assert read(copied) == read(copied, pd.read_csv("labels.csv")) == read(copied, pl.read_csv("labels.csv")) == whole
    assert pd.read_csv("labels.csv")["expected"].tolist()[:15] == [f"'{text}" for text in TEXTS[:15]]
    for form in [("utf-8", ",", "\n"), ("utf-8-sig", ";", "\r\n"), ("cp1252", ";", "\r\n"), ("utf-16", "\t", "\r\n")]:
        path = saved_again("labels.csv", *form)
        assert read(copied, path) == whole[::-1], form
        screen = Screen(kedi.review(copied, [*TEXTS, "東京"], path))
        assert (screen.text, screen.send("save")["decided"]) == ("東京", len(TEXTS) + 1)
        assert read(copied, path) == [*whole[::-1], (("東京",), "tech")]
    Path("again.csv").write_bytes(Path("labels.csv").read_bytes().replace(b"\n", b"\r\n"))
    assert read(copied, "again.csv") == whole


def test_characters_that_an_encoding_lost_are_pointed_out(functions):
    screen = Screen(kedi.review(functions["triage"], texts := ["\x07 5 € ??", "Привет"], "labels.csv"))
    screen.send("save"), screen.send("save")
    text = Path("labels.csv").read_text("utf-8-sig")
    for encoding, is_lost in [("utf-8", False), ("cp1251", True), ("cp1252", True)]:
        Path("labels.csv").write_bytes(text.encode(encoding, "replace").replace(b"\x88", b"\x80"))
        with Watcher() as watcher:
            assert ([row for (row,), _ in read(functions["triage"])] != texts) == is_lost
        assert ["position 1 is not what was reviewed" in one.text for one in watcher.seen(Caution)] == [True] * is_lost


def test_a_file_of_version_1_opens_also_after_a_german_spreadsheet(functions, provider):
    provider.script, heavy = lambda request: sure(0.5, value=True), functions["heavy"]
    shutil.copy(Path(__file__).with_name("review_version_1.csv"), "labels.csv")
    rows = [("007", 2.5, date(2030, 1, 2), True), ("=crate", 0.30000000000000004, date(2030, 3, 4), False)]
    german = {"true": "TRUE", "false": "FALSE", "2.5": "2,5"}
    again = saved_again("labels.csv", "cp1252", ";", "\r\n", lambda cell: german.get(cell, cell))
    for source in ("labels.csv", pd.read_csv("labels.csv"), pl.read_csv("labels.csv"), again):
        assert dict(read(heavy, source)) == dict(zip(rows, (True, False), strict=True))
    assert kedi.review(heavy, pd.DataFrame(rows, columns=["parcel", "kilos", "sent", "fragile"]), again).decided == 2


@pytest.mark.parametrize(
    ("content", "rows", "path", "message"),
    [
        (b"ticket,team\na,tech\n", ["a"], "labels.csv", "is no review of triage"),
        (b"kedi_review,ticket,expected\nv2:x,a,tech\n", ["a"], "labels.csv", "a later release"),
        (b'kedi_review,ticket,expected\nv1:x,"a,tech\n', ["a"], "labels.csv", "damaged at or before line 2"),
        (b"kedi_review,ticket,expected\nv1:x,a,b,tech\n", ["a"], "labels.csv", "more cells than its heading"),
        (b"PK\x03\x04\x14\0\0\0", ["a"], "labels.csv", "is not a CSV file"),
        (b"", ["a"], "labels.xlsx", "Name one such as"),
        (b"", ["a"], "absent/labels.csv", "cannot write to the folder"),
        (b"", pd.DataFrame({"ticket": ["a"], "expected": ["b"]}), "labels.csv", "the rows have one already"),
    ],
)
def test_what_could_not_be_saved_is_refused_before_any_call(functions, provider, content, rows, path, message):
    Path("labels.csv").write_bytes(content)
    with pytest.raises(KediError, match=message):
        kedi.review(functions["triage"], rows, path)
    assert (provider.requests, Path("labels.csv").read_bytes()) == ([], content)


def test_a_model_without_confidences_is_pointed_to_votes(functions, provider):
    provider.script, triage = lambda request: {"value": "tech"}, functions["triage"]
    with pytest.raises(KediError, match="with_votes"):
        kedi.review(triage, list("abcdefgh"), "labels.csv")
    assert len(provider.requests) == 1
    assert "100%" in repr(kedi.review(triage.with_votes(3), ["a"], "labels.csv"))
    assert Screen(kedi.review(triage, [], "labels.csv")).widget.page["total"] == 0


@given(st.text("'=+-@ \t\n07.eTRUEa"))
def test_a_cell_gives_its_text_back(text):
    assert restored(kept_as_text(text)) == text
    assert inert(kept_as_text(text)) == kept_as_text(text)


def test_only_formulas_are_made_inert():
    assert [inert(text) for text in ("=A1", " @x", "-1+2", "-1.5", "007", "a=b")] == [
        *("'=A1", "' @x", "'-1+2"),
        *("-1.5", "007", "a=b"),
    ]
    assert restored("'tis") == "'tis"


def test_binary_cells_are_saved_and_labels_for_another_task_are_warned_of(session, provider, tmp_path):
    provider.script = lambda request: sure(0.5, value="tech")
    rows, file = pd.DataFrame({"text": ["a"], "thumbnail": [b"\xff"]}), tmp_path / "labels.csv"
    kedi.review(session.execute(PROGRAM)["copied"], rows, file).decide(0, ["free text"])
    assert pd.read_csv(file)["thumbnail"].tolist() == ["_w=="]
    narrow = session.execute('@narrow(text):\n  >> <text> [value: Literal["tech", "app"]]\n  = <value>\n= `narrow`')
    with Watcher() as watcher:
        assert kedi.review(narrow, rows, file).decided == 0
    assert "has 1 label that narrow cannot return" in watcher.seen(Caution)[0].text
