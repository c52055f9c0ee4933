"""A capture whose call has not finished."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from kedi_lang.errors import KediPromiseLeak
from kedi_lang.runtime.rendering import render

if TYPE_CHECKING:
    from kedi_lang.runtime.scheduling import StartedCall
    from kedi_lang.runtime.types.checks import TypeCheck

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


class PendingCapture(KediPromise):
    def __init__(self, call: StartedCall, name: str, check: TypeCheck | None) -> None:
        self.call, self.name, self.check = call, name, check
        self.is_quoted = False
        """A later prompt waits to substitute this capture."""
        self.replaced: tuple[Any, ...] = ()
        """The value that the name had before in its scope, if any."""
        self._text: list[str] = []

    def resolve(self) -> Any:
        self.call.wait()
        if self.is_quoted:
            # The program is about to get the value and may change it; the waiting prompt must not see that.
            self.text()
        return self.value()

    def value(self) -> Any:
        """For a call that has succeeded."""
        answer = self.call.answer
        return answer.values.get(self.name, answer.text)

    def text(self) -> str:
        """The value as it was when it arrived, rendered."""
        if not self._text:
            self._text.append(render(self.value()))
        return self._text[0]
