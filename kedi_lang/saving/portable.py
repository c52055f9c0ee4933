"""Writes the portable format: values as JSON, and declarations as their source.

Text, booleans, `None` and ordinary numbers stand as themselves, and any other value as `[tag, *parts]`. One that may
be shared stands once, in the list `objects`, and as `["object", position]` wherever it is used. An object refers only
to earlier ones. `modules` has the names that the procedures of imported Kedi modules read.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from enum import Enum
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any, get_origin

from pydantic import BaseModel

from kedi_lang.agents.state import AgentState, Profile
from kedi_lang.analysis.dataflow import flow_of
from kedi_lang.analysis.module_paths import BUILTIN_MODULES
from kedi_lang.model.question import Backend
from kedi_lang.model.source import Source
from kedi_lang.runtime.mappable import REGISTERED_TYPES, Mappable
from kedi_lang.runtime.origin import Module
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.session import Session
from kedi_lang.runtime.types.checks import TypeCheck
from kedi_lang.runtime.types.records import RecordType
from kedi_lang.saving import classes, declarations, kinds
from kedi_lang.saving.contents import Item
from kedi_lang.saving.errors import CannotKeep
from kedi_lang.saving.imported import Imports, module_parts, name_of
from kedi_lang.saving.keys import KeyWatch
from kedi_lang.saving.rebuilding import ONLY_PICKLED, Builder

_LARGEST_EXACT = 2**53


class Writer:
    def __init__(self, session: Session, keys: KeyWatch) -> None:
        self._keys = keys
        self._items: list[Any] = []
        self._objects: list[Any] = []
        self._positions: dict[object, tuple[int, object]] = {}
        """By identity, with the object, which must live for as long as its id is in use."""
        self._tops = {id(session.top.namespace): 0}
        self._module_names: dict[tuple[int, str], Any] = {}
        self._known = {id(value): ["constant", name] for name, value in kinds.CONSTANTS.items()} | {
            id(binding.value): ["built_in", path.stem, name]
            for path, exports in session.top.importer.loaded().items()
            if path.parent == BUILTIN_MODULES.resolve()
            for name, binding in exports.items()
        }
        self._texts: list[str] = []
        self._open: set[int] = set()
        self._wanted: list[tuple[dict[str, Any], str]] = []
        self._trial = Builder(session, session.new_module(Source("")), Imports("it", is_trusted=True))
        """Reads back what is written, since one value that cannot be rebuilt would cost the whole file."""

    def add(self, item: Item) -> None:
        """Raises, and leaves no trace of the item, if it cannot be kept."""
        sizes = len(self._objects), len(self._module_names)
        self._texts, self._open, self._wanted = [], set(), []
        try:
            if item.section in ONLY_PICKLED:
                raise CannotKeep(ONLY_PICKLED[item.section])
            written = self._each(item)
            while self._wanted:
                self._add_module_name(*self._wanted.pop())
            self._keys.check_text("\n".join(self._texts))
            self._trial.catch_up(self._objects)
            for part in (*written, *islice(self._module_names.values(), sizes[1], None)):
                self._trial.built(part)
        except Exception:
            del self._objects[sizes[0] :], self._trial.objects[sizes[0] :]
            while len(self._positions) > sizes[0]:
                self._positions.popitem()
            self._module_names = dict(islice(self._module_names.items(), sizes[1]))
            raise
        self._items.append(written)

    def body(self) -> dict[str, Any]:
        modules = [[top, name, value] for (top, name), value in self._module_names.items()]
        return {"format": "portable", "objects": self._objects, "modules": modules, "items": self._items}

    def _each(self, values: Iterable[Any]) -> list[Any]:
        written, note = [], self._texts.append
        for value in values:
            if (kind := type(value)) is str:
                note(value)
            elif not (
                value is None
                or kind is bool
                or (kind is int and abs(value) <= _LARGEST_EXACT)
                or (kind is float and math.isfinite(value))
            ):
                value = self._tagged(value)
            written.append(value)
        return written

    def _tagged(self, value: Any) -> list[Any]:
        identity = value if type(value) is declarations.Written else id(value)
        if identity in self._positions:
            return ["object", self._positions[identity][0]]
        if id(value) in self._known:
            return self._known[id(value)]
        if isinstance(value, Module):
            return ["top", self._tops.setdefault(id(value.namespace), len(self._tops))]
        if isinstance(value, ModuleType):
            return ["module", *module_parts(value)]
        if type(value) is bytes:
            self._texts.append(value.decode("latin-1"))
            return ["bytes", *kinds.KINDS[bytes].parts(value)]
        if (kind := kinds.KINDS.get(TypeCheck if isinstance(value, TypeCheck) else type(value))) is None:
            if callable(value) and get_origin(value) is None and (name := name_of(value)):
                return ["named", *name]
            kind = _kind_of(value)
        if id(value) in self._open:
            raise CannotKeep("it holds itself")
        self._open.add(id(value))
        written = [kind.tag, *self._parts(value, kind)]
        self._open.remove(id(value))
        if not kind.is_shared:
            return written
        self._positions[identity] = len(self._objects), value
        self._objects.append(written)
        return ["object", len(self._objects) - 1]

    def _parts(self, value: Any, kind: kinds.Kind) -> list[Any]:
        if isinstance(value, dict):
            self._keys.check_pairs(value.items())
        elif kind is kinds.OBJECT:
            self._keys.check_pairs(vars(value).items())
        elif isinstance(value, declarations.Written | Source):
            self._keys.check_source(value.text)
        elif isinstance(value, AgentState):
            value = self._keys.removed_from(value)
        elif isinstance(value, Backend) and value.instance is not None:
            raise CannotKeep("it uses an adapter object")
        elif isinstance(value, Procedure):
            self._want(value.definition.origin.top.namespace, value.definition.flow.reads)
        elif isinstance(value, Profile):
            statement, origin = declarations.profile_source(value)
            self._want(origin.top.namespace, flow_of(statement.members).reads)
            return self._each([declarations.Written.of(statement, origin.source, origin.offset), origin.top])
        elif isinstance(value, FunctionType):
            parts = declarations.function_parts(value)
            self._keys.check_source(parts[0])
            top = self._want(value.__globals__, declarations.global_names(value.__code__))
            return [["top", top], *self._each(parts)]
        elif kind is kinds.QUERY:
            parts = value.saved_parts()
            top = self._want(getattr(parts[0], "__globals__", {}), [REGISTERED_TYPES])
            return [["top", top], *self._each(parts)]
        return self._each(kind.parts(value))

    def _want(self, namespace: dict[str, Any], names: Iterable[str]) -> int:
        """The session's own names are saved anyway."""
        if top := self._tops.setdefault(id(namespace), len(self._tops)):
            self._wanted += [(namespace, name) for name in names if name in namespace and name != "args"]
        return top

    def _add_module_name(self, namespace: dict[str, Any], name: str) -> None:
        if (place := (self._tops[id(namespace)], name)) not in self._module_names:
            try:
                self._keys.check_pairs([(name, namespace[name])])
                (self._module_names[place],) = self._each([namespace[name]])
            except CannotKeep as obstacle:
                raise CannotKeep(f"it needs {name} of its module, and {obstacle}") from None


def _kind_of(value: Any) -> kinds.Kind:
    kind = type(value)
    if isinstance(value, type | FunctionType) and str(value.__module__).startswith("kedi_lang."):
        raise CannotKeep(f"it is or holds {value.__name__}, which is internal to Kedi")
    if isinstance(value, RecordType) and "__kedi_shape__" in vars(value):
        return kinds.RECORD_TYPE
    if isinstance(value, Enum) and kind.__members__.get(value.name) is value:
        return kinds.MEMBER
    if isinstance(value, type) and issubclass(value, Enum | BaseModel):
        return kinds.ENUM if issubclass(value, Enum) else kinds.MODEL_TYPE
    if isinstance(value, Profile | FunctionType):
        return kinds.PROFILE if isinstance(value, Profile) else kinds.FUNCTION
    if isinstance(value, Mappable):
        if not hasattr(value, "saved_parts"):
            raise CannotKeep("it is or holds what with_examples gives")
        return kinds.QUERY
    if isinstance(value, type) and classes.is_own_dataclass(value):
        return kinds.DATACLASS
    if isinstance(value, BaseModel) or classes.is_own_dataclass(kind):
        return kinds.OBJECT
    if get_origin(value) is not None:
        return kinds.GENERIC
    if kind.__module__.partition(".")[0] in kinds.FRAME_LIBRARIES or kind.__name__ == "RecordArray":
        from kedi_lang.saving import frames

        if found := frames.kind_of(value):
            return found
    what = f"the Python class {value.__name__}" if isinstance(value, type) else f"an object of class {kind.__name__}"
    raise CannotKeep(f"it is or holds {what}")
