"""`kedi map` on Parquet as pandas and Polars write it."""

import json
import sys
from datetime import datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kedi
from tests.support.file_jobs import PROGRAM, column

WIDE = "1." + "1" * 45
NEW_YEAR = pd.to_datetime(["2024-01-01 00:30:00.000000001", None]).tz_localize("Europe/Oslo")


def by_pandas():
    columns = {
        "text": ["a", "b"],
        "at": NEW_YEAR,
        "old": pd.to_datetime(["1969-12-31 23:59:59.999999999", None]),
        "took": pd.to_timedelta([90 * 10**9, -1500]),
        "wide": [Decimal(WIDE), None],
        "grade": pd.Categorical(["low", None], categories=["none", "low", "high"], ordered=True),
        "count": pd.array([2**62 + 1, None], dtype="Int64"),
        "score": np.array([4.35, np.inf], dtype="float32"),
        "laps": [[{"took": timedelta(days=400)}], []],
        "blob": [b"\xff", None],
        "uid": [UUID(int=1), None],
    }
    pd.DataFrame(columns, index=pd.Index(["k", "l"], name="key")).to_parquet("in.parquet")
    return pd.read_parquet


def by_polars():
    columns = {
        "text": ["a", "b"],
        "at": pl.Series(NEW_YEAR),
        "took": pl.Series([1500, -1500], dtype=pl.Duration("ns")),
        "opens": [time(9, 30), None],
        "grade": pl.Series(["low", None], dtype=pl.Enum(["none", "low", "high"])),
        "tags": pl.Series([["x"], ["y"]], dtype=pl.List(pl.Categorical)),
        "pair": pl.Series([[4.35, float("nan")], None], dtype=pl.Array(pl.Float32, 2)),
        "parts": pl.Series([{"score": 4.35}, None], dtype=pl.Struct({"score": pl.Float32})),
        "sizes": pl.Series([{"s": 1}, None], dtype=pl.Map(pl.String, pl.Int64)),
        "nothing": [None, None],
    }
    pl.DataFrame(columns).write_parquet("in.parquet", row_group_size=1, metadata={"owner": "sales"})
    return pl.read_parquet


def test_the_output_has_the_columns_that_pandas_wrote(kedi_map):
    by_pandas()
    given = pd.read_parquet("in.parquet").assign(month=pd.period_range("2024-01", periods=2, freq="M"), Text=1)
    given["wait (Interval)"] = 1
    given.attrs = {"owner": "sales"}
    given.to_parquet("in.parquet")
    assert kedi_map("echo", "in.parquet", "-o", "out.parquet")[0] == 0
    written = pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(written.drop(columns=["echo", "error"]), given, check_exact=True)
    assert (written.echo.tolist(), written.attrs) == (["a", "b"], given.attrs)


def test_the_output_has_the_columns_that_polars_wrote(kedi_map):
    given = by_polars()("in.parquet")
    assert kedi_map("echo", "in.parquet", "-o", "out.parquet")[0] == 0
    written = pl.read_parquet("out.parquet").drop("echo", "error")
    assert (written.schema, repr(written.rows())) == (given.schema, repr(given.rows()))
    assert pl.read_parquet_metadata("out.parquet")["owner"] == "sales"


@pytest.mark.parametrize("write", [by_pandas, by_polars])
def test_map_of_the_same_table_finds_the_answers(kedi_map, provider, write):
    table = write()("in.parquet")
    parameters, holes = (", ".join(form.format(name) for name in table.columns) for form in ("{}: Any", "<{}>"))
    program = f"@tell({parameters}):\n  [said] << {holes}\n  = <said>\n"
    assert kedi_map("tell", "in.parquet", program=program)[0] == 0
    assert any("2024-01-01 00:30:00+01:00" in request.prompt for request in provider.requests)
    with kedi.interactive() as session:
        session.execute(PROGRAM + program)
        assert len(session.execute("= `tell`").map(table)) == len(provider.requests) == 2


def test_csv_and_json_lines_have_every_digit_and_the_offset(kedi_map):
    by_pandas()
    first = {
        "at": "2024-01-01T00:30:00.000000001+01:00",
        "old": "1969-12-31T23:59:59.999999999",
        "took": "PT90S",
        "wide": WIDE,
        "grade": "low",
        "count": 2**62 + 1,
        "score": 4.35,
        "laps": [{"took": "PT34560000S"}],
        "blob": "_w==",
        "uid": str(UUID(int=1)),
        "key": "k",
    }
    assert json.loads(kedi_map("echo", "in.parquet")[1].splitlines()[0]).items() >= first.items()
    assert kedi_map("echo", "in.parquet", "-o", "out.csv")[0] == 0
    for name, value in first.items():
        assert column(name)[0] == (value if isinstance(value, str) else json.dumps(value, separators=",:"))
    assert [column(name)[1] for name in ("at", "took", "score")] == ["", "-PT0.0000015S", "Infinity"]


def test_an_index_that_is_saved_as_a_range_comes_through(kedi_map):
    pd.DataFrame({"text": list("abc")}, index=pd.RangeIndex(10, 40, 10, name="extra")).to_parquet("in.parquet")
    for name in ("out.csv", "out.parquet"):
        assert kedi_map("look", "in.parquet", "-o", name, "--limit", "2")[0] == 0
    assert column("extra") == ["10", "20"]
    assert pd.read_parquet("out.parquet")["size"].to_dict() == {10: 11, 20: 21}
    pd.DataFrame({"text": ["a"]}).to_parquet("in.parquet")
    assert kedi_map("echo", "in.parquet")[1] == '{"text":"a","echo":"a","error":null}\n'


@pytest.mark.parametrize("rows", [0, 1500])
def test_each_result_stays_with_its_row_across_row_groups(kedi_map, rows):
    texts = pa.array(map(str, range(rows)), pa.string())
    pq.write_table(pa.table({"text": texts}), "in.parquet", row_group_size=700)
    assert kedi_map("echo", "in.parquet", "-o", "out.parquet")[0] == 0
    written = pq.read_table("out.parquet").to_pydict()
    assert written["text"] == written["echo"] == texts.to_pylist()


def test_a_file_from_spark_keeps_its_last_day_and_shows_the_results(kedi_map):
    table = pa.table({"text": ["a"], "until": [datetime(9999, 12, 31)]})
    table = table.replace_schema_metadata({"org.apache.spark.sql.parquet.row.metadata": "{}"})
    pq.write_table(table, "in.parquet", flavor="spark")
    assert kedi_map("echo", "in.parquet", "-o", "out.parquet")[0] == 0
    written = pq.read_table("out.parquet")
    assert (written["until"], written.schema.metadata or {}) == (table["until"], {})


def with_a_period():
    pd.DataFrame({"text": ["a"], "month": pd.period_range("2024-01", periods=1, freq="M")}).to_parquet("in.parquet")


def with_a_far_day():
    pq.write_table(pa.table({"text": ["a"], "day": pa.array([10**8], pa.date32())}), "in.parquet")


def with_a_long_integer():
    pl.DataFrame({"text": ["a"], "n": pl.Series([1], dtype=pl.Int128)}).write_parquet("in.parquet")


def with_an_interval():
    duckdb.connect().execute("COPY (SELECT 'a' AS text, INTERVAL 1 MONTH AS term) TO 'in.parquet'").close()


def with_a_variant():
    duckdb.connect().execute("COPY (SELECT 'a' AS text, {'a': 1}::VARIANT AS rest) TO 'in.parquet'").close()


def with_damage_in_another_column():
    pq.write_table(pa.table({"text": ["a"], "other": ["b"]}), "in.parquet")
    at, data = pq.read_metadata("in.parquet").row_group(0).column(1).data_page_offset, Path("in.parquet").read_bytes()
    Path("in.parquet").write_bytes(data[:at] + b"\xff" * 8 + data[at + 8 :])


@pytest.mark.parametrize(
    ("write", "output", "message"),
    [
        (with_a_period, "out.csv", "the column month is a pandas.period"),
        (with_a_far_day, "out.jsonl", "the column day has a value that Python cannot hold"),
        (with_a_long_integer, "out.parquet", "Int128"),
        (with_an_interval, "out.parquet", "the column term has the type INTERVAL"),
        (with_a_variant, "out.csv", "the column rest has the type VARIANT"),
        (with_damage_in_another_column, "out.parquet", "It is damaged"),
    ],
)
def test_what_cannot_be_kept_is_refused_before_any_call(kedi_map, provider, write, output, message):
    write()
    status, _, said = kedi_map("say", "in.parquet", "-o", output)
    assert (status, provider.requests, Path(output).exists()) == (1, [], False)
    assert message in said


def test_without_pyarrow_parquet_is_written_but_not_read(kedi_map, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    Path("in.csv").write_text("text\na\n")
    assert kedi_map("echo", "in.csv", "-o", "in.parquet")[0] == 0
    assert 'pip install ".[parquet]"' in kedi_map("look", "in.parquet")[2]
