"""A tool's result that is made piece by piece."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterable, AsyncIterator, Callable, Generator, Iterable
from contextlib import closing
from typing import Any, Literal, TypeAlias

from kedi_lang.adapters.tool_turns import strict_json
from kedi_lang.model.artifact_errors import ArtifactStreamError

Kind: TypeAlias = Literal["text", "bytes", "json", "object"]
_Source: TypeAlias = Iterable[Any] | AsyncIterable[Any]
_Bytes = bytes
_END = object()


class ArtifactStream:
    """What a tool returns to have a large result stored as it is made. Make one with `text`, `bytes` or `json_items`.

    Its source may be sync or async, and is read once. Where artifacts are off, the model gets the whole of it.
    """

    def __init__(self, kind: Kind, source: _Source) -> None:
        if isinstance(source, str | _Bytes) or not isinstance(source, Iterable | AsyncIterable):
            message = f"an ArtifactStream needs a source of chunks, not a {type(source).__name__}"
            raise ArtifactStreamError(message, hint="Give a generator, or return the value itself.")
        self.kind, self._unread = kind, [source]

    @classmethod
    def text(cls, chunks: Iterable[str] | AsyncIterable[str]) -> ArtifactStream:
        """The chunks, joined into one text."""
        return cls("text", chunks)

    @classmethod
    def bytes(cls, chunks: Iterable[_Bytes] | AsyncIterable[_Bytes]) -> ArtifactStream:
        """The chunks, joined into one `bytes`."""
        return cls("bytes", chunks)

    @classmethod
    def json_items(cls, items: _Source) -> ArtifactStream:
        """One JSON array of the items."""
        return cls("json", items)

    def pieces(self) -> Generator[str, None, None]:
        """Its content as text, with bytes as Latin-1. For a thread without an event loop."""
        if not self._unread:
            raise ArtifactStreamError("this ArtifactStream has been read", hint="Return a new one from each call.")
        source, count = self._unread.pop(), 0
        try:
            with closing(_awaited(source) if isinstance(source, AsyncIterable) else _drawn(source)) as chunks:
                for count, chunk in enumerate(chunks, 1):
                    yield self._piece(chunk, is_first=count == 1)
        except ArtifactStreamError:
            raise
        except Exception as error:
            message = f"an ArtifactStream failed with {type(error).__name__} after {count} chunks"
            raise ArtifactStreamError(
                message, hint="The exception is this error's .original.", original=error
            ) from None
        if self.kind == "json":
            yield "]" if count else "[]"

    def __kedi_result__(self) -> Any:
        return value_of(self.kind, "".join(self.pieces()))

    def _piece(self, chunk: object, *, is_first: bool) -> str:
        if self.kind == "json" and (text := strict_json(chunk)) is not None:
            return ("[" if is_first else ",") + canonical(json.loads(text))
        if self.kind == "text" and isinstance(chunk, str):
            return chunk
        if self.kind == "bytes" and isinstance(chunk, _Bytes | bytearray | memoryview):
            return str(chunk, "latin-1")
        message = f"an ArtifactStream of {self.kind} cannot hold the {type(chunk).__name__} that it was given"
        raise ArtifactStreamError(message, hint="Use ArtifactStream.text, .bytes or .json_items to fit the chunks.")


canonical: Callable[[Any], str] = json.JSONEncoder(sort_keys=True, ensure_ascii=False, separators=(",", ":")).encode


def value_of(kind: Kind, text: str) -> Any:
    return text.encode("latin-1") if kind == "bytes" else json.loads(text) if kind == "json" else text


def _drawn(source: Iterable[Any]) -> Generator[Any, None, None]:
    yield from source


def _awaited(source: AsyncIterable[Any]) -> Generator[Any, None, None]:
    async def following(chunks: AsyncIterator[Any]) -> Any:
        return await anext(chunks, _END)

    with asyncio.Runner() as runner:
        chunks = aiter(source)
        while (chunk := runner.run(following(chunks))) is not _END:
            yield chunk
