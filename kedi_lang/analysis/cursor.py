"""What kind of word belongs at a place in a source, judged by the text before it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from kedi_lang.analysis.outline import Outline, Section
from kedi_lang.syntax.directives import CONNECTION_KEYS, DIRECTIVES, DirectiveSpec, Key, Shape
from kedi_lang.syntax.landmarks import STRING, name_end, normalized
from kedi_lang.syntax.lines import Kind, Line
from kedi_lang.syntax.scanner import scan

# Stands in for what is about to be typed, so that the scanner sees a line even where there is none yet.
_PROBE = "x"
_RAW_INVOKE = re.compile(r"(?:^|\])\s*+<<$")
_IN_TEXT = re.compile(r"\\.|`[^`]*+`?|\[(?=[^\W\d]\w*+\s*+:)|<[^\W\d]\w*+\(|\)>|,|<$")
_IN_CODE = re.compile(rf"#.*|{STRING}|`[^`]*+`?|[()\[\]{{}},:=]|->")
_ENTRY = re.compile(r"((?:> )?[^\s:]+)\s*:")
_KEYWORD_ARGUMENT = re.compile(r"\s*(\w+)\s*=(?!=)")


class Slot(Enum):
    NOTHING = auto()
    """Prose, a comment, or a name that is being declared."""
    LONE_WORD = auto()
    READ = auto()
    TYPE = auto()
    PYTHON = auto()
    DIRECTIVE = auto()
    VALUE = auto()
    """Of a directive, on its line or in a list below it."""
    KEY = auto()
    KEY_VALUE = auto()
    SUITE = auto()
    SUBJECT = auto()
    """The procedure that a suite is about."""


class OpenCall(NamedTuple):
    name: str
    argument: int | str
    """Its position or its keyword."""


@dataclass(frozen=True, slots=True)
class Cursor:
    slot: Slot
    word: str
    """The part of a name that stands before the cursor."""
    line: Line | None = None
    """The logical line, up to the cursor."""
    enclosing: tuple[Section, ...] = ()
    python: str = ""
    """The embedded code before the cursor."""
    call: OpenCall | None = None

    @property
    def before(self) -> str:
        """The logical line, without `word`."""
        return self.line.text[: -len(self.word + _PROBE)] if self.line else ""

    @property
    def header(self) -> Line | None:
        """The line of the directive that the cursor is in or below."""
        lines = (self.line, *(section.line for section in reversed(self.enclosing)))
        return next((line for line in lines if line and line.kind is Kind.DIRECTIVE), None)

    @property
    def directive(self) -> DirectiveSpec | None:
        return DIRECTIVES.get(self.header.name) if self.header else None

    @property
    def keys(self) -> Mapping[str, Key]:
        """Those that may stand on the cursor's line."""
        if not (self.header and self.directive):
            return {}
        keys = self.directive.keys
        if self.header.name == "agent":
            keys = CONNECTION_KEYS.get(self.header.text[self.header.head :].strip(": \t"), {})
        for outer in (section.line for section in self.enclosing if section.line.kind is Kind.ITEM):
            key = keys.get(outer.text.partition(":")[0].strip())
            keys = key.keys if key else {}
        return keys


def cursor_at(outline: Outline, number: int, column: int) -> Cursor:
    typed = outline.source.line(number)[:column]
    word = trailing_name(typed)
    start = _block_start(outline, number)
    logical = list(scan([*outline.source.lines[start : number - 1], typed + _PROBE]))
    line = logical[-1] if logical else None
    if line is None or line.last != number - start or line.kind is Kind.COMMENT:
        return Cursor(Slot.NOTHING, word)
    enclosing = tuple(outline.enclosing(start + line.first, line.indent))
    if line.fence is not None and line.last > line.first:
        code = line.fence.text.removesuffix(_PROBE)
        return Cursor(Slot.PYTHON, word, None, enclosing, code, _python_call(code))
    if not line.text.endswith(word + _PROBE) or line.span(0, len(line.text)).end_column <= len(typed):
        return Cursor(Slot.NOTHING, word)
    cursor = Cursor(Slot.NOTHING, word, line, enclosing)
    slot, python, call = _read(cursor, line)
    if slot is Slot.PYTHON:
        python += word
        call = _python_call(python) or call
    return Cursor(slot, word, line, enclosing, python, call)


def trailing_name(text: str) -> str:
    start = len(text)
    while start and f"a{text[start - 1]}".isidentifier():
        start -= 1
    return text[start:]


def word_end(text: str, column: int) -> int:
    """Where the name around `column` ends."""
    return max(column, name_end(text, column - len(trailing_name(text[:column]))))


def _block_start(outline: Outline, number: int) -> int:
    """How many lines above `number` the scanner can do without."""
    above = (one.line for one in reversed(outline.sections) if one.line.first < number)
    return next((line.first - 1 for line in above if line.kind not in (Kind.ROW, Kind.ITEM, Kind.COMMENT)), 0)


class _Reading(NamedTuple):
    slot: Slot
    python: str = ""
    call: OpenCall | None = None


def _read(cursor: Cursor, line: Line) -> _Reading:
    before, spec = cursor.before, cursor.directive
    if line.kind in (Kind.PROCEDURE, Kind.TYPE):
        return _Reading(Slot.SUITE) if before == "@" else _signature(before)
    if line.kind is Kind.SUITE:
        return _Reading(Slot.SUBJECT if before.count(":") == 1 else Slot.NOTHING)
    if line.kind is Kind.DIRECTIVE and before.rstrip() == ">":
        return _Reading(Slot.DIRECTIVE)
    if line.kind not in (Kind.DIRECTIVE, Kind.ITEM):
        return _Reading(Slot.LONE_WORD) if line.kind is Kind.BARE and not before else _text(before)
    if spec is None or spec.shape is Shape.VERBATIM:
        return _Reading(Slot.NOTHING)
    if spec.name == "output":
        return _annotation(before, line.head)
    if spec.shape is Shape.TEXT or spec.name in ("show", "if", "loop"):
        return _text(before)
    if before.count("`") % 2 and spec.shape is not Shape.NAMES:
        return _Reading(Slot.PYTHON, before.rpartition("`")[2])
    if line.kind is Kind.DIRECTIVE:
        return _Reading(Slot.VALUE if ":" in before else Slot.NOTHING)
    if spec.shape in (Shape.NAMES, Shape.VALUES, Shape.MODULE):
        return _Reading(Slot.VALUE)
    return _Reading(Slot.KEY_VALUE if _ENTRY.match(before) else Slot.KEY if before in ("", "> ") else Slot.NOTHING)


def _text(text: str) -> _Reading:
    calls: list[tuple[str, int]] = []
    slot, python, position = Slot.NOTHING, "", 0
    while found := _IN_TEXT.search(text, position):
        mark, position = found[0], found.end()
        if mark == "[":
            if (end := _annotation_end(text, position)) is None:
                return _annotation(text, position)
            position = end
        elif _is_open(mark, "`"):
            slot, python = Slot.PYTHON, mark[1:]
        elif mark == "<" and not _RAW_INVOKE.search(text):
            slot = Slot.READ
        elif mark[0] == "<" and mark[-1] == "(":
            calls.append((normalized(mark[1:-1]), 0))
        elif calls and mark == ",":
            calls[-1] = calls[-1][0], calls[-1][1] + 1
        elif calls and mark == ")>":
            calls.pop()
    return _Reading(slot, python, OpenCall(*calls[-1]) if calls else None)


def _is_open(mark: str, quotes: str) -> bool:
    return mark[0] in quotes and (len(mark) == 1 or mark[-1] != mark[0])


def _annotation_end(text: str, start: int) -> int | None:
    depth = 1
    for mark in _IN_CODE.finditer(text, start):
        if not (depth := depth + (mark[0] == "[") - (mark[0] == "]")):
            return mark.end()
    return None


def _annotation(text: str, start: int) -> _Reading:
    last = next(reversed(_IN_CODE.findall(text, start)), ":")
    if _is_open(last, "`"):
        return _Reading(Slot.PYTHON, last[1:])
    return _Reading(Slot.NOTHING if _is_open(last, "\"'") or text.endswith(".") else Slot.TYPE)


def _signature(text: str) -> _Reading:
    depth, in_type = 0, False
    for mark in _IN_CODE.findall(text):
        depth += (mark in ("(", "[")) - (mark in (")", "]"))
        if mark == "->" or (mark == ":" and depth == 1):
            in_type = True
        elif (depth == 1 and mark in (",", "=")) or (depth == 0 and mark in (")", ":")):
            in_type = False
    reading = _annotation(text, 0)
    return reading if in_type or reading.slot is Slot.PYTHON else _Reading(Slot.NOTHING)


def _python_call(code: str) -> OpenCall | None:
    """The innermost call of a plain name whose bracket is still open."""
    opened: list[tuple[int, list[int]]] = []
    for mark in _IN_CODE.finditer(code):
        if mark[0] in ("(", "[", "{"):
            opened.append((mark.start(), [mark.end()]))
        elif opened and mark[0] in (")", "]", "}"):
            opened.pop()
        elif opened and mark[0] == ",":
            opened[-1][1].append(mark.end())
    for at, arguments in reversed(opened):
        if code[at] == "(" and (name := trailing_name(code[:at])):
            if code[: at - len(name)].endswith("."):
                return None
            keyword = _KEYWORD_ARGUMENT.match(code, arguments[-1])
            return OpenCall(normalized(name), keyword[1] if keyword else len(arguments) - 1)
    return None
