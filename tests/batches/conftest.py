import pytest

from tests.support.batch_jobs import doubling
from tests.support.fake_batches import FakeBatches


@pytest.fixture
def provider(monkeypatch, quick_retries):
    monkeypatch.setattr("kedi_lang.calls.dispatcher._SHORTEST_PAUSE", 0.005)
    monkeypatch.setattr("kedi_lang.calls.remote_batch._SECONDS_TO_APPEAR", 0.02)
    with FakeBatches(doubling) as fake:
        for name, value in fake.env.items():
            monkeypatch.setenv(name, value)
        yield fake
