"""Reads a `.kedi` file."""

from __future__ import annotations

from pathlib import Path

from kedi_lang.model.errors import KediParseError
from kedi_lang.model.limits import MAX_SOURCE_BYTES
from kedi_lang.model.source import Diagnostic, Source, Span


def read_source(path: Path, name: str | None = None) -> Source:
    """Raises `OSError` if the file cannot be read, and `KediParseError` if it is too large or not UTF-8."""
    name = name or str(path)
    with path.open("rb") as file:
        data = file.read(MAX_SOURCE_BYTES + 1)
    if len(data) > MAX_SOURCE_BYTES:
        message = f"the file is larger than the limit of {MAX_SOURCE_BYTES // 1_000_000} MB of source"
        hint = "Keep data in files of its own and load it with Python."
        raise KediParseError(Source("", name), [Diagnostic(Span(1, 0, 1, 0), message, hint)])
    try:
        return Source(data.decode("utf-8"), name, path.absolute())
    except UnicodeDecodeError as error:
        readable = Source(data[: error.start].decode("utf-8"), name)
        line, column = len(readable.lines), len(readable.lines[-1])
        message = f"the file is not UTF-8: byte 0x{data[error.start]:02x} cannot stand here"
        fault = Diagnostic(Span(line, column, line, column + 1), message, "Save the file with the UTF-8 encoding.")
        raise KediParseError(readable, [fault]) from None
