"""What differs on Windows and Alpine, imitated on the system that runs the tests."""

import asyncio
import io
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from kedi_lang.adapters.acp import ACPAdapter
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


def test_a_windows_command_loses_its_quotes_and_keeps_its_backslashes(monkeypatch):
    with monkeypatch.context() as windows:
        windows.setattr(os, "sep", "\\")
        adapter = ACPAdapter(command=r'"C:\Program Files\agent.exe" --root \\nas\tables')
    assert adapter.command == (r"C:\Program Files\agent.exe", "--root", r"\\nas\tables")


RECORD_AS_ON_WINDOWS = """
import fcntl, os, pathlib, sys, types
import kedi_lang.system, psutil

def locking(descriptor, mode, count):
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        raise PermissionError from None

sys.modules["msvcrt"] = types.SimpleNamespace(locking=locking, LK_NBLCK=fcntl.LOCK_EX, LK_UNLCK=fcntl.LOCK_UN)
sys.platform, real = "win32", sys.platform
import kedi_lang.system.open_files
sys.platform = real
del sys.modules["msvcrt"]

import kedi
with kedi.interactive(adapter="direct", cassette="calls.jsonl") as session:
    session.execute(f"> loop [n]: `range(40)`:\\n  >> Buoy {sys.argv[1]} <n> is [colour].")
    assert not [file for file in psutil.Process().open_files() if file.path.endswith("calls.jsonl")]
"""


def test_windows_processes_share_a_cassette_and_hold_it_open_only_to_write(provider, tmp_path):
    for _ in ("record", "replay"):
        both = [subprocess.Popen([sys.executable, "-c", RECORD_AS_ON_WINDOWS, name], cwd=tmp_path) for name in "AB"]
        assert [process.wait() for process in both] == [0, 0]
    assert len(provider.requests) == 80
