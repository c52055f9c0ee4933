"""A slip with one reading is read, and one with several is a fault."""

import dataclasses
import enum
import json
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple

import pytest
from pydantic import BaseModel, BeforeValidator, Field, WithJsonSchema, WrapValidator, create_model, model_validator

import kedi
from kedi.errors import InvalidReplyError
from kedi_lang.calls.json_schemas import GivenSchema
from kedi_lang.model.careful_reading import CarefulReader
from kedi_lang.model.schema import ArgumentSchema, OutputSchema, WholeSchema
from tests.support.programs import calling, in_turn, run


class Deck(enum.Enum):
    LOWER = 1
    UPPER = 2


class Tide(enum.Enum):
    EBB = "ebb"


class Note(BaseModel):
    text: str


class Bill(BaseModel):
    text: str
    sum: Decimal


class Visit(BaseModel):
    text: str
    at: datetime


class Tidied(BaseModel):
    name: str
    day: date
    decks: frozenset[Deck] = frozenset()
    fare: Decimal = Decimal(0)

    @model_validator(mode="before")
    @classmethod
    def trim(cls, data):
        return {**data, "name": data["name"].strip()}


@dataclasses.dataclass
class Crate:
    kilos: Annotated[int, Field(alias="kg")]


class Pair(NamedTuple):
    left: int
    right: date


DAY, MIDNIGHT = date(2029, 11, 3), datetime(2029, 11, 3)
Passed = Annotated[date, BeforeValidator(lambda given: given)]
DayFirst = Annotated[datetime, BeforeValidator(lambda given: datetime.strptime(given, "%d%m%Y"))]
Money = Annotated[Decimal, BeforeValidator(lambda given: Decimal(str(given).lstrip("£")))]

READ = [
    (datetime, '"20291103"', MIDNIGHT),
    (datetime, '"2029-11-03"', MIDNIGHT),
    (date, "20291103", DAY),
    (date, '"2029-11-03T00:00:00"', DAY),
    (datetime | str, '"2029"', "2029"),
    (datetime | int, '"2029"', 2029),
    (str | datetime, '"20291103"', "20291103"),
    (date | str, '"86400"', "86400"),
    (str | date, "20291103", DAY),
    (Note | Visit, '{"text": "a", "at": "20291103"}', Visit(text="a", at=MIDNIGHT)),
    (dict[datetime, int], '{"20291103": 1}', {MIDNIGHT: 1}),
    (Decimal, "12345678901234567.80", Decimal("12345678901234567.80")),
    (Decimal, "1.5E+30", Decimal("1.5E+30")),
    (Annotated[Decimal, WithJsonSchema({"type": "number"})], "0.10", Decimal("0.10")),
    (str | Decimal, "0.10", Decimal("0.10")),
    (Decimal | float, "0.10", 0.1),
    (Note | Bill, '{"text": "a", "sum": 4.50}', Bill(text="a", sum=Decimal("4.50"))),
    (tuple[Decimal, Any], "[0.10, [0.10]]", (Decimal("0.10"), [0.1])),
    (Money, "12345678901234567.80", Decimal("12345678901234567.80")),
    (Money, '"£4.50"', Decimal("4.50")),
    (Passed, '"2029-11-03"', DAY),
    (Annotated[tuple[int, date], WrapValidator(lambda given, inner: inner(given))], '[1, "2029-11-03"]', (1, DAY)),
    (tuple[DayFirst, int], '["03112029", "5"]', (MIDNIGHT, 5)),
    (
        Tidied,
        '{"name": " Mo ", "day": "2029-11-03", "decks": [2], "fare": 3.10}',
        Tidied(name="Mo", day=DAY, decks={Deck.UPPER}, fare=Decimal("3.10")),
    ),
    (Tidied, json.dumps('{"name": "Mo", "day": "20291103"}'), Tidied(name="Mo", day=DAY)),
    (dict[Literal[1, 2], date | str], '{"2": "2029-11-03"}', {2: DAY}),
    (dict[Deck, set[int]], '{"1": [3]}', {Deck.LOWER: {3}}),
    (dict[Literal["fore", 0], int], '{"Fore": 1, "0": 2}', {"fore": 1, 0: 2}),
    (dict[int | None, int], '{"null": 1, "3": 2}', {None: 1, 3: 2}),
    (Literal[Tide.EBB], '"ebb"', Tide.EBB),
    (int, '" -12 "', -12),
    (int, '"123456789012345678901234567890"', 123456789012345678901234567890),
    (int, '"3.0"', 3),
    (int, "1e3", 1000),
    (float, '"2.50"', 2.5),
    (int | float, '"3.0"', 3.0),
    (int | float, '"3"', 3),
    (int | str, '"3"', "3"),
    (bool, '"False"', False),
    (Deck, '"2"', Deck.UPPER),
    (Literal["1", "2"], "2", "2"),
    (Tide, '" EBB"', Tide.EBB),
    (Literal["us", "US"], '"US"', "US"),
    (Literal["ılık", "soğuk"], '"ILIK"', "ılık"),  # noqa: RUF001
    (Crate, '{"KG": "4"}', Crate(4)),
    (Pair, '[1.0, "2029-11-03"]', Pair(1, DAY)),
    (list[int], '"[1, \\"2\\"]"', [1, 2]),
    (list[int] | str, '"[1]"', "[1]"),
    (list[str], "['it\\'s \"so\"', 'b',]", ['it\'s "so"', "b"]),
    (dict[str, bool | None], "{a: True, /* } */ b: None, // so\n}", {"a": True, "b": None}),
    (str, '"a\tb\nc\x01"', "a\tb\nc\x01"),
]
REFUSED = [
    (datetime, '"1888000000"'),
    (datetime, '"2029"'),
    (datetime, '"03112029"'),
    (datetime, '"-1.5"'),
    (datetime, "1888000000"),
    (date, '"86400"'),
    (date, '"2029-11-03T10:00:00"'),
    (datetime | str, '"20291103"'),
    (datetime | int, '"20291103"'),
    (Note | Visit, '{"text": "a", "at": "1888000000"}'),
    (Passed, '"86400"'),
    (Passed, "86400"),
    (Tidied, '{"name": "Mo", "day": "2029-11-03", "decks": [true]}'),
    (tuple[Passed, int], '["2029-11-03", true]'),
    (tuple[Passed, Annotated[int, Field(ge=5)] | bool], '["2029-11-03", 1]'),
    (Decimal, '"1,50"'),
    (dict[Literal[1, 2], str], '{"3": "a"}'),
    (dict[Literal["fore"], int], '{"fore": 1, "FORE": 2}'),
    (int, "3.5"),
    (int, "3.0000000000000000001"),
    (int, "1e300"),
    (int, "1e999999999999999999999"),
    (int, "12.000"),
    (int, '"1,200"'),
    (int, '"010"'),
    (int, '"3 or 4"'),
    (int, '""'),
    (int, "true"),
    (Annotated[int, Field(le=5)], '"6"'),
    (float, '"NaN"'),
    (float, "NaN"),
    (bool, '"yes"'),
    (bool, "1"),
    (str, "7"),
    (Literal["us", "US"], '"Us"'),
    (Literal["sıra", "sira"], '"SIRA"'),  # noqa: RUF001
    (Literal["ebb"] | Literal["EBB"], '"Ebb"'),
    (Literal["true"] | bool, '"TRUE"'),
    (Literal["ebb"], '"ebbing"'),
    (list[str], '"a, b"'),
    (list[str], '"[\\"a\\", \\"b"'),
    (list[int], "[1 2]"),
    (list[int], "[,]"),
    (str, "word"),
]


def holders(kind):
    """Each way to nest `kind`: the type, the JSON around the value, and how to get the value out."""
    yield kind, "%s", lambda held: held
    yield list[kind], "[%s]", lambda held: held[0]
    yield dict[str, kind | None], '{"k": %s}', lambda held: held["k"]
    yield create_model("Box", inner=(kind, ...)) | int, '{"inner": %s}', lambda held: held.inner


@pytest.mark.parametrize(("kind", "written", "meant"), READ)
def test_one_reading_is_read_at_any_depth(kind, written, meant):
    for holder, around, taken_out in holders(kind):
        for schema in (OutputSchema({"x": holder}), ArgumentSchema({"x": holder}, optional=())):
            assert repr(taken_out(schema.decode(f'{{"x": {around % written}}}')["x"])) == repr(meant)


@pytest.mark.parametrize(("kind", "written"), REFUSED)
def test_nothing_is_guessed_at_any_depth(kind, written):
    for holder, around, _ in holders(kind):
        with pytest.raises(InvalidReplyError):
            OutputSchema({"x": holder}).decode(f'{{"x": {around % written}}}')


@pytest.mark.parametrize(
    "reply",
    [
        'Certainly.\n```json\n{"n": 2}\n```\nSee [1], list[dict[str, int]] and {n}.',
        '```{"n": 2}```',
        '```json\n{"n": 2}',
        '\ufeff{"n": 2} It\'s "two".',
        '<think>Is it {"n": 1}? Or {"n": "</think>\n{"n": 2}',
        'Say {"n": <count>}, so {"n": 1}? No :]\n</think>{"n": 2}',
        '<THINKING>[</THINKING>{"n": 2}',
        '{"n": 2}\nThat is: {"n":2}',
        '"{\\"n\\": 2}"',
    ],
)
def test_the_one_object_in_a_text_is_the_reply(reply):
    assert OutputSchema({"n": int}).decode(reply) == {"n": 2}


@pytest.mark.parametrize(
    "reply",
    [
        "",
        '{"n": 2',
        'So {"n": 1} or {"n": 2}',
        '{"n": 1} Sorry: {"n": "two"}',
        '{"n": 1} Sorry: {"n',
        'So {"n": 1, "n": 2}',
        '<think>Maybe {"n": 1}',
        '{"n": 1}</think>',
        '{"draft": {"n": 1}, "n": ',
        '{"note": "</think>", "draft": {"n": 1}',
        '{"n": 1}, "m": 2}',
        '[{"n": 1},',
        'So [0, {"n": 1}]',
        "[" * 100_000,
        "{/*" * 100_000,
    ],
    ids=lambda reply: reply[:40],
)
def test_a_cut_reply_or_several_objects_are_refused(reply):
    with pytest.raises(InvalidReplyError):
        OutputSchema({"n": int}).decode(reply)


def test_only_the_faults_that_remain_are_named():
    with pytest.raises(InvalidReplyError) as caught:
        OutputSchema({"a": int, "b": list[int] | None}).decode('So {"a": "1", "b": ["2", "few"]}')
    assert caught.value.message == "b.1 is 'few' (Input should be a valid integer)"


def test_a_bug_in_a_validator_is_not_blamed_on_the_model():
    with pytest.raises(ZeroDivisionError):
        OutputSchema({"n": Annotated[int, BeforeValidator(lambda given: 1 // 0)]}).decode('{"n": 1}')


def test_what_a_class_does_to_its_json_schema_does_not_hide_its_types():
    def reworded(schema):
        schema["properties"]["at"].pop("format")

    class Call(BaseModel, json_schema_extra=reworded):
        at: datetime

    assert WholeSchema(Call).decode('{"at": "20291103"}') == {"output": Call(at=MIDNIGHT)}


def test_a_clean_reply_is_read_once(monkeypatch):
    schema = OutputSchema({"bill": Bill, "due": date | None, "postcode": str, "rate": float})
    monkeypatch.delattr(CarefulReader, "read")
    reply = '{"bill": {"text": "a", "sum": "4.50"}, "due": "2029-11-03", "postcode": "75001", "rate": 0.5}'
    assert schema.decode(reply)["bill"].sum == Decimal("4.50")


def test_nested_unions_are_read_once_for_each_value():
    class Sum(BaseModel):
        sign: Literal["+"]
        of: "Annotated[Sum | Product, Field(discriminator='sign')] | int"

    class Product(BaseModel):
        sign: Literal["*"]
        of: "Annotated[Sum | Product, Field(discriminator='sign')] | int"

    Sum.model_rebuild()
    value = WholeSchema(Sum).decode('{"sign": "+", "of": ' * 40 + '"1"' + "}" * 40)["output"]
    for _ in range(40):
        value = value.of
    assert value == 1


def test_an_approval_can_judge_the_arguments_as_they_are_read():
    schema = ArgumentSchema({"mode": Literal["wipe"], "paths": list[str], "on": date}, optional=["on"])
    keywords, plain = schema.as_read('{"Mode": "WIPE", "paths": "[\\"a\\"]", "on": "20291103"}')
    assert plain == {"mode": "wipe", "paths": ["a"], "on": "2029-11-03"}
    assert keywords == plain | {"on": DAY}


def test_a_given_json_schema_reads_the_same_slips():
    members = {"n": {"type": ["integer", "null"]}, "tides": {"type": "array", "items": {"$ref": "#/$defs/tide"}}}
    schema = GivenSchema({"type": "object", "properties": members, "$defs": {"tide": {"enum": ["ebb", "us", "US"]}}})
    read = schema.decode('<think>{</think>So {"n": "2", "tides": "[\\"Ebb\\"]", "more": "a\nb"}')
    assert read == {"output": {"n": 2, "tides": ["ebb"], "more": "a\nb"}}
    assert repr(schema.decode('{"n": 2.0}')) == "{'output': {'n': 2}}"
    for reply in ('{"tides": ["Us"]}', '{"n": 2', '{"n": 2.5}'):
        with pytest.raises(InvalidReplyError):
            schema.decode(reply)


@pytest.mark.parametrize("adapter", ["pydantic", "direct"])
def test_a_slip_costs_no_second_request_and_a_doubt_is_repaired(provider, adapter):
    program = f"> adapter: {adapter}\n>> It sails [at: datetime] with [crew: list[int]].\n= `at, crew`"
    provider.script = in_turn('Here: {"at": "20291103", "crew": "[2.0]"}')
    assert run(program) == (MIDNIGHT, [2])
    provider.script = in_turn({"at": "1888000000", "crew": []}, {"at": "2029-11-03T00:00", "crew": []})
    assert run(program) == (MIDNIGHT, [])
    assert "'1888000000' is no datetime" in provider.requests[-1].prompt


def test_a_tool_gets_its_arguments_despite_slips(provider):
    @kedi.tool(risk="read_only")
    def book(seats: int, deck: Literal["upper"], days: list[date]) -> str:
        return repr((seats, deck, days))

    provider.script = calling(("book", {"seats": "2", "deck": "Upper", "days": '["20291103"]'}))
    with kedi.interactive(env={"book": book}) as session:
        assert session.execute("> use: book\n[r] << Book.\n= <r>") == repr((2, "upper", [DAY]))


def test_a_tool_and_its_approval_get_the_same_reading(provider):
    judged = []

    def refund(mode: Literal["all"], amount: Decimal, note: str) -> str:
        return repr((mode, amount, note))

    def approve(request):
        judged.append(dict(request.arguments))
        return kedi.ApprovalDecision.allow()

    provider.script = calling(("refund", '{"mode": "ALL", "amount": 12345678901234567.80, "note": "a\nb",}'))
    with kedi.interactive(env={"refund": refund}, approval=approve) as session:
        said = session.execute("> use: refund\n[r] << Refund.\n= <r>")
    assert said == repr(("all", Decimal("12345678901234567.80"), "a\nb"))
    assert judged == [{"mode": "all", "amount": "12345678901234567.80", "note": "a\nb"}]
