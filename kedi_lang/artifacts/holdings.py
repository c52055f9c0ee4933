"""The artifacts of one run, row or session: their references, their quota and their expiry."""

from __future__ import annotations

import asyncio
import threading
import time
import weakref
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from kedi_lang.artifacts.bodies import Body
from kedi_lang.artifacts.streams import Kind
from kedi_lang.model.artifact_errors import (
    ArtifactExpiredError,
    ArtifactNotFoundError,
    ArtifactQuotaExceededError,
    ArtifactReleasedError,
)
from kedi_lang.model.identity import digest

_MEDIA_TYPES = {"json": "application/json", "bytes": "application/octet-stream"}
_DIGITS = 12
_AGAIN = "call the tool again if you still need it"


@dataclass(eq=False)
class Artifact:
    body: Body
    kind: Kind
    source: str
    """The tool that gave it."""
    shape: str
    is_sensitive: bool
    policy: Mapping[str, Any]
    """That of the call which made it."""
    created_at: float
    read_at: float
    ref_id: str = ""
    index: tuple[int, bytes] | None = None
    """The length of the passages that were last queried, and the SQLite database of their words."""

    @property
    def media_type(self) -> str:
        return _MEDIA_TYPES.get(self.kind, "text/plain")

    @property
    def expires_at(self) -> float | None:
        spans = (self.created_at, self.policy["ttl"]), (self.read_at, self.policy["idle_ttl"])
        return min((start + span for start, span in spans if span), default=None)

    def metadata(self, *, with_times: bool) -> dict[str, Any]:
        what = {"json": f"JSON, {self.shape}", "bytes": "bytes, which are read as Base64"}
        text = f"text of {self.body.lines:,} line{'s' * (self.body.lines != 1)}"
        times = {"created_at": _written(self.created_at), "expires_at": _written(self.expires_at)}
        return {
            "ref_id": self.ref_id,
            "logical_type": self.kind,
            "media_type": self.media_type,
            "summary": f"The result of {self.source}: {what.get(self.kind, text)}",
            "size_bytes": self.body.size,
            "char_count": self.body.chars,
            "sensitive": self.is_sensitive,
        } | (times if with_times else {})


class Holdings:
    """Safe to use from any thread."""

    def __init__(self) -> None:
        self._live: dict[str, Artifact] = {}
        self._dead: dict[str, type[ArtifactExpiredError | ArtifactReleasedError]] = {}
        self._counts = Counter[str]()
        self._lock = threading.RLock()
        self._swept_on: asyncio.AbstractEventLoop | None = None

    def live(self) -> list[Artifact]:
        """Oldest first."""
        with self._lock:
            now = time.time()
            for artifact in list(self._live.values()):
                if (end := artifact.expires_at) is not None and end <= now:
                    self._end(artifact.ref_id, ArtifactExpiredError)
            return list(self._live.values())

    def add(self, new: Artifact, prefix: str, taken: Collection[str], *, is_named_by_content: bool) -> Artifact:
        """Or gives the live one with the same content from the same tool. A counted ID is none of those `taken`."""
        content = new.source, new.kind, new.body.digest
        with self._lock:
            live = self.live()
            if is_named_by_content:
                new.ref_id = f"{prefix}_{int(digest(repr(content)), 16) % 10**_DIGITS:0{_DIGITS}}"
            for old in live:
                if (old.source, old.kind, old.body.digest) == content and new.ref_id in ("", old.ref_id):
                    return old
            _check_room(live, new)
            while not new.ref_id or (not is_named_by_content and new.ref_id in taken):
                self._counts[prefix] += 1
                new.ref_id = f"{prefix}_{self._counts[prefix]}"
            self._dead.pop(new.ref_id, None)
            self._live[new.ref_id] = new
        return new

    def read(self, ref_id: str) -> Artifact:
        with self._lock:
            self.live()
            if (cause := self._dead.get(ref_id)) is not None:
                raise cause(f"{ref_id} {'has expired' if cause is ArtifactExpiredError else 'was released'}; {_AGAIN}")
            if ref_id not in self._live:
                raise ArtifactNotFoundError(f"there is no artifact {ref_id[:80]}, or no longer; {_AGAIN}")
            self._live[ref_id].read_at = time.time()
            return self._live[ref_id]

    def release(self, ref_id: str) -> bool:
        """Whether it was live."""
        with self._lock:
            if self._dead.get(ref_id) is ArtifactReleasedError:
                return False
            self._end(self.read(ref_id).ref_id, ArtifactReleasedError)
            return True

    def clear(self) -> None:
        with self._lock:
            self._live.clear()

    def keep_swept(self, loop: asyncio.AbstractEventLoop) -> None:
        """Frees what expires while nobody looks. The timer keeps neither these holdings nor the process alive."""
        with self._lock:
            is_news, self._swept_on = self._swept_on is not loop, loop
        if is_news:
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(Holdings._sweep, weakref.ref(self))

    @staticmethod
    def _sweep(weakly: weakref.ref[Holdings]) -> None:
        if (self := weakly()) is not None:
            with self._lock:
                if gaps := [artifact.policy["cleanup_interval"] for artifact in self.live()]:
                    asyncio.get_running_loop().call_later(min(gaps), Holdings._sweep, weakly)
                else:
                    self._swept_on = None

    def _end(self, ref_id: str, cause: type[ArtifactExpiredError | ArtifactReleasedError]) -> None:
        del self._live[ref_id]
        self._dead[ref_id] = cause


def _check_room(live: list[Artifact], new: Artifact) -> None:
    for key, used in (("max_artifacts", len(live) + 1), ("session_quota", sum(a.body.size for a in (*live, new)))):
        if used > new.policy[key]:
            message = (
                f"the result of {new.source} cannot be stored: {key} is {new.policy[key]:,}, and it needs {used:,}"
            )
            raise ArtifactQuotaExceededError(message, hint=f"Raise {key} or shorten ttl under > artifacts:.")


def _written(moment: float | None) -> str | None:
    return None if moment is None else datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")
