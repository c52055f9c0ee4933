"""What a front end says after it has saved or loaded a session."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, ModuleType

from kedi_lang.agents.state import Profile
from kedi_lang.model.errors import KediError
from kedi_lang.reports.figures import counted
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.types.names import is_type
from kedi_lang.saving.contents import Item
from kedi_lang.saving.declarations import global_names
from kedi_lang.saving.errors import Obstacle
from kedi_lang.saving.imported import name_of

_NOUNS = ("procedure", "type", "profile", "function", "value", "import", "suite", "setting")


def inventory(items: list[Item]) -> str:
    """Such as `2 procedures, 1 type and 5 values`."""
    counts = Counter(map(_noun, items))
    *first, last = [counted(counts[noun], noun) for noun in _NOUNS if counts[noun]] or ["nothing"]
    return f"{', '.join(first)} and {last}" if first else last


def losses(left_out: list[Obstacle], items: list[Item]) -> Iterator[tuple[str, str]]:
    """Each obstacle, with those of `items` that will fail until it is defined again."""
    for subject, reason in left_out:
        readers = [item.name for item in items if item.is_name and _reads(item.value, subject)]
        yield subject, reason + (f"; needed by {', '.join(readers)}" if readers else "")


def _reads(value: object, name: str) -> bool:
    if isinstance(value, Mappable):
        # A bound function may have to read its file.
        with suppress(KediError, OSError):
            return name in value.workings().flow.reads
    return isinstance(value, FunctionType) and value.__module__ == "__main__" and name in global_names(value.__code__)


def _noun(item: Item) -> str | None:
    if item.is_echo:
        return None
    if not item.is_name:
        return {"generated": None, "suite": "suite"}.get(item.section, "setting")
    if isinstance(value := item.value, Mappable | Profile):
        return value.kind if isinstance(value, Profile) else "procedure"
    if isinstance(value, ModuleType) or (callable(value) and name_of(value)):
        return "import"
    if isinstance(value, type | FunctionType):
        return "type" if isinstance(value, type) else "function"
    return "type" if is_type(value) else "value"
