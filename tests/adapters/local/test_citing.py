import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from kedi import Cited
from kedi_lang.adapters.local.citing import uncited, with_quotes
from kedi_lang.adapters.local.figures import copied_figure, spellings
from kedi_lang.model.question import Answer, CallKind, Example, Hole, Question
from kedi_lang.model.schema import OutputSchema

BILL = "Tarnwick Timber\r\nOak planks 2 310,25 €\nAmount due\n1.244,60 €\nWe are very pleased. Come again soon!"


class Line(BaseModel):
    name: Cited[str]
    price: Cited[Decimal] | None


def asking(text, lead, kind, **options):
    parts = (text, f"\n{lead} ", Hole("found"), ".")
    return Question(CallKind.TEMPLATE, parts, OutputSchema({"found": kind}), substituted=(0,), **options)


def quoted(question, plain):
    """With no model, for values that one passage alone holds."""
    return question.values_in(with_quotes(Answer(f'{{"found": {plain}}}'), question, None, None).text)["found"]


@pytest.mark.parametrize(
    ("text", "written", "number"),
    [
        ("Pay $1,234.50.", "$1,234.50.", "1234.50"),
        ("Pay 1.234,50 €", "1.234,50", "1234.50"),
        ("Pay 1.234,50 €", "1,234.50 €", "1234.50"),
        ("Pay 1 234,50 €", "1 234,50 EUR", "1234.50"),
        ("Pay CHF 1'234.50", "-CHF 1'234.50", "-1234.50"),
        ("Pay 12,34,567.50", "₹12,34,567.50", "1234567.50"),
        ("Qty 2 310.25", "310.25", "310.25"),
        ("Qty 2 310,25", "310,25", "310.25"),
        ("1.234 at 3,50", "1.234", "1234"),
        ("1.234 at 3.50 on 01.02.2031", "1.234", "1.234"),
        ("0,125 kg", "0,125 kg", "0.125"),
        ("Room 007", "007", "7"),
    ],
)
def test_a_number_is_read_as_its_text_spells_it(text, written, number):
    assert copied_figure(written, spellings([text], is_whole=False)) == number


def test_each_value_gets_the_passage_that_holds_it():
    (line,) = quoted(asking(BILL, "It lists", list[Line]), '[{"name": "oak planks", "price": 310.25}]')
    assert (line.price.value, line.price.quote, line.name.quote) == (Decimal("310.25"), *["Oak planks 2 310,25 €"] * 2)
    found = quoted(
        asking(BILL, "It has", dict[str, Cited[float] | Cited[str] | None]), '{"a": 1244.6, "b": "again", "c": null}'
    )
    assert [one and one.quote for one in found.values()] == ["Amount due\n1.244,60 €", "Come again soon!", None]


@given(st.text("ab .!\n\r\u3002\u00df", max_size=60), st.integers(1, 20), st.text("ab .\n", max_size=9))
def test_a_passage_is_in_the_text_whatever_its_lines(before, repeats, after):
    text = f"{before * repeats} 4,711.50 {after}"
    cited = quoted(asking(text, "It is", Cited[float]), "4711.5")
    assert "4,711.50" in cited.quote == text[cited.start : cited.end]


def test_examples_are_shown_without_their_quotes():
    example = Example(("Pay 3.",), json.dumps({"found": [{"quote": "Pay 3", "value": 3}]}))
    assert uncited(asking(BILL, "It is", list[Cited[int]], examples=(example,))).examples[0].reply == '{"found": [3]}'
