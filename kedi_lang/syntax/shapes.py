"""The vocabulary in which directives.py describes each directive."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto


class Place(Enum):
    """Where a line stands. The value completes "this cannot stand ..."."""

    TOP = "at the top level"
    BRANCH = "in a branch or loop outside a procedure"
    PROCEDURE = "in a procedure"
    PROFILE = "in a profile"
    CAPABILITY = "in a capability"
    TEST = "in a @test: suite"
    CASE = "in a test case"
    EVAL = "in an @eval: suite"
    RESULT = "in a dataset or metric"
    TEMPLATE = "in a task, a message or an optimized span"
    GROUP = "in a task group"
    MANIFEST = "in package.kedi"


class Shape(Enum):
    """What follows a directive's name, on its line and below it."""

    VALUE = auto()
    """Plain text or a backtick expression."""
    ENTRIES = auto()
    """Indented `key: value` lines."""
    VALUE_OR_ENTRIES = auto()
    VALUE_AND_ENTRIES = auto()
    """A value, then optionally a colon and indented `key: value` lines."""
    NAMES = auto()
    """One name, or one on each indented line."""
    VALUES = auto()
    """One value, or one on each indented line."""
    TEXT = auto()
    """Text with substitutions, on the line or on indented rows."""
    VERBATIM = auto()
    """Indented lines that are taken as they are."""
    MODULE = auto()
    """A header that may be followed by one name on each indented line."""
    LINE = auto()
    """A form of its own, with nothing below it."""
    BLOCK = auto()
    """A header of its own above an indented body."""


class ValueKind(Enum):
    """What a literal value must be. The value completes "this must be ..."."""

    ANY = "any value"
    TEXT = "text"
    NAME = "a name"
    BOOLEAN = "true or false"
    INTEGER = "a whole number"
    NUMBER = "a number"
    STRINGS = "a list of strings"
    STRING_MAP = "a dict of strings"
    LINES = "an indented list with one item a line"
    ONE_OR_LINES = "one name, or an indented list with one a line"
    ENTRIES = "a block of indented key: value lines"


@dataclass(frozen=True, slots=True)
class ValueRule:
    kind: ValueKind = ValueKind.TEXT
    choices: tuple[str, ...] = ()
    """The only literal values, where there is such a list."""
    minimum: float | None = None
    maximum: float | None = None
    literal_only: bool = False
    """Whether a backtick expression is refused."""


@dataclass(frozen=True, slots=True)
class Key:
    name: str
    help: str
    value: ValueRule = field(default_factory=ValueRule)
    required: bool = False
    keys: Mapping[str, Key] = field(default_factory=dict)
    """The keys below this one, when its kind is `ENTRIES`."""


@dataclass(frozen=True, slots=True)
class DirectiveSpec:
    name: str
    shape: Shape
    places: frozenset[Place]
    usage: str
    """A valid first line."""
    help: str
    value: ValueRule = field(default_factory=ValueRule)
    """The rule for the value on the line, or for each name of a list."""
    keys: Mapping[str, Key] = field(default_factory=dict)
    capability: str | None = None
    """What a backend needs in order to honour the directive."""
    body: Place | None = None
    """The place that a `BLOCK` opens. Branches and loops leave it out: theirs follows from where they stand."""
