"""Keeps what is generated at each start and has no place in a `.pyc` file."""

from __future__ import annotations

import dataclasses
import marshal
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import CodeType
from typing import Any


def cache_file(name: str, suffix: str) -> Path | None:
    """For this Python. What it holds is run, so there is none unless the folder is private."""
    with suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kedi")
        if not folder.is_absolute():
            return None
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        if sys.platform == "win32" or (status.st_uid == os.getuid() and not status.st_mode & 0o022):
            return folder / f"{name}-{sys.implementation.cache_tag}.{suffix}"
    return None


@contextmanager
def reusing_dataclass_code() -> Iterator[None]:
    """`dataclasses` writes and compiles the methods of each class, which is a third of the time to import Kedi.

    The code is kept by its text, so none can be stale.
    """
    path, used = cache_file("dataclasses", "marshal"), dict[str, CodeType]()
    known: dict[str, CodeType] = {}
    with suppress(OSError, EOFError, ValueError, TypeError):
        known = dict(marshal.loads(path.read_bytes())) if path else {}

    def run(text: str, *namespaces: Any) -> None:
        used[text] = known.get(text) or used.get(text) or compile(text, "<string>", "exec", dont_inherit=True)
        exec(used[text], *namespaces)

    vars(dataclasses)["exec"] = run
    try:
        yield
    finally:
        del vars(dataclasses)["exec"]
    if path and not used.keys() <= known.keys():
        # Several kernels may start at once.
        draft = path.with_suffix(f".{os.getpid()}")
        with suppress(OSError):
            draft.write_bytes(marshal.dumps(used))
            draft.replace(path)
