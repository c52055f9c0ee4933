"""Decides whether a tool call may run."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from types import MappingProxyType
from typing import Any, Literal, TypeAlias

from kedi_lang.model.call_errors import ToolFailure
from kedi_lang.model.errors import ConfigurationError, wrong_type
from kedi_lang.model.question import Risk
from kedi_lang.model.secrets import redact_escaped
from kedi_lang.model.user_functions import finished
from kedi_lang.model.watching import watched

RISKS: tuple[Risk, ...] = ("read_only", "mutating", "sensitive")
_SECRET_FILE = re.compile(r"(^|[\s/\\=:\"'])\.env(\.[\w.-]+)?($|[\s/\\\"';&|])", re.IGNORECASE)
# Python calls these fillers and variation selectors printable, but they leave no mark.
_BLANK = re.compile(r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_ATTEMPTS = 5
"""A front end that always gives the same reply is not asked for ever."""

Ask: TypeAlias = Callable[[str], str | None]


class ToolApprovalDenied(ToolFailure):
    """A tool call was not allowed to run. The model is told, and the call fails if it keeps asking."""


class ToolHookDenied(ToolApprovalDenied):
    """A `pre_tool_use` hook refused a tool call. The model is told, and the call fails if it keeps asking."""


@dataclass(frozen=True, slots=True)
class ApprovalRequest:
    """A tool call that waits for an approval handler's decision."""

    tool_name: str
    arguments: Mapping[str, Any]
    risk: Risk
    adapter_shortname: str
    description: str = ""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    reason: str | None = None
    """Why the model says that it makes the call. It is the model's claim, and nothing has checked it."""
    tool_reason_enabled: bool = False
    """Whether the model was asked for a reason."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "arguments", MappingProxyType(copy.deepcopy(dict(self.arguments))))


@dataclass(frozen=True, slots=True)
class ApprovalDecision:
    """What an approval handler answers. Make one with `allow`, `deny` or `edit`."""

    action: Literal["allow", "deny", "edit"]
    reason: str | None = None
    arguments: Mapping[str, Any] | None = None

    @classmethod
    def allow(cls, reason: str | None = None) -> ApprovalDecision:
        """Run the tool as the model asked."""
        return cls("allow", reason)

    @classmethod
    def deny(cls, reason: str | None = None) -> ApprovalDecision:
        """Do not run the tool. The model is told the reason."""
        return cls("deny", reason)

    @classmethod
    def edit(cls, arguments: Mapping[str, Any], reason: str | None = None) -> ApprovalDecision:
        """Run the tool with these in place of all the model's arguments."""
        return cls("edit", reason, dict(arguments))


ApprovalHandler: TypeAlias = Callable[[ApprovalRequest], ApprovalDecision | Awaitable[ApprovalDecision]]


@dataclass(frozen=True, slots=True)
class ApprovalPolicy:
    """Decides on the calls of tools that are not `read_only`. It is a value of the option `approval`."""

    mode: Literal["allow", "deny", "dynamic"]
    handler: ApprovalHandler | None = None

    @classmethod
    def allow(cls) -> ApprovalPolicy:
        """Run every call."""
        return cls("allow")

    @classmethod
    def deny(cls) -> ApprovalPolicy:
        """Refuse every call."""
        return cls("deny")

    @classmethod
    def dynamic(cls, handler: ApprovalHandler) -> ApprovalPolicy:
        """Give each `ApprovalRequest` to `handler`, which returns an `ApprovalDecision`."""
        return cls("dynamic", handler)

    @classmethod
    def of(cls, value: object) -> ApprovalPolicy:
        if isinstance(value, ApprovalPolicy):
            return value
        if callable(value):
            return cls.dynamic(value)
        if value not in ("allow", "deny"):
            raise ConfigurationError(f"approval cannot be {value!r}", hint='Use "allow", "deny" or a function.')
        return cls.allow() if value == "allow" else cls.deny()


@dataclass(frozen=True, slots=True)
class Approver:
    """The policies of one call. Its methods block, so they run on a worker thread."""

    policies: Sequence[ApprovalPolicy | None]
    """The call's own, then those of the agents above it. Each must agree; `None` asks the user."""
    converse: Callable[[Callable[[Ask], ApprovalDecision | None]], ApprovalDecision | None]
    """Holds a dialogue with the user, when its turn comes."""
    granted: set[tuple[str, Risk]]
    """What the user has allowed for the whole run."""
    row: Sequence[int] = ()
    """The position of the table's row that made the call, after those of the rows that it is inside."""

    @watched("approval", lambda self, request: request)
    def decide(self, request: ApprovalRequest) -> ApprovalDecision:
        decision = ApprovalDecision.allow()
        for policy in self.policies if request.risk != "read_only" else ():
            verdict = self._asked(request) if policy is None else _applied(policy, request)
            if verdict.action == "deny":
                return verdict
            if verdict.arguments is not None:
                decision, request = verdict, replace(request, arguments=verdict.arguments)
        return decision

    def _asked(self, request: ApprovalRequest) -> ApprovalDecision:
        if (request.tool_name, request.risk) in self.granted:
            return ApprovalDecision.allow()
        decision = self.converse(partial(self._dialogue, request))
        return decision or ApprovalDecision.deny("no approval policy is set, and nobody answered")

    def _dialogue(self, request: ApprovalRequest, ask: Ask) -> ApprovalDecision | None:
        # Another row may have been told "always" while this one waited for its turn.
        if (request.tool_name, request.risk) in self.granted:
            return ApprovalDecision.allow()
        row = f" for row {', inner row '.join(map(str, self.row))}" if self.row else ""
        why = f" The model says: {_shown([request.reason])}." if request.reason else ""
        call = _shown({request.tool_name: dict(request.arguments)})
        question = f"Allow the {request.risk} tool {call}{row}?{why} [y]es, [n]o, [a]lways in this run:"
        for attempt in range(_ATTEMPTS):
            # The answer is not repeated, since it may be a key that was meant for another box.
            if (answer := ask(f"Please answer y, n or a. {question}" if attempt else question)) is None:
                return None
            match answer.strip().lower():
                case "a" | "always":
                    self.granted.add((request.tool_name, request.risk))
                    return ApprovalDecision.allow()
                case "y" | "yes":
                    return ApprovalDecision.allow()
                case "n" | "no":
                    return ApprovalDecision.deny("the user said no")
        return ApprovalDecision.deny("the user gave no clear answer")


def _shown(items: object) -> str:
    """A list or dict without its brackets. What cannot be seen is escaped, so nothing the user approves can hide."""
    text = redact_escaped(json.dumps(items, default=str, ensure_ascii=False))
    return "".join(one if one.isprintable() and not _BLANK.match(one) else json.dumps(one)[1:-1] for one in text[1:-1])


def names_secret_file(value: object) -> bool:
    """Whether an argument, at any depth, mentions `.env` or `.env.*`."""
    if isinstance(value, Mapping):
        return any(map(names_secret_file, value.values()))
    if isinstance(value, list | tuple):
        return any(map(names_secret_file, value))
    return isinstance(value, str) and _SECRET_FILE.search(value) is not None


def _applied(policy: ApprovalPolicy, request: ApprovalRequest) -> ApprovalDecision:
    if policy.handler is None:
        return ApprovalDecision.allow() if policy.mode == "allow" else ApprovalDecision.deny("the policy is to deny")
    if not isinstance(decision := finished(policy.handler(request)), ApprovalDecision):
        message = f"an approval handler must give an ApprovalDecision, not {decision!r}"
        hint = "Return kedi.ApprovalDecision.allow(), .deny() or .edit(arguments)."
        raise wrong_type(message, hint)
    return decision
