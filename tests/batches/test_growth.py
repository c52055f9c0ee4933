"""A batch costs no more than its items need: in SQLite's steps, and in what its rows hold on to."""

import gc
from contextlib import closing

import pytest

from kedi_lang.adapters.wire.detour import Request
from kedi_lang.store import batches
from kedi_lang.store.database import connect
from kedi_lang.system.collector import collecting_seldom
from tests.support.batch_jobs import MAKERS


def steps_to_keep_and_read_replies(path, count):
    items = [batches.Item("one", number, f"request {number}", "question", "row", 0, "body") for number in range(count)]
    replies, steps = [(number, f'{{"é": {number}}}') for number in range(count)], []
    with closing(connect(path)) as connection:
        batches.add(connection, batches.StoredBatch("one", None, "", "direct", "model", "server", count, False), items)
        connection.set_progress_handler(lambda: steps.append(1), 100)
        batches.keep_replies(connection, "one", replies)
        # Rows come for their replies a few at a time.
        assert [batches.replies_at(connection, [item.place]) for item in items] == [[reply] for _, reply in replies]
    return len(steps)


def test_twice_the_replies_are_twice_the_work(tmp_path):
    few, many = (steps_to_keep_and_read_replies(tmp_path / f"{count}.db", count) for count in (200, 400))
    assert few < many < 2.5 * few


@pytest.mark.parametrize("maker", MAKERS)
def test_parked_rows_let_go_of_their_requests_without_the_cycle_collector(provider, session, maker):
    pair = f"{MAKERS[maker]}@f(n: int):\n  >> Twice <n> is [a: int].\n  >> Double <n> is [b: int].\n  = <a> <b>\n= `f`"
    held = []
    provider.on_create = lambda batch: held.extend(one for one in gc.get_objects() if type(one) is Request)
    gc.collect()
    with collecting_seldom(10**9):
        assert session.execute(pair).map(range(5), batch=True) == [f"{2 * n} {2 * n}" for n in range(5)]
    assert provider.sizes == [10] and not held
