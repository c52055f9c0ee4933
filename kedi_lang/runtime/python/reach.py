"""Waits for the top-level captures that Python code could read behind Kedi's back.

A function defined in the prelude or a notebook has the namespace as its globals, and a pending capture is not in it
yet. Waiting for every capture before every expression would make independent calls run one by one, so this follows
references from the values that the code names, and waits only for the names that the functions it finds mention.
"""

from __future__ import annotations

import gc
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

from kedi_lang.analysis.python_flow import may_mention
from kedi_lang.runtime.scope import Scope, TopScope

_MOST_OBJECTS = 20_000


def settle_all(top: TopScope) -> None:
    for name in list(top.pending):
        if top.awaited(name) is not None:
            top.settle(name)


def settle_reachable(names: Iterable[str], scope: Scope, top: TopScope) -> None:
    namespace = top.namespace
    waiting = [value for name in names if (value := _peek(name, scope, top)) is not None]
    seen: set[int] = set()
    while waiting and top.pending:
        value = waiting.pop()
        if id(value) in seen or not gc.is_tracked(value) or _is_opaque(value, namespace):
            continue
        seen.add(id(value))
        if isinstance(value, FunctionType):
            waiting += [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
            if value.__globals__ is namespace:
                if (mentioned := may_mention(value.__code__)) is None:
                    return settle_all(top)
                waiting += [top[name] for name in mentioned if name in namespace or top.awaited(name) is not None]
        else:
            waiting += filter(gc.is_tracked, gc.get_referents(value))
        if len(seen) + len(waiting) > _MOST_OBJECTS:
            return settle_all(top)
    return None


def _peek(name: str, scope: Scope, top: TopScope) -> Any:
    """The value of a name, without waiting; what a model will give holds no functions."""
    owner = scope.owner(name)
    if owner is None or name in owner.pending:
        return None
    return top.namespace[name] if owner is top else owner[name]


def _is_opaque(value: object, namespace: dict[str, Any]) -> bool:
    """Libraries do not know the namespace, and Kedi's own objects look names up through scopes, which wait."""
    if isinstance(value, type):
        return value.__module__ != namespace.get("__name__")
    return isinstance(value, ModuleType) or value is namespace or type(value).__module__.startswith("kedi_lang.")
