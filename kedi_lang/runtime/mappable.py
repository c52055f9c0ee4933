"""What procedures and query functions have in common: they can be run with another model, and over a table."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Generator, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Self

from kedi_lang.agents.options import agent_layer
from kedi_lang.agents.state import NO_DIRECTIVES, UNSET, AgentState, Unset
from kedi_lang.model.limits import DEFAULT_WORKERS
from kedi_lang.runtime.map_options import MapOptions, plain_number, take_later_options

if TYPE_CHECKING:
    from kedi_lang.analysis.dataflow import Flow
    from kedi_lang.runtime.session_state import SessionState

REGISTERED_TYPES = "__kedi_types__"
"""The global that holds the classes which `@kedi.type` has shown to a module's queries."""


class Jobs(Protocol):
    """What the packages above the runtime do with a procedure."""

    def map(self, function: Mappable, rows: Any, constants: Mapping[str, Any], options: MapOptions) -> Any: ...

    def stream(
        self, function: Mappable, rows: Any, constants: Mapping[str, Any], options: MapOptions
    ) -> Generator[Any, None, None]: ...

    def estimate(
        self, function: Mappable, rows: Any, constants: Mapping[str, Any], options: MapOptions, sample: int
    ) -> Any: ...

    def variant(self, kind: str, function: Mappable, *arguments: Any) -> Mappable: ...

    def pickled(self, value: object) -> bytes: ...


class Workings(NamedTuple):
    """What a call of a function would work with, if it were made now."""

    text: str
    flow: Flow
    values: list[Any]
    """Those of the names that it reads."""
    is_whole: bool
    """No name that it reads is missing or still to come, and it does nothing that `flow` does not show."""


class Mappable:
    """A procedure, a query, or what one of the `with_` methods gave. Call it as you would any function."""

    __name__: str
    __signature__: inspect.Signature
    """With its annotations resolved, where they can be."""
    session: SessionState
    jobs: Jobs
    overrides: AgentState = NO_DIRECTIVES

    def call_blocking(self, /, *arguments: Any, **keywords: Any) -> Any:
        """One call, as a row makes it. An `async def` query overrides this."""
        return self(*arguments, **keywords)

    def workings(self) -> Workings:
        # Not an abstract class, for which `isinstance` is several times slower.
        raise NotImplementedError

    def using(
        self,
        *,
        model: str | Unset | None = UNSET,
        system: str | Unset | None = UNSET,
        effort: str | Unset | None = UNSET,
        settings: Mapping[str, Any] | None = None,
        fallback: str | list[str] | tuple[str, ...] | Unset | None = UNSET,
        request_retries: int | Unset | None = UNSET,
    ) -> Self:
        """A copy whose model calls, and those of the procedures it calls, use these whatever their directives say."""
        twin = copy.copy(self)
        twin.overrides = self.overrides.overlaid(
            agent_layer(
                model=model,
                system=system,
                effort=effort,
                settings=settings,
                fallback=fallback,
                request_retries=request_retries,
            )
        )
        return twin

    def with_votes(self, n: int) -> Mappable:
        """A procedure that takes up to `n` samples and gives the commonest result. Its confidence is their share."""
        return self.jobs.variant("votes.Voted", self, plain_number(n))

    def with_escalation(self, model: str, below: float = 0.8) -> Mappable:
        """A procedure that asks `model` instead where the confidence is under `below`, or the reply is invalid."""
        return self.jobs.variant("escalation.Escalating", self, model, plain_number(below))

    def with_examples(self, rows: Any, expected: Any, k: int = 8, **constants: Any) -> Mappable:
        """A procedure that first shows the model the `k` most similar of `rows`, each with its `expected` result.

        Any other keyword is an argument that all of `rows` get.
        """
        return self.jobs.variant("examples.Taught", self, rows, expected, plain_number(k), constants)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        raise NotImplementedError

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def map(
        self,
        rows: Any,
        /,
        *,
        concurrency: int = DEFAULT_WORKERS,
        errors: Literal["raise", "keep"] = "raise",
        rpm: float | None = None,
        tpm: float | None = None,
        resume: bool = True,
        **constants: Any,
    ) -> Any:
        """Call this once for each row, and give the results in the rows' order.

        `confidence=True`, `unique=True`, `agreement=0.95`, `batch=True` and `explode=True` are keywords too, unless
        this function has a parameter of that name.

        Args:
            rows: An iterable or a Series, whose items are the first argument, or a DataFrame, whose columns go to
                the parameters of their names.
            concurrency: How many rows are under way at once. The default is 8.
            errors: `"raise"` raises `BatchError` at the end if a row failed. `"keep"` puts the error in its row.
            rpm: The most requests to send in a minute.
            tpm: The most tokens to use in a minute.
            resume: Whether to reuse the answers in the store.
            **constants: Arguments that all rows get.
        """
        later = take_later_options(constants, self.__signature__.parameters)
        return self.jobs.map(self, rows, constants, MapOptions(concurrency, errors, rpm, tpm, resume, **later))

    def stream(
        self,
        rows: Any,
        /,
        *,
        concurrency: int = DEFAULT_WORKERS,
        errors: Literal["raise", "keep"] = "raise",
        rpm: float | None = None,
        tpm: float | None = None,
        resume: bool = True,
        **constants: Any,
    ) -> Generator[Any, None, None]:
        """Like `map`, but yield each result in its turn, and read only a few rows ahead. The rows may be endless.

        It takes `confidence=True` and `explode=True` too. Closing it cancels the rows under way, and keeps what was
        paid for.
        """
        later = take_later_options(constants, self.__signature__.parameters)
        return self.jobs.stream(self, rows, constants, MapOptions(concurrency, errors, rpm, tpm, resume, **later))

    def estimate(
        self,
        rows: Any,
        /,
        *,
        sample: int = 5,
        concurrency: int = DEFAULT_WORKERS,
        rpm: float | None = None,
        tpm: float | None = None,
        **constants: Any,
    ) -> Any:
        """Run a few evenly spaced rows, and project the calls, tokens, cost and time of `map` over all of them.

        It takes the other keywords of `map` too.
        """
        later = take_later_options(constants, self.__signature__.parameters, also=("errors", "resume"))
        return self.jobs.estimate(self, rows, constants, MapOptions(concurrency, rpm=rpm, tpm=tpm, **later), sample)
