"""A file's arguments and keys on disk, where a job can read them in order or pick one out."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from kedi_lang.runtime.session_state import SessionState
from kedi_lang.tables.keys import RollingKeys
from kedi_lang.tables.survey import is_plain_row

Row = tuple[Any, ...]


class SpooledKeys(RollingKeys):
    is_whole = True

    def __getitem__(self, position: int) -> str:
        return str(self.scratch.run("SELECT key FROM rows WHERE position = ?", position)[0][0])


class Spool:
    """It reads all the rows at once, so that a fault in the last is found before the first is paid for."""

    def __init__(self, cells: Iterable[Row], arguments_of: Callable[[Row], Row], session: SessionState) -> None:
        self.keys, self._arguments_of = SpooledKeys(), arguments_of
        self.has_whole_row, self.is_plain = False, True
        self._run = self.keys.scratch.run
        self._run("CREATE TABLE rows (position INTEGER PRIMARY KEY, key TEXT, cells BLOB)")
        for position, given in enumerate(cells):
            row = arguments_of(given)
            self._run("INSERT INTO rows VALUES (?, ?, ?)", position, self.keys.add(row), pickle.dumps(given))
            self.has_whole_row = self.has_whole_row or all(cell is not None for cell in row)
            self.is_plain = self.is_plain and is_plain_row(row, session)

    def __iter__(self) -> Iterator[Row]:
        return map(self.__getitem__, range(len(self.keys)))

    def __getitem__(self, position: int) -> Row:
        ((cells,),) = self._run("SELECT cells FROM rows WHERE position = ?", position)
        return self._arguments_of(pickle.loads(cells))
