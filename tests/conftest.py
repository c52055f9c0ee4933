"""Keeps every test away from the keys, logins and settings of the machine that runs it."""

import gc
import os
import re
import signal
from pathlib import Path

import pytest
from hypothesis import settings

import kedi
from tests.support.fake_provider import FakeProvider
from tests.support.scheduling import group_of, place_of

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
# The threads of OpenBLAS spin while they wait, which takes the processor from the other workers.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
_STARTUP = str(Path(__file__).parent / "support" / "startup")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), _STARTUP)))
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


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting imports every SDK. The cycle collector would walk those objects again and again, for half a second."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: place_of(item.nodeid))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    from xdist.scheduler import LoadFileScheduling

    class ByGroup(LoadFileScheduling):
        _split_scope = staticmethod(group_of)

    return ByGroup(config, log) if config.getoption("dist") == "loadfile" else None
