"""The contract with providers: every framework, on every route, against each kind of server."""

import os

import pytest


@pytest.fixture(autouse=True)
def _no_proxy_and_no_waits(monkeypatch, quick_retries):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
