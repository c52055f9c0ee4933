"""Stores what embedded code rebound, once all of it has passed its type."""

from __future__ import annotations

import builtins
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from kedi_lang.runtime.python.snippet import Snippet
from kedi_lang.runtime.scope import PARAMETER, Scope, TopScope, guard_rebinding
from kedi_lang.runtime.types.forward import resolve_annotations
from kedi_lang.runtime.types.names import TYPE_NAMES

_PYTHON_BUILTINS = vars(builtins)


class Globals(dict[str, Any]):
    """The globals of one run of a snippet. Reads fall through to the scope, so its items are what the code bound."""

    __slots__ = ("scope",)
    scope: Scope

    def __missing__(self, name: str) -> Any:
        try:
            value = self.scope[name]
        except NameError:
            raise KeyError(name) from None
        if value is _PYTHON_BUILTINS.get(name, self) and self.scope.owner(name) is None:
            # Spares a loop in a fence the walk through every scope for each `len` and `range`.
            self[name] = value
        return value

    def __contains__(self, name: object) -> bool:
        # cloudpickle asks this before it takes a function's globals along.
        return super().__contains__(name) or name in self.scope.visible()


def accepting_owner(name: str, value: Any, scope: Scope, row: object, shielded: Scope | None) -> Scope | None:
    """The scope that takes the new value, after checking it; `None` if the rebinding ends with the code."""
    owner = scope.owner(name)
    if owner is None or owner is shielded or (check := owner.check_of(name)) is PARAMETER:
        return None
    if row is not None or name == "args":
        guard_rebinding(name, owner, row)
    if check is not None and type(value) is not check.exact:
        check.require(value, name)
    return owner


def write_back(names: Globals, before: dict[str, Any], snippet: Snippet, row: object, shielded: Scope | None) -> None:
    """`shielded` is a notebook's top level, which code in a procedure rebinds only through `global`."""
    changed = [(name, value) for name, value in names.items() if before.get(name, names) is not value]
    owners = [
        accepting_owner(name, value, names.scope, row, None if name in snippet.declared_global else shielded)
        for name, value in changed
    ]
    for (name, value), owner in zip(changed, owners, strict=True):
        if owner is not None:
            owner.rebind(name, value)
            # A function that outlives the code reads the binding from now on.
            del names[name]


@contextmanager
def checked_namespace(top: TopScope, snippet: Snippet) -> Iterator[None]:
    """For code that runs in the namespace itself: lends it the built-in type names, and undoes a wrong rebinding."""
    namespace, provided = top.namespace, {**TYPE_NAMES, **top.session.configuration().provided}
    lent = {
        name: provided[name] if name in provided else top[name]
        for name in snippet.mentioned
        if (name in provided or name == "kedi") and name not in namespace
    }
    watched: Iterable[str] = top.declared().keys() | snippet.bound if snippet.sees_every_name else snippet.bound
    before = {name: (namespace[name], top.check_of(name)) for name in watched if name in namespace}
    namespace.update(lent)
    try:
        yield
        if snippet.needs_real_globals:
            resolve_annotations(snippet.bound, namespace)
    finally:
        if not snippet.defers:
            for name in lent.keys() - snippet.bound:
                namespace.pop(name, None)
        changed = {name: namespace[name] for name, (old, _) in before.items() if namespace.get(name, old) is not old}
        namespace.update({name: before[name][0] for name in changed})
        for name, value in changed.items():
            guard_rebinding(name, top, None)
            if (check := before[name][1]) is not None:
                check.require(value, name)
        for name, value in changed.items():
            top.rebind(name, value)
