import json
import pickle
import unicodedata
from datetime import date
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

import kedi
from kedi import Cited
from kedi.errors import InvalidReplyError, ModelCallError
from kedi_lang.adapters.wire.schemas import Shape
from kedi_lang.cli import main
from kedi_lang.model.question import CallKind, Question
from kedi_lang.model.schema import OutputSchema
from kedi_lang.model.secrets import redact
from tests.support.fake_provider import KEY
from tests.support.jobs import cell
from tests.support.programs import failure, in_turn, run

BILL = "Subtotal 112.00\nDeposit 12.00\nTotal  due:\n100.00 by 3 May 2031"
TOTAL = """> adapter: direct
@total_of(text) -> Cited[float]:
  >> <text> The total is [total: Cited[float]].
  = `total`
= `total_of`"""
DUE = {"total": {"quote": "total due: 100.00", "value": 100}}
TEXT = OutputSchema({"found": Cited[str]})

# As a document has it, and as a model may copy it.
SPELLINGS = [
    ("\ufb01", "fi"), ("\ufb04", "FFL"), ("\u2019", "'"), ("\u201c", '"'), ("\u201d", '"'), ("\u2013", "-"),
    ("ß", "SS"), ("\u0130", "i"), ("\u0130", "i\u0307"), ("\u0131", "I"), ("\u0149", "\u02bcN"), ("ς", "Σ"),
    ("\u0390", "\u0390".upper()), ("é", "E\u0301"), ("e\u0301", "é"), ("…", "..."), ("😀", "😀"), ("7", "7"),
]  # fmt: skip
GAPS = [("\r\n", " "), (" ", "\n"), ("\u00a0", " "), ("  \t", " "), ("\u00ad", ""), ("\n", "")]
LETTERS = st.sampled_from(SPELLINGS) | st.characters(categories=["L", "N"]).map(lambda one: (one, one.swapcase()))
PAIRS = st.lists(LETTERS | st.sampled_from(GAPS), max_size=8)


@kedi.type
class Bill(BaseModel):
    total: Cited[Decimal]


def read(schema, reply, *texts):
    question = Question(CallKind.TEMPLATE, (*texts, "The author's words"), schema, substituted=tuple(range(len(texts))))
    return question.values_in(json.dumps(reply))["found"]


def cite(quote, *texts):
    return read(TEXT, {"found": {"quote": quote, "value": ""}}, *texts)


@settings(max_examples=150)
@given(PAIRS, LETTERS, PAIRS, LETTERS, st.text(max_size=10), st.integers(0, 100))
def test_a_citation_is_its_stretch_of_the_text_however_the_model_spelt_it(before, first, middle, last, after, repeats):
    lead = "".join(written for written, _ in before) * repeats + " "
    written, copied = map("".join, zip(("§", "§"), first, *middle, last, ("¶", "¶"), strict=True))
    assume("§" not in after)
    text = f"{lead}{written} {after}"
    cited = cite(copied, "Another text", text)
    assert (cited.start, cited.end) == (len(lead), len(lead) + len(written))
    assert cited.text is text and text[cited.start : cited.end] == cited.quote == written


@given(st.text(min_size=1), st.data())
def test_any_stretch_of_any_text_can_be_quoted(text, data):
    start = data.draw(st.integers(0, len(text) - 1))
    quote = text[start : data.draw(st.integers(start + 1, len(text)))]
    assume(any(unicodedata.category(one)[0] in "LN" for one in quote))
    for spelling in (quote, quote.upper(), quote.lower()):
        cited = cite(spelling, text)
        assert cited.quote and text[cited.start : cited.end] == cited.quote


@pytest.mark.parametrize(
    ("quote", "text", "start", "found"),
    [
        ("12.00", BILL, 24, "12.00"),
        ("total", BILL, 30, "Total"),
        ("200", "1,200 or 200.5 or 200.", 18, "200"),
        ("ubtot", BILL, 1, "ubtot"),
        ("inal", "a \ufb01nal word", 2, "\ufb01nal"),
        ("an example", "see an exam-\nple", 4, "an exam-\nple"),
        ("well-known", "a well-\nknown", 2, "well-\nknown"),
        ('due\n"now"', json.dumps(['pay due\n"now"']), 6, 'due\\n\\"now\\"'),
    ],
)
def test_where_a_quote_is_found(quote, text, start, found):
    cited = cite(quote, text)
    assert (cited.start, cited.quote) == (start, found)


@pytest.mark.parametrize("quote", ["", " \n", "Total 100.00", "-12.00", "The author's words", "2031 Other"])
def test_a_quote_that_no_substituted_text_holds_is_invalid(quote):
    with pytest.raises(InvalidReplyError, match="the text does not hold the quote"):
        cite(quote, BILL, "Other")


@pytest.mark.parametrize(
    ("kind", "written", "value"),
    [(int, "12", 12), (Decimal, 12.5, Decimal("12.5")), (date, "2031-05-03", date(2031, 5, 3)), (bool, "true", True)],
)
def test_slips_in_the_value_are_read_and_the_models_own_positions_ignored(kind, written, value):
    reply = {"found": {"value": written, "quote": "deposit", "start": 0, "end": "?"}}
    assert read(OutputSchema({"found": Cited[kind]}), reply, BILL) == Cited(value, "Deposit", 16, 23)


def test_a_model_is_asked_for_the_quote_first_in_a_schema_that_strict_mode_takes():
    assert list(TEXT.json_schema["properties"]["found"]["properties"]) == ["quote", "value"]
    assert Shape(TEXT.json_schema).strict is not None


def test_an_invented_quote_is_repaired_and_the_stored_answer_keeps_its_place(provider, session):
    provider.script = in_turn({"total": {"quote": "Total: 100", "value": 100}}, DUE)
    total_of = session.execute(TOTAL)
    first, again = cell(total_of.map)([BILL]), cell(total_of.map)([BILL])
    assert first == again == [Cited(100.0, "Total  due:\n100.00", 30, 48)]
    assert again[0].text == BILL == pickle.loads(pickle.dumps(again[0])).text
    assert len(provider.requests) == 2
    assert "does not hold the quote 'Total: 100'" in provider.requests[1].prompt


def test_citations_work_in_fields_and_lists_and_in_an_earlier_calls_text(provider):
    line = {"name": "deposit", "amount": {"quote": "Deposit 12.00", "value": 12}}
    provider.script = in_turn(BILL, {"lines": [line], "days": [{"quote": "3 may 2031", "value": "2031-05-03"}]}, "ok")
    lines, days, built = run("""
        > adapter: direct
        ~Line(name, amount: Cited[float], tax: Cited[float] | None = `None`)
        [text] << Transcribe.
        >> <text> has [lines: list[Line]] and [days: list[Cited[date]]].
        [said] << Pay <`lines[0].amount`>.
        = `lines, days, Line("again", lines[0].amount)`
    """)
    assert lines[0].amount == built.amount == Cited(12.0, "Deposit 12.00", 16, 29)
    assert built.amount.text == BILL and f"{built.amount:.2f}" == "12.00"
    assert days == [Cited(date(2031, 5, 3), "3 May 2031", 52, 62)]
    assert provider.requests[-1].prompt == "Pay 12.0."
    assert type(built).model_validate_json(built.model_dump_json()) == built


def test_a_query_can_return_a_model_with_citations(provider):
    @kedi.query(adapter="direct")
    def bill_of(text: str) -> Bill:
        """kedi
        >> <text> is [bill: Bill].
        = `bill`
        """

    provider.script = in_turn({"bill": DUE})
    bill = bill_of(BILL)
    assert bill.model_dump()["total"] == {"value": Decimal(100), "quote": BILL[30:48], "start": 30, "end": 48}


def test_a_table_of_citations_has_a_column_for_each_member(provider, session):
    provider.script = lambda request: DUE
    total_of, row = session.execute(TOTAL), {"value": 100.0, "quote": BILL[30:48], "start": 30, "end": 48}
    table = total_of.map(pd.Series([BILL]))
    assert table.to_dict("records") == total_of.map(pl.Series([BILL])).to_dicts() == [row]
    assert list(map(str, table.dtypes)) == ["Float64", "string", "Int64", "Int64"]


def test_attached_text_can_be_quoted_and_a_file_of_citations_written(provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    provider.script = lambda request: DUE
    Path("total.kedi").write_text(TOTAL.replace("<text>", "<<text>>").removesuffix("= `total_of`"))
    pd.DataFrame({"text": [BILL]}).to_parquet("bills.parquet")
    assert main(["map", "total.kedi", "total_of", "bills.parquet", "--output", "totals.parquet"]) == 0
    assert pl.read_parquet("totals.parquet").rows() == [(BILL, 100.0, BILL[30:48], 30, 48, None)]


def test_with_nothing_to_quote_no_call_is_made(provider):
    error = failure(">> The total is [total: Cited[float]].\n= <total>", kind=ModelCallError)
    assert "substitutes none" in error.message and "transcribe" in error.hint
    assert provider.requests == []


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("[x: Cited] = `1`", "Cited needs arguments"),
        ("[x: Cited[int, str]] = `1`", "takes 1 type argument"),
        ("[x: Cited[int]] = `1`", "must be Cited[int], but is the int 1"),
        ("[x: Cited[int]] = `Cited('a', 'a', 0, 1)`", "holds the str 'a' at .value"),
        ("[x: int] = `Cited(1, 'a', 0, 1)`", "read .value"),
    ],
)
def test_a_wrong_use_of_the_type_is_named(source, said):
    assert said in str(failure(source))


def test_a_notebook_shows_the_quote_in_its_surroundings_as_inert_text(provider):
    text = f"{'x' * 500} <script>a</script> Total <b>9</b> {'y' * 185} {KEY}"
    shown = cite("total <B>9</B>", text)._repr_html_()
    assert "&lt;/script&gt; <mark" in shown and ">Total &lt;b&gt;9&lt;/b&gt;</mark> y" in shown
    assert "<script" not in shown and "x" * 200 not in shown
    assert redact(KEY) != KEY and KEY[:10] not in shown


def test_a_citation_can_be_an_example(provider):
    provider.script = lambda request: {"n": {"quote": "six", "value": 6}}
    with kedi.interactive(adapter="direct", embedder=lambda texts: [[1.0]] * len(texts)) as session:
        boats = session.execute("@boats(log) -> Cited[int]:\n  >> <log> counts [n: Cited[int]].\n  = `n`\n= `boats`")
        assert boats.with_examples(["two boats"], [kedi.Cited(2, "two", 0, 3)])("six boats").value == 6
    assert provider.requests[0].messages[-2]["content"] == '{"n":{"quote":"two","value":2}}'
