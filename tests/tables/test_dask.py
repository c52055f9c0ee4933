"""`.map` on a real cluster of two worker processes."""

import os

import dask.bag
import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import kedi
from kedi_lang.model.source import Source
from tests.support.fake_provider import HttpError

CELL = """
```
import os
def tidy(text):
    return text.strip().title()
```
~Visit(port, days: int, worker: int)
@visit(port) -> Visit:
  >> A call at <tidy(<port>)> takes [days: int] days.
  = `Visit(tidy(port), days, os.getpid())`
= `visit`
"""
PORTS = pd.DataFrame({"port": [f" port {n % 20} " for n in range(24)], "other": 1}, index=range(100, 124))


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as local, Client(local) as client:
        yield client


@pytest.fixture
def visit(cluster, provider):
    provider.script = lambda request: {"days": int(request.prompt.split()[4])}
    # As on a real cluster, the workers have the key and the address; the model comes with the work.
    shared = {name: os.environ[name] for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY", "KEDI_HOME")}
    cluster.run(lambda: os.environ.update(shared))
    with kedi.interactive(adapter="direct", model="openai-chat:configured") as session:
        yield session.execute(CELL)


def test_a_frame_is_mapped_lazily_on_the_workers_and_recomputing_is_free(visit, provider):
    lazy = visit.map(dd.from_pandas(PORTS, npartitions=4))
    assert (provider.requests, str(lazy["days"].dtype)) == ([], "Int64")
    result = lazy.compute()
    assert result["days"].tolist() == [n % 20 for n in range(24)] and result.index.equals(PORTS.index)
    assert result["port"].iloc[1] == "Port 1" and os.getpid() not in result["worker"].tolist()
    assert lazy["days"].sum().compute() == result["days"].sum()
    assert [request.body["model"] for request in provider.requests] == ["configured"] * 24


def test_hooks_travel_to_the_workers(visit, provider):
    hooks = {"user_prompt_submit": lambda event: kedi.UserPromptSubmitDecision.edit(event.content.replace("1", "7"))}
    with kedi.interactive(adapter="direct", model="openai-chat:configured", hooks=hooks) as session:
        assert [one.days for one in session.execute(CELL).map(dask.bag.from_sequence(["x 1"])).compute()] == [7]


def test_a_series_and_a_bag_work_too(visit):
    series = visit.map(dd.from_pandas(PORTS, npartitions=2)["port"], errors="keep").compute()
    assert series["error"].isna().all() and len(series) == 24
    records = visit.map(dask.bag.from_sequence(["x 1", "y 2", "z 3"], npartitions=2)).compute()
    assert [(record.port, record.days) for record in records] == [("X 1", 1), ("Y 2", 2), ("Z 3", 3)]


def test_a_budget_and_the_concurrency_are_divided_among_the_partitions(visit, provider):
    provider.latency = 0.02
    visit.session.execute(Source("> budget:\n  request_limit: 7"))
    parts = visit.map(dd.from_pandas(PORTS, npartitions=2), concurrency=4).to_delayed()
    for future in Client.current().compute(parts):
        with pytest.raises(kedi.RunBudgetExceeded):
            future.result()
    assert len(provider.requests) == 7 and provider.peak <= 4


def test_a_failed_row_comes_back_as_a_batch_error(visit, provider):
    def refuse(request):
        raise HttpError(400, "no")

    provider.script = refuse
    with pytest.raises(kedi.BatchError, match="12 of 12 rows failed") as caught:
        visit.map(dd.from_pandas(PORTS, npartitions=2)).compute()
    assert caught.value.partial["days"].isna().all()


def test_the_limits_on_subagents_reach_the_workers(cluster):
    source = "```\nfrom kedi_lang.runtime import run\n```\n@depth(text) -> int:\n"
    with kedi.interactive(subagent_max_depth=2) as session:
        depth = session.execute(source + "  = `run.CURRENT.get().configured().subagents.max_depth`\n= `depth`")
        assert depth.map(dask.bag.from_sequence(["a"])).compute() == [2]


@pytest.mark.parametrize("kept", [0, 3])
def test_an_estimate_finds_the_rows_that_a_filter_left(visit, kept):
    frame = dd.from_pandas(PORTS.assign(other=range(24)), npartitions=6)
    estimate = visit.estimate(frame[frame["other"] < kept], sample=2)
    assert (estimate.rows, estimate.calls) == (kept, kept)


def test_an_estimate_counts_every_partition(visit):
    estimate = visit.estimate(dd.from_pandas(PORTS, npartitions=4), sample=2)
    assert (estimate.rows, estimate.sampled, estimate.calls) == (24, 2, 24)
