"""Which cell each cell should get a name from."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from kedi_kernel.stale.records import History, Key, Ran
from kedi_lang.analysis.steps import DIRECTIVES


class Sources:
    """Where the notebook's order is known, it is the nearest cell above that makes the name, as in Run All.

    Elsewhere a new cell may be an edit of an old one. So it is the cell that last made the name from scratch, or one of
    those that go on from there, such as `x = x + 1`, which are taken in the order of their first runs.
    """

    def __init__(self, history: History) -> None:
        self._history, self.is_ordered = history, history.order is not None
        runs = history.runs
        if history.order is None:
            self.cells = list(runs.values())
        else:
            newer = [cell for cell, ran in runs.items() if ran.time > history.told_at and ran.has_id]
            self.cells = [runs[cell] for cell in dict.fromkeys([*history.order, *newer]) if cell in runs]
        self.position = {ran: position for position, ran in enumerate(self.cells)}
        self.makers: dict[Key, list[Ran]] = defaultdict(list)
        for ran in self.cells:
            for key in ran.made:
                self.makers[key].append(ran)
        self._roots: dict[Key, Ran] = {}
        if not self.is_ordered:
            self._put_latest_first()

    def above(self, ran: Ran, key: Key) -> Ran | None:
        makers, root = self.makers.get(key, []), self._roots.get(key)
        if root is ran:
            return None
        is_after_all = not (self.is_ordered or ran.has_id or key in ran.made)
        index = len(makers) if is_after_all else bisect_left(makers, self.position[ran], key=self.position.get)  # type: ignore[arg-type]
        source = makers[index - 1] if index else root
        if source is None or isinstance(key, str) or key[0] == DIRECTIVES:
            return source
        # A part belongs to the value that it was put in.
        return source if self.above(source, key[0]) is self.above(ran, key[0]) else None

    def last(self, key: Key) -> Ran | None:
        """The cell whose value Run All would leave."""
        last = makers[-1] if (makers := self.makers.get(key)) else self._roots.get(key)
        if last is None or isinstance(key, str) or key[0] == DIRECTIVES:
            return last
        return last if self.above(last, key[0]) is self.last(key[0]) else None

    def needs(self, ran: Ran) -> Iterator[Key]:
        """With the parts that cells above have added since it ran."""
        yield from ran.used
        named = {name for name, _ in ran.named}  # type: ignore[str-unpack]
        for name in ran.whole | named:
            if self.is_ordered or ran.has_id or name == DIRECTIVES:
                for key, part in self._history.parts.get(name, {}).items():
                    if key not in ran.used and key not in ran.made and (name in ran.whole or part.key is None):
                        source = self.above(ran, key)
                        if source and (name == DIRECTIVES or self.position[source] < self.position[ran]):
                            yield key

    def _put_latest_first(self) -> None:
        for key, makers in self.makers.items():
            going_on = [ran for ran in makers if goes_on(ran, key)]
            if fresh := [ran for ran in makers if not goes_on(ran, key)]:
                self._roots[key] = max(fresh, key=attrgetter("time"))
            self.makers[key] = going_on
        self.cells = [ran for ran in self.cells if not self._is_replaced(ran)]

    def _is_replaced(self, ran: Ran) -> bool:
        """Without an id, a cell is taken for an old draft once others have made all that it made."""
        is_outdone = (not goes_on(ran, key) and self._roots[key] is not ran for key in ran.made)
        return not ran.has_id and bool(ran.made) and all(is_outdone)


def goes_on(ran: Ran, key: Key) -> bool:
    """It makes `key` from an earlier value of `key`."""
    return ran.used.get(key) is not None if isinstance(key, str) else key in ran.named and key in ran.used
