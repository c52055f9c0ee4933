import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from kedi_lang.adapters.local.llama import SLOTS
from kedi_lang.adapters.local.room import Room
from kedi_lang.adapters.local.work import Abandoned, Waiter
from tests.support.local_calls import LocalCaller

ENDLESS = {"logit_bias": {"70": 100}}


@pytest.fixture
def tiny(tiny_folder):
    with LocalCaller(f"local:{tiny_folder}") as caller:
        yield caller


def test_rows_write_side_by_side_and_their_prefix_is_read_once(tiny):
    prefix, together = "p" * 150, threading.Barrier(SLOTS, timeout=30)

    def row(model, waiter):
        prompt = model.encode([("user", f"{prefix}{waiter.slot}")])
        model.prepare(prompt, waiter)
        together.wait()
        return waiter.slot, model.complete(prompt, 2, ENDLESS, waiter, lambda _: together.wait() < 0).cached_tokens

    assert not tiny.raw(prefix, settings={"max_tokens": 1}).usage.cached_input_tokens
    with ThreadPoolExecutor(SLOTS) as pool:
        cached = dict(pool.map(tiny.on_model, [row] * SLOTS))
    assert sorted(cached) == list(range(SLOTS))
    assert min(cached.values()) >= len(prefix)


def test_replies_that_together_outgrow_the_context_all_finish(tiny):
    texts = [letter * size for letter, size in zip("abcdefgh", (700, 100, 400, 400, 900, 100, 300, 700), strict=True)]
    running = [tiny.start(tiny.raw_request(text, settings={"max_tokens": 40, **ENDLESS})) for text in texts]
    assert [one.result().usage.output_tokens for one in running] == [40] * len(texts)


def test_a_wait_for_room_can_be_cancelled_and_holds_nobody_up():
    room, waiter, cancelled = Room(10), Waiter(print), Waiter(print)
    cancelled.cancelled.set()
    with room.reserved(6, waiter):
        with pytest.raises(Abandoned), room.reserved(6, cancelled):
            pass
        with room.reserved(4, waiter):
            pass
