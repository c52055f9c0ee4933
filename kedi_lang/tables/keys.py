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

_PLAIN_CELLS = frozenset({str, int, float})
_LONGEST_ROW = 10**9
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_KEY = re.compile(r"([0-9a-f]{16}):([0-9]{1,18})(/|$)")


class RowKeys:
    """Cassettes hold these keys, so they can never change."""

    def __init__(self, rows: Iterable[Any], prefix: str = "") -> None:
        self.prefix = prefix
        self._digests, self._ranks = array("Q"), array("Q")
        self._counts: dict[int, int] = {}
        for row in rows:
            is_plain = type(row) is tuple and _PLAIN_CELLS.issuperset(map(type, row))
            text = f"[{row!r}]" if is_plain else _text_of(row)
            text = _ADDRESS.sub("", text) if " at 0x" in text else text
            self._digests.append(found := int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:8]))
            self._ranks.append(rank := self._counts.get(found, 0))
            self._counts[found] = rank + 1

    def __len__(self) -> int:
        return len(self._digests)

    def __getitem__(self, position: int) -> str:
        return f"{self.prefix}{self._digests[position]:016x}:{self._ranks[position]}"

    def has(self, key: str) -> bool:
        """Whether `key` is that of one of the rows, or of a tool or a job within one."""
        found = _KEY.match(key, len(self.prefix)) if key.startswith(self.prefix) else None
        return found is not None and int(found[2]) < self._counts.get(int(found[1], 16), 0)

    def in_order(self) -> str:
        """A digest of all the rows."""
        return hashlib.sha256(self._digests).hexdigest()[:16]

    def in_any_order(self) -> str:
        return digest(str(sum(self._digests)))


def _text_of(row: Any) -> str:
    return "too long to print" if least_size(row, _LONGEST_ROW) > _LONGEST_ROW else render([row])
