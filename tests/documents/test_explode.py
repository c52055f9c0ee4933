import dask.dataframe as dd
import pandas as pd
import polars as pl
import pytest

import kedi
from kedi.errors import BatchError, KediExecutionError
from tests.support.fake_provider import sure

PROGRAM = """> adapter: direct
~Item(word, size: int)
@items_of(text) -> list[Item]:
  = `[Item(word, len(word) // (word != "bad")) for word in text.split()]`
@words_of(text) -> list[str]:
  = `text.split()`
@names_in(text) -> list[str]:
  >> <text> names [names: list[str]].
  = `names`
"""
TEXTS = ["a bb", "", "ccc"]


@pytest.fixture
def procedures(session):
    return session.execute(f"{PROGRAM}= `items_of, words_of, names_in`")


def test_each_item_gets_a_row_under_its_inputs_index(procedures):
    items_of, words_of, _ = procedures
    index = pd.MultiIndex.from_tuples([("x.pdf", 1), ("x.pdf", 2), ("x.pdf", 1)], names=["source", "number"])
    table = items_of.map(pd.DataFrame({"text": TEXTS}, index), explode=True)
    wanted = pd.DataFrame({"word": ["a", "bb", "ccc"], "size": [1, 2, 3]}, index.take([0, 0, 2]))
    pd.testing.assert_frame_equal(table, wanted.astype({"word": "string", "size": "Int64"}))
    words = words_of.map(pd.Series(TEXTS, index=[7, 8, 9]), explode=True)
    pd.testing.assert_series_equal(words, pd.Series(["a", "bb", "ccc"], [7, 7, 9], "string", "words_of"))
    assert list(items_of.map(pd.Series([""]), explode=True).dtypes) == list(table.dtypes)


def test_other_kinds_of_rows(procedures):
    items_of, words_of, _ = procedures
    assert words_of.map(TEXTS, explode=True) == list(words_of.stream(TEXTS, explode=True)) == ["a", "bb", "ccc"]
    assert items_of.map(pl.Series(TEXTS), explode=True).rows() == [("a", 1, 0), ("bb", 2, 0), ("ccc", 3, 2)]
    lazy = items_of.map(dd.from_pandas(pd.DataFrame({"text": TEXTS}), npartitions=2), explode=True)
    pd.testing.assert_frame_equal(lazy.compute(scheduler="sync"), items_of.map(pd.Series(TEXTS), explode=True))


def test_a_failed_row_keeps_one_row_for_its_error(procedures):
    items_of, rows = procedures[0], pd.Series(["a bb", "bad", "ccc"], index=list("xyz"))
    table = items_of.map(rows, explode=True, errors="keep")
    assert list(table.index) == list("xxyz") and list(table["error"].notna()) == [False, False, True, False]
    assert isinstance(items_of.map(list(rows), explode=True, errors="keep")[2], KediExecutionError)
    with pytest.raises(BatchError) as caught:
        items_of.map(rows, explode=True)
    assert list(caught.value.partial.index) == list(kedi.last_map.index) == list("xxz")
    assert list(caught.value.errors) == [1]


def test_items_share_their_rows_confidence_and_answers_are_shared_with_a_plain_map(procedures, provider):
    provider.script, names_in = lambda request: sure(0.5, names=["Ann", "Bo"]), procedures[2]
    table = names_in.map(pd.Series(["x"]), explode=True, confidence=True)
    assert table.to_dict("list") == {"names_in": ["Ann", "Bo"], "confidence": [0.5, 0.5]}
    assert names_in.map(["x", "y"], explode=True, confidence=True) == [("Ann", 0.5), ("Bo", 0.5)] * 2
    assert len(provider.requests) == 2


@pytest.mark.parametrize(
    ("returns", "rows", "keywords", "said"),
    [
        ("str", ["x"], {}, "needs a list from each row, and f returns str"),
        ("list[Clash]", pl.Series(["x"]), {}, "adds a column named row"),
        ("list[Clash]", pd.Series(["x"]), {"errors": "keep"}, "adds a column named error"),
    ],
)
def test_what_cannot_be_exploded_is_refused_before_any_call(provider, session, returns, rows, keywords, said):
    f = session.execute(f"~Clash(row, error)\n@f(text) -> {returns}:\n  >> <text> [x: {returns}]\n  = `x`\n= `f`")
    with pytest.raises(KediExecutionError, match=said):
        f.map(rows, explode=True, **keywords)
    assert provider.requests == []


def test_a_procedures_own_parameter_wins(session):
    f = session.execute("@f(text, explode: bool) -> list[bool]:\n  = `[explode]`\n= `f`")
    assert f.map(["x"], explode=True) == [[True]]
