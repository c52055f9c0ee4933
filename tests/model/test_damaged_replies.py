"""Whatever happens to a valid reply, it gives the original value or an error."""

import enum
import json
import random
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, BeforeValidator, create_model

from kedi.errors import InvalidReplyError
from kedi_lang.model.schema import OutputSchema


class Wind(enum.Enum):
    CALM = "calm"
    GALE = "Gale"


class Kind(NamedTuple):
    annotation: Any
    values: st.SearchStrategy


TEXTS = st.lists(st.sampled_from([*"{}[]\"'\\:,\n\t7aé", "</think>", "<think>", "```", "null", '{"x": 1}'])).map(
    "".join
)
DAYS = st.dates(date(1900, 1, 1), date(2100, 1, 1))
MOMENTS = DAYS.map(lambda day: datetime(day.year, day.month, day.day)) | st.datetimes().map(
    lambda moment: moment.replace(fold=0)
)
DECIMALS = st.builds(lambda digits, places: Decimal(f"{digits}e-{places}"), st.integers(), st.integers(0, 25))
KEYS = [
    Kind(Literal[1, 2, 30], st.sampled_from([1, 2, 30])),
    Kind(Literal["ebb", "Flood"], st.sampled_from(["ebb", "Flood"])),
    Kind(Wind, st.sampled_from(Wind)),
    Kind(int, st.integers(-(10**9), 10**9)),
    Kind(date, DAYS),
    Kind(str, TEXTS),
]
PLAIN = [
    *KEYS,
    Kind(bool, st.booleans()),
    Kind(float, st.floats(allow_nan=False, allow_infinity=False)),
    Kind(Decimal, DECIMALS),
    Kind(datetime, MOMENTS),
    Kind(bool | int | Wind, st.booleans() | st.integers(0, 2) | st.sampled_from(Wind)),
]
DOUBTFUL = [
    Kind(int, st.integers()),
    Kind(Literal["may", "May"], st.sampled_from(["may", "May"])),
    Kind(datetime | Decimal, MOMENTS),
]


def holders(inner):
    def listed(kind):
        return Kind(list[kind.annotation], st.lists(kind.values, max_size=3))

    def keyed(key, kind):
        return Kind(dict[key.annotation, kind.annotation], st.dictionaries(key.values, kind.values, max_size=3))

    def optional(kind):
        return Kind(kind.annotation | None, kind.values | st.none()) if kind.annotation is not str else kind

    def validated(kind):
        return (
            Kind(Annotated[kind.annotation, BeforeValidator(unchanged)], kind.values)
            if kind.annotation is not str
            else kind
        )

    def record(first, second):
        model = record_of(first.annotation, second.annotation)
        return Kind(model, st.builds(model.model_construct, x=first.values, y=second.values))

    return st.one_of(
        inner.map(listed),
        st.builds(keyed, st.sampled_from(KEYS), inner),
        inner.map(optional),
        inner.map(validated),
        st.builds(record, inner, inner),
    )


def unchanged(value):
    return value


@cache
def record_of(first, second):
    return create_model("Record", x=(first, ...), y=(second, ...))


def written(value, slips):
    """`value` as JSON, in which `slips` picks for each part the right form or a wrong one."""
    if isinstance(value, BaseModel | dict):
        members = (f"{key_of(key, slips)}: {written(item, slips)}" for key, item in dict(value).items())
        text = "{" + ", ".join(members) + "}"
        return slips(text, json.dumps(text))
    if isinstance(value, list):
        text = "[" + ", ".join(written(item, slips) for item in value) + "]"
        return slips(text, json.dumps(text), text[:-1] + ",]" if value else text)
    if isinstance(value, Wind) or value in ("ebb", "Flood", "may", "May"):
        label = getattr(value, "value", value)
        return json.dumps(slips(label, label.upper()))
    if isinstance(value, str):
        text = json.dumps(value)
        return slips(text, '"' + "".join(one if one < " " else json.dumps(one)[1:-1] for one in value) + '"')
    if isinstance(value, date):
        is_whole_day = 1900 <= value.year <= 2100 and value.isoformat()[10:] in ("", "T00:00:00")
        return json.dumps(slips(value.isoformat(), f"{value:%Y%m%d}" if is_whole_day else value.isoformat()))
    if isinstance(value, Decimal):
        return slips(f'"{value}"', str(value))
    text = json.dumps(value)
    return text if value is None else slips(text, f'"{text}"', f"{text}.0" if type(value) is int else text)


def key_of(key, slips):
    text = written(key, slips)
    return text if text.startswith('"') else f'"{text}"'


SURROUNDINGS = [
    "%s",
    "```json\n%s\n```",
    "Here it is:\n```\n%s\n```\nSay if you need [more].",
    '<think>Perhaps {"x": null}, or {"x": [</think>\n%s',
    "It has to be an object.\n</think>\n\n%s That is all.",
]


def damaged(data, kinds):
    kind, chance = data.draw(kinds), random.Random(data.draw(st.integers()))
    value = data.draw(kind.values)
    body = '{"x": ' + written(value, lambda *forms: chance.choice(forms)) + "}"
    before, after = chance.choice(SURROUNDINGS).split("%s")
    return OutputSchema({"x": kind.annotation}), repr({"x": value}), before + body, after


PLAIN_KINDS, DOUBTFUL_KINDS = (
    st.recursive(st.sampled_from(leaves), holders, max_leaves=4) for leaves in (PLAIN, DOUBTFUL)
)


@settings(max_examples=300)
@given(st.data())
def test_slips_with_one_reading_give_the_original(data):
    schema, original, reply, after = damaged(data, PLAIN_KINDS)
    assert repr(schema.decode(reply + after)) == original


@settings(max_examples=150)
@given(st.data())
def test_any_slips_give_the_original_or_an_error(data):
    schema, original, reply, after = damaged(data, DOUBTFUL_KINDS)
    with suppress(InvalidReplyError):
        assert repr(schema.decode(reply + after)) == original


@settings(max_examples=100)
@given(st.data())
def test_a_reply_that_is_cut_anywhere_is_an_error(data):
    schema, _, reply, _ = damaged(data, PLAIN_KINDS)
    for end in range(len(reply)):
        with pytest.raises(InvalidReplyError):
            schema.decode(reply[:end])
