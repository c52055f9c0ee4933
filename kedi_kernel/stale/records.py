"""What is remembered of the cells that ran. No value is, so that deleting a variable frees its memory."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from kedi_lang.analysis.python_steps import Part

Key: TypeAlias = str | tuple[str, str]
"""A name, or a name with the key of one of its parts."""

DELETED = b"deleted"


class Version(NamedTuple):
    """A value as one run of a cell left it."""

    stamp: bytes | int
    """Equal for values that are the same. A number stands for one that could not be compared, and never returns."""
    cell: str | None
    """`None` if it was there before Kedi was loaded."""
    number: int | None = None
    """The cell's execution count."""
    later: frozenset[str] = frozenset()
    """The names that it reads when it is called."""
    binds_later: frozenset[str] = frozenset()


@dataclass(slots=True, eq=False)
class Ran:
    """The latest run of a cell."""

    cell: str
    """Its id, or where the front end sends none, its text."""
    text: str
    has_id: bool
    number: int | None
    time: int = 0
    used: dict[Key, Version | None] = field(default_factory=dict)
    """`None` for what nothing had bound."""
    whole: set[str] = field(default_factory=set)
    """The names that it read with all their parts."""
    named: set[Key] = field(default_factory=set)
    """The parts that it read by name."""
    as_good: dict[Key, Version | None] = field(default_factory=dict)
    """What an earlier run used, with the same result as this one, which used the cell's own."""
    may_keep: set[str] = field(default_factory=set)
    """The names that it binds only on some paths."""
    made: dict[Key, Version] = field(default_factory=dict)


@dataclass(slots=True)
class History:
    runs: dict[str, Ran] = field(default_factory=dict)
    """In the order in which the cells first ran."""
    held: dict[Key, Version] = field(default_factory=dict)
    """What the kernel has now."""
    parts: dict[str, dict[Key, Part]] = field(default_factory=dict)
    """Every part of a name that a cell has assigned."""
    overwritten: set[Key] = field(default_factory=set)
    """The parts that their value had before any cell assigned them, and that only making it again brings back."""
    order: list[str] | None = None
    """The notebook's cells from top to bottom, if the front end has told."""
    told_at: int = 0
    removed_at: dict[str, int] = field(default_factory=dict)
    """When a cell left the notebook."""
    dropped_at: dict[Key, int] = field(default_factory=dict)
    """When a cell that had made it ran without making it."""
    time: int = 0

    def tick(self) -> int:
        self.time += 1
        return self.time

    def arrange(self, cells: list[tuple[str, int | None]]) -> None:
        """Takes the id and the execution count of each cell that the notebook has now."""
        order, self.told_at = [cell for cell, _ in cells], self.tick()
        if self.runs.keys().isdisjoint(order):
            self._follow_new_ids({count: cell for cell, count in cells if count})
        for cell in set(self.order or ()).difference(order):
            self.removed_at[cell] = self.told_at
        for cell in self.removed_at.keys() & order:
            del self.removed_at[cell]
        self.order = order

    def _follow_new_ids(self, by_count: dict[int, str]) -> None:
        """A notebook older than format 4.5 saves no ids, so its cells get new ones at each reload."""
        before = set(self.order or ())
        new = {
            cell: by_count[ran.number] for cell, ran in self.runs.items() if cell in before and ran.number in by_count
        }
        for versions in (self.held, *(one for ran in self.runs.values() for one in (ran.used, ran.made))):
            for key, version in versions.items():
                if version and version.cell in new:
                    versions[key] = version._replace(cell=new[version.cell])
        for ran in self.runs.values():
            ran.cell = new.get(ran.cell, ran.cell)
        self.runs = {ran.cell: ran for ran in self.runs.values()}
