import errno
import os
import shutil
import socket
import subprocess
import sys
from types import SimpleNamespace

import gguf
import pytest
from huggingface_hub import constants

from kedi_lang.adapters.local.weights import fetch, locate
from kedi_lang.adapters.local.work import Abandoned, Waiter
from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.events import Notice, Progress
from tests.support.local_calls import LocalCaller
from tests.support.tiny_llama import FakeHub, write_checkpoint

SHARD = "model-0.safetensors"
ONE_CALL = """
from tests.support.local_calls import LocalCaller
with LocalCaller("local:acme/tiny") as caller:
    caller.raw("hi", settings={"max_tokens": 1})
"""


def point_at(url, monkeypatch):
    # The library reads HF_ENDPOINT once, when it is imported.
    monkeypatch.setenv("HF_ENDPOINT", url)
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")


@pytest.fixture
def hub(tiny_folder, monkeypatch):
    with FakeHub(tiny_folder) as server:
        point_at(server.url, monkeypatch)
        yield server


def obtain(name="acme/tiny", emit=lambda event: None):
    return fetch(locate(f"local:{name}"), Waiter(emit))


def test_the_first_use_explains_itself_and_later_ones_are_offline(hub, home):
    events = []
    path = obtain(emit=events.append)
    notice, *progress = events
    assert isinstance(notice, Notice)
    assert all(words in notice.text for words in ("acme/tiny", "MB", "> model:", str(home)))
    finished = [event for event in progress if event.finished]
    assert [event.label for event in finished] == ["Downloading acme/tiny", "Converting acme/tiny"]
    assert all(event.done == event.total > 0 for event in finished)
    assert [file for file in home.rglob("*") if file.is_file() and file.stat().st_size] == [path]

    hub.requests.clear()
    events.clear()
    assert obtain(emit=events.append) == path
    assert hub.requests == events == []


def test_a_gguf_file_on_the_hub_is_used_as_it_is(hub, tiny_folder):
    shutil.copy(obtain(tiny_folder), tiny_folder / "tiny.gguf")
    with LocalCaller("local:acme/tiny/tiny.gguf") as caller:
        assert caller.raw("hi", settings={"max_tokens": 2}).usage.output_tokens == 2
    assert obtain("acme/tiny/tiny.gguf").read_bytes() == (tiny_folder / "tiny.gguf").read_bytes()


def test_two_processes_download_once_and_print_nothing(hub, pytestconfig):
    command = [sys.executable, "-c", ONE_CALL]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "cwd": pytestconfig.rootpath}
    processes = [subprocess.Popen(command, **options) for _ in range(2)]
    assert [(process.communicate()[0], process.returncode) for process in processes] == [(b"", 0)] * 2
    assert hub.downloads(SHARD) == [0]


@pytest.mark.parametrize(("stage", "downloads"), [("Downloading", [0, 2000]), ("Converting", [0])])
def test_interrupted_work_leaves_no_model_and_is_resumed(hub, monkeypatch, tiny_folder, stage, downloads):
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 1000)
    source = locate("local:acme/tiny")

    def interrupt(event):
        if isinstance(event, Progress) and event.label.startswith(stage) and event.done:
            waiter.cancelled.set()

    waiter = Waiter(interrupt)
    with pytest.raises(Abandoned):
        fetch(source, waiter)
    assert not source.gguf.exists()
    assert obtain().read_bytes() == obtain(tiny_folder).read_bytes()
    assert hub.downloads(SHARD) == downloads


def test_a_damaged_download_is_thrown_away(hub):
    hub.tamper = lambda name, body: body[:-1] + b"?" if name == SHARD else body
    with pytest.raises(SharedCallError, match="arrived damaged"):
        obtain()
    hub.tamper = lambda name, body: body
    assert obtain().exists()


def test_another_architecture_is_refused_before_its_weights_are_fetched(hub, tiny_folder):
    write_checkpoint(tiny_folder, shards=2, config={"model_type": "gemma"})
    with pytest.raises(SharedCallError, match="architecture is gemma"):
        obtain()
    assert hub.downloads(SHARD) == []


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("acme/typo", "has no repository acme/typo"),
        ("acme/tiny/none.gguf", "has no none.gguf in a repository acme/tiny"),
        ("acme/tiny/a-00001-of-00002.gguf", "one part of a split model"),
        ("missing.gguf", "there is no model at 'missing.gguf'"),
        ("acme/tiny/../../up.gguf", "there is no model at"),
        ("", "there is no model at ''"),
    ],
)
def test_a_wrong_name_is_explained(hub, name, message):
    with pytest.raises(SharedCallError, match=message) as caught:
        obtain(name)
    assert caught.value.hint


def test_an_unreachable_hub_is_a_short_error(home, monkeypatch):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        point_at(f"http://127.0.0.1:{unlistening.getsockname()[1]}", monkeypatch)
        with pytest.raises(SharedCallError, match=r"could not download acme/tiny: .*refused\nHint: Check the conn"):
            obtain()


def test_a_full_disk_is_found_before_the_download(hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10))
    with pytest.raises(SharedCallError, match=r"(?s)the disk has 0 MB free.*KEDI_HOME"):
        obtain()
    assert hub.downloads(SHARD) == []


def test_a_disk_that_fills_during_conversion_keeps_no_part_of_the_file(tiny_folder, home, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(gguf.GGUFWriter, "write_tensor_data", fail)
    with pytest.raises(SharedCallError, match=r"(?s)No space left on device.*KEDI_HOME"):
        obtain(tiny_folder)
    assert not list(home.rglob("*.gguf"))
