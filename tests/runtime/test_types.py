import pickle
from datetime import date

import pydantic
import pytest

from kedi.errors import KediNameError, KediTypeExecutionError
from tests.support.programs import failure, lines_of, run

PRELUDE = """```
import enum, typing, typing_extensions
from kedi import Constraints
class Side(enum.Enum):
    PORT = 1
class Row(typing_extensions.TypedDict):
    n: int
class Log(typing.TypedDict):
    rows: list[Row]
Id = typing.NewType("Id", int)
labels = ["a", "b"]
```
~Buoy(name, depth: float = `1.0`)
"""


@pytest.mark.parametrize(
    ("annotation", "good", "bad"),
    [
        ("int", "7", "True"),
        ("float", "7", "'7'"),
        ("str", "'7'", "7"),
        ("bytes", "b'7'", "'7'"),
        ("None", "None", "0"),
        ("date", "date(2030, 1, 1)", "datetime(2030, 1, 1)"),
        ("list", "[1, 'a']", "(1,)"),
        ("list[list[int]]", "[[1], []]", "[[1], [1.0]]"),
        ("set[str]", "{'a'}", "['a']"),
        ("dict[str, int | None]", "{'a': None}", "{1: 1}"),
        ("tuple[int, ...]", "(1, 2, 3)", "(1, '2')"),
        ("tuple[int, str]", "(1, 'a')", "(1,)"),
        ("Sequence[str]", "('a',)", "'a'"),
        ("Mapping[str, float]", "{'a': 1}", "{'a': False}"),
        ("Optional[int]", "None", "''"),
        ("Union[int, Buoy]", "Buoy('a')", "1.5"),
        ("Literal[1, 'a']", "1", "True"),
        ("Literal[`labels`]", "'b'", "'c'"),
        ("Literal[Side.PORT]", "Side.PORT", "1"),
        ("list[Buoy]", "[Buoy('a')]", "[{'name': 'a'}]"),
        ("Side", "Side.PORT", "1"),
        ("Row", "{'n': 1}", "{'n': '1'}"),
        ("list[Log]", "[{'rows': []}]", "[{'rows': [{}]}]"),
        ("Id", "3", "'3'"),
        ("`list[int]`", "[1]", "['1']"),
        ("Email", "'pilot@harbour.org'", "'pilot'"),
        ("HttpUrl", "'https://example.org'", "'ftp://example.org'"),
        ("FileUrl", "'file:///tmp/a'", "'/tmp/a'"),
        ("list[Regex]", "['a+']", "['(']"),
        ('Annotated[int, "knots"]', "1", "'1'"),
        ("Annotated[int, `Constraints(ge=1, le=5)`]", "5", "6"),
        ("Annotated[list[str], `Constraints(max_length=1)`]", "['a']", "['a', 'b']"),
    ],
)
def test_validation_is_strict_and_converts_nothing(annotation, good, bad):
    assert run(f"{PRELUDE}[v] = `{good}`\n[x: {annotation}] = `v`\n= `x is v`") is True
    error = failure(f"{PRELUDE}[x: {annotation}] = `{bad}`", kind=KediTypeExecutionError)
    assert error.message.startswith("x must be") and error.hint


def test_a_deep_fault_says_where_it_is():
    error = failure("[x: dict[str, list[int]]] = `{'a': [1, '2']}`")
    assert error.message == "x must be dict[str, list[int]], but holds the str '2' at ['a'][1]"


def test_a_variable_does_not_hide_a_builtin_type_from_annotations():
    assert run("[day] = `date(2030, 1, 2)`\n[date] = today\n[list] = a\n[d: list[date]] = `[day]`\n= <date>") == "today"


def test_a_type_that_nothing_binds_stops_the_program_before_it_starts(capsys):
    error = failure("> show: started\n~Buoy(name)\n@f():\n  >> Name [b: Bouy].", kind=KediNameError)
    assert (lines_of(error), error.hint, capsys.readouterr().out) == ([4], "Did you mean Buoy?", "")


def test_a_type_is_not_hoisted():
    assert lines_of(failure("[b: Buoy | None] = `None`\n~Buoy(name)", kind=KediNameError)) == [1]


@pytest.mark.parametrize("annotation", ["n", "`5`", '"int"', "Literal", "list[int, str]", "dict[str]"])
def test_what_is_no_type_is_refused(annotation):
    assert lines_of(failure(f"[n] = 1\n[x: {annotation}] = a", kind=KediTypeExecutionError)) == [2]


def test_an_annotation_follows_the_value_of_its_expression():
    assert (
        run("""
    [labels] = `["a"]`
    @pick(label):
      [x: Literal[`labels`]] = <label>
      = <x>
    [first] = <pick(a)>
    `labels.append("b")`
    = <first><pick(b)>
    """)
        == "ab"
    )


@pytest.fixture
def route():
    return run("~Stop(name)\n~Route(start: Stop, json: list[str] = `[]`, km: float = `2`)\n= `Route, Stop`")


def test_a_custom_type_is_a_pydantic_model_with_positional_arguments(route):
    Route, Stop = route
    first, second = Route(Stop("a")), Route(Stop(name="a"), km=3.5)
    first.json.append("x")
    assert isinstance(first, pydantic.BaseModel)
    assert second.model_dump() == {"start": {"name": "a"}, "json": [], "km": 3.5}
    assert Route.model_validate_json(second.model_dump_json()) == second


def test_a_custom_type_refuses_bad_arguments(route):
    Route, Stop = route
    for arguments in [(), ({"name": "a"},), (Stop("a"), [], "3")]:
        with pytest.raises(pydantic.ValidationError):
            Route(*arguments)
    for make in [lambda: Stop("a", "b"), lambda: Stop("a", name="b"), lambda: Stop(nmae="a")]:
        with pytest.raises(TypeError):
            make()


def test_an_instance_pickles_with_its_type(route):
    Route, Stop = route
    copy = pickle.loads(pickle.dumps(Route(Stop("a"))))
    assert copy == Route(Stop("a")) and isinstance(copy, Route)


@pytest.mark.parametrize("definition", ["~T(n: int = `'1'`)", "~T(_n)", "~T(model_dump)", "@f(n: int = `'1'`):\n  = a"])
def test_a_bad_default_or_field_name_fails_at_the_definition(definition):
    assert lines_of(failure(definition)) == [1]


def test_prelude_classes_may_have_postponed_annotations(provider):
    provider.script = lambda request: {"ship": {"hull": {"laid": "2020-01-02"}, "tenders": []}, "hull": {"laid": None}}
    program = """
        ```
        from __future__ import annotations
        from dataclasses import dataclass
        from pydantic import BaseModel

        class Ship(BaseModel):
            hull: Hull
            tenders: list[Ship]

        @dataclass
        class Hull:
            laid: date | None = None
        ```
        >> It is [ship: Ship] or [hull: Hull].
        = `ship.hull.laid.year, hull.laid, Ship(hull=hull, tenders=[ship]).tenders == [ship]`
    """
    assert run(program) == (2020, None, True)


TYPED_DICTS = """```
import dataclasses, typing, MODULE
T = typing.TypeVar("T")
class Dated(MODULE.TypedDict):
    on: date
class Leg(Dated, total=False):
    "One leg."
    miles: typing.Required[int]
    then: "list[Leg]"
class Page(MODULE.TypedDict, typing.Generic[T]):
    items: list[T]
@dataclasses.dataclass
class Trip:
    first: Dated
```
~Voyage(legs: Page[Leg])
>> It is [trip: Trip], [voyage: Voyage] and [leg: Leg | None].
= `trip.first, Voyage(voyage.legs).legs, leg`
"""


def test_a_typed_dict_from_typing_is_captured_as_its_backport_is(provider):
    leg = {"on": "2030-01-02", "miles": 3, "then": [{"on": "2030-01-03", "miles": "4"}]}
    provider.script = lambda request: {"trip": {"first": leg}, "voyage": {"legs": {"items": [leg]}}, "leg": leg}
    read = {"on": date(2030, 1, 2), "miles": 3, "then": [{"on": date(2030, 1, 3), "miles": 4}]}
    for module in ("typing", "typing_extensions"):
        assert run(TYPED_DICTS.replace("MODULE", module)) == ({"on": read["on"]}, {"items": [read]}, read)
    assert provider.requests[0].schema == provider.requests[1].schema


def test_a_procedure_that_holds_a_typed_dict_pickles():
    first = pickle.loads(pickle.dumps(run(PRELUDE + "@first(log: Log) -> int:\n  = `log['rows'][0]['n']`\n= `first`")))
    assert first({"rows": [{"n": 4}]}) == 4
