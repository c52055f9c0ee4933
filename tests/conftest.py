"""Keeps every test away from the keys, logins and settings of the machine that runs it."""

import os
import re
import signal

import pytest
from hypothesis import settings

import kedi
from tests.support.fake_provider import FakeProvider

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_FOREIGN = re.compile(
    r"^(KEDI_|MODEL_NAME$|OPENAI_|ANTHROPIC_|CLAUDE|CODEX_|LANGCHAIN_|LANGSMITH_|AWS_(?!CA_BUNDLE))"
    r"|(_KEY|_TOKEN|_SECRET|_PASSWORD|_CREDENTIALS)$"
)
for _name in filter(_FOREIGN.search, list(os.environ)):
    del os.environ[_name]
# Neither a developer's .env nor a saved hub login reaches a test or the processes that it starts.
os.environ.update(PYTHON_DOTENV_DISABLED="1", HF_HUB_DISABLE_IMPLICIT_TOKEN="1", HF_HUB_DISABLE_TELEMETRY="1")
# A shell starts a background job with SIGINT ignored, and no test could then interrupt anything.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _isolated(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("KEDI_HOME", str(tmp_path_factory.mktemp("kedi-home")))
    yield
    kedi.reset_config()


@pytest.fixture
def provider(monkeypatch):
    """A scripted endpoint that is the default model."""
    with FakeProvider() as fake:
        for name, value in fake.env.items():
            monkeypatch.setenv(name, value)
        yield fake


@pytest.fixture
def session(tmp_path):
    """An interactive session whose imports start in the test's folder."""
    with kedi.interactive(cwd=tmp_path) as opened:
        yield opened


@pytest.fixture
def quick_retries(monkeypatch):
    """Backoff in milliseconds, where a test is about what is retried and not about when."""
    monkeypatch.setattr("kedi_lang.calls.gate._FIRST_DELAY", 0.002)


def pytest_collection_modifyitems(items):
    """The files that take longest go first, so that no worker is left alone with one at the end."""
    slow = ("tests/test_notebooks.py", "tests/lab/", "tests/media/test_embedded.py", "tests/test_installation.py")
    slow += ("tests/adapters/local/", "tests/harnesses/", "tests/kernel/", "tests/store/", "tests/test_")
    items.sort(key=lambda item: next((at for at, one in enumerate(slow) if item.nodeid.startswith(one)), len(slow)))
