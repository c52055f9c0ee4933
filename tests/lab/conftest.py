import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.fake_provider import FakeProvider, made_up
from tests.support.lab import OFFLINE_FLAGS, Lab, LabServer


@pytest.fixture(scope="package")
def endpoint():
    with FakeProvider() as provider:
        yield provider


# Playwright keeps an event loop running on this thread, so it must not outlast the package.
@pytest.fixture(scope="package")
def opened(endpoint, tmp_path_factory):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("the JupyterLab tests need chromium on PATH")
    variables = endpoint.env | {"KEDI_ADAPTER": "direct"}
    with LabServer(tmp_path_factory.mktemp("lab"), **variables) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS)
        yield Lab(browser.new_page(viewport={"width": 1100, "height": 1600}), server)


@pytest.fixture(scope="module")
def at_the_launcher(opened, endpoint):
    """Each module starts as if it had the browser to itself."""
    endpoint.script, endpoint.latency = made_up, 0
    endpoint.requests.clear()
    opened.close_documents()
    return opened


@pytest.fixture
def lab(at_the_launcher):
    at_the_launcher.errors.clear()
    yield at_the_launcher
    assert at_the_launcher.errors == []
