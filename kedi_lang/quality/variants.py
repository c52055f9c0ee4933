"""What the procedures that the `with_` methods give have in common."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from typing import Any, Self, TypeAlias

from kedi_lang.agents.history import ConversationState
from kedi_lang.model.errors import KediExecutionError
from kedi_lang.model.watching import watched
from kedi_lang.runtime.mappable import Mappable, Workings
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.wishes import Wishes
from kedi_lang.system.loop import in_thread

Attempt: TypeAlias = Callable[[Mappable, Wishes], Any]
"""Calls a function with the row's arguments, under those wishes."""


class Variant(Mappable):
    """Has the name and signature of `inner`, and gets its result by calling that in a way of its own."""

    def __init__(self, inner: Mappable) -> None:
        self._wrap(inner)

    @property
    def method(self) -> str:
        """The call that made it, such as `with_votes(5)`."""
        raise NotImplementedError

    def answer(self, run: Run, wishes: Wishes, attempt: Attempt, given: inspect.BoundArguments) -> Any:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{repr(self.inner).removesuffix('>')}.{self.method}>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _OF_THE_INNER}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._wrap(self.inner)

    def using(self, **options: Any) -> Self:
        return self.around(self.inner.using(**options))

    def around(self, inner: Mappable) -> Self:
        twin = copy.copy(self)
        twin._wrap(inner)
        return twin

    def workings(self) -> Workings:
        inner = self.inner.workings()
        return Workings(f"{inner.text}\n{self.method}", inner.flow, [self.inner], True)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        run = Run.within_current(self.session)
        if inspect.iscoroutinefunction(innermost(self)):
            return self._perform_later(run, arguments, keywords)
        return self._perform(run, arguments, keywords)

    def call_blocking(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._perform(Run.within_current(self.session), arguments, keywords)

    async def _perform_later(self, run: Run, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        try:
            return await in_thread(lambda: self._perform(run, arguments, keywords))
        except BaseException:
            run.tasks.cancel()
            raise

    @watched("procedure", lambda self, *_: self.__name__)
    def _perform(self, run: Run, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        try:
            given = self.__signature__.bind(*arguments, **keywords)
        except TypeError:
            # The function's own error has the better advice.
            return self.inner.call_blocking(*arguments, **keywords)

        def attempt(function: Mappable, wishes: Wishes) -> Any:
            return call_with(run, function, given, wishes)

        try:
            return run.perform(self.answer, run, run.context.wishes or Wishes(), attempt, given)
        except KediExecutionError as error:
            raise error.with_traceback(None) from None

    def _wrap(self, inner: Mappable) -> None:
        self.inner = inner
        vars(self).update({name: getattr(inner, name) for name in _OF_THE_INNER})


_OF_THE_INNER = ("__name__", "__qualname__", "__doc__", "__signature__", "__annotations__", "session", "jobs")


def layers_of(function: Mappable) -> list[Mappable]:
    """From itself to the procedure that it was made of."""
    return [function, *layers_of(function.inner)] if isinstance(function, Variant) else [function]


def innermost(function: Mappable) -> Mappable:
    return layers_of(function)[-1]


def call_with(run: Run, function: Mappable, given: inspect.BoundArguments, wishes: Wishes) -> Any:
    """With a history of its own, as a row has, so that no attempt sees an earlier one."""
    child = Run(run.session, run)
    child.context = child.context._replace(wishes=wishes, conversation=ConversationState())
    return child.perform(lambda: function.call_blocking(*given.args, **given.kwargs))
