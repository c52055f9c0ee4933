from typing import Literal

import dask.bag
import pandas as pd
import polars as pl
import pytest

import kedi
from kedi.errors import KediExecutionError
from kedi_lang.quality.expected import labelled

PROGRAM = """
[teams: dict] = `{"billing": "Charges", "shipping": "Parcels", "1": "Level one"}`
~Order(item: str, count: int, size: Literal["S", "L"], note: str | None = `None`)
@bare(ticket):
  >> <ticket> is for [team: Literal[`teams`]].
  = <team>
@typed(ticket, team: str = `""`) -> Literal[`teams`]:
  >> <ticket> is for [found: Literal[`teams`]].
  = `found`
@urgent(ticket) -> bool:
  >> <ticket> is urgent: [yes: bool].
  = `yes`
@counted(ticket):
  >> <ticket> names [count: int] things.
  = <count>
@tags(ticket) -> list[Literal["late", "broken"]]:
  >> <ticket> is [tags: list[Literal["late", "broken"]]].
  = `tags`
@order(ticket) -> Order:
  >> <ticket> orders [order: Order].
  = `order`
@among(ticket, options: list):
  >> <ticket> is for [team: Literal[`options`]].
  = <team>
@shouted(ticket):
  >> <ticket> is for [team: Literal[`teams`]].
  = `team.upper()`
= `dict(bare=bare, typed=typed, urgent=urgent, counted=counted, tags=tags, order=order, among=among, shouted=shouted)`
"""


@kedi.query
def queried(ticket):
    """kedi
    >> <ticket> is for [team: Literal["billing", "shipping"]].
    = `team`
    """


@kedi.query
def annotated(ticket: str) -> Literal["billing", "shipping"] | None:
    """kedi
    >> <ticket> is for [team: Literal["billing", "shipping"] | None].
    = `team`
    """


@pytest.fixture
def functions(session, provider):
    made = session.execute(PROGRAM)
    yield made | {"queried": queried, "annotated": annotated, "voted": made["bare"].with_votes(3)}
    assert not provider.requests


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, list])
def test_the_expected_column_is_no_argument(functions, table):
    rows = table([{"ticket": "a", "team": "billing"}, {"ticket": "b", "team": " Shipping"}])
    found = labelled(functions["typed"], rows, "team")
    assert (list(found.rows), found.wanted) == ([("a",), ("b",)], ["billing", "shipping"])


def test_labels_become_what_the_function_returns(functions):
    for name, labels, wanted in [
        ("bare", [1, 1.0, "BILLING"], ["1", "1", "billing"]),
        ("urgent", ["TRUE", 0, "yes"], [True, False, True]),
        ("counted", [3, 4.0, "5"], ["3", "4", "5"]),
        ("tags", ['["late"]', "['broken', 'late']", ()], [["late"], ["broken", "late"], []]),
        ("annotated", [float("nan"), "", "billing"], [None, None, "billing"]),
        ("shouted", ["BILLING", 7, "x"], ["BILLING", "7", "x"]),
    ]:
        assert labelled(functions[name], list("abc"), labels).wanted == wanted


def test_a_bound_file_has_the_choices_of_its_capture(tmp_path, provider):
    (tmp_path / "triage.kedi").write_text('>> <ticket> is for [team: Literal["billing", "shipping"]].\n= <team>\n')

    @kedi.bind(tmp_path / "triage.kedi")
    async def bound(ticket: str) -> str: ...

    with pytest.raises(ValueError, match="Did you mean 'shipping'"):
        labelled(bound, ["a"], ["shiping"])
    with pytest.raises(TypeError, match="a Dask collection"):
        labelled(bound, dask.bag.from_sequence(["a"]), ["shipping"])
    assert not provider.requests


def test_a_comma_that_may_group_thousands_is_not_guessed_at(tmp_path, session):
    price = session.execute("@price(text) -> float:\n  >> <text> costs [price: float].\n  = `price`\n= `price`")
    (path := tmp_path / "prices.csv").write_text("text;price\na;0,125\nb;1,250\n")
    with pytest.raises(ValueError, match="position 1 must be float, but is the str '1,250'"):
        labelled(price, path, "price")


def test_choices_that_differ_by_row_are_not_held_against_the_other_rows(functions):
    rows = pd.DataFrame({"ticket": ["a", "b"], "options": [["x", "y"], ["p", "q"]]})
    assert labelled(functions["among"], rows, ["x", "q"]).wanted == ["x", "q"]


def test_records_come_from_frames_dicts_and_json(functions):
    order, record = functions["order"], {"item": "007", "count": 2, "size": "S"}
    wanted = [order.__signature__.return_annotation("007", 2, "S")]
    frame = pd.DataFrame([record | {"count": 2.0, "note": float("nan"), "id": 1}])
    for expected in (frame, pl.DataFrame([record]), [record], wanted, [wanted[0].model_dump_json()]):
        assert labelled(order, ["a"], expected).wanted == wanted
    assert labelled(order, ["a"], frame[["count"]], may_lack_fields=True).wanted == [{"count": 2}]


TABLE = pd.DataFrame({"ticket": ["a", "b"], "team": ["billing", "shiping"]})
NOT_A_CHOICE = "position 1 is 'shiping', which is not one of the choices\nHint: Did you mean 'shipping'?"


@pytest.mark.parametrize(
    ("name", "rows", "expected", "message"),
    [
        *[(name, TABLE, "team", NOT_A_CHOICE) for name in ("bare", "typed", "queried", "annotated", "voted")],
        ("bare", TABLE, ["billing"], "there are 2 rows, and expected has 1"),
        ("bare", TABLE, "teams", "Did you mean team?"),
        ("bare", TABLE, "ticket", "both what is expected and an argument"),
        ("bare", TABLE, TABLE["team"][::-1], "the rows' index in another order"),
        ("bare", TABLE, None, "expected cannot be None"),
        ("bare", TABLE, TABLE, "returns no record"),
        ("bare", ["a"], "team", "these rows have no columns"),
        ("bare", ["a", "b"], ["billing", float("nan")], "position 1 is empty"),
        ("bare", "absent.csv", "expected", "cannot read absent.csv"),
        ("shouted", ["a"], [" "], "position 0 is empty"),
        ("urgent", ["a"], [2], "is 2, which is not one of the choices"),
        ("counted", ["a"], [2.5], "must be int, but is the float 2.5"),
        ("tags", ["a"], [["late", "brokn"]], "Did you mean 'broken'?"),
        ("order", ["a"], [{"item": "x", "count": 1, "size": "M"}], "has a field size that is 'M'"),
        ("order", ["a"], [{"item": "x", "counts": 1, "size": "S"}], "Did you mean counts?"),
        ("order", ["a"], [{"item": "x", "size": "S"}], "count is missing"),
    ],
)
def test_what_does_not_fit_is_refused_before_any_call(functions, name, rows, expected, message):
    with pytest.raises(KediExecutionError) as caught:
        labelled(functions[name], rows, expected)
    assert message in str(caught.value)
