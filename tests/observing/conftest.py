import asyncio

import pytest

from tests.support.fake_provider import HttpError


@pytest.fixture
def refused_beside_a_slow_call(provider):
    """Once two calls are out, the key is refused, which cancels the one whose prompt is `slow`."""

    async def script(request):
        if request.prompt == "slow":
            await asyncio.sleep(60)
        while provider.in_flight < 2:
            await asyncio.sleep(0.01)
        raise HttpError(401)

    provider.script = script
