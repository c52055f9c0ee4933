"""Jobs that are interrupted or killed while their batches are out."""

import os
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import kedi
from tests.support.batch_jobs import (
    DOUBLE,
    MAKERS,
    ROUTES,
    WITH_TOOL,
    double_in,
    doubled,
    noted_batches,
    number_in,
)
from tests.support.fake_batches import Batch
from tests.support.fake_provider import Drop, UseTools, sure
from tests.support.jobs import cell
from tests.support.kernels import Kernel, interrupt_when


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def interrupted(provider, job, at=0):
    """Runs `job` until it waits for the batch of that number."""

    def hold(batch):
        provider.is_held = len(provider.batches) > at

    def interrupt(http):
        if http.path.endswith(f"/batch_{at}"):
            provider.before = lambda http: None
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    provider.on_create, provider.before = hold, interrupt
    with pytest.raises(KeyboardInterrupt):
        job()
    provider.on_create, provider.is_held = lambda batch: None, False


def test_killed_kernels_resume_with_no_second_submission(provider, tmp_path):
    """Each dies with one batch noted, and one that the provider has accepted but not yet named."""

    def define(kernel, maker):
        kernel.kedi(MAKERS[maker].replace("> adapter: direct\n", "") + DOUBLE)

    def die(batch):
        os.kill(kernel.manager.provisioner.pid, signal.SIGKILL)
        raise Drop

    provider.is_held = True
    for maker in MAKERS:
        with Kernel("python3", tmp_path, **provider.env) as kernel:
            define(kernel, maker)
            provider.on_create, count = lambda batch: None, len(provider.batches)
            kernel.python("import threading\nthreading.Thread(target=lambda: double.map(range(5), batch=True)).start()")
            until(lambda count=count: provider.batches[count:] and provider.batches[count].looks)
            provider.on_create = die
            kernel.client.execute("double.map(range(5, 12), batch=True)")
            kernel.manager.provisioner.process.wait(60)
    assert noted_batches(tmp_path / ".kedi_home") == ["batch_0", None, "batch_2", None]

    # Somebody else's batches, of the same size, come later and fill the first page of the list.
    for number, theirs in enumerate(provider.batches[1::2] * 2):
        items = dict(zip("abcdefg", provider.batches[0].items.values(), strict=False)) | dict.fromkeys(
            "fg", next(iter(theirs.items.values()))
        )
        provider.batches.append(Batch(f"other_{number}", theirs.maker, items, {"input_file_id": "theirs"}))
    provider.on_create = lambda batch: None
    with Kernel("python3", tmp_path, **provider.env) as kernel:
        define(kernel, "openai")
        looks = provider.batches[0].looks
        stopped = kernel.python(
            "double.map(range(5), batch=True)", watch=interrupt_when(kernel, lambda: provider.batches[0].looks > looks)
        )
        assert stopped.reply["ename"] == "KeyboardInterrupt"
        assert "1 batch at OpenAI goes on, and will be charged: batch_0. To pick it up, run the same .map" in str(
            stopped.outputs
        )
        provider.is_held = False
        for maker in MAKERS:
            define(kernel, maker)
            resumed = kernel.python("double.map(range(5), batch=True) + double.map(range(5, 12), batch=True)")
            assert resumed.text == str(doubled(range(12)))
    assert (provider.sizes, provider.requests) == ([5, 7, 5, 7] + [7] * 4, [])
    assert noted_batches(tmp_path / ".kedi_home") == []


@pytest.mark.parametrize("maker", MAKERS)
def test_a_table_that_was_filtered_sorted_and_added_to_submits_only_its_new_rows(provider, session, maker):
    double = double_in(session, MAKERS[maker])
    interrupted(provider, lambda: double.map(range(6), batch=True))
    assert double.map([7, 4, 2, 6], batch=True) == [14, 8, 4, 12]
    assert double.map(range(8), batch=True) == doubled(range(8))
    assert provider.sizes == [6, 2]


def test_a_job_that_asks_afresh_resumes_too_and_is_then_afresh_again(provider, session):
    f = session.execute(MAKERS["openai"] + DOUBLE + "@f(n: int) -> int:\n  = `double(double(n))`\n= `f`")
    job = cell(lambda: f.map([1, 3], batch=True, resume=False))
    interrupted(provider, job, at=1)
    assert job() == [4, 12] and provider.sizes == [2, 2]
    assert job() == [4, 12] and provider.sizes == [2, 2, 2, 2]


def test_a_resumed_job_runs_no_tool_again(provider):
    provider.script = lambda request: (
        {"twice": 2} if request.tool_results else UseTools(("look", {"n": number_in(request)}))
    )
    noted = []
    with kedi.interactive(env={"note": lambda n: noted.append(n) or n}, approval="allow") as session:
        f = session.execute(ROUTES["chat"] + WITH_TOOL)
        interrupted(provider, lambda: f.map([1, 2], batch=True), at=1)
        assert f.map([1, 2], batch=True) == [2, 2]
        assert (sorted(noted), provider.sizes) == ([1, 2], [2, 2])
        # What rests on a tool serves only to resume.
        assert cell(f.map)([1, 2], batch=True) == [2, 2]
    assert (len(noted), provider.sizes) == (4, [2, 2, 2, 2])


def test_a_resumed_job_does_not_try_for_confidence_again(provider, session):
    provider.script, double = lambda request: sure(0.5, twice=1), double_in(session)
    interrupted(provider, lambda: double.map(range(4), batch=True, confidence=True))
    assert double.map(range(4), batch=True, confidence=True) == [(1, pytest.approx(0.5))] * 4
    assert (provider.sizes, len(provider.requests)) == ([3], 1)


def test_a_student_that_is_interrupted_in_its_second_round_submits_no_row_twice(provider):
    def by_parity(texts):
        return [[1.0 - int(text) % 2, int(text) % 2, int(text) / 3000] for text in texts]

    provider.script = lambda request: {"odd": number_in(request) % 2 == 1}
    with kedi.interactive(embedder=by_parity) as session:
        source = "@is_odd(n: int) -> bool:\n  >> That <n> is odd is [odd: bool].\n  = `odd`\n= `is_odd`"
        job = partial(
            session.execute(MAKERS["openai"] + source).with_votes(3).map, range(220), agreement=0.9, batch=True
        )
        interrupted(provider, job, at=1)
        assert job() == [n % 2 == 1 for n in range(220)]
    asked = Counter(number_in(item) for batch in provider.batches for item in batch.items.values())
    assert set(asked.values()) == {2} and len(asked) < 180 and not provider.requests


def test_a_batch_that_cannot_be_found_is_paid_for_again_only_on_request(provider, session):
    double = double_in(session)
    interrupted(provider, lambda: double.map(range(3), batch=True))
    provider.batches[0].id = "gone"
    with pytest.raises(kedi.BatchError, match="batch_0 cannot be found") as raised:
        double.map(range(3), batch=True)
    assert "resume=False" in raised.value.hint and provider.sizes == [3]
    assert double.map(range(3), batch=True, resume=False) == [0, 2, 4]


def test_the_same_job_in_two_sessions_at_once_is_submitted_once(provider):
    def job():
        with kedi.interactive() as session:
            return double_in(session).map(range(20), batch=True)

    provider.is_held = True
    with ThreadPoolExecutor() as threads:
        jobs = [threads.submit(job) for _ in range(2)]
        until(lambda: provider.batches and provider.batches[0].looks > 10)
        provider.is_held = False
    assert [job.result() for job in jobs] == [doubled(range(20))] * 2
    assert provider.sizes == [20]
