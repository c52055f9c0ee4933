"""Finds the stale cells: those that must run, in order, for the notebook to hold what Run All would give."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from kedi_kernel.stale.records import DELETED, History, Key, Ran, Version
from kedi_kernel.stale.sources import Sources, goes_on
from kedi_lang.analysis.steps import DIRECTIVES


class Stale(NamedTuple):
    cell: str
    number: int
    reason: str


def stale_cells(history: History, running: str | None = None) -> list[Stale]:
    """Each comes after the cells that it needs."""
    plan = _Plan(history)
    return [
        Stale(ran.cell, ran.number, plan.reasons[ran]) for ran in plan.in_order() if ran.number and ran.cell != running
    ]


class _Plan:
    def __init__(self, history: History) -> None:
        self._history, self._sources = history, Sources(history)
        sources = self._sources
        self._present = set(sources.cells)
        self._inputs = {ran: self._inputs_of(ran) for ran in sources.cells}
        self._readers: dict[Ran, list[tuple[Ran, Key]]] = defaultdict(list)
        for ran, inputs in self._inputs.items():
            for key, source in inputs.items():
                if source is not None:
                    self._readers[source].append((ran, key))
        self.reasons: dict[Ran, str] = {}
        self._outdated: set[Ran] = set()
        self._remade: dict[Key, list[Ran]] = defaultdict(list)

        self._add([(ran, reason) for ran in sources.cells if (reason := self._change_for(ran))], is_outdated=True)
        while helpers := [(ran, reason) for ran, reason in self._helpers() if ran not in self.reasons]:
            if not self._add(helpers, is_outdated=False):
                break

    def in_order(self) -> Iterator[Ran]:
        position = self._sources.position
        waits_for = {ran: {one for one in self._inputs[ran].values() if one in self.reasons} for ran in self.reasons}
        ready = sorted((position[ran], ran) for ran, sources in waits_for.items() if not sources)
        while waits_for:
            # Cells that need each other run from the top.
            ran = heapq.heappop(ready)[1] if ready else min(waits_for, key=position.__getitem__)
            del waits_for[ran]
            yield ran
            for reader in {reader for reader, _ in self._readers[ran] if reader in waits_for}:
                waits_for[reader].discard(ran)
                if not waits_for[reader]:
                    heapq.heappush(ready, (position[reader], reader))

    def _inputs_of(self, ran: Ran) -> dict[Key, Ran | None]:
        """With the names that an edited function will read, which the last run knew nothing of."""
        inputs: dict[Key, Ran | None] = {}
        for key in (waiting := list(self._sources.needs(ran))):
            if key not in inputs:
                source = inputs[key] = self._source(ran, key)
                used = ran.used.get(key)
                if source and (used is None or used.stamp != source.made[key].stamp):
                    for name in sorted(source.made[key].later):
                        waiting += [name, *self._history.parts.get(name, ())]
        return inputs

    def _source(self, ran: Ran, key: Key) -> Ran | None:
        """With no cell above to make it, what was there all the same comes from whichever cell made it last."""
        source, history = self._sources.above(ran, key), self._history
        is_borrowed = not _is_item(key) or (key in ran.named and key not in history.overwritten)
        if source is None and is_borrowed and ran.used.get(key) and (held := history.held.get(key)):
            source = history.runs.get(held.cell or "")
        return source if source and source is not ran and source in self._present and key in source.made else None

    def _change_for(self, ran: Ran) -> str | None:
        changes = (self._change(ran, key, source) for key, source in self._inputs[ran].items())
        return next(filter(None, changes), None)

    def _change(self, ran: Ran, key: Key, source: Ran | None) -> str | None:
        used = ran.used.get(key)
        if used and used.cell == ran.cell and not ran.has_id:
            return None
        if key in ran.as_good and not (source and used and used.stamp == source.made[key].stamp):
            used = ran.as_good[key]
        if source is None:
            return used and self._change_without_source(ran, key, used)
        if _is_item(key) and source.time > ran.time and self._edits_in_place(ran, key[0]):
            return f"{self._label(key)} was filled again in {_title(source)}"
        now = source.made[key]
        if now.stamp == (used.stamp if used else DELETED):
            return None
        misuse = used and used.cell != source.cell and self._misuse(ran, key, used)
        return misuse or self._how_changed(key, now)

    def _change_without_source(self, ran: Ran, key: Key, used: Version) -> str | None:
        history, name = self._history, self._label(key)
        can_be_mended = self._start_of(ran, key) is not None
        if can_be_mended and (misuse := self._misuse(ran, key, used)):
            return misuse
        now = history.held.get(key)
        if now and now.stamp != used.stamp and now.cell != ran.cell and not _is_item(key):
            return self._how_changed(key, now)
        # Where no run can take the leftover away, one that the user has made since then clears the mark.
        since, maker = 0 if can_be_mended else ran.time, history.runs.get(used.cell or "")
        if history.removed_at.get(used.cell or "", 0) > since:
            return f"{name} came from a cell that has been deleted"
        if maker and key not in maker.made and history.dropped_at.get(key, 0) > since:
            return f"{name} is no longer in {_title(maker)}"
        return f"{name} came from an earlier run of {_title(maker)}" if can_be_mended and maker else None

    def _misuse(self, ran: Ran, key: Key, used: Version) -> str | None:
        maker, position = self._history.runs.get(used.cell or ""), self._sources.position
        if maker is ran:
            return f"it ran again on the {self._label(key)} that it had already changed"
        if maker and self._sources.is_ordered and position.get(maker, -1) > position[ran]:
            return f"it used the {self._label(key)} of {_title(maker)}, which is below it"
        return None

    def _how_changed(self, key: Key, now: Version) -> str:
        return f"{self._label(key)} {'was deleted' if now.stamp == DELETED else 'changed'} in {_title(now)}"

    def _start_of(self, ran: Ran, key: Key) -> Ran | None:
        """The cell that makes a value anew, if `ran` reads a part of it that others have overwritten."""
        return self._inputs[ran].get(key[0]) if key in ran.named and key in self._history.overwritten else None

    def _edits_in_place(self, ran: Ran, name: str) -> bool:
        return any(part.key is None and key in ran.made for key, part in self._history.parts[name].items())

    def _add(self, cells: list[tuple[Ran, str]], *, is_outdated: bool) -> bool:
        """With the cells that use what they make. One that only puts a value back will give equal data again."""
        known, waiting = len(self.reasons), [(ran, reason, is_outdated) for ran, reason in cells]
        for ran, reason, differs in waiting:
            if ran not in self._inputs or ran in self._outdated or (ran in self.reasons and not differs):
                continue
            if ran not in self.reasons:
                self.reasons[ran] = reason
                for key in ran.made:
                    self._remade[key].append(ran)
            if differs:
                self._outdated.add(ran)
            for reader, key in self._readers[ran]:
                if differs or isinstance(ran.made[key].stamp, int):
                    waiting.append((reader, f"it uses {self._label(key)} from {_title(ran)}, which is stale", True))
        return len(self.reasons) > known

    def _helpers(self) -> Iterator[tuple[Ran, str]]:
        """The cells whose values a stale cell needs and will not find, and those whose values would end up lost."""
        sources, held = self._sources, self._history.held
        for ran in self.reasons:
            for key, source in ({key: sources.above(ran, key) for key in ran.may_keep} | self._inputs[ran]).items():
                if source is None and key in held and (start := self._start_of(ran, key)):
                    yield start, f"{_title(ran)} needs {key[0]} as it was here"
                elif source is not None and self._is_lost(source, key, ran):
                    yield source, f"{_title(ran)} needs {self._label(key)} as it was here"
        for key in list(sources.makers):
            last = sources.last(key)
            if last is None or not self._is_lost(last, key, None):
                continue
            # Names such as `fig` and `i` are bound by many cells, each for itself.
            if _is_item(key) or goes_on(last, key) or any(read == key for _, read in self._readers[last]):
                name = key[0] if _is_item(key) and (key not in held or self._remade.get(key[0])) else key
                if (other := next(iter(self._remade.get(name, ())), None)) is not None:
                    yield last, f"its {self._label(key)} is lost when {_title(other)} runs"
                elif name in held:
                    yield last, f"its {self._label(key)} was lost when {_title(held[name])} ran"

    def _is_lost(self, source: Ran, key: Key, reader: Ran | None) -> bool:
        held, position = self._history.held.get(key), self._sources.position
        if held is None or held.stamp != source.made[key].stamp:
            return True
        if _is_item(key) and any(position[other] < position[source] for other in self._remade.get(key[0], ())):
            return True
        if isinstance(key, str) and any(position[other] < position[source] for other in self._changers(key)):
            return True
        end = len(position) if reader is None else position[reader]
        return any(other is not source and position[other] < end for other in self._remade.get(key, ()))

    def _changers(self, name: str) -> Iterator[Ran]:
        """The cells that have put a part into the value that `name` has now, or will."""
        history = self._history
        for part in history.parts.get(name, ()) if self._sources.is_ordered else ():
            yield from self._remade.get(part, ())
            if part in history.held and (ran := history.runs.get(history.held[part].cell or "")) in self._present:
                yield ran

    def _label(self, key: Key) -> str:
        if isinstance(key, str):
            return key
        part = self._history.parts.get(key[0], {}).get(key)
        return part.label if part else f"{key[0]}[{key[1]!r}]"


def _is_item(key: Key) -> bool:
    return isinstance(key, tuple) and key[0] != DIRECTIVES


def _title(made: Ran | Version) -> str:
    return f"cell [{made.number}]" if made.number else "another cell"
