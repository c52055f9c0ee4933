import pytest

from tests.support.fake_provider import FakeProvider, made_up
from tests.support.kernels import Kernel


@pytest.fixture(scope="module")
def endpoint():
    with FakeProvider() as provider:
        yield provider


@pytest.fixture(scope="module", params=["kedi", "python3"])
def door(request, endpoint, tmp_path_factory):
    """A kernel of each kind that the tests of one module share."""
    with Kernel(request.param, tmp_path_factory.mktemp(request.param), **endpoint.env) as kernel:
        yield kernel


@pytest.fixture
def provider(endpoint):
    endpoint.script, endpoint.latency, endpoint.peak = made_up, 0, 0
    endpoint.requests.clear()
    return endpoint


@pytest.fixture
def kernel(door, provider):
    door.python("%kedi reset\n%kedi cassette off\n%reset -f")
    return door
