"""Functions and procedures as tools: what the model is told about one, and how a call of it runs."""

from __future__ import annotations

import functools
import inspect
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar, overload

from kedi_lang.agents.approvals import (
    RISKS,
    ApprovalDecision,
    ApprovalPolicy,
    ApprovalRequest,
    ToolApprovalDenied,
    names_secret_file,
)
from kedi_lang.model.call_errors import (
    HookExecutionError,
    InvalidReplyError,
    ModelCallError,
    SharedCallError,
    ToolFailure,
)
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.question import Risk, ToolSpec
from kedi_lang.model.user_functions import cause_of, finished, kind_and_message
from kedi_lang.model.watching import watched

if TYPE_CHECKING:
    from kedi_lang.agents.hooked_tool_call import HookedToolCall
    from kedi_lang.agents.owners import Owner
    from kedi_lang.model.call_hooks import CallHooks

Function = TypeVar("Function", bound=Callable[..., Any])

# What every provider accepts.
_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_CORRECTABLE = (ValueError, LookupError, OSError)
_REASON = "reason"
_REASON_SCHEMA = {"type": "string", "description": "Why you make this call, for whoever must approve it."}
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


@dataclass(frozen=True, slots=True)
class ToolOptions:
    name: str | None = None
    description: str | None = None
    retries: int = 0
    retry_on: tuple[type[Exception], ...] | None = None
    risk: Risk = "mutating"
    guards_secret_files: bool = False
    """A call whose arguments name a `.env` file counts as sensitive."""

    def __post_init__(self) -> None:
        if type(self.retries) is not int or self.retries < 0:
            raise ConfigurationError(f"retries cannot be {self.retries!r}", hint="Give a whole number, zero or more.")
        for kind in self.retry_on or ():
            if not (isinstance(kind, type) and issubclass(kind, Exception)):
                raise ConfigurationError(f"retry_on cannot hold {kind!r}", hint="List subclasses of Exception.")
        if self.risk not in RISKS:
            raise ConfigurationError(f"there is no risk {self.risk!r}", hint=f"Use {', '.join(RISKS)}.")


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    retries: int = 0,
    retry_on: Iterable[type[Exception]] | type[Exception] | None = None,
    risk: Risk = "mutating",
) -> Callable[[Function], Function]: ...
def tool(function: Any = None, /, *, retry_on: Any = None, **options: Any) -> Any:
    """Say how a function works as a tool. It stays an ordinary function, and reaches a model only through `> use:`."""
    kinds = None if retry_on is None else tuple(retry_on) if isinstance(retry_on, list | tuple | set) else (retry_on,)
    marked = functools.partial(mark_as_tool, options=ToolOptions(retry_on=kinds, **options))
    return marked if function is None else marked(function)


def mark_as_tool(function: Any, options: ToolOptions) -> Any:
    if inspect.ismethod(function) or not hasattr(function, "__dict__"):
        function = functools.update_wrapper(functools.partial(function), function)
    function.__kedi_tool__ = options
    return function


def tool_name(function: Callable[..., Any], otherwise: str = "") -> str:
    options: ToolOptions = getattr(function, "__kedi_tool__", None) or ToolOptions()
    own = getattr(function, "__name__", "")
    return options.name or (own if own.isidentifier() else otherwise)


class ToolHost(Protocol):
    """The run that a model call belongs to, as its tools see it."""

    backend_name: str
    hooks: CallHooks | None
    tool_reason: bool

    def decide(self, request: ApprovalRequest, policy: ApprovalPolicy | None = None) -> ApprovalDecision:
        """`policy` takes the place of the call's own."""

    def attempt(self, body: Callable[[], Any]) -> Any:
        """Debit the budgets, and run `body` as part of the run."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    json_schema: Mapping[str, Any]
    function: Callable[..., Any]
    options: ToolOptions = field(default_factory=ToolOptions)
    decode: Callable[[str], Mapping[str, Any]] = json.loads
    """Validates JSON arguments and gives the function's keywords."""
    owner: Owner | None = None
    """The capability that it belongs to in one call."""
    origin: ClassVar[str] = "kedi"

    @classmethod
    def of(cls, function: Callable[..., Any], known_as: str = "") -> Tool:
        from kedi_lang.model.schema import ArgumentSchema

        options, name = getattr(function, "__kedi_tool__", None) or ToolOptions(), tool_name(function, known_as)
        if not _TOOL_NAME.fullmatch(name):
            hint = "Give it a name of letters, digits, _ and - with > tool: or @kedi.tool(name=...)."
            raise ConfigurationError(f"providers do not accept {name!r} as a tool's name", hint=hint)
        parameters = [
            p for p in inspect.signature(function, eval_str=True).parameters.values() if p.kind not in _VARIADIC
        ]
        if any(parameter.kind is parameter.POSITIONAL_ONLY for parameter in parameters):
            hint = "Wrap it in a function that takes keywords."
            raise ConfigurationError(f"{name} has positional-only parameters, and tools get keywords", hint=hint)
        arguments = ArgumentSchema(
            {p.name: Any if p.annotation is p.empty else p.annotation for p in parameters},
            optional={p.name for p in parameters if p.default is not p.empty},
        )
        description = options.description or inspect.cleandoc(function.__doc__ or "")
        return cls(name, description, arguments.json_schema, function, options, arguments.decode)

    @property
    def alias(self) -> str:
        """What the model calls it."""
        return self.name

    def spec(self, host: ToolHost) -> ToolSpec:
        schema = self._schema_with_reason() if self._takes_reason(host) else self.json_schema
        metadata: dict[str, Any] = {"is_offered": self.owner.is_ready} if self.owner else {}
        if host.hooks is not None:
            metadata["facts_of"] = lambda given: self._facts(self._read(host, given)[1])
        call = functools.partial(self._call, host)
        return ToolSpec(self.alias, self.description, schema, call, risk=self.options.risk, metadata=metadata)

    @property
    def metadata(self) -> dict[str, Any]:
        return {"capability": self.owner.name} if self.owner else {}

    @watched("tool", lambda self, host, /, **arguments: (self.name, arguments))
    def _call(self, host: ToolHost, /, **arguments: Any) -> Any:
        """The one way to a tool's body: validation, the hooks before it, approval, budgets, and the hooks after it."""
        if self.owner is not None:
            self.owner.check_ready(self.name)
        keywords, arguments, reason = self._read(host, arguments)
        hooked = None if host.hooks is None else self._hooked(host.hooks)
        if hooked is not None and (edited := hooked.edited(arguments)) is not None:
            keywords, arguments = self._validated(edited, "the arguments that a hook gave")
        keywords, arguments = self._approved(host, keywords, arguments, reason)
        body, with_retries = lambda: finished(self.function(**keywords)), functools.partial(self._with_retries, host)
        return with_retries(body) if hooked is None else hooked.run(arguments, body, with_retries)

    def _read(self, host: ToolHost, given: dict[str, Any]) -> tuple[Mapping[str, Any], dict[str, Any], str | None]:
        """Hooks and approvals judge what the function will get, and not the slips that it was read from."""
        reason = given.pop(_REASON, None) if self._takes_reason(host) else None
        if not isinstance(reason, str | None):
            raise ToolFailure(f"the arguments do not fit: {_REASON} must be a string")
        return *self._validated(given), reason

    def _hooked(self, hooks: CallHooks) -> HookedToolCall:
        from kedi_lang.agents.hooked_tool_call import HookedToolCall

        return HookedToolCall(hooks, self.alias, self._facts)

    def _facts(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        from kedi_lang.model.call_hooks import tool_facts

        metadata = {"risk": self.risk_of(arguments), **self.metadata}
        return tool_facts(self.name, arguments, self.origin, metadata, self.description, self.alias)

    def _takes_reason(self, host: ToolHost) -> bool:
        return host.tool_reason and (self.options.risk != "read_only" or self.options.guards_secret_files)

    def _schema_with_reason(self) -> Mapping[str, Any]:
        properties = self.json_schema.get("properties", {})
        if _REASON in properties:
            message = f"the tool {self.name} has a parameter named {_REASON}, which tool_reason needs for itself"
            raise SharedCallError(message, hint="Rename the parameter, or set tool_reason: disabled.")
        return {**self.json_schema, "properties": {**properties, _REASON: _REASON_SCHEMA}}

    def _approved(
        self, host: ToolHost, keywords: Mapping[str, Any], arguments: dict[str, Any], reason: str | None
    ) -> tuple[Mapping[str, Any], dict[str, Any]]:
        request = ApprovalRequest(
            self.name,
            arguments,
            self.risk_of(arguments),
            host.backend_name,
            self.description,
            self.metadata,
            reason=(reason or "").strip() or None,
            tool_reason_enabled=self._takes_reason(host),
        )
        while (decision := host.decide(request, self.owner.approval if self.owner else None)).arguments is not None:
            keywords, arguments = self._validated(decision.arguments)
            risk = self.risk_of(arguments)
            if RISKS.index(risk) <= RISKS.index(request.risk):
                break
            request = replace(request, arguments=arguments, risk=risk)
        if decision.action == "deny":
            hint = "Allow it with > approval:, or mark a harmless tool read_only."
            raise ToolApprovalDenied(f"{self.name} was denied: {decision.reason or 'no reason given'}", hint=hint)
        return keywords, arguments

    def _validated(
        self, arguments: Mapping[str, Any], subject: str = "the arguments"
    ) -> tuple[Mapping[str, Any], dict[str, Any]]:
        """The function's keywords, and the same as plain JSON."""
        from kedi_lang.model.loose_json import json_text
        from kedi_lang.model.schema import ArgumentSchema

        # Released pickles hold the schema only as the owner of `decode`.
        schema, text = getattr(self.decode, "__self__", None), json_text(arguments)
        try:
            return schema.as_read(text) if isinstance(schema, ArgumentSchema) else (self.decode(text), json.loads(text))
        except InvalidReplyError as error:
            raise ToolFailure(f"{subject} do not fit: {error.message}") from None

    def risk_of(self, arguments: Mapping[str, Any]) -> Risk:
        return "sensitive" if self.options.guards_secret_files and names_secret_file(arguments) else self.options.risk

    def _with_retries(self, host: ToolHost, body: Callable[[], Any]) -> Any:
        retried = (Exception,) if self.options.retry_on is None else self.options.retry_on
        retries_left = self.options.retries
        while True:
            try:
                return host.attempt(body)
            except (SharedCallError, HookExecutionError):
                raise
            except Exception as error:
                cause = cause_of(error)
                if retries_left and (isinstance(error, retried) or isinstance(cause, retried)):
                    retries_left -= 1
                elif isinstance(cause, _CORRECTABLE) and not isinstance(error, ModelCallError):
                    raise ToolFailure(": ".join(kind_and_message(error))) from None
                else:
                    raise
