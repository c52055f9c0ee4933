"""Records in results become columns, and those within them can be saved."""

import enum
import io
import pickle
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import dask.dataframe as dd
import pandas as pd
import polars as pl
import pytest

import kedi
from kedi.errors import KediValueExecutionError


@kedi.type
class Bare:
    name: str
    floors: int


class Named(NamedTuple):
    name: str
    floors: int


class Typed(TypedDict):
    name: str
    floors: int


class Roof(enum.Enum):
    FLAT = "flat"


@dataclass(frozen=True, order=True)
class Wing:
    side: str
    roof: Roof


def builder(kind):
    @kedi.query(env={"Kind": kind})
    def build(name: str) -> kind:
        """kedi
        = `Kind(name=name, floors=2)`
        """

    return build


@pytest.mark.parametrize("kind", [Bare, Named, Typed])
def test_every_kind_of_record_gives_a_column_for_each_field(kind):
    names, rows = pd.Series(["mill"]), [{"name": "mill", "floors": 2}]
    table = builder(kind).map(names)
    assert table.to_dict("records") == rows and table.dtypes.astype(str).tolist() == ["string", "Int64"]
    assert builder(kind).map(pl.Series(["mill", None]), errors="keep").drop("error").to_dicts() == [
        *rows,
        {"name": None, "floors": None},
    ]
    lazy = builder(kind).map(dd.from_pandas(names, npartitions=1))
    assert list(lazy.columns) == ["name", "floors"] and lazy.compute(scheduler="sync").to_dict("records") == rows


def test_a_dataclass_with_a_field_named_error_is_refused_before_any_row():
    @dataclass
    class Check:
        error: str

    with pytest.raises(KediValueExecutionError, match="has such a field"):
        builder(Check).map(pd.Series(["mill"]), errors="keep")


@pytest.fixture
def survey():
    with kedi.interactive(env={"Wing": Wing, "Roof": Roof}) as session:
        yield session.execute(
            "~Room(use, doors: set[int])\n"
            "~House(hall: Room, rooms: list[Room], named: dict[str, Room], wing: Wing)\n"
            "@survey(use) -> House:\n"
            "  [room] = `Room(use, {2, 1})`\n"
            "  = `House(room, [room] * len(use), {'main': room}, Wing(use, Roof.FLAT))`\n"
            "= `survey`"
        )


def test_nested_records_stay_records_and_are_saved_as_structs(survey):
    table = pd.DataFrame({"use": ["a", None]})
    table = table.join(survey.map(table, errors="keep"))
    assert (table["hall"][0].use, table["rooms"][0][0].doors, table["wing"][0].roof) == ("a", {1, 2}, Roof.FLAT)
    room = {"use": "a", "doors": [1, 2]}
    saved = {"hall": room, "rooms": [room], "named": {"main": room}, "wing": {"side": "a", "roof": "flat"}}
    parquet = pd.concat([table, table]).to_parquet()
    assert pl.read_parquet(parquet).select(list(saved)).to_dicts() == [saved, dict.fromkeys(saved)] * 2
    assert pd.read_parquet(io.BytesIO(parquet))["wing"].tolist() == [saved["wing"], None] * 2
    assert pl.read_parquet(table.explode("rooms").to_parquet())["rooms"].to_list() == [room, None]
    assert survey.map(pl.Series(["a"])).drop("wing").to_dicts() == [{key: saved[key] for key in list(saved)[:3]}]


def test_dask_computes_the_same_nested_records(survey):
    table = survey.map(dd.from_pandas(pd.Series(["a", "b"]), npartitions=2)).compute(scheduler="sync")
    assert [room.use for room in table["hall"]] == ["a", "b"]
    assert pl.read_parquet(table.to_parquet())["hall"].struct["use"].to_list() == ["a", "b"]


def test_a_nested_record_can_be_the_row_of_the_next_job(survey, session):
    use_of = session.execute("@use_of(room: Any):\n  = `room.use`\n= `use_of`")
    assert use_of.map(survey.map(pd.Series(["a"]))["hall"]).tolist() == ["a"]


USES = [
    "table",
    "table.dtypes",
    "table.to_csv()",
    "table.to_dict('records')",
    "table.hall.dropna().map(lambda room: len(room.use))",
    "table.hall.dropna().apply(lambda room: room.use)",
    "table.hall == table.hall[0]",
    "table.rooms.str.len()",
    "table.rooms.str[0]",
    "table.rooms.dropna().sum()",
    "table.explode('rooms')",
    "table.wing.value_counts()",
    "table.sort_values('wing', ascending=False)",
    "table.drop_duplicates('wing')",
    "table.reindex([2, 9])",
    "table.fillna({'hall': 'none'})",
    "table.memory_usage(deep=True).size",
    "pickle.loads(pickle.dumps(table))",
]


def test_a_column_of_records_behaves_as_one_of_objects(survey):
    records = survey.map(pd.Series(["a", None, "bb"]), errors="keep").drop(columns="error")
    objects = records.astype(object)
    for use in USES:
        got, wanted = (str(eval(use, {"table": table, "pickle": pickle})) for table in (records, objects))
        assert got == wanted, use
