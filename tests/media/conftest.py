import os
import socket

import pytest

from tests.support.media_files import write_files


@pytest.fixture(autouse=True)
def _among_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path)


@pytest.fixture
def only_loopback_names(monkeypatch):
    """A resolver for which every name is 127.0.0.1. Gives the names that it was asked for."""
    asked, real = [], socket.getaddrinfo

    def resolve(host, *arguments, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            asked.append(host)
        return real("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return asked
