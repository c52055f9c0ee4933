"""What tables and very large values become in a prompt."""

import io
import re
import tracemalloc
from collections import OrderedDict, deque, namedtuple
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pydantic import BaseModel

import kedi
from kedi.errors import KediExecutionError
from tests.support.programs import calling


def execute(source, **values):
    with kedi.interactive(env=values) as session:
        return session.execute(source)


def numbers_in(text):
    return set(map(float, re.findall(r"-?\d+\.?\d*(?:e[-+]?\d+)?", text)))


TABLES = [
    lambda numbers: pd.DataFrame({"town": "Ely", "sum": numbers}),
    lambda numbers: {"inside": [pd.Series(numbers)]},
    lambda numbers: pd.Series(numbers, dtype="Float64"),
    lambda numbers: pd.Series(numbers, dtype="double[pyarrow]"),
    lambda numbers: pd.Series(numbers, dtype="category"),
    lambda numbers: pd.Series(numbers, dtype=object),
    lambda numbers: pd.Series("x", index=numbers),
    lambda numbers: pd.DataFrame([[{"all": np.array(numbers)}, 1]], columns=["twice", "twice"]),
    lambda numbers: pl.DataFrame({"sum": numbers}),
    lambda numbers: pl.Series([{"all": numbers}]),
    lambda numbers: np.array([numbers]),
    lambda numbers: pa.table({"sum": numbers}),
]


@pytest.mark.parametrize("table", TABLES)
def test_a_table_in_a_prompt_keeps_every_digit(provider, table):
    numbers = [73100254.19, -1 / 3, 2e-9]
    execute("> system: <sums>\n[text] = <sums>\n[a] << <sums>\n[b] << <text>", sums=table(numbers))
    texts = [text for request in provider.requests for text in (request.prompt, request.system)]
    assert len(texts) == 4 and all(numbers_in(text) >= set(numbers) for text in texts), texts


@pytest.mark.parametrize("table", TABLES)
def test_a_table_that_loses_no_digit_is_printed_as_its_library_does(table):
    sums = table([20.25, 0.1 + 0.2, float("nan")])
    assert execute("= <sums>", sums=sums) == str(sums)


@pytest.mark.parametrize("frame", [pa.Table.to_pandas, pl.from_arrow])
def test_single_precision_gains_no_digits(frame):
    sums = frame(pa.table({"sum": pa.array([1234.56, 1e-9], pa.float32()), "town": ["Ely", None]}))
    assert numbers_in(execute("= <sums>", sums=sums)) >= {1234.56, 1e-9}


@pytest.mark.parametrize("table", [pa.array, lambda numbers: pa.table({"n": numbers})])
def test_arrow_leaves_out_no_row(table):
    assert numbers_in(execute("= <rows>", rows=table(list(range(100))))) == set(range(100))


def test_show_rounds_as_the_library_does(capsys):
    execute("> show: <sums>", sums=(sums := pd.Series([1 / 3])))
    assert capsys.readouterr().out == f"{sums}\n"


@pytest.mark.parametrize(("encoding", "shown"), [("utf-8", "é 雪 \\ud83d"), ("cp1252", "é \\u96ea \\ud83d")])
def test_show_spells_out_what_its_stream_cannot_take(encoding, shown):
    with redirect_stdout(stream := io.TextIOWrapper(io.BytesIO(), encoding)):
        execute("> show: <text>", text="é 雪 \ud83d")
    stream.seek(0)
    assert stream.read() == f"{shown}\n"


PAGE = "x" * 1_000_000
BOOK = [PAGE] * 500


@dataclass
class Shelf:
    shown: object
    hidden: object = field(default=None, repr=False)


class Crate(BaseModel):
    pages: list


class Brief(list):
    def __repr__(self):
        return "brief"


def doubled(times):
    return [inner := doubled(times - 1), inner] if times else []


HUGE = {
    "list": lambda: BOOK,
    "dict": lambda: OrderedDict(enumerate(BOOK)),
    "view": lambda: dict(enumerate(BOOK)).values(),
    "nested": lambda: deque([SimpleNamespace(a=namedtuple("Pair", "a b")(1, Shelf(BOOK)))]),
    "model": lambda: Crate(pages=BOOK),
    "small parts": lambda: [[0] * 10_000] * 100_000,
    "doubled": lambda: doubled(60),
    "short frame": lambda: pd.DataFrame({"page": BOOK[:150]}, dtype=object),
    "padded series": lambda: pd.Series(["a", PAGE, *"a" * 1000]),
    "padded polars": lambda: pl.DataFrame({"page": ["a", PAGE[:50_000], *"a" * 5000]}),
    "wide array": lambda: np.broadcast_to(1, (2, 10**9)),
    "many tables": lambda: [pd.Series([PAGE])] * 500,
}


def assert_refused_in_little_memory(source, value):
    with kedi.interactive(env={"value": value}) as session:
        tracemalloc.start()
        try:
            with pytest.raises(KediExecutionError, match="limit of 20 MB") as caught:
                session.execute(source)
            assert tracemalloc.get_traced_memory()[1] < 60_000_000 and caught.value.frames
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize("name", HUGE)
def test_a_value_far_past_the_limit_is_refused_before_it_is_built(provider, name):
    assert_refused_in_little_memory(">> Sum up <value>", HUGE[name]())


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("> system: `value`", BOOK),
        ("> system: Know <value>", BOOK),
        ("> system: " + "<value>" * 500, PAGE),
        (">> " + "<value>" * 500, [PAGE]),
        ("> if: <value> is long\n  = yes", BOOK),
    ],
    ids=range(5),
)
def test_instructions_claims_and_sums_of_parts_are_refused_too(provider, source, value):
    assert_refused_in_little_memory(source, value)


def test_a_tool_result_far_past_the_limit_is_not_sent(provider):
    provider.script = calling(("read", {}))
    source = "@read() -> list:\n  = `value`\n> approval: allow\n> use: read\n[reply] << go\n= <reply>"
    with pytest.raises(KediExecutionError, match="limit of 20 MB"):
        execute(source, value=BOOK)
    assert len(provider.requests) == 1


def test_what_is_large_but_prints_short_is_sent(provider):
    execute("[reply] << <values> <brief>", values=[Shelf(1, BOOK), Brief(BOOK)], brief=Brief(BOOK))
    assert provider.requests[0].prompt == "[Shelf(shown=1), brief] brief"


def test_a_large_text_that_no_model_gets_is_built():
    assert execute("[text] = <pages>!\n= `len(text)`", pages=BOOK[:40]) == len(str(BOOK[:40])) + 1
