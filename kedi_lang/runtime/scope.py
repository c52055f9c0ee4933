"""Names: where they live, what type they keep, and which of them still wait for a model."""

from __future__ import annotations

import builtins
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Final

from kedi_lang.model.errors import KediExecutionError
from kedi_lang.model.suggest import did_you_mean
from kedi_lang.runtime.run import CURRENT
from kedi_lang.runtime.types.checks import TypeCheck
from kedi_lang.runtime.types.names import TYPE_NAMES

if TYPE_CHECKING:
    from kedi_lang.runtime.session_state import SessionState
    from kedi_lang.runtime.started_call import PendingCapture

PARAMETER: Final = TypeCheck(Any)
"""Stands as the check of a parameter, which may be redeclared but not assigned."""

NOTHING: Final[Mapping[str, Any]] = {}
_PYTHON_BUILTINS = vars(builtins)


class _OwnChecks(dict[str, TypeCheck | None]):
    """A scope's copy of the checks that it shared."""


class Scope(dict[str, Any]):
    """A branch or a loop iteration. `scope[name]` looks outward, waits for a pending capture and raises `NameError`.

    Scopes are made by the million, so `checks` and `pending` are shared until one of them changes.
    """

    __slots__ = ("checks", "parent", "pending", "row")
    is_top = False
    namespace: dict[str, Any]
    """Only a top level has one."""

    def __init__(self, parent: Scope, row: object) -> None:
        self.parent = parent
        self.row = row
        """The `.map` row that made this scope, if any; a row may rebind only its own names."""
        self.checks: Mapping[str, TypeCheck | None] = NOTHING
        self.pending: Mapping[str, PendingCapture] = NOTHING

    def __missing__(self, name: str) -> Any:
        if name in self.pending:
            if self.awaited(name) is not None:
                return self.settle(name)
            for earlier in self.pending[name].replaced:
                return earlier
        parent = self.parent
        if parent.is_top and not parent.pending and name in parent.namespace:
            return parent.namespace[name]
        # Called by name, which costs half as much as going through the subscript again.
        return parent[name] if name in parent else parent.__missing__(name)

    def declare(self, name: str, value: Any, check: TypeCheck | None = None) -> None:
        if self.checks.get(name) is not check:
            own = self.checks = self.checks if type(self.checks) is _OwnChecks else _OwnChecks(self.checks)
            own[name] = check
        if name in self.pending:
            self.pending = {other: capture for other, capture in self.pending.items() if other != name}
        self[name] = value

    def rebind(self, name: str, value: Any) -> None:
        """Give a name of this scope a new value, already checked."""
        if name in self.pending:
            self.declare(name, value, self.check_of(name))
        else:
            self[name] = value

    def rebind_if_plain(self, name: str, value: Any) -> bool:
        """The short way for the common case: the nearest `name` has no type, or exactly that of `value`."""
        if name not in self:
            return name not in self.pending and self.parent.rebind_if_plain(name, value)
        if (check := self.checks.get(name)) is not None and type(value) is not check.exact:
            return False
        self[name] = value
        return True

    def expect(self, capture: PendingCapture) -> None:
        """Declare a name whose value is still to come."""
        capture.replaced = (self.pop(capture.name),) if capture.name in self else ()
        self.pending = {**self.pending, capture.name: capture}

    def awaited(self, name: str) -> PendingCapture | None:
        """The capture that a read of `name` must wait for."""
        capture = self.pending.get(name)
        if capture is not None and (run := CURRENT.get()) is not None and run.context.horizons:
            return None if capture.call.lies_beyond(run.context.horizons) else capture
        return capture

    def _awaited_captures(self) -> dict[str, PendingCapture]:
        return {name: capture for name in list(self.pending) if (capture := self.awaited(name)) is not None}

    def settle(self, name: str) -> Any:
        capture = self.pending.get(name)
        if capture is None:
            # A row on another thread has just bound it.
            return self[name]
        value = capture.resolve()
        if self.pending.get(name) is capture:
            self.declare(name, value, capture.check)
        return value

    def owner(self, name: str) -> Scope | None:
        """The nearest scope that binds `name`. Built-in names have none."""
        return self if name in self or name in self.pending else self.parent.owner(name)

    def check_of(self, name: str) -> TypeCheck | None:
        return self.pending[name].check if name in self.pending else self.checks.get(name)

    def home(self) -> Scope:
        """The procedure call or top level that this scope is part of."""
        return self.parent.home()

    def visible(self) -> dict[str, Any]:
        """Every bound name, without waiting: a pending capture stands as itself."""
        return {**self.parent.visible(), **self, **self._awaited_captures()}


class CallScope(Scope):
    """One call of a procedure."""

    __slots__ = ("returns",)
    returns: TypeCheck | None

    def home(self) -> Scope:
        return self


@dataclass(slots=True)
class Binding:
    value: Any
    check: TypeCheck | None


class TopScope(Scope):
    """The top level of a module or session. Its values are in `namespace`, a plain dict that Python uses as globals."""

    __slots__ = ("bindings", "is_interactive", "namespace", "session", "superseded")
    is_top = True
    pending: dict[str, PendingCapture]

    def __init__(self, session: SessionState, namespace: dict[str, Any], *, is_interactive: bool) -> None:
        self.session, self.namespace = session, namespace
        self.is_interactive = is_interactive
        """Made of cells or fragments, and shared with Python code that Kedi does not see."""
        self.bindings: dict[str, Binding] = {}
        """The names that Kedi statements declared, each with the last value that Kedi gave it."""
        self.superseded: dict[str, list[PendingCapture]] = {}
        self.pending, self.row = {}, None
        namespace.setdefault("__name__", "__main__")
        namespace.setdefault("__builtins__", builtins)

    def __missing__(self, name: str) -> Any:
        if name in self.pending and self.awaited(name) is not None:
            return self.settle(name)
        if name in self.namespace:
            return self.namespace[name]
        if name in (provided := self.session.configuration().provided):
            return provided[name]
        if name in _PYTHON_BUILTINS:
            return _PYTHON_BUILTINS[name]
        if name in TYPE_NAMES:
            return TYPE_NAMES[name]
        if name == "kedi":
            # Hints name things such as kedi.last_map, and must work without an import.
            return import_module("kedi")
        raise NameError(f"name {name!r} is not defined", name=name)

    def declare(self, name: str, value: Any, check: TypeCheck | None = None) -> None:
        self.namespace[name] = value
        self.bindings[name] = Binding(value, check)
        if name in self.pending:
            self.pending.pop(name, None)
            self.superseded.pop(name, None)

    def rebind(self, name: str, value: Any) -> None:
        if name in self.pending:
            return self.declare(name, value, self.check_of(name))
        binding = self.bindings.get(name)
        if binding and self._still_holds(name, binding):
            binding.value = value
        self.namespace[name] = value
        return None

    def rebind_if_plain(self, name: str, value: Any) -> bool:
        binding = self.bindings.get(name)
        if binding is None or name in self.pending or self.namespace.get(name, self) is not binding.value:
            return False
        if binding.check is not None and type(value) is not binding.check.exact:
            return False
        binding.value = self.namespace[name] = value
        return True

    def expect(self, capture: PendingCapture) -> None:
        # The old value stays where it is, and is still there if the call fails.
        if capture.name in self.pending:
            self.superseded.setdefault(capture.name, []).append(self.pending[capture.name])
        self.pending[capture.name] = capture

    def bind_arrived(self) -> None:
        """Bind every answer that is in, and forget the captures whose calls failed or were cut short."""
        for name in list(self.pending):
            candidates = [self.pending.pop(name), *reversed(self.superseded.pop(name, []))]
            for capture in candidates:
                if capture.call.has_succeeded():
                    self.declare(name, capture.value(), capture.check)
                    break

    def owner(self, name: str) -> Scope | None:
        return self if name in self.namespace or name in self.pending else None

    def check_of(self, name: str) -> TypeCheck | None:
        if name in self.pending:
            return self.pending[name].check
        binding = self.bindings.get(name)
        return binding.check if binding and self._still_holds(name, binding) else None

    def release_rebound(self) -> None:
        """Let go of the values whose names Python has rebound or deleted."""
        self.bindings = {name: binding for name, binding in self.bindings.items() if self._still_holds(name, binding)}

    def declared(self) -> dict[str, Binding]:
        """Kedi's own top-level names, without those that Python has since rebound or deleted."""
        self.release_rebound()
        return {name: Binding(self.namespace[name], binding.check) for name, binding in self.bindings.items()}

    def home(self) -> Scope:
        return self

    def visible(self) -> dict[str, Any]:
        return {**self.session.configuration().provided, **self.namespace, **self._awaited_captures()}

    def _still_holds(self, name: str, binding: Binding) -> bool:
        return name in self.namespace and (not self.is_interactive or self.namespace[name] is binding.value)


def advice_on(name: str, scope: Scope) -> str:
    """The next step for a name that cannot be read from `scope`."""
    public = [known for known in scope.visible() if not known.startswith("_")]
    return did_you_mean(name, public) or (
        f"Bind {name} above. A name made in a branch, a loop, a procedure or a fence ends with it."
    )


def guard_rebinding(name: str, owner: Scope, row: object) -> None:
    if row is not None and owner.row is not row:
        raise KediExecutionError(
            f"a row cannot rebind {name}, which all rows share", hint="Return the value from the procedure instead."
        )
    if name == "args" and isinstance(owner, TopScope) and not owner.is_interactive:
        raise KediExecutionError("args holds the program's options and cannot be bound", hint="Choose another name.")
