"""A running session's names, as completion and inspection see them."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from contextlib import suppress
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from kedi_lang.agents.state import Addition, DeclaredCapability, Profile
from kedi_lang.analysis.assistant import Assistant, Surroundings
from kedi_lang.analysis.library import Library
from kedi_lang.analysis.symbols import Symbol, SymbolKind
from kedi_lang.model.source import Source
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.session import Session, is_definition

# Told by the class alone, because asking a lazy object or a proxy anything may set it to work.
_KINDS = (
    (Procedure, SymbolKind.PROCEDURE),
    ((DeclaredCapability, Addition), SymbolKind.CAPABILITY),
    (Profile, SymbolKind.PROFILE),
    (type, SymbolKind.TYPE),
    (ModuleType, SymbolKind.MODULE),
    ((FunctionType, BuiltinFunctionType, Mappable), SymbolKind.FUNCTION),
)
_ALIAS_MODULES = ("typing", "typing_extensions")
_ALIAS_CLASSES = (type(list[int]), type(int | str))


def assistant_for(text: str, session: Session, hidden: Iterable[str] = ()) -> Assistant:
    """For a fragment that is being typed. The `hidden` names belong to the front end, and are not offered."""
    return Assistant(Source(text), Library(session.directory), _Namespace(session, frozenset(hidden)))


class _Namespace(Surroundings):
    def __init__(self, session: Session, hidden: frozenset[str]) -> None:
        self._top, self._values, self._hidden = session.top, session.top.visible(), hidden

    def names(self) -> Iterable[str]:
        return (name for name in self._values if isinstance(name, str) and name not in self._hidden)

    def symbol(self, name: str) -> Symbol | None:
        if name not in self._values:
            return None
        value = self._values[name]
        kind = _kind_of(type(value))
        if kind is SymbolKind.PROCEDURE:
            parameters = _members(value.checks, value.defaults, SymbolKind.PARAMETER)
            return Symbol(name, kind, value.header, value.__doc__ or "", parameters)
        if kind in (SymbolKind.PROFILE, SymbolKind.CAPABILITY):
            return Symbol(name, kind, f"> {kind.value}: {value.name}", value.description or "")
        if kind is SymbolKind.TYPE and is_definition(value):
            checks = {field.name: field.check for field in value.__kedi_fields__}
            defaults = {field.name: field.defaults[0] for field in value.__kedi_fields__ if field.defaults}
            fields = _members(checks, defaults, SymbolKind.FIELD)
            return Symbol(name, kind, f"~{value.__name__}({', '.join(one.signature for one in fields)})", "", fields)
        if kind is SymbolKind.VALUE:
            check = self._top.check_of(name)
            return Symbol(name, kind, f"[{name}: {type(value).__name__ if check is None else repr(check)}]")
        return Symbol(name, kind)

    def described(self, name: str) -> Symbol | None:
        symbol = self.symbol(name)
        if symbol and not symbol.signature:
            symbol.signature, symbol.doc = name, inspect.getdoc(self._values[name]) or ""
            with suppress(TypeError, ValueError):
                symbol.signature += str(inspect.signature(self._values[name]))
        return symbol


def _kind_of(kind: type) -> SymbolKind:
    if kind.__module__ in _ALIAS_MODULES or kind in _ALIAS_CLASSES:
        return SymbolKind.TYPE
    if known := next((found for classes, found in _KINDS if issubclass(kind, classes)), None):
        return known
    return SymbolKind.FUNCTION if any("__call__" in vars(base) for base in kind.__mro__) else SymbolKind.VALUE


def _members(checks: dict[str, Any], defaults: dict[str, Any], kind: SymbolKind) -> tuple[Symbol, ...]:
    return tuple(
        Symbol(name, kind, f"{name}: {check!r}" + (f" = `{defaults[name]!r}`" if name in defaults else ""))
        for name, check in checks.items()
    )
