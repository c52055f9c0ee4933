from contextlib import ExitStack
from functools import cache

import pytest

from tests.support.fake_provider import FakeProvider, made_up
from tests.support.kernels import Kernel

# IPython's reset runs the cycle collector, which takes half a second over the SDKs unless they are frozen.
RESET = "%kedi reset\n%kedi cassette off\n__import__('gc').freeze()\n%reset -f\n__import__('gc').unfreeze()"


@pytest.fixture(scope="session")
def endpoint():
    with FakeProvider() as provider:
        yield provider


@pytest.fixture(scope="session")
def shared_kernel(endpoint, tmp_path_factory):
    """Gives the one kernel of a kind, which starts when it is first asked for."""
    with ExitStack() as running:
        yield cache(lambda name: running.enter_context(Kernel(name, tmp_path_factory.mktemp(name), **endpoint.env)))


@pytest.fixture(scope="module", params=["kedi", "python3"])
def door(request, shared_kernel):
    return shared_kernel(request.param)


@pytest.fixture
def provider(endpoint):
    endpoint.script, endpoint.latency, endpoint.peak = made_up, 0, 0
    endpoint.requests.clear()
    return endpoint


@pytest.fixture
def kernel(door, provider):
    door.python(RESET)
    return door
