"""Turns the logical lines of one block into the grammar's tokens, following indentation and what may stand where."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from kedi_lang.model.limits import MAX_NESTING
from kedi_lang.syntax import heads, mistakes
from kedi_lang.syntax import text as texts
from kedi_lang.syntax.directives import DIRECTIVES
from kedi_lang.syntax.faults import Fault, too_deep
from kedi_lang.syntax.indentation import moved_to
from kedi_lang.syntax.lines import Kind, Line
from kedi_lang.syntax.scanner import scan
from kedi_lang.syntax.shapes import DirectiveSpec, Key, Place, Shape, ValueKind
from kedi_lang.syntax.tokens import Token

_CODE_PLACES = (Place.TOP, Place.BRANCH, Place.PROCEDURE)
_BUNDLES = (Place.PROFILE, Place.CAPABILITY)
_FIRST_STAGES = {"else": "if", "map": "loop"}
_OTHER_PLACES = {
    Place.CASE: (Kind.PYTHON, Kind.FENCE),
    Place.RESULT: (Kind.RETURN,),
    Place.TEMPLATE: (Kind.PROMPT, Kind.ROW),
}


class Holds(Enum):
    """What the lines of a body are."""

    STATEMENTS = auto()
    ENTRIES = auto()
    LIST = auto()
    VALUES = auto()
    NAMES = auto()
    ROWS = auto()
    VERBATIM = auto()


@dataclass(slots=True)
class Level:
    """A body. Its header makes it, and its first line gives it an indentation."""

    place: Place
    holds: Holds = Holds.STATEMENTS
    header: Line | None = None
    required: bool = True
    takes_doc: bool = False
    keys: Mapping[str, Key] = field(default_factory=dict)
    indent: int = 0

    @property
    def is_free_text(self) -> bool:
        return self.holds is Holds.ROWS or self.holds is Holds.VERBATIM

    def can_hold(self, line: Line) -> bool:
        if (self.holds is Holds.STATEMENTS) == (line.kind is Kind.ITEM):
            return False
        if line.kind is Kind.DIRECTIVE:
            return line.name in DIRECTIVES and self.place in DIRECTIVES[line.name].places
        if line.kind is Kind.SUITE:
            return self.place is Place.TOP
        return line.kind is Kind.ITEM or self.place in _CODE_PLACES or line.kind in _OTHER_PLACES.get(self.place, ())


class Layout:
    def __init__(self, lines: Sequence[str], place: Place, indent: int) -> None:
        self._lines = lines
        self._levels = [Level(place, indent=indent)]
        self._opened: Level | None = None
        """The body that the line above has announced."""
        self._row_indent: int | None = None
        """Where the rows of the open template block start."""
        self._prompt: Line | None = None
        """The first line of the open template block."""
        self._has_rows = False
        self._above: Line | None = None
        self.line: Line | None = None
        """The line that the latest token came from."""

    @property
    def place(self) -> Place:
        return self._levels[-1].place

    def tokens(self) -> Iterator[Token]:
        for line in scan(self._lines):
            if line.kind is Kind.COMMENT:
                yield from self._comment(line)
                continue
            self._above, self.line = self.line, line
            if line.fault:
                raise line.fault
            if line.kind is Kind.ROW and self._row_indent is not None:
                yield from self._row(line, self._row_indent)
                continue
            self._close_template()
            yield from self._indent(line)
            yield from self._content(line, self._levels[-1])
        self._close_template()
        self._skip_body()
        if self.line:
            yield from self._dedent(self.line, self._levels[0].indent)

    def tokens_anywhere(self, line: Line) -> Iterator[Token]:
        """The tokens of the next line, even if it is misplaced or a line above was broken. For highlighting."""
        if self._opened:
            self._levels.append(self._opened)
            self._opened = None
        while (header := self._levels[-1].header) and line.indent <= header.indent:
            self._levels.pop()
        match line.kind:
            case Kind.ITEM:
                level = self._levels[-1]
                return iter(()) if level.holds is Holds.STATEMENTS else self._content(line, level)
            case Kind.DIRECTIVE:
                spec = DIRECTIVES.get(line.name)
                self._opened = self._body_of(line, spec) if spec else None
                return heads.directive_tokens(line, spec) if spec else iter(())
            case Kind.PROMPT | Kind.ROW | Kind.BARE:
                return self._open_template(line)
            case _:
                return heads.statement_tokens(line)

    def _comment(self, line: Line) -> Iterator[Token]:
        if line.fault:
            raise line.fault
        body = self._opened
        if body and body.takes_doc and body.header and line.indent > body.header.indent and line.fence:
            body.takes_doc = body.required = False
            yield line.fence

    def _close_template(self) -> None:
        if self._prompt and not self._has_rows:
            hint = "Write the prompt after >> or on the lines below it."
            raise Fault(self._prompt.whole(), "this template is empty", hint)
        self._prompt = self._row_indent = None

    def _skip_body(self) -> None:
        body, self._opened = self._opened, None
        if body and body.required and body.header:
            raise mistakes.missing_body(body.header)

    def _indent(self, line: Line) -> Iterator[Token]:
        body = self._opened
        if body and line.indent > self._levels[-1].indent:
            self._opened, self._has_rows, body.indent = None, False, line.indent
            self._levels.append(body)
            if len(self._levels) > MAX_NESTING + 1:
                raise too_deep(line.whole(), "blocks")
            if not body.is_free_text:
                yield line.token("_INDENT", 0, 0)
            return
        self._skip_body()
        level = self._levels[-1]
        if line.indent == level.indent or (level.is_free_text and line.kind is Kind.ITEM):
            return
        if line.indent > level.indent:
            raise mistakes.unexpected_indent(line, self._above, self._move(line))
        move = self._move(line) if all(line.indent != one.indent for one in self._levels) else None
        yield from self._dedent(line, line.indent)
        if line.indent != self._levels[-1].indent:
            hint = move or "Line it up with an earlier line."
            hint += " A tab counts as 4 spaces." * any("\t" in one for one in self._lines)
            raise Fault(line.whole(), "this line's indentation matches no enclosing block", hint)

    def _move(self, line: Line) -> str | None:
        """How to indent a line so that one of the open bodies holds it."""
        levels = self._levels[::-1]
        if opener := _FIRST_STAGES.get(line.name):
            headers = (level.header for level in levels if level.header)
            return moved_to(line, (header.indent for header in headers if header.name == opener))
        return moved_to(line, (level.indent for level in levels if level.can_hold(line)))

    def _dedent(self, line: Line, indent: int) -> Iterator[Token]:
        while len(self._levels) > 1 and indent < self._levels[-1].indent:
            if not self._levels.pop().is_free_text:
                yield line.token("_DEDENT", 0, 0)

    def _content(self, line: Line, level: Level) -> Iterator[Token]:
        match level.holds:
            case Holds.STATEMENTS:
                return self._directive(line) if line.kind is Kind.DIRECTIVE else self._statement(line)
            case Holds.ENTRIES:
                return self._entry(line, level)
            case Holds.LIST:
                return heads.list_item_tokens(line)
            case Holds.VALUES:
                return heads.value_tokens(line)
            case Holds.NAMES:
                return heads.name_tokens(line)
            case Holds.ROWS:
                return heads.row_tokens(line, 0, self._lead(line, level.indent), texts.INSTRUCTIONS)
            case Holds.VERBATIM:
                return iter([Token("VERBATIM", self._lead(line, level.indent) + line.text, line.whole())])

    def _lead(self, line: Line, margin: int) -> str:
        """The line breaks and the extra indentation that come before a row."""
        lead = "\n" * (line.blanks + 1) + " " * (line.indent - margin) if self._has_rows else ""
        self._has_rows = True
        return lead

    def _row(self, line: Line, margin: int) -> Iterator[Token]:
        if line.blanks:
            mistakes.refuse_python_row(line)
        if not self._has_rows:
            self._row_indent = line.indent
        return heads.row_tokens(line, 0, self._lead(line, margin), texts.TEMPLATE)

    def _statement(self, line: Line) -> Iterator[Token]:
        place, kind = self.place, line.kind
        if not self._levels[-1].can_hold(line):
            raise mistakes.misplaced_statement(line, place, self._move(line))
        if kind is Kind.PROMPT or kind is Kind.ROW:
            yield from self._open_template(line)
        elif kind is Kind.BARE:
            mistakes.refuse_bare_code(line)
            yield line.token("_BARE", 0, 0)
            yield from heads.row_tokens(line, 0, "", texts.TEMPLATE)
        else:
            yield from heads.statement_tokens(line)
            if kind is Kind.PROCEDURE:
                self._opened = Level(Place.PROCEDURE, header=line, takes_doc=True)
            elif kind is Kind.SUITE:
                self._opened = Level(Place.TEST if line.name == "test" else Place.EVAL, header=line)

    def _open_template(self, line: Line) -> Iterator[Token]:
        """Opens a block at its `>>`, or in a task, a message or an optimized span, at a first row that has none."""
        start = 2 if line.kind is Kind.PROMPT else 0
        mistakes.refuse_python_prompt(line)
        self._prompt, self._row_indent, self._has_rows = line, line.indent, len(line.text) > start
        yield line.token("PROMPT", 0, start)
        if self._has_rows:
            yield from heads.row_tokens(line, start, "", texts.TEMPLATE)

    def _directive(self, line: Line) -> Iterator[Token]:
        spec = DIRECTIVES.get(line.name)
        if spec is None:
            raise mistakes.unknown_directive(line)
        if self.place not in spec.places:
            raise mistakes.misplaced_directive(line, spec, self.place, self._move(line))
        yield from heads.directive_tokens(line, spec)
        self._opened = self._body_of(line, spec)

    def _body_of(self, line: Line, spec: DirectiveSpec) -> Level | None:
        place = self.place
        has_value = bool(line.text[line.head :].lstrip()[1:])
        match spec.shape:
            case Shape.BLOCK:
                around = self._levels[-2].place if place is Place.GROUP else place
                inner = spec.body or (Place.PROCEDURE if around is Place.PROCEDURE else Place.BRANCH)
                inner = place if place in _BUNDLES and spec.body is None else inner
                return Level(inner, header=line, takes_doc=spec.body in _BUNDLES)
            case Shape.VALUE_AND_ENTRIES:
                return Level(place, Holds.ENTRIES, line, required=False, keys=spec.keys)
            case Shape.ENTRIES:
                return Level(place, Holds.ENTRIES, line, required=not has_value, keys=spec.keys)
            case Shape.VALUE_OR_ENTRIES if not has_value:
                return Level(place, Holds.ENTRIES, line, keys=spec.keys)
            case Shape.NAMES if not has_value:
                return Level(place, Holds.LIST, line)
            case Shape.VALUES if not has_value:
                return Level(place, Holds.VALUES, line)
            case Shape.TEXT if not has_value:
                return Level(place, Holds.ROWS, line)
            case Shape.VERBATIM:
                return Level(place, Holds.VERBATIM, line)
            case Shape.MODULE if line.text.endswith(":"):
                return Level(place, Holds.NAMES, line)
        return None

    def _entry(self, line: Line, level: Level) -> Iterator[Token]:
        yield from heads.entry_tokens(line, level.keys)
        name, _, value = line.text.partition(":")
        if not value:
            key = level.keys.get(name.rstrip())
            holds = Holds.ENTRIES if key and key.value.kind is ValueKind.ENTRIES else Holds.LIST
            self._opened = Level(level.place, holds, line, required=False, keys=key.keys if key else {})
