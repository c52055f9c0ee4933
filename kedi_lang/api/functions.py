"""`@kedi.query`, `@kedi.bind` and `@kedi.type`."""

from __future__ import annotations

import builtins
import dataclasses
import functools
import inspect
import os
import pickle
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack, cast, overload
from weakref import WeakSet

from kedi_lang.agents.history import ConversationState
from kedi_lang.agents.state import NO_DIRECTIVES, AgentState
from kedi_lang.analysis.dataflow import flow_of
from kedi_lang.api.bodies import BoundFile, Docstring, definitions_named
from kedi_lang.api.caches import once
from kedi_lang.api.configuration import load_dotenv_once
from kedi_lang.api.docstrings import docstring_source
from kedi_lang.api.fingerprints import fingerprint
from kedi_lang.api.options import FunctionOptions, Layer, layer_of
from kedi_lang.api.sessions import SERVICES, default_session
from kedi_lang.model.errors import ConfigurationError, KediExecutionError
from kedi_lang.model.source import Source
from kedi_lang.runtime.configuration import Configuration
from kedi_lang.runtime.mappable import REGISTERED_TYPES, Mappable, Workings
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.session import Session
from kedi_lang.runtime.types.names import TYPE_NAMES, type_text
from kedi_lang.syntax.nodes import Program
from kedi_lang.syntax.source_files import read_source
from kedi_lang.system.loop import in_thread

P = ParamSpec("P")
Rest = ParamSpec("Rest")
R = TypeVar("R")
Class = TypeVar("Class", bound=type)


class KediFunction(Mappable, Generic[P, R]):
    """A Python signature in front of a Kedi program. The Python body never runs."""

    jobs = SERVICES
    _home: Session | None = None
    """The session that a notebook's function was loaded into, which has that notebook's directives and types."""

    def __init__(self, function: Callable[P, R], body: Docstring | BoundFile, layer: Layer, cache: bool) -> None:
        functools.update_wrapper(self, function)
        self._function, self._body, self._layer, self._cache = function, body, layer, cache
        self._globals: dict[str, Any] = getattr(inspect.unwrap(function), "__globals__", {})
        self._is_async = inspect.iscoroutinefunction(function)
        # With these, `inspect.iscoroutinefunction` says what it would say of `function`.
        vars(self).update(
            {name: getattr(function, name, None) for name in ("__code__", "__defaults__", "__kwdefaults__")}
        )
        try:
            self.__signature__ = inspect.signature(function, eval_str=True)
        except (NameError, AttributeError):
            self.__signature__ = inspect.signature(function)
        parameters = self.__signature__.parameters
        are_plain = all(one.kind is one.POSITIONAL_OR_KEYWORD for one in parameters.values())
        self._plain_parameters = tuple(parameters) if are_plain else ()
        """Their names, if a row can fill them without `Signature.bind`, which is slow."""
        self._copies: WeakSet[KediFunction[P, R]] = WeakSet()
        # It updates only plain functions by itself. A reload makes the new function before it looks at the rules.
        autoreload = sys.modules.get("IPython.extensions.autoreload")
        if autoreload is not None and _RELOAD_RULE not in autoreload.UPDATE_RULES:
            autoreload.UPDATE_RULES.append(_RELOAD_RULE)

    def __copy__(self) -> Self:
        twin = super().__copy__()
        twin._copies = WeakSet()
        self._copies.add(twin)
        return twin

    def _become(self, new: KediFunction[P, R]) -> None:
        """The copies that `using` made follow, and keep what they override."""
        vars(self).update(vars(new), overrides=new.overrides, _copies=self._copies)
        for twin in list(self._copies):
            overrides = twin.overrides
            twin._become(new)
            twin.overrides = overrides

    def __repr__(self) -> str:
        return f"<Kedi function {self.__name__}{self.__signature__}>"

    @property
    def session(self) -> Session:  # type: ignore[override]
        return default_session() if self._home is None or self._home.is_closed else self._home

    def __call__(self, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        given = self._bound(arguments, keywords)
        return cast(R, self._answer_later(given) if self._is_async else self._answer(self._new_run(), given))

    def call_blocking(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._answer(self._new_run(), self._bound(arguments, keywords))

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self: KediFunction[Concatenate[Any, Rest], R], instance: object, owner: type) -> Callable[Rest, R]: ...
    def __get__(self, instance: object, owner: type) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        """Takes along what the program names of its surroundings, since the receiver has other ones."""
        below, above = self._surroundings(self.session, self.session.configuration(), self._body.program().source.text)
        layer = Layer(self._directives(self.session), above, below)
        return _unpickled, (self.jobs.pickled((self._function, self._body, layer, self._cache, self.overrides)),)

    def reduced_within(self, namespace: dict[str, Any]) -> tuple[Any, ...] | None:
        """For the pickle of a whole session, if it was defined there: its surroundings come along by themselves."""
        parts = self._function, self._body, self._layer, self._cache
        home = self.session if self.session.top.namespace is namespace else None
        state = {"overrides": self.overrides, "_home": home, "__kedi_tool__": vars(self).get("__kedi_tool__")}
        return (KediFunction, parts, state) if self._globals is namespace else None

    def saved_parts(self) -> tuple[Any, ...]:
        """The arguments of `of_saved_parts` after the session. Their order is part of the portable format."""
        layer, source = self._layer, self._body.program().source
        reloads = self._body.reloads if isinstance(self._body, BoundFile) else None
        options = layer.agent, dict(layer.env), dict(layer.tools), dict(layer.replaced), self._cache
        is_at_home = self._globals is self.session.top.namespace
        return self._function, source, reloads, *options, self.overrides, is_at_home, vars(self).get("__kedi_tool__")

    def workings(self) -> Workings:
        session, program, parameters = self.session, self._body.program(), self.__signature__.parameters
        flow = flow_of((statement for _, statement in program.statements()), parameters)
        below, above = self._surroundings(session, session.configuration(), program.source.text)
        known = {**TYPE_NAMES, **vars(builtins), **below, **above}
        values = [known[name] for name in flow.reads if name in known]
        # A file is compiled at each call, and a cached call waits for an equal one on a lock.
        is_whole = len(values) == len(flow.reads) and isinstance(self._body, Docstring) and not self._cache
        values += [one.default for one in parameters.values() if one.default is not one.empty]
        return Workings(
            program.source.text, flow, values + [above[name] for name in above.keys() & parameters], is_whole
        )

    def outline(self) -> tuple[Program, AgentState, dict[str, Any]]:
        """Its program, the directives around that, and the values that it can name."""
        session, program = self.session, self._body.program()
        below, above = self._surroundings(session, session.configuration(), program.source.text)
        return program, self._directives(session), below | above

    def _bound(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        if not keywords and self._plain_parameters and len(arguments) == len(self._plain_parameters):
            return dict(zip(self._plain_parameters, arguments, strict=True))
        try:
            bound = self.__signature__.bind(*arguments, **keywords)
        except TypeError as error:
            raise TypeError(f"{self.__name__}(): {error}") from None
        bound.apply_defaults()
        return bound.arguments

    def _new_run(self) -> Run:
        load_dotenv_once()
        return Run.within_current(self.session)

    async def _answer_later(self, given: dict[str, Any]) -> Any:
        run = self._new_run()
        try:
            return await in_thread(lambda: self._answer(run, given))
        except BaseException:
            run.tasks.cancel()
            raise

    def _answer(self, run: Run, given: dict[str, Any]) -> Any:
        session, configuration, program = run.session, run.configured(), self._body.program()
        assert isinstance(session, Session)
        run.depth += 1
        run.context = run.context.called(self._directives(session), self.overrides, lends=False)
        if run.context.row is None:
            conversation = self._layer.replaced.get("conversation", configuration.conversation)
            run.context = run.context._replace(conversation=conversation or ConversationState())
        below, above = self._surroundings(session, configuration, program.source.text)
        values = below | given | above
        produce = functools.partial(self._body.perform, program, session, run, values, given)
        try:
            for name in sorted(given.keys() & {*configuration.tools, *self._layer.tools}):
                message = f"{name} is both a parameter of {self.__name__} and a tool"
                raise KediExecutionError(message, hint="Rename one of them.")
            if not self._cache or run.context.wishes is not None:
                return produce()
            state = run.settled_agent()
            shared = self._layer.replaced.get("conversation", configuration.conversation)
            return once(
                fingerprint([self._function, program.source.text, values, configuration.provided, state, shared]),
                produce,
            )
        except KediExecutionError as error:
            if isinstance(error.original, NameError) and (missing := error.original.name) in self._globals:
                error.hint = f'A query does not see its module. Pass env={{"{missing}": {missing}}} to its decorator.'
            raise error.with_traceback(None) from None
        finally:
            run.tasks.detach()

    def _directives(self, session: Session) -> AgentState:
        notebook = session.agent if self._globals is session.top.namespace else NO_DIRECTIVES
        return notebook.overlaid(self._layer.agent)

    def _surroundings(
        self, session: Session, configuration: Configuration, text: str
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The values that arguments hide, and those that hide arguments."""
        words = _words(text)
        notebook = definitions_named(words, self._globals) if self._globals is session.top.namespace else {}
        below = {**notebook, **configuration.tools, **self._layer.tools}
        above = {**self._globals.get(REGISTERED_TYPES, {}), **configuration.env, **self._layer.env}
        if not (below or above):
            return below, above
        return {name: below[name] for name in below if name in words or not name.isidentifier()}, {
            name: above[name] for name in above if name in words
        }


_RELOAD_RULE = (lambda old, new: isinstance(old, KediFunction) and isinstance(new, KediFunction), KediFunction._become)


@functools.lru_cache(maxsize=256)
def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text))


def _unpickled(data: bytes) -> KediFunction[..., Any]:
    *parts, overrides = pickle.loads(data)
    function: KediFunction[..., Any] = KediFunction(*parts)
    function.overrides = overrides
    return function


def of_saved_parts(
    session: Session,
    function: object,
    source: Source,
    reloads: bool | None,
    agent: AgentState,
    env: dict[str, Any],
    tools: dict[str, Any],
    replaced: dict[str, Any],
    cache: bool,
    overrides: AgentState,
    is_at_home: bool,
    tool_options: object,
) -> KediFunction[..., Any]:
    """`reloads` is `None` for a query."""
    if not (isinstance(function, FunctionType) and isinstance(source, Source)):
        raise ValueError("a query has no plain def")
    body = Docstring(source, function.__name__) if reloads is None else BoundFile(source, reloads)
    made: KediFunction[..., Any] = KediFunction(function, body, Layer(agent, env, tools, replaced=replaced), cache)
    made.overrides, made._home = overrides, session if is_at_home else None
    vars(made)["__kedi_tool__"] = tool_options
    return made


def _function_layer(options: FunctionOptions) -> Layer:
    layer = layer_of(options, [*FunctionOptions.__annotations__, "cache"])
    if "conversation" not in options:
        return layer
    return replace(layer, agent=replace(layer.agent, history=options["conversation"] is not None))


@overload
def query(function: Callable[P, R], /) -> KediFunction[P, R]: ...
@overload
def query(
    *, cache: bool = False, **options: Unpack[FunctionOptions]
) -> Callable[[Callable[P, R]], KediFunction[P, R]]: ...
def query(function: Any = None, /, *, cache: bool = False, **options: Any) -> Any:
    """Make a function run the Kedi program in its docstring, which starts with a line that says `kedi`."""
    layer = _function_layer(cast(FunctionOptions, options))

    def decorate(function: Callable[P, R]) -> KediFunction[P, R]:
        if not callable(function) or not hasattr(function, "__name__"):
            hint = "Put @kedi.query above a def, and give options by keyword."
            raise ConfigurationError(f"{function!r} cannot be a query", hint=hint)
        body = Docstring(docstring_source(function), function.__name__)
        made = KediFunction(function, body, layer, cache)
        body.warn_of_rendered_results(type_text(made.__signature__.return_annotation))
        return made

    return decorate if function is None else decorate(function)


def bind(
    file: str | os.PathLike[str], *, reload: bool = False, cache: bool = False, **options: Unpack[FunctionOptions]
) -> Callable[[Callable[P, R]], KediFunction[P, R]]:
    """Make a function run a `.kedi` file. A relative path starts at the Python file, or else the working directory."""
    if not isinstance(file, str | os.PathLike):
        raise ConfigurationError(f"file cannot be {file!r}", hint='Name the program: @kedi.bind(file="main.kedi").')
    layer = _function_layer(options)

    def decorate(function: Callable[P, R]) -> KediFunction[P, R]:
        home = Path(getattr(inspect.unwrap(function), "__globals__", {}).get("__file__") or "").parent
        return KediFunction(function, BoundFile(read_source((home / file).absolute()), reload), layer, cache)

    return decorate


@overload
def kedi_type(cls: Class, /) -> Class: ...
@overload
def kedi_type(*, inject: bool = True) -> Callable[[Class], Class]: ...
def kedi_type(cls: Any = None, /, *, inject: bool = True) -> Any:
    """Make a class visible to the queries of this Python module. A bare class becomes a dataclass."""
    module_globals = sys._getframe(1).f_globals

    def register(cls: type) -> type:
        is_bare = not (
            dataclasses.is_dataclass(cls)
            or hasattr(cls, "model_fields")
            or type(cls) is not type
            or issubclass(cls, tuple)
        )
        cls = dataclasses.dataclass(cls) if is_bare else cls
        if inject:
            module_globals.setdefault(REGISTERED_TYPES, {})[cls.__name__] = cls
        return cls

    return register if cls is None else register(cls)
