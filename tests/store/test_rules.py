"""The store beside a plain model of its rules, over random histories of jobs."""

import _thread
import asyncio
import itertools
import tempfile
from collections import Counter, defaultdict
from contextlib import suppress

import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import kedi
from kedi_lang.runtime.cell import Cell, Observer
from tests.support.jobs import SAY
from tests.support.sizes import sized

# A row is a topic, which makes the question, and an argument that the prompt leaves out.
ROWS = st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 2)), min_size=1, max_size=9)
STEPS = st.one_of(
    st.tuples(st.just("map"), ROWS),
    st.tuples(st.just("interrupt"), st.tuples(ROWS, st.integers(0, 3))),
    st.tuples(st.just("add"), ROWS),
    st.tuples(st.just("filter"), st.integers(1, 511)),
    st.tuples(st.just("reorder"), st.randoms(use_true_random=False)),
    st.tuples(st.sampled_from(["repeat", "repeat", "new cell", "restart"]), st.none()),
)


class Rules:
    def __init__(self):
        self.stored = defaultdict(set)
        """By pass and topic."""
        self.had = defaultdict(set)
        """By pass, row and rank among equal rows."""
        self.first_results = {}
        self.finished_in_cell = Counter()

    def check(self, rows, results, paid):
        """`results` has gaps if the job was interrupted."""
        pass_number, is_finished = self.finished_in_cell[tuple(rows)], None not in results
        seats = [(pass_number, row, rows[:at].count(row)) for at, row in enumerate(rows)]
        given = [(seat, answer) for seat, answer in zip(seats, results, strict=True) if answer is not None]
        assert len({answer for _, answer in given}) == len(given), "a job got one answer twice"
        for seat, answer in given:
            topic = seat[1][0]
            assert answer.startswith(topic) and answer in self.stored[pass_number, topic] | set(paid)
            if self.had[seat] - {one for other in seats if other != seat for one in self.had[other]}:
                assert answer in self.had[seat], "a row lost the answer that it had"
        for topic, wanted in Counter(topic for topic, _ in rows).items():
            missing, bought = wanted - len(self.stored[pass_number, topic]), {one for one in paid if one[0] == topic}
            assert len(bought) == max(missing, 0) if is_finished else len(bought) <= max(missing, 0)
            self.stored[pass_number, topic] |= bought
        for seat, answer in given:
            self.had[seat].add(answer)
        if is_finished:
            assert self.first_results.setdefault(frozenset(seats), dict(given)) == dict(given), "a rerun differs"
            self.finished_in_cell[tuple(rows)] += 1


def run_job(say, rows, provider, numbers, answers_before_interrupt=None):
    paid = []

    async def script(request):
        if len(paid) == answers_before_interrupt:
            _thread.interrupt_main()
            await asyncio.sleep(60)
        paid.append(f"{request.prompt} #{next(numbers)}")
        return paid[-1]

    provider.script = script
    with suppress(KeyboardInterrupt):
        say.map(pd.DataFrame(rows, columns=["text", "extra"]), concurrency=4 if answers_before_interrupt is None else 1)
    return [None if pd.isna(answer) else answer for answer in kedi.last_map], paid


@settings(max_examples=sized(quick=20, full=60), suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(ROWS, st.lists(STEPS, min_size=4, max_size=14))
def test_any_history_of_jobs_keeps_the_rules(provider, monkeypatch, tmp_path, rows, steps):
    monkeypatch.setenv("KEDI_HOME", tempfile.mkdtemp(dir=tmp_path))
    rules, numbers, session, cell = Rules(), itertools.count(), kedi.interactive(), Cell(Observer())
    try:
        for step, choice in steps:
            limit = None
            if step in ("map", "add"):
                rows = choice + rows * (step == "add")
            elif step == "interrupt":
                rows, limit = choice
            elif step == "filter":
                rows = [row for at, row in enumerate(rows) if choice >> at & 1] or rows
            elif step == "reorder":
                rows = choice.sample(rows, len(rows))
            elif step == "restart":
                session.close()
                session = kedi.interactive()
            if step in ("new cell", "restart"):
                cell, rules.finished_in_cell = Cell(Observer()), Counter()
            with Cell(Observer(), passes=cell.passes):
                rules.check(rows, *run_job(session.execute(SAY), rows, provider, numbers, limit))
    finally:
        session.close()
