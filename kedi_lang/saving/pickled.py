"""The `python` format: a pickle, which holds nearly anything, for the one environment that wrote it."""

from __future__ import annotations

import base64
import inspect
import io
import os
import pickle
import platform
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from tokenize import TokenError
from types import FunctionType, ModuleType
from typing import Any

from pydantic import SecretBytes, SecretStr

from kedi_lang.agents.state import AgentState, Profile
from kedi_lang.model.question import Backend
from kedi_lang.runtime.origin import Suite
from kedi_lang.runtime.pickling import ProcedurePickler
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.session import Session
from kedi_lang.saving import declarations
from kedi_lang.saving.contents import Item
from kedi_lang.saving.errors import CannotKeep, SessionLoadError
from kedi_lang.saving.keys import KeyWatch
from kedi_lang.version import __version__

_OF_THIS_PROCESS = ("_lock", "_swept_on")


class Writer:
    def __init__(self, session: Session, keys: KeyWatch) -> None:
        self._session, self._keys = session, keys
        self._items: list[Item] = []

    def add(self, item: Item) -> None:
        """Tries the item by itself, so that each obstacle is named. The file has one pickle, so values stay shared."""
        # NumPy pads each character with zeros.
        self._keys.check_text(self._pickled(item)[0].replace(b"\0", b"").decode("latin-1"))
        self._items.append(item)

    def body(self) -> dict[str, Any]:
        data, modules = self._pickled(self._items)
        found = {name: getattr(sys.modules.get(name), "__version__", None) for name in sorted(modules)}
        packages = {name: version for name, version in found.items() if isinstance(version, str)}
        return {"format": "python", "versions": _own_versions() | packages, "pickle": base64.b64encode(data).decode()}

    def _pickled(self, value: object) -> tuple[bytes, set[str]]:
        pickler = _Pickler(buffer := io.BytesIO(), self._session, self._keys)
        pickler.dump(value)
        return buffer.getvalue(), pickler.modules


class _Pickler(ProcedurePickler):
    """What belongs to the session's top level belongs to that of the session that loads it."""

    def __init__(self, file: io.BytesIO, session: Session, keys: KeyWatch) -> None:
        super().__init__(file)
        self._session, self._keys = session, keys
        self._places = {id(place): name for name, place in _places(session).items()}
        self.modules: set[str] = set()
        # cloudpickle gives each function the dict that this table has for its globals.
        self.globals_ref[id(session.top.namespace)] = session.top.namespace

    def persistent_id(self, value: object) -> str | None:
        if (place := self._places.get(id(value))) is None and type(value) is dict:
            self._keys.check_pairs(value.items())
        return place

    def reducer_override(self, value: Any) -> Any:
        top = self._session.top
        home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        self.modules.add(str(home).partition(".")[0])
        if isinstance(value, io.IOBase) and not isinstance(value, io.StringIO | io.BytesIO):
            raise CannotKeep("it is or holds a file")
        if value is os.environ or isinstance(value, SecretStr | SecretBytes):
            raise CannotKeep("it is or holds os.environ or a secret")
        if isinstance(value, FunctionType) and value.__globals__ is top.namespace:
            with suppress(OSError, SyntaxError, TokenError):
                self._keys.check_source(inspect.getsource(value.__code__))
        if isinstance(value, Backend) and value.instance is not None:
            raise CannotKeep("it uses an adapter object")
        if isinstance(value, AgentState):
            value = self._keys.removed_from(value)
        if isinstance(value, declarations.Written):
            self._keys.check_source(value.text)
            return declarations.Written, (value.text, value.line, value.name, value.path, value.is_cell)
        if value is self._session.conversation.artifacts:
            return type(value), (), {name: kept for name, kept in vars(value).items() if name not in _OF_THIS_PROCESS}
        if hasattr(type(value), "reduced_within") and (within := value.reduced_within(top.namespace)):
            return within
        if isinstance(value, Suite):
            return declarations.suite_of, declarations.suite_parts(value)
        if isinstance(value, Procedure) and value.closure is top:
            return declarations.procedure_of, declarations.procedure_parts(value)
        if isinstance(value, Profile) and (found := getattr(value.evaluate, "declaration", None)):
            statement, origin = found
            if origin.top is top and origin.is_top_level:
                return declarations.profile_of, (declarations.Written.of(statement, origin.source, origin.offset), top)
        reduced = super().reducer_override(value)
        if isinstance(value, Procedure):
            self._keys.check_source(value.definition.text)
            reduced[2]["open_session"] = partial(_same, self._session)
        elif isinstance(value, FunctionType) and value.__globals__ is top.namespace and reduced is not NotImplemented:
            # Its globals are items of their own, and it must see later changes to them.
            reduced[2][1]["__globals__"] = {}
        return reduced


def read_items(body: Mapping[str, Any], session: Session, title: str) -> list[Item]:
    for name, saved in body["versions"].items():
        if (here := _version_of(name)) != saved:
            message = f"{title} was pickled with {name} {saved}, and this environment has {here or 'none'}"
            hint = "Load it where it was saved, or run the cells again. The portable format opens anywhere."
            raise SessionLoadError(message, hint=hint)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> object:
            return _places(session)[name]

    items: list[Item] = Unpickler(io.BytesIO(base64.b64decode(body["pickle"]))).load()
    return items


def _places(session: Session) -> dict[str, object]:
    return {"session": session, "top": session.top, "namespace": session.top.namespace}


def _own_versions() -> dict[str, str]:
    return {"Python": ".".join(platform.python_version_tuple()[:2]), "Kedi": __version__}


def _version_of(name: str) -> str | None:
    try:
        return _own_versions().get(name) or getattr(import_module(name), "__version__", None)
    except ImportError:
        return None


def _same(value: Any) -> Any:
    return value
