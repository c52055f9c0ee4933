"""What a program or fragment leaves for its front end to show."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple


class Captured(NamedTuple):
    name: str
    type: str
    value: Any


@dataclass(frozen=True, slots=True)
class Outcome:
    has_result: bool
    """A top-level `=` ran. Its value may well be `None`."""
    result: Any = None
    captures: tuple[Captured, ...] = ()
    """What the top-level templates and raw invokes bound, in source order."""
    replies: tuple[str, ...] = ()
    """The replies to top-level prompts without captures."""
    outdated: tuple[str, ...] = ()
    """The procedures that keep an earlier model or earlier instructions, if this fragment changed them."""
