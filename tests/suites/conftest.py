import pytest

from kedi_lang.cli import main
from tests.support.programs import write


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `kedi main.kedi` on a source, and gives the status, the output and the errors."""
    monkeypatch.chdir(tmp_path)

    def run(source, *words):
        write(tmp_path, {"main.kedi": source})
        return main(["main.kedi", *words]), *capsys.readouterr()

    return run
