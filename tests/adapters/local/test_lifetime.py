import importlib
import platform
import subprocess
import sys
import threading

import psutil
import pytest

from kedi_lang.adapters.local import llama
from kedi_lang.model.call_errors import InvalidReplyError, SharedCallError
from kedi_lang.model.errors import ConfigurationError
from tests.support.embedded import small_model_file
from tests.support.local_calls import LocalCaller

ONE_TOKEN = {"max_tokens": 1}
LEAVE_WHILE_WRITING = """
import sys, threading
from tests.support.local_calls import LocalCaller
caller, writing = LocalCaller(sys.argv[1]), threading.Event()
caller.start(caller.raw_request("Tell a long story."), lambda event: writing.set())
writing.wait()
"""


def listening():
    return {link.laddr for link in psutil.Process().net_connections() if link.status == psutil.CONN_LISTEN}


def test_a_model_is_shared_and_goes_with_its_last_user(tiny_folder):
    ports, threads = listening(), set(threading.enumerate())
    with LocalCaller(f"local:{tiny_folder}") as first:
        first.raw("hi", settings=ONE_TOKEN)
        with LocalCaller(f"local:{tiny_folder}") as second:
            second.raw("hi", settings=ONE_TOKEN)
            assert len(listening() - ports) == 1
            second.endpoint()
            assert {address.ip for address in listening() - ports} == {"127.0.0.1"}
        assert len(listening() - ports) == 1
        assert first.raw("hi", settings=ONE_TOKEN).usage.output_tokens == 1
    assert listening() <= ports
    assert set(threading.enumerate()) <= threads


def test_the_interpreter_exits_cleanly_during_a_generation(pytestconfig):
    command = [sys.executable, "-c", LEAVE_WHILE_WRITING, f"local:{small_model_file()}"]
    ended = subprocess.run(command, capture_output=True, cwd=pytestconfig.rootpath)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, b"", b"")


def test_a_reply_cut_by_the_context_is_not_passed_off_as_whole(tiny_folder, monkeypatch):
    monkeypatch.setenv("KEDI_LOCAL_CONTEXT", "256")
    with LocalCaller(f"local:{tiny_folder}") as caller, pytest.raises(InvalidReplyError, match="context of 256"):
        caller.raw("x" * 235, settings={"max_tokens": 100, "logit_bias": {"70": 100}})


def test_a_bad_context_size_is_named(tiny_folder, monkeypatch):
    monkeypatch.setenv("KEDI_LOCAL_CONTEXT", "8k")
    with LocalCaller(f"local:{tiny_folder}") as caller, pytest.raises(ConfigurationError, match="KEDI_LOCAL_CONTEXT"):
        caller.raw("hi")


def test_a_file_that_is_no_model_is_a_quiet_error(tmp_path, capfd):
    (tmp_path / "page.gguf").write_text("<html>")
    with LocalCaller(f"local:{tmp_path}/page.gguf") as caller, pytest.raises(SharedCallError, match="could not load"):
        caller.raw("hi")
    assert capfd.readouterr() == ("", "")


def test_a_processor_without_avx2_is_named(tmp_path, monkeypatch):
    (tmp_path / "cpuinfo").write_text("flags: sse2 avx")
    monkeypatch.setattr(llama, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    with pytest.raises(SharedCallError, match="AVX2"):
        llama.load_library()


def test_a_missing_libgomp_names_its_package(monkeypatch):
    def fail(name):
        raise ImportError("libgomp.so.1: cannot open shared object file")

    monkeypatch.setattr(importlib, "import_module", fail)
    with pytest.raises(SharedCallError, match="apt install libgomp1"):
        llama.load_library()
