"""What Python sees of a capture whose call has not finished."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from kedi_lang.model.errors import KediPromiseLeak

_CONCRETE_USES = (
    "str format bool int float index hash len iter contains getitem getattr call eq ne lt le gt ge neg "
    "add radd sub rsub mul rmul truediv rtruediv floordiv rfloordiv mod rmod pow rpow"
)


class KediPromise:
    """A value that is still to come. Only `resolve`, `map` and `repr` work on it."""

    def __init__(self, wait: Callable[[], Any]) -> None:
        self._wait = wait

    def resolve(self) -> Any:
        """Wait for the value."""
        return self._wait()

    def map(self, function: Callable[[Any], Any]) -> KediPromise:
        """A promise of `function(value)`."""
        return KediPromise(lambda: function(self.resolve()))

    def __repr__(self) -> str:
        return "<KediPromise>"


def _refuse(*_: object, **__: object) -> NoReturn:
    raise KediPromiseLeak("a pending capture was used as a value", hint="Get its value with kedi.force().")


for _use in _CONCRETE_USES.split():
    setattr(KediPromise, f"__{_use}__", _refuse)


def force(value: Any) -> Any:
    """The value of a `KediPromise`; anything else as it is."""
    return value.resolve() if isinstance(value, KediPromise) else value
