"""What goes into `.map` and what comes out."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

import kedi
from kedi.errors import ConfigurationError, KediExecutionError

DEFINITIONS = """
~Leg(to, km: int, tags: set[str])
@shout(text) -> str:
  = `text.upper()`
@leg(to, km: int, unit = `"km"`) -> Leg | None:
  = `Leg(to + unit, km, {"b", "a"}) if km else None`
@kind(value: Any):
  = `repr(value)`
@year(day: date) -> int:
  = `day.year`
@big(n: int) -> int:
  = `10 ** n`
"""


@pytest.fixture
def get(session):
    session.execute(DEFINITIONS)
    return lambda name: session.execute(f"= `{name}`")


def test_any_iterable_gives_a_list(get):
    shout = get("shout")
    assert shout.map(iter("ab")) == shout.map(np.array(["a", "b"])) == shout.map(pd.Index(["a", "b"])) == ["A", "B"]
    assert (shout.map([]), get("leg").map(["x"], km=1)[0].to) == ([], "xkm")


def test_a_series_keeps_its_index_whatever_it_is(get):
    index = pd.MultiIndex.from_tuples([(2, "x"), (1, "y"), (2, "x")])
    result = get("shout").map(pd.Series(["a", "b", "c"], index=index, dtype="category"))
    pd.testing.assert_series_equal(result, pd.Series(["A", "B", "C"], index=index, dtype="string", name="shout"))


def test_a_frame_fills_parameters_by_name_and_a_record_becomes_columns(get):
    frame = pd.DataFrame({"other": 1, "km": [3.0, 0.0, np.nan], "to": ["a", "b", "c"], "unit": "?"}, index=[7, 7, 5])
    result = get("leg").map(frame, unit="mi", errors="keep")
    assert result.dtypes.astype(str).to_dict() == {"to": "string", "km": "Int64", "tags": "object", "error": "string"}
    assert result.index.tolist() == [7, 7, 5] and result["km"].tolist() == [3, pd.NA, pd.NA]
    assert result["to"].iloc[0] == "ami" and result["error"].isna().tolist() == [True, True, False]
    assert "must be int, but is None" in result["error"].iloc[2]


def test_polars_in_polars_out(get):
    assert get("shout").map(pl.Series(["a"])).equals(pl.Series("shout", ["A"]), check_names=True)
    result = get("leg").map(pl.DataFrame({"to": ["a", None], "km": [1, 2]}), errors="keep")
    assert result.schema == {"to": pl.String, "km": pl.Int64, "tags": pl.List(pl.String), "error": pl.String}
    assert result.row(0) == ("akm", 1, ["a", "b"], None)


@pytest.mark.parametrize(
    ("column", "seen"),
    [
        (pd.Series([np.int32(1), np.nan, None, pd.NA, pd.NaT], dtype=object), ["1", "None", "None", "None", "None"]),
        (pd.Series([True, None], dtype="boolean"), ["True", "None"]),
        (pd.Series([np.array([1, 2])]), ["[1, 2]"]),
        (pd.to_datetime(pd.Series(["2030-01-02 03:04", None])), ["datetime.datetime(2030, 1, 2, 3, 4)", "None"]),
        (pl.Series([1.0, float("nan"), None]), ["1.0", "None", "None"]),
    ],
)
def test_cells_arrive_as_plain_values(get, column, seen):
    assert get("kind").map(column).to_list() == seen


def test_a_column_of_parsed_dates_passes_a_date_parameter(get):
    assert get("year").map(pd.to_datetime(pd.Series([date(2030, 1, 2)]))).tolist() == [2030]


def test_a_number_too_large_for_its_column_is_kept_whole(get):
    assert get("big").map(pd.Series([1, 50])).tolist() == get("big").map(pl.Series([1, 50])).to_list() == [10, 10**50]


def test_numpy_times_arrive_as_times_in_any_unit(get):
    cells = [np.datetime64("2030-01-02T03:04", "ns"), np.timedelta64(10**9, "ns"), np.longdouble(1.5)]
    seen = ["datetime.datetime(2030, 1, 2, 3, 4)", "datetime.timedelta(seconds=1)", "1.5"]
    assert [get("kind").map(np.array([cell]))[0] for cell in cells] == seen


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    ("kind", "results"),
    [("list[float]", [[1], [2.5]]), ("list[dict]", [[{"a": 1}], [{"b": 2}]]), ("str", ["a", "half \ud83d"])],
)
def test_no_result_is_changed_to_fit_its_column(session, library, kind, results):
    pick = session.execute(f"@pick(n: int) -> {kind}:\n  = `{results!r}[n]`\n= `pick`")
    assert pick.map(library.Series([0, 1])).to_list() == results


def test_the_error_column_replaces_no_result(session):
    error = session.execute("@error(n: int) -> int:\n  = `n + 1`\n= `error`")
    assert error.map(pl.Series([1]), errors="keep").to_dicts() == [{"error_": 2, "error": None}]


def test_rows_fill_positional_only_and_keyword_only_parameters():
    @kedi.query
    def joined(first, /, second="-", *, third):
        """kedi
        = <first><second><third>
        """

    assert joined.map(["a"], third="c") == ["a-c"]
    assert joined.map(pl.DataFrame({"third": ["c"], "second": ["b"], "first": ["a"]})).to_list() == ["abc"]


def test_an_empty_table_gives_typed_empty_columns(get):
    assert str(get("leg").map(pd.DataFrame({"to": [], "km": []}))["km"].dtype) == "Int64"


@pytest.mark.parametrize(
    ("rows", "constants", "mention"),
    [
        (pd.DataFrame({"to": ["a"], " KM": [1]}), {}, "Rename the column ' KM'"),
        (pd.DataFrame([["a", "b", 1]], columns=["to", "to", "km"]), {}, "several columns named to"),
        (["a"], {}, "missing a required argument: 'km'"),
        (["a"], {"km": 1, "concurency": 4}, "concurency"),
        (["a"], {"to": "b", "km": 1}, "no parameter is left"),
        ("text", {"km": 1}, "not the str"),
    ],
)
def test_what_would_fail_every_row_is_refused_at_once(get, rows, constants, mention):
    with pytest.raises(KediExecutionError, match=mention) as caught:
        get("leg").map(rows, **constants)
    assert not isinstance(caught.value, kedi.BatchError)


@pytest.mark.parametrize("option", [{"concurrency": 0}, {"errors": "ignore"}, {"rpm": -1}])
def test_a_bad_option_is_refused(get, option):
    with pytest.raises(ConfigurationError):
        get("shout").map(["a"], **option)


def test_failed_rows_stop_no_other_and_leave_gaps(get):
    with pytest.raises(kedi.BatchError, match=r"2 of 4 rows failed\. The first, at position 1") as caught:
        get("shout").map(["a", None, "c", 4])
    assert caught.value.partial == kedi.last_map == ["A", None, "C", None]
    assert list(caught.value.errors) == [1, 3]
    assert isinstance(get("shout").map(["a", None], errors="keep")[1], TypeError)


def test_twenty_first_rows_failing_alike_stop_the_job_but_twenty_others_do_not(get):
    with pytest.raises(kedi.BatchError, match="first 20 rows failed alike") as caught:
        get("shout").map([None] * 5000, errors="keep", concurrency=1)
    assert len(caught.value.errors) == 20
    assert get("shout").map(["a", *[None] * 50], errors="keep")[0] == "A"


@pytest.mark.parametrize("statement", ["[total] := `n`", "```\n  global total\n  total = n\n  ```"])
def test_a_row_cannot_rebind_a_shared_name(session, statement):
    session.execute(f"[total] = `0`\n@add(n: int):\n  [own] = `0`\n  `own += n`\n  {statement}")
    with pytest.raises(kedi.BatchError, match="a row cannot rebind total"):
        session.execute("= `add.map([1])`")


def test_a_recursion_in_python_fails_only_its_own_row_of_a_nested_job(session):
    session.execute("```\ndef dive(n):\n  return dive(n) if n else 0\n```\n@inner(n: int) -> int:\n  = `dive(n)`")
    outer = session.execute('@outer(x) -> list:\n  = `inner.map([0, 1, 0], errors="keep")`\n= `outer`')
    ((first, failed, last),) = outer.map(["a"])
    assert (first, failed.cause_name, last) == (0, "RecursionError", 0)
