import pytest

from tests.support.embedded import small_model_file
from tests.support.local_calls import LocalCaller
from tests.support.tiny_llama import write_checkpoint


@pytest.fixture(scope="session")
def small():
    """The real 360M model, named by the path of its GGUF file. Its first prompt takes seconds, so it stays loaded."""
    with LocalCaller(f"local:{small_model_file()}") as caller:
        yield caller


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("KEDI_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def tiny_folder(tmp_path, home):
    write_checkpoint(tmp_path / "tiny", shards=2)
    return tmp_path / "tiny"
