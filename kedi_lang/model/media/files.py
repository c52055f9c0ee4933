"""Reads and writes the files of media values."""

from __future__ import annotations

import os
import re
from pathlib import Path

from kedi_lang.model.limits import MAX_MEDIA_BYTES
from kedi_lang.model.media.contents import check_length
from kedi_lang.model.media.errors import MediaError

Location = str | os.PathLike[str]

_SECRETS = re.compile(r"\.env(\..*)?", re.IGNORECASE)


def read(path: Location) -> bytes:
    file = _allowed(path)
    try:
        if file.exists() and not file.is_file():
            raise MediaError(f"{path} is not a file", hint="Name one file. To read many, map over a list of paths.")
        check_length(file.stat().st_size, str(path))
        with file.open("rb") as stream:
            return stream.read(min(file.stat().st_size, MAX_MEDIA_BYTES) + 1)
    except OSError as error:
        hint = f"A relative path starts at {Path.cwd()}."
        raise MediaError(f"cannot read {str(path)[:200]}: {error.strerror}", hint=hint) from None


def write(path: Location, data: bytes) -> None:
    file = _allowed(path)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
    except OSError as error:
        raise MediaError(f"cannot write {path}: {error.strerror}", hint="Make room, or check the folder.") from None


def _allowed(path: Location) -> Path:
    """A path may come from a table or a model."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in os.fspath(path):
        raise MediaError(f"{path!r:.200} is not a path", hint="Name a file. Drop or fill a table's empty cells first.")
    file = Path(os.path.realpath(os.path.expanduser(path)))
    if os.environ.get("KEDI_WORKSPACE_POLICY") != "none" and not file.is_relative_to(Path.cwd().resolve()):
        hint = "Move it there, or set KEDI_WORKSPACE_POLICY=none."
        raise MediaError(f"{path} is outside the working directory", hint=hint)
    if _SECRETS.fullmatch(file.name) or _SECRETS.fullmatch(Path(path).name):
        raise MediaError(f"{path} may hold secrets, so it is never media")
    return file
