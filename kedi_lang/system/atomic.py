"""Replaces a file in one step, so that a crash never leaves half of it."""

from __future__ import annotations

import os
import tempfile
import uuid
from pathlib import Path

from kedi_lang.model.errors import KediError
from kedi_lang.model.secrets import redact


def replace_text(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        draft.write_text(redact(text), encoding="utf-8", newline="\n")
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        hint = "Make room, check the folder, or close the program that has the file open."
        raise KediError(f"cannot write {path}: {error.strerror}", hint=hint) from None


def replace_privately(path: Path, data: bytes) -> None:
    """Only its owner can read the file, as `mkstemp` makes it. Raises `OSError`."""
    handle, draft = tempfile.mkstemp(prefix=".kedi-", dir=path.parent)
    try:
        with open(handle, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(handle)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
