"""Replaces a file in one step, so that a crash never leaves half of it."""

from __future__ import annotations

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
