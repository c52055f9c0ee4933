"""llama.cpp in a process of its own, for a forked child: the copy that it inherits joins threads that are gone."""

from __future__ import annotations

import json
import subprocess
import sys
import weakref
from collections.abc import Callable, Mapping
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

_PROGRAM = f"from {__package__}.llama import serve_for_parent; serve_for_parent()"


class ServerProcess:
    """What a model uses of `xllamacpp.Server`. The process ends when its input closes, and so with this one."""

    def __init__(self, path: Path, key: str) -> None:
        pipe, self._key = subprocess.PIPE, key
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM], stdin=pipe, stdout=pipe, bufsize=0, start_new_session=True
        )
        assert process.stdin and process.stdout
        weakref.finalize(self, process.stdin.close)
        process.stdin.write(json.dumps([str(path), key]).encode() + b"\n")
        with process.stdout:
            self.listening_address = process.stdout.readline().decode().strip()
        if not self.listening_address:
            raise RuntimeError("the server did not start")

    def handle_completions(self, body: Mapping[str, Any], receive: Callable[[dict[str, Any]], bool]) -> None:
        """`receive` ends the stream by returning true."""
        with closing(HTTPConnection(self.listening_address.removeprefix("http://"))) as connection:
            connection.request("POST", "/v1/completions", json.dumps(body), {"Authorization": f"Bearer {self._key}"})
            with connection.getresponse() as reply:
                if reply.status != 200:
                    receive(json.load(reply))
                    return
                for line in reply:
                    if line.strip() == b"data: [DONE]" or (
                        line.startswith(b"data: ") and receive(json.loads(line[6:]))
                    ):
                        return
        raise RuntimeError("its process ended during the reply")
