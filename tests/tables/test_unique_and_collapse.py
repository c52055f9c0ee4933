"""`unique=True`, and the warning for a column that is nearly all one choice."""

import numpy as np
import pandas as pd
import pytest

import kedi
from kedi_lang.model.events import Caution, Progress
from tests.support.fake_provider import HttpError
from tests.support.jobs import SAY, cell, paid
from tests.support.programs import Watcher

MOOD = "> adapter: direct\n@mood(n: int) -> Any:\n  >> <n> is [it: {}].\n  = `{}`\n= `mood`"
THREE = 'Literal["good", "bad", "mixed"]'


def test_equal_rows_share_one_result_whatever_their_unused_columns(session, provider):
    table = pd.DataFrame({"text": ["a", "b", "a", "a"], "id": range(4)}, index=[9, 9, 7, 6])
    with Watcher() as watcher:
        result = session.execute(SAY).map(table, unique=True)
    assert paid(provider) == ["a", "b"]
    assert list(result.index) == [9, 9, 7, 6]
    assert result.iloc[0] == result.iloc[2] == result.iloc[3] != result.iloc[1]
    assert watcher.seen(Progress)[-1].done == 4


def test_its_answers_serve_a_plain_map(session, provider):
    say = session.execute(SAY)
    cell(say.map)(["a", "a", "b"], unique=True)
    cell(say.map)(["a", "a", "b"])
    assert paid(provider) == ["a", "a", "b"]


def test_rows_that_only_look_equal_do_not_share(session):
    show = session.execute("@show(it: Any) -> Any:\n  = `[it]`\n= `show`")
    long, other = np.zeros(5000), np.zeros(5000)
    other[2500] = 1
    rows = [1, 1.0, True, "1", {"a": [1]}, {"a": [1]}, long, other]
    results = show.map(rows, unique=True)
    assert [type(result[0]) for result in results] == list(map(type, rows))
    assert results[4] is results[5]
    assert results[7][0] is other


def test_a_failure_is_that_of_every_equal_row(session, provider):
    def script(request):
        if request.prompt == "a":
            raise HttpError(400)
        return "fine"

    provider.script = script
    with pytest.raises(kedi.BatchError, match="2 of 3 rows failed") as caught:
        session.execute(SAY).map(["a", "b", "a"], unique=True)
    assert (list(caught.value.errors), paid(provider)) == ([0, 2], ["a", "b"])


def warnings_of(mood, rows):
    with Watcher() as watcher:
        mood.map(range(rows))
    return [caution.text for caution in watcher.seen(Caution)]


def mostly(usual, other, but):
    return lambda request: {"it": other if int(request.prompt.split()[0]) < but else usual}


@pytest.mark.parametrize(
    ("kind", "result", "rows", "others", "warning"),
    [
        (THREE, "it", 50, 5, "mood gave 'good' for 45 of 50 rows"),
        (THREE, "{'n': n, 'tone': it}", 50, 0, "mood gave 'good' as tone for 50 of 50 rows"),
        (THREE, "it", 50, 6, None),
        (THREE, "it", 49, 0, None),
        ('Literal["good", "bad"]', "it", 50, 0, None),
        ("str", "it", 50, 0, None),
    ],
)
def test_nine_in_ten_of_fifty_rows_with_one_of_three_choices_warn(
    session, provider, kind, result, rows, others, warning
):
    provider.script = mostly("good", "bad", others)
    warnings = warnings_of(session.execute(MOOD.format(kind, result)), rows)
    assert [text.partition(". ")[0] for text in warnings] == [warning] * bool(warning)
    assert all("kedi.compare" in text for text in warnings)


def test_a_table_that_a_cassette_replays_whole_does_not_warn(provider, tmp_path):
    provider.script = mostly("good", "bad", 0)
    with kedi.interactive(cassette=tmp_path / "calls.jsonl") as session:
        mood = session.execute(MOOD.format(THREE, "it"))
        assert [len(warnings_of(mood, rows)) for rows in (50, 50, 51)] == [1, 0, 1]
