"""What differs on Windows and Alpine, imitated on the system that runs the tests."""

import asyncio
import io
import sys
import threading
from pathlib import Path

import pytest

from kedi_lang.builtin_modules.files import apply_patch
from kedi_lang.cli import main
from kedi_lang.model.errors import KediError
from kedi_lang.suites.trials import first_failure
from kedi_lang.system.loop import BackgroundLoop
from tests.support.programs import write


def test_without_llama_only_a_local_call_fails_and_nothing_is_downloaded(session, provider, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    monkeypatch.setenv("KEDI_HOME", str(tmp_path / "home"))
    provider.script = lambda request: {"port": "Oban"}
    assert session.execute("> adapter: direct\n>> Sail to [port].\n= <port>") == "Oban"
    with pytest.raises(KediError, match=r"needs llama\.cpp, which is not installed") as refusal:
        session.execute("> model: local:owner/repo\n>> Sail to [port].")
    assert "pip install xllamacpp" in refusal.value.hint
    assert not (tmp_path / "home" / "models").exists()


def test_windows_gets_the_loop_that_starts_processes_made_off_the_main_thread(monkeypatch):
    class Proactor(asyncio.SelectorEventLoop):
        def __init__(self):
            super().__init__()
            self.maker = threading.current_thread()

    async def running():
        return asyncio.get_running_loop()

    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        windows.setattr(asyncio, "ProactorEventLoop", Proactor, raising=False)
        background = BackgroundLoop()
    loop = background.submit(running()).result()
    background.close()
    assert loop.maker is not threading.main_thread()


@pytest.mark.parametrize(("chosen", "written"), [("", "港 é\n".encode()), ("cp1252", b"\\u6e2f \xe9\n")])
def test_windows_redirects_a_result_as_utf_8_unless_an_encoding_was_chosen(monkeypatch, chosen, written):
    # The first run imports what must not be fooled.
    assert main(["-c", "= ready"]) == 0
    monkeypatch.setenv("PYTHONIOENCODING", chosen)
    with monkeypatch.context() as windows:
        windows.setattr(sys, "stdout", file := io.TextIOWrapper(io.BytesIO(), "cp1252"))
        windows.setattr(sys, "platform", "win32")
        assert main(["-c", "= 港 é"]) == 0
    assert file.buffer.getvalue() == written


def test_generated_code_may_print_what_the_default_encoding_lacks(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    assert first_failure({"prints": lambda: print("港")}) is None


def test_a_patch_fits_a_file_with_windows_line_ends_and_keeps_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.txt").write_bytes(b"ebb\r\nslack\r\nflood\r\n")
    apply_patch("log.txt", "ebb\nslack", "low\r\nturning\nrising")
    assert Path("log.txt").read_bytes() == b"low\r\nturning\r\nrising\r\nflood\r\n"


def test_an_installed_skill_stays_if_the_new_copy_cannot_be_moved_in(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("KEDI_HOME", str(tmp_path / "home"))
    command, rename = ["skills", "add", "--path", str(tmp_path / "knots")], Path.rename

    def scanned(path, target):
        if path.name == "new":
            raise PermissionError(13, "Access is denied")
        return rename(path, target)

    write(tmp_path, {"knots/SKILL.md": "Tie a bowline."})
    assert main(command) == 0
    write(tmp_path, {"knots/SKILL.md": "Tie a hitch."})
    monkeypatch.setattr(Path, "rename", scanned)
    assert main(command) == 1
    assert "close the programs" in capsys.readouterr().err
    assert [path.read_text().strip() for path in (tmp_path / "home").rglob("SKILL.md")] == ["Tie a bowline."]
