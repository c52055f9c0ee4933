"""Tells a job in which every row will fail from one that only starts with bad rows."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from kedi_lang.model.errors import KediExecutionError

ROWS_THAT_MAY_FAIL_ALIKE = 20
_FROM_THE_TOP = _PROBES = ROWS_THAT_MAY_FAIL_ALIKE // 2


class Trial:
    """While every row so far has failed alike, the job tries only probes: rows from all over the rest of the table."""

    def __init__(self, count: int) -> None:
        self.is_open = count > ROWS_THAT_MAY_FAIL_ALIKE
        """No row has succeeded, or failed in another way."""
        self.probed: set[int] = set()
        self._count = count
        self._kind: object = None
        self._failed = self._excused = 0
        self._probes: Iterator[int] | None = None
        self._probes_due = _PROBES

    @property
    def is_probing(self) -> bool:
        return self.is_open and self._failed >= _FROM_THE_TOP

    @property
    def has_only_failures(self) -> bool:
        """Counting the excused ones."""
        return self.is_open and self._failed + self._excused >= _FROM_THE_TOP

    def note(self, position: int, error: KediExecutionError | None, *, is_excused: bool) -> None:
        """An excused failure foretells nothing, as that of a row which is known to be bad."""
        if error is not None and is_excused:
            self._excused += 1
            self._probes_due += position in self.probed
        elif error is not None and self._kind in (None, kind := (error.cause_name, *error.frames[-1:])):
            self._kind, self._failed = kind, self._failed + 1
        else:
            self.is_open = False

    def next_probe(self, untried_from: int) -> int | None:
        if self._probes is None:
            rest = range(untried_from, self._count)
            spread = (rest[(step * len(rest) - 1) // _PROBES] for step in range(1, _PROBES + 1) if rest)
            self._probes = (position for position in chain(spread, rest) if position not in self.probed)
        if not self._probes_due or (position := next(self._probes, None)) is None:
            return None
        self._probes_due -= 1
        self.probed.add(position)
        return position
