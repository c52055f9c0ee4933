"""The file around both formats: JSON with a version and a hash, replaced in one step and private to its owner."""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from kedi_lang.saving.errors import SessionDumpError, SessionLoadError
from kedi_lang.system.atomic import replace_privately
from kedi_lang.version import __version__

VERSION = 1
FORMATS = ("portable", "python")
_MARK = "kedi_session"


def sealed(body: dict[str, Any]) -> bytes:
    text = _canonical(body)
    head = json.dumps({_MARK: VERSION, "written_by": __version__, "sha256": hashlib.sha256(text).hexdigest()})
    return b'%s,\n"session": %s}\n' % (head[:-1].encode(), text)


def opened(data: bytes, title: str) -> dict[str, Any]:
    """The hash is of the content, so a file whose line ends, indentation or encoding were changed still opens."""
    foreign = SessionLoadError(f"{title} is not a saved session", hint="Name a file that Kedi saved a session in.")
    if not data.strip():
        raise damaged(title, "it is empty")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        if not _is_marked(data):
            raise foreign from None
        raise damaged(title, f"it is cut short, or is no longer JSON ({error})") from None
    if not isinstance(document, dict) or _MARK not in document:
        raise foreign
    if type(version := document[_MARK]) is not int or version < 1:
        raise damaged(title, "its format version is not a positive whole number")
    if version > VERSION:
        message = f"{title} has format version {version}, and this Kedi reads up to version {VERSION}"
        raise SessionLoadError(message, hint="Upgrade kedi-kernel to load it.")
    body = document.get("session")
    if not isinstance(body, dict) or hashlib.sha256(_canonical(body)).hexdigest() != document.get("sha256"):
        raise damaged(title, "its content does not match its hash, so it was changed after it was saved")
    return body


def damaged(title: str, cause: str) -> SessionLoadError:
    hint = "Load another copy, or run the program or notebook again and save it anew."
    return SessionLoadError(f"{title} is damaged: {cause}", hint=hint)


def read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        hint = f"Check the path. A relative one starts at {Path.cwd()}."
        raise SessionLoadError(f"cannot read {path}: {error.strerror}", hint=hint) from None


def check_target(path: Path) -> None:
    """A slip of the hand must not put a session in place of a table or a notebook."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise SessionDumpError(f"{path} is not a file", hint="Name a file, such as session.json.")
    if not os.path.isdir(path.parent):
        raise SessionDumpError(f"there is no folder {path.parent}", hint="Make it, or choose another path.")
    if os.path.isfile(path) and os.access(path, os.R_OK):
        with path.open("rb") as file:
            if (start := file.read(200)) and not _is_marked(start):
                raise SessionDumpError(f"{path} exists and is not a saved session", hint="Choose another name.")


def write(path: Path, data: bytes) -> None:
    try:
        replace_privately(path.resolve(), data)
    except OSError as error:
        hint = "Make room, check the folder, or close the program that has the file open."
        raise SessionDumpError(f"cannot write {path}: {error.strerror}", hint=hint) from None


def _canonical(body: object) -> bytes:
    return json.dumps(body, sort_keys=True, separators=(",", ":")).encode()


def _is_marked(data: bytes) -> bool:
    return f'"{_MARK}"'.encode() in data[:200].replace(b"\0", b"")
