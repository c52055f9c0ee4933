"""The kinds of value in the portable format. A tag and the order of its parts are the format: add, but never change."""

from __future__ import annotations

import base64
import dataclasses
import re
import typing
from collections import Counter, OrderedDict, abc, defaultdict, deque
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import EllipsisType, NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin
from uuid import UUID
from zoneinfo import ZoneInfo

from kedi_lang.agents.approvals import ApprovalPolicy
from kedi_lang.agents.capabilities import Capability
from kedi_lang.agents.skills import SkillsSettings
from kedi_lang.agents.state import NO_DIRECTIVES, UNSET, AgentState, Child, Used
from kedi_lang.agents.subagents import SubagentLimits, SubagentUsageLimits
from kedi_lang.agents.tools import Tool, ToolOptions
from kedi_lang.calls.budget import Budget, RunBudget
from kedi_lang.documents.chunking import Chunk
from kedi_lang.model.cited import Cited
from kedi_lang.model.codemode_settings import CodeModeSettings
from kedi_lang.model.decisions import BooleanCriteria, ChoiceCriteria, Rubric, UnitInterval
from kedi_lang.model.hooks import Cleared, Hook, Switched
from kedi_lang.model.labels import Meanings
from kedi_lang.model.mcp_spec import McpServerSpec
from kedi_lang.model.media.values import CLASSES, Media
from kedi_lang.model.question import Backend
from kedi_lang.model.source import Source
from kedi_lang.model.workflows import Workflow
from kedi_lang.quality.escalation import Escalating
from kedi_lang.quality.votes import Voted
from kedi_lang.runtime.children import TaskResult
from kedi_lang.runtime.origin import Suite
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.types.checks import TypeCheck
from kedi_lang.runtime.types.metadata import CheckedString, Constraints, Description
from kedi_lang.runtime.types.records import RecordField, define_record
from kedi_lang.runtime.types.recursion import Itself
from kedi_lang.saving import classes, declarations
from kedi_lang.saving.classes import as_type
from kedi_lang.saving.errors import CannotKeep


class Kind(NamedTuple):
    tag: str
    parts: Callable[[Any], Iterable[Any]]
    """Takes a value apart, into values that are saved in their turn."""
    build: Callable[..., Any]
    """Makes it again from those. It gets whatever a file holds, and must never call or evaluate any of that."""
    is_shared: bool = False
    """Is written once, so that two names for one such object are still that after loading."""


_ORIGINS: dict[str, Any] = {
    "union": typing.Union,
    "literal": Literal,
    "annotated": Annotated,
    "cited": Cited,
    "sequence": abc.Sequence,
    "mapping": abc.Mapping,
    "iterable": abc.Iterable,
    **{kind.__name__: kind for kind in (list, dict, set, frozenset, tuple, type)},
}
FRAME_LIBRARIES = ("numpy", "pandas", "polars")
CONSTANTS: dict[str, Any] = {"unset": UNSET, "no_directives": NO_DIRECTIVES, "itself": Itself, "none_type": NoneType}


def _flat(mapping: Any) -> Iterable[Any]:
    return chain.from_iterable(mapping.items())


def _paired(*items: Any) -> dict[Any, Any]:
    return dict(zip(items[::2], items[1::2], strict=True))


def _by_fields(tag: str, kind: type) -> Kind:
    """By name and without defaults, so that a later release may add members."""

    def parts(value: Any) -> Iterable[Any]:
        for field in dataclasses.fields(value):
            default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
            if field.init and (type(given := getattr(value, field.name)) is not type(default) or given != default):
                yield from (field.name, given)

    return Kind(tag, parts, lambda *items: kind(**_paired(*items)), is_shared=True)


def _generic_parts(annotation: Any) -> Iterable[Any]:
    origin = typing.Union if get_origin(annotation) is UnionType else get_origin(annotation)
    name = next((name for name, known in _ORIGINS.items() if known is origin), None)
    if name is None or (origin is tuple and repr(annotation).endswith("[()]")):
        raise CannotKeep(f"it is or holds the type {annotation!r}")
    return name, *get_args(annotation)


def _generic(origin: str, *arguments: Any) -> Any:
    for argument in arguments[: {"literal": 0, "annotated": 1}.get(origin)]:
        as_type(argument)
    return _ORIGINS[origin][arguments[0] if len(arguments) == 1 else arguments] if arguments else _ORIGINS[origin]


def _record_type(name: str, *fields: tuple[str, TypeCheck, tuple[Any, ...]]) -> type:
    if not all(word.isidentifier() for word in (name, *(field[0] for field in fields))):
        raise ValueError("a type or a field has no proper name")
    return define_record(name, tuple(RecordField(field, checked(check), default) for field, check, default in fields))


def checked(check: object) -> TypeCheck:
    if not isinstance(check, TypeCheck):
        raise ValueError("a type is missing")
    return check


def _object_parts(value: Any) -> Iterable[Any]:
    if getattr(value, "__pydantic_extra__", None) or getattr(value, "__pydantic_private__", None):
        raise CannotKeep(f"it is or holds an object of class {type(value).__name__}")
    return type(value), tuple(sorted(getattr(value, "__pydantic_fields_set__", ()))), *_flat(vars(value))


def _defaultdict(factory: Any, *items: Any) -> defaultdict[Any, Any]:
    """Whatever looks up a missing key calls the factory."""
    if not any(factory is plain for plain in (None, bool, int, float, str, list, set, dict, tuple, Counter, deque)):
        raise CannotKeep("it is or holds a defaultdict that calls a function")
    return defaultdict(factory, _paired(*items))


def _function(top: Any, *parts: Any) -> Any:
    function = declarations.function_of(top, *parts)
    for annotation in function.__annotations__.values():
        as_type(annotation)
    return function


def _query(top: Any, *parts: Any) -> Any:
    return top.services.saved_query(top.session, *parts)


def _procedure(*parts: Any) -> Procedure:
    procedure = declarations.procedure_of(*parts)
    for check in (*procedure.checks.values(), procedure.returns):
        checked(check)
    if not (isinstance(procedure.agent, AgentState) and isinstance(procedure.overrides, AgentState)):
        raise ValueError("a procedure has no directives")
    return procedure


def _media_parts(media: Media) -> Iterable[Any]:
    content = None if media.url else media.data
    described = media.url, media.name, media.filename, media.uploaded_to
    return media.kind, media.media_type, media.fingerprint, content, *described


def _media(kind: Any, media_type: str, fingerprint: str, content: bytes | None, *described: Any) -> Media:
    if not isinstance(content, bytes | None):
        raise ValueError("media have no bytes")
    return CLASSES[kind](media_type, fingerprint, content, *described)


def _budget(limits: RunBudget, consumed: dict[str, float]) -> Budget:
    budget = Budget(limits)
    budget.consumed.update(consumed)
    return budget


def _zone_parts(zone: timezone) -> Iterable[Any]:
    offset, name = zone.utcoffset(None), zone.tzname(None)
    return (offset,) if name == timezone(offset).tzname(None) else (offset, name)


def _same(value: Any) -> Any:
    return value


def _moment(kind: type[datetime] | type[time]) -> Kind:
    return Kind(
        kind.__name__,
        lambda value: (value.replace(tzinfo=None).isoformat(), value.tzinfo, value.fold),
        lambda text, zone, fold: kind.fromisoformat(text).replace(tzinfo=zone, fold=fold),
    )


def _as_text(tag: str, kind: type) -> Kind:
    return Kind(tag, lambda value: (str(value),), lambda text: kind(str.__str__(text)))


GENERIC = Kind("generic", _generic_parts, _generic)
RECORD_TYPE = Kind("type", lambda kind: (kind.__name__, *map(tuple, kind.__kedi_definition__)), _record_type, True)
ENUM = Kind("enum", classes.enum_parts, classes.enum_of, True)
MODEL_TYPE = Kind("model_type", classes.model_parts, classes.model_of, True)
DATACLASS = Kind("dataclass", classes.dataclass_parts, classes.dataclass_of, True)
OBJECT = Kind(
    "instance", _object_parts, lambda kind, given, *rest: classes.object_of(kind, given, _paired(*rest)), True
)
MEMBER = Kind("member", lambda member: (type(member), member.name), lambda kind, name: kind.__members__[name])
# The writer takes these apart, since it must follow what they read.
FUNCTION = Kind("function", tuple, _function, True)
QUERY = Kind("query", tuple, _query, True)
PROFILE = Kind("profile", tuple, declarations.profile_of, True)

KINDS: dict[type, Kind] = {
    # Only the numbers that JSON cannot hold exactly come here.
    int: Kind("int", lambda number: (hex(number),), lambda text: int(text, 16)),
    float: _as_text("float", float),
    complex: Kind("complex", lambda number: (number.real, number.imag), complex),
    Decimal: _as_text("decimal", Decimal),
    Fraction: Kind("fraction", Fraction.as_integer_ratio, lambda above, below: Fraction(above, int(below))),
    bytes: Kind("bytes", lambda data: (base64.b64encode(data).decode(),), partial(base64.b64decode, validate=True)),
    bytearray: Kind("bytearray", lambda data: (bytes(data),), lambda data: bytearray(memoryview(data)), True),
    EllipsisType: Kind("ellipsis", lambda _: (), lambda: ...),
    UUID: _as_text("uuid", UUID),
    date: Kind("date", lambda day: (day.isoformat(),), date.fromisoformat),
    datetime: _moment(datetime),
    time: _moment(time),
    timedelta: Kind("timedelta", lambda span: (span.days, span.seconds, span.microseconds), timedelta),
    timezone: Kind("timezone", _zone_parts, timezone),
    ZoneInfo: _as_text("zone", ZoneInfo),
    type(Path()): Kind("path", lambda path: (path.as_posix(),), Path),
    PurePosixPath: _as_text("posix_path", PurePosixPath),
    PureWindowsPath: _as_text("windows_path", PureWindowsPath),
    re.Pattern: Kind("pattern", lambda pattern: (pattern.pattern, pattern.flags), re.compile),
    range: Kind("range", lambda numbers: (numbers.start, numbers.stop, numbers.step), range),
    tuple: Kind("tuple", _same, lambda *items: items),
    frozenset: Kind("frozenset", _same, lambda *items: frozenset(items)),
    list: Kind("list", _same, lambda *items: list(items), True),
    set: Kind("set", _same, lambda *items: set(items), True),
    dict: Kind("dict", _flat, _paired, True),
    OrderedDict: Kind("ordered_dict", _flat, lambda *items: OrderedDict(_paired(*items)), True),
    Counter: Kind("counter", _flat, lambda *items: Counter(_paired(*items)), True),
    defaultdict: Kind("defaultdict", lambda mapping: (mapping.default_factory, *_flat(mapping)), _defaultdict, True),
    deque: Kind("deque", lambda items: (items.maxlen, *items), lambda most, *items: deque(items, most), True),
    Chunk: Kind("chunk", lambda chunk: (chunk[:], chunk.start), Chunk),
    Cited: Kind("cited", lambda one: (one.value, one.quote, one.start, one.end, one.text), Cited, True),
    **dict.fromkeys(CLASSES.values(), Kind("media", _media_parts, _media, True)),
    TypeCheck: Kind("check", lambda check: (check.annotation,), lambda kind: TypeCheck(as_type(kind)), True),
    Source: Kind("source", lambda source: (source.text, source.name, source.path), Source),
    Procedure: Kind("procedure", declarations.procedure_parts, _procedure, True),
    Suite: Kind("suite", declarations.suite_parts, declarations.suite_of),
    Voted: Kind("voted", lambda voted: (voted.inner, voted.votes), Voted, True),
    Escalating: Kind("escalating", lambda one: (one.inner, one.model, one.below), Escalating, True),
    Tool: Kind("tool", lambda tool: (tool.function, tool.name), Tool.of, True),
    Child: Kind("child", lambda child: (child.profile(),), lambda profile: Child(partial(_same, profile)), True),
    ChoiceCriteria: Kind("choice_criteria", lambda one: one.pairs, lambda *pairs: ChoiceCriteria(dict(pairs))),
    BooleanCriteria: Kind(
        "boolean_criteria",
        lambda one: map(dict(one.pairs).get, (True, False)),
        lambda true, false: BooleanCriteria(true=true, false=false),
    ),
    TaskResult: Kind("task_result", TaskResult.parts, TaskResult.of_parts, True),
    Used: Kind("capability_used", _same, Used),
    Cleared: Kind("hooks_cleared", _same, Cleared),
    Switched: Kind("hooks_switched", _same, Switched),
    Budget: Kind("meter", lambda budget: (budget.limits, budget.consumed), _budget, True),
    **{
        kind: _by_fields(tag, kind)
        for tag, kind in {
            "written": declarations.Written,
            "directives": AgentState,
            "backend": Backend,
            "budget": RunBudget,
            "approval": ApprovalPolicy,
            "skills": SkillsSettings,
            "mcp_server": McpServerSpec,
            "hook": Hook,
            "capability": Capability,
            "codemode": CodeModeSettings,
            "tool_options": ToolOptions,
            "subagent_limits": SubagentLimits,
            "subagent_usage_limits": SubagentUsageLimits,
            "workflow": Workflow,
            "constraints": Constraints,
            "description": Description,
            "checked_string": CheckedString,
            "meanings": Meanings,
            "rubric": Rubric,
            "unit_interval": UnitInterval,
        }.items()
    },
}
_TOLD_BY_THE_WRITER = (GENERIC, RECORD_TYPE, ENUM, MODEL_TYPE, DATACLASS, OBJECT, MEMBER, FUNCTION, QUERY, PROFILE)
BY_TAG = {kind.tag: kind for kind in (*KINDS.values(), *_TOLD_BY_THE_WRITER)}
