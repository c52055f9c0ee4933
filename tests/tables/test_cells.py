"""A cell arrives as the plain value that its table shows."""

import io
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Protocol

import dask.bag
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import kedi
from kedi_lang.runtime.columns import labels_of
from kedi_lang.suites.evals import _rows_of
from kedi_lang.tables.inputs import Rows
from kedi_lang.tables.keys import RowKeys
from tests.support.kernels import Kernel


@pytest.fixture
def taking(session):
    """A procedure that gives the `repr` of its argument."""
    return lambda kind: session.execute(f"@seen(value: {kind}):\n  = `repr(value)`\n= `seen`")


@kedi.query
def weigh(grams: int) -> str:
    """kedi
    [verdict] << Is <grams> g a lot?
    = <verdict>
    """


def from_parquet(cells):
    return pd.read_parquet(io.BytesIO(pd.DataFrame({"value": cells}).to_parquet()))


@pytest.mark.parametrize(
    "gap",
    [np.nan, pd.NA, pd.NaT, np.float32("nan"), np.datetime64("NaT"), np.ma.masked, Decimal("NaN"), pa.scalar(None)],
    ids=repr,
)
def test_a_gap_in_a_list_fails_its_row_with_no_call(provider, taking, gap):
    answered, failed = weigh.map([7, gap], errors="keep")
    assert answered.startswith("reply") and "The cell is empty" in failed.hint and len(provider.requests) == 1
    assert taking("int | None").map([gap]) == ["None"]


@pytest.mark.parametrize(
    "rows",
    [
        pa.array([7, None]),
        pa.chunked_array([[7], [None]]),
        pa.array([7, None]).dictionary_encode(),
        list(pa.array([7, None])),
        pa.table({"other": ["a", "b"], "value": [7, None]}),
        pa.record_batch({"value": [7, None]}),
        pd.array([7, None]),
        pd.Index([7, None], dtype=float),
        pd.Categorical([7, None]),
        pd.Series([7, None]).tolist(),
        np.array([7, np.nan]),
        np.ma.array([7, 8], mask=[False, True]),
    ],
    ids=lambda rows: type(rows).__name__,
)
def test_every_kind_of_column_gives_its_numbers_and_gaps(taking, rows):
    assert taking("int | None").map(rows) == ["7", "None"]


NARROW = pa.array([0.1, None], pa.float32())
PARCEL = pa.array([{"kilos": [0.1, None]}, None], pa.struct({"kilos": pa.list_(pa.float32())}))
PRICES = pa.array([[("tea", 0.1)], None], pa.map_(pa.string(), pa.float32()))


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        *((pd.Series([0.1, None], dtype=kind), 0.1) for kind in ("float32", "float16", "Float32", "float32[pyarrow]")),
        (pd.Series([0.1, None], dtype="float32").astype("category"), 0.1),
        (pd.Series([0.1, None], dtype=pd.SparseDtype("float32")), 0.1),
        (pd.Index([0.1, None], dtype="float32"), 0.1),
        (np.array([0.1, np.nan], dtype="float32"), 0.1),
        (pd.Series([123456792, None], dtype="float32"), 123456792.0),
        (pd.Series([0.1 + 0.2, None]), 0.30000000000000004),
        (NARROW, 0.1),
        (pl.from_arrow(NARROW), 0.1),
        (PARCEL, {"kilos": [0.1, None]}),
        (pl.from_arrow(PARCEL), {"kilos": [0.1, None]}),
        (PARCEL.to_pandas(), {"kilos": [0.1, None]}),
        (pd.Series(PARCEL, dtype=pd.ArrowDtype(PARCEL.type)), {"kilos": [0.1, None]}),
        (PRICES, [("tea", 0.1)]),
        (pl.from_arrow(PRICES), {"tea": 0.1}),
        (from_parquet([[{"sizes": [1, 2]}], None])["value"], [{"sizes": [1, 2]}]),
        (pd.Series([(np.int8(1), pd.Timestamp("2030-01-02"), pd.NA), None]), (1, datetime(2030, 1, 2), None)),
        (pa.array([0, None], pa.timestamp("ns")), datetime(1970, 1, 1)),
    ],
)
def test_rows_and_datasets_get_plain_values_at_any_depth(taking, column, cell):
    assert list(taking("Any").map(column)) == [repr(cell), "None"]
    if not isinstance(column, np.ndarray):
        assert repr(_rows_of(column)) == repr([cell, None])


@pytest.mark.parametrize("frame", [pa.Table.to_pandas, pl.from_arrow, pa.table])
def test_a_frame_as_a_dataset_gives_plain_records(frame):
    rows = _rows_of(frame(pa.table({"kilos": NARROW, "parcel": PARCEL})))
    assert repr(rows) == repr([{"kilos": 0.1, "parcel": {"kilos": [0.1, None]}}, {"kilos": None, "parcel": None}])


def test_a_gap_in_a_listed_dataset_is_none():
    assert _rows_of([np.nan, (pd.NA, "label")]) == [None, (None, "label")]


def test_dask_gives_the_same_cells(taking):
    narrow = dd.from_pandas(NARROW.to_pandas(), npartitions=2)
    for rows in (narrow, dask.bag.from_sequence([0.1, np.nan])):
        assert list(taking("float | None").map(rows).compute(scheduler="synchronous")) == ["0.1", "None"]


def test_what_parquet_did_to_a_list_is_undone_where_the_type_needs_it(taking):
    table = from_parquet([{"seats": [1, None]}])
    for rows in (table, table["value"].tolist()):
        assert list(taking("dict[str, list[int | None]]").map(rows)) == ["{'seats': [1, None]}"]
    assert taking("list[date]").map([[pd.Timestamp("2030-01-02")]]) == [repr([date(2030, 1, 2)])]


def test_values_that_fit_stay_the_same_objects_and_so_keep_their_keys(taking):
    loop: list[Any] = [np.nan]
    loop.append(loop)
    items = [np.array([1 / 3]), pd.Timestamp("2030-01-02"), np.int64(3), {"a": np.nan}, loop]
    assert all(row is item for (row,), item in zip(Rows(taking("Any"), items, {}), items, strict=True))
    assert Rows(taking("Any"), pd.Series([loop, {}]), {})[0][0] is loop
    assert type(Rows(weigh, [np.int64(3)], {})[0][0]) is np.int64
    assert RowKeys([(np.array([1 / 3]),)])[0] == "c28b2e6522c58da6:0"


def test_an_annotation_that_cannot_be_checked_changes_no_item():
    class Sized(Protocol):
        def __len__(self): ...

    @kedi.query
    def show(items: Sized):
        """kedi
        = <items>
        """

    assert show.map([[1.0]]) == ["[1.0]"]


@pytest.mark.parametrize("column", [pl.Series, pd.Series, pd.Categorical, pa.array, np.array])
def test_a_column_gives_a_literal_its_choices(provider, column):
    with kedi.interactive(env={"shelves": column(["top", "low"])}) as session:
        assert session.execute(">> Jam is on [shelf: Literal[`shelves`]].\n= `shelf`") in ("top", "low")
    assert provider.requests[0].schema["properties"]["shelf"]["enum"] == ["top", "low"]


def test_labels_are_the_numbers_shown_and_a_polars_gap_is_a_missing_value():
    assert repr(labels_of(pl.from_arrow(NARROW))) == repr(labels_of(NARROW.to_pandas())) == "[0.1, nan]"


def test_a_dict_is_mapped_over_its_keys_with_a_warning(taking, capsys):
    assert taking("str").map({"a": 1}.keys()) == ["'a'"] and capsys.readouterr().err == ""
    assert taking("str").map({"a": 1}) == ["'a'"]
    assert "seen gets the keys of this dict" in capsys.readouterr().err


def test_a_parameter_that_is_never_read_is_named_once(session, capsys):
    session.execute(
        "@pick(used, spare, _meant, fixed):\n  = `f'{used}'`\n@outer(x) -> int:\n  = `len(pick.map(table(x), fixed=x))`"
    )
    session.execute(
        '```\nimport pandas\ndef table(x):\n  return pandas.DataFrame({"used": [x], "spare": x, "_meant": x})\n```'
    )
    assert session.execute("= `outer.map(['a', 'b'])`") == [1, 1]
    (warning,) = capsys.readouterr().err.splitlines()
    assert warning.startswith("pick never reads its parameter spare")


def test_a_query_that_reads_no_row_warns_too(capsys):
    @kedi.query
    def greet(guest):
        """kedi
        = Hello, guest
        """

    greet.estimate(["Ada"])
    assert "greet never reads its parameter guest" in capsys.readouterr().err


def test_these_warnings_add_nothing_that_nbval_compares(tmp_path):
    with Kernel("python3", tmp_path) as kernel:
        kernel.kedi("@same(word):\n  = x")
        for cassette in ("off", "calls.jsonl"):
            cell = kernel.python(f"%kedi cassette {cassette}\nsame.map({{'a': 1}})")
            assert [data["text/plain"].count("same ") for data in cell.displays] == [1, 1]
            assert [message["content"]["data"] for message in cell.sent("display_data")] == [{}, {}]
            assert cell.stream("stderr") == ""
