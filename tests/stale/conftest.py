import pytest

from tests.support.shell_notebook import shell_notebook


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, shell_notebook(tmp_path_factory.mktemp("ipython"), patch) as notebook:
        yield notebook


@pytest.fixture
def notebook(opened):
    opened.restart()
    return opened


@pytest.fixture(params=["lab", "ids", "bare"])
def anywhere(opened, request):
    """In each kind of front end."""
    opened.restart(request.param)
    return opened
