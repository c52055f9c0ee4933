"""Knows a row by its values and its rank among equal rows, so that filtering and sorting lose no answer."""

from __future__ import annotations

import hashlib
import re
from array import array
from collections.abc import Iterable
from typing import Any

from kedi_lang.model.identity import digest
from kedi_lang.runtime.rendering import render
from kedi_lang.runtime.sizes import least_size
from kedi_lang.store.scratch import Scratch

_PLAIN_CELLS = frozenset({str, int, float})
_LONGEST_ROW = 10**9
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_NAME_OF_MEDIA = re.compile(r"(<(?:image|audio|video|document)) [^·]{1,300}(· \w+/[^<>]{1,200} · [0-9a-f]{12}>)")
_KEY = re.compile(r"([0-9a-f]{16}):([0-9]{1,18})(/|$)")
_COUNT = "INSERT INTO counts VALUES (?, 1) ON CONFLICT (digest) DO UPDATE SET count = count + 1 RETURNING count - 1"


class RowKeys:
    """Cassettes hold these keys, so they can never change."""

    def __init__(self, rows: Iterable[Any], prefix: str = "") -> None:
        self.prefix = prefix
        self._digests, self._ranks = array("Q"), array("Q")
        self._counts: dict[int, int] = {}
        self.extend(rows)

    def extend(self, rows: Iterable[Any]) -> range:
        """Gives their positions."""
        start = len(self._digests)
        for row in rows:
            self._digests.append(found := _digest_of(row))
            self._ranks.append(rank := self._counts.get(found, 0))
            self._counts[found] = rank + 1
        return range(start, len(self._digests))

    def __len__(self) -> int:
        return len(self._digests)

    def __getitem__(self, position: int) -> str:
        return f"{self.prefix}{self._digests[position]:016x}:{self._ranks[position]}"

    def has(self, key: str) -> bool:
        """Whether `key` is that of one of the rows, or of a tool or a job within one."""
        found = _KEY.match(key, len(self.prefix)) if key.startswith(self.prefix) else None
        return found is not None and int(found[2]) < self._count_of(found[1])

    def in_order(self) -> str:
        """A digest of all the rows."""
        return hashlib.sha256(self._digests).hexdigest()[:16]

    def in_any_order(self) -> str:
        return digest(str(sum(self._digests)))

    def _count_of(self, digits: str) -> int:
        return self._counts.get(int(digits, 16), 0)


class RollingKeys(RowKeys):
    """The same keys for rows that are added one by one, counted on disk. A subclass finds them by position."""

    is_whole = False
    """All the rows are added before any runs."""

    def __init__(self, prefix: str = "") -> None:
        super().__init__((), prefix)
        self.scratch = Scratch("CREATE TABLE counts (digest TEXT PRIMARY KEY, count INTEGER) WITHOUT ROWID")
        self._added = self._sum = 0

    def __len__(self) -> int:
        return self._added

    def add(self, row: Any) -> str:
        """Gives its key."""
        found = _digest_of(row)
        self._added, self._sum = self._added + 1, self._sum + found
        ((rank,),) = self.scratch.run(_COUNT, digits := f"{found:016x}")
        return f"{self.prefix}{digits}:{rank}"

    def in_any_order(self) -> str:
        return digest(str(self._sum))

    def _count_of(self, digits: str) -> int:
        return sum(count for (count,) in self.scratch.run("SELECT count FROM counts WHERE digest = ?", digits))


def _digest_of(row: Any) -> int:
    is_plain = type(row) is tuple and _PLAIN_CELLS.issuperset(map(type, row))
    text = f"[{row!r}]" if is_plain else _text_of(row)
    text = _ADDRESS.sub("", text) if " at 0x" in text else text
    # Media count by their content alone.
    text = _NAME_OF_MEDIA.sub(r"\1 \2", text) if not is_plain and " · " in text else text
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:8])


def _text_of(row: Any) -> str:
    return "too long to print" if least_size(row, _LONGEST_ROW) > _LONGEST_ROW else render([row])
