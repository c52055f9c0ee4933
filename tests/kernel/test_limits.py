"""The stated limits, in a kernel whose memory and processor time are capped. Passing a cap fails or kills it."""

import psutil
import pytest

from tests.support.kernels import Kernel
from tests.support.limits import BEYOND, WITHIN

MEGABYTES, CPU_SECONDS = 700, 60


@pytest.fixture(scope="module")
def capped(endpoint, tmp_path_factory):
    with Kernel("kedi", tmp_path_factory.mktemp("capped"), MALLOC_ARENA_MAX="1", **endpoint.env) as kernel:
        # The cap counts each thread's stack in full, however little of it is used.
        taken = "from kedi_lang.tables.workers import _spare_threads\nsum(_spare_threads.acquire() for _ in range(248))"
        assert kernel.python(taken).text == "248"
        process = psutil.Process(kernel.manager.provisioner.pid)
        process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + MEGABYTES * 2**20,) * 2)
        process.rlimit(psutil.RLIMIT_CPU, (CPU_SECONDS,) * 2)
        yield kernel


@pytest.mark.parametrize("name", WITHIN)
def test_the_most_that_is_allowed_runs(capped, name):
    assert capped.kedi(WITHIN[name]).text == "ok"


@pytest.mark.parametrize("name", BEYOND)
def test_more_is_refused_by_name_and_the_kernel_lives_on(capped, name):
    source, limit = BEYOND[name]
    assert limit in capped.kedi(source).error
    assert capped.kedi("= alive").text == "alive"
