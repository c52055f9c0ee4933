"""A real kernel stopped in the middle of a job."""

import os
import signal
from collections import Counter

import pytest

from tests.support.kernels import Kernel
from tests.support.sizes import figure, sized

ROWS, CONCURRENCY = sized(quick=400, full=2000), 32
DOUBLE = "> adapter: direct\n@double(n: int) -> int:\n  >> Twice <n> is [twice: int].\n  = `twice`"
MAP = f"double.map(range({ROWS}), concurrency={CONCURRENCY}) == [2 * n for n in range({ROWS})]"


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_restart_finishes_every_row_and_repeats_only_the_calls_in_flight(provider, tmp_path, stop):
    asked = Counter()

    def script(request):
        asked[number := int(request.prompt.split()[1])] += 1
        if asked.total() == ROWS // 2:
            os.kill(process_id, stop)
        return {"twice": 2 * number}

    provider.script = script
    with Kernel("python3", tmp_path, **provider.env) as kernel:
        process_id = kernel.manager.provisioner.pid
        kernel.kedi(DOUBLE)
        if stop == signal.SIGKILL:
            kernel.client.execute(MAP)
            kernel.manager.provisioner.process.wait(60)
        else:
            assert kernel.python(MAP).reply["ename"] == "KeyboardInterrupt"
    assert ROWS // 2 <= asked.total() < ROWS
    with Kernel("python3", tmp_path, **provider.env) as kernel:
        kernel.kedi(DOUBLE)
        assert kernel.python(MAP).result == {"text/plain": "True"}
    assert len(asked) == ROWS and asked.total() - ROWS <= CONCURRENCY
    figure(f"{stop.name} to a kernel half way through {ROWS:,} rows: all right, {asked.total() - ROWS} asked twice")
