"""Keeps the trees of recently parsed blocks, by their text."""

from __future__ import annotations

import threading
from collections import OrderedDict

from kedi_lang.syntax.blocks import Mode, parse_block
from kedi_lang.syntax.nodes import Block

_ENTRY_OVERHEAD = 50


class BlockCache:
    """A thread-safe cache that drops the least recently used blocks once their texts pass `capacity` characters."""

    def __init__(self, capacity: int = 1_000_000) -> None:
        self._capacity = capacity
        self._blocks: OrderedDict[tuple[str, Mode, int], Block] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._blocks)

    def admits(self, characters: int, blocks: int) -> bool:
        """Whether a source is small enough to store. A larger one would push out the rest, and then its own start."""
        return characters + blocks * _ENTRY_OVERHEAD <= self._capacity // 2

    def block(self, text: str, mode: Mode, indent: int, *, store: bool) -> Block:
        key = text, mode, indent
        with self._lock:
            if known := self._blocks.get(key):
                self._blocks.move_to_end(key)
                return known
        block = parse_block(text, mode, indent)
        if store:
            self._store(key, block)
        return block

    def clear(self) -> None:
        with self._lock:
            self._blocks.clear()
            self._size = 0

    def _store(self, key: tuple[str, Mode, int], block: Block) -> None:
        with self._lock:
            if key not in self._blocks:
                self._blocks[key] = block
                self._size += len(key[0]) + _ENTRY_OVERHEAD
            while self._size > self._capacity:
                (text, _, _), _ = self._blocks.popitem(last=False)
                self._size -= len(text) + _ENTRY_OVERHEAD
