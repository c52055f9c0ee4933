"""A source's declarations and scopes.

They are read from logical lines, not from the tree, because a block that is being typed has no tree.
"""

from __future__ import annotations

import inspect
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from operator import itemgetter

from kedi_lang.analysis.python_names import PythonNames
from kedi_lang.analysis.symbols import Declaration, StaticScope, Symbol, SymbolKind
from kedi_lang.model.limits import MAX_NESTING
from kedi_lang.model.source import Source, Span
from kedi_lang.syntax.blocks import Mode
from kedi_lang.syntax.directives import DIRECTIVES, Place
from kedi_lang.syntax.landmarks import STRING, capture_end, capture_starts, name_end, normalized
from kedi_lang.syntax.lines import Kind, Line
from kedi_lang.syntax.prelude import prelude_lines
from kedi_lang.syntax.scanner import scan

Exports = Callable[[tuple[str, ...]], Mapping[str, Symbol] | None]
"""What the module of a path exports, or `None` if it cannot be read."""

_IN_SIGNATURE = re.compile(rf"{STRING}|`[^`]*+`|[()\[\],]")
_BEFORE_NAME = re.compile(r"[\s:\[]*")
_SUITE_PLACES = {"test": Place.TEST, "eval": Place.EVAL}


@dataclass(slots=True)
class Section:
    """A logical line with the deeper lines below it."""

    line: Line
    scope: StaticScope
    """That of its body."""
    last: int
    symbols: list[Symbol] = field(default_factory=list)
    """What the line declares."""
    children: list[Section] = field(default_factory=list)


class Outline:
    def __init__(self, source: Source, exports_of: Exports, *, is_fragment: bool = False) -> None:
        self.source, self.is_fragment, self._exports_of = source, is_fragment, exports_of
        self.top = StaticScope(Place.MANIFEST if Mode.of_file(source.path) is Mode.MANIFEST else Place.TOP)
        self.declared: list[Symbol] = []
        """What this source itself declares."""
        self.binds_unseen_names = False
        self._scope_changes: list[tuple[int, StaticScope]] = [(0, self.top)]
        self.sections = _nested(scan(source.lines), self.top)
        self._prelude = prelude_lines(source)
        self._read(self.sections, self.top)

    def scope_at(self, line: int) -> StaticScope:
        return self._scope_changes[bisect_right(self._scope_changes, line, key=itemgetter(0)) - 1][1]

    def find(self, name: str, line: int) -> Symbol | None:
        return self.scope_at(line).find(name, line)

    def enclosing(self, line: int, indent: int) -> list[Section]:
        """The sections that a statement with this indentation would be part of, outermost first."""
        found, sections = [], self.sections
        while (above := bisect_right(sections, line - 1, key=lambda one: one.line.first)) > 0:
            if (section := sections[above - 1]).line.indent >= indent:
                break
            found.append(section)
            sections = section.children
        return found

    def exports(self) -> dict[str, Symbol]:
        bound = {name: symbols[-1][1] for name, symbols in self.top.bindings.items()}
        exported: dict[str, Symbol] = {}
        for section in self.sections:
            if section.line.kind is Kind.DIRECTIVE and section.line.name == "export":
                if section.line.text.endswith("*"):
                    exported |= {name: symbol for name, symbol in bound.items() if self._is_public(symbol)}
                for item in (child.line for child in section.children):
                    place = Declaration(self.source, self.top, item.whole(), item.first, item.last)
                    name = normalized(item.text)
                    exported[name] = bound.get(name) or Symbol(name, SymbolKind.FOREIGN, name, declaration=place)
        return exported

    def _is_public(self, symbol: Symbol) -> bool:
        at = symbol.declaration
        return not (symbol.name.startswith("_") or (at and at.source is self.source and at.first in self._prelude))

    def _read(self, sections: list[Section], scope: StaticScope) -> None:
        template_end = 0
        for index, section in enumerate(sections):
            line = section.line
            section.scope = scope
            match line.kind:
                case Kind.PROMPT | Kind.ROW | Kind.BARE:
                    if template_end < line.first:
                        template_end = _end_of_template(sections, index)
                    self._captures(section, template_end)
                case Kind.BINDING if not line.text[line.head :].lstrip().startswith(":="):
                    target = line.text[: line.head]
                    self._declare(section, 1, SymbolKind.VALUE, target, section.last + 1)
                case Kind.PROCEDURE | Kind.TYPE:
                    self._definition(section)
                case Kind.SUITE:
                    section.scope = StaticScope(_SUITE_PLACES[line.name], scope, line.first, runs_later=True)
                case Kind.FENCE | Kind.PYTHON if scope is self.top:
                    self._python(section)
                case Kind.DIRECTIVE:
                    self._directive(section, _statement_before(sections, index))
            self._scope_changes.append((line.last + 1, section.scope))
            self._read(section.children, section.scope)
            self._scope_changes.append((section.last + 1, scope))

    def _declare(
        self,
        section: Section,
        at: int,
        kind: SymbolKind,
        signature: str,
        visible_from: int,
        scope: StaticScope | None = None,
    ) -> Symbol | None:
        """Declares the name that stands at offset `at` of the section's line, after any blanks or opening marks."""
        line, scope = section.line, scope or section.scope
        start = _BEFORE_NAME.match(line.text, at).end()  # type: ignore[union-attr]
        if (end := name_end(line.text, start)) == start:
            return None
        place = Declaration(self.source, scope, line.span(start, end), line.first, section.last)
        symbol = Symbol(normalized(line.text[start:end]), kind, signature, declaration=place)
        scope.bind(symbol, visible_from)
        self.declared.append(symbol)
        section.symbols.append(symbol)
        return symbol

    def _captures(self, section: Section, last: int) -> None:
        text = section.line.text
        for start in capture_starts(text):
            capture = text[start : capture_end(text, start)]
            signature = capture if ":" in capture else f"{capture[:-1]}: str]"
            self._declare(section, start + 1, SymbolKind.VALUE, signature, last + 1)

    def _definition(self, section: Section) -> None:
        line, outer = section.line, section.scope
        is_type = line.kind is Kind.TYPE
        kind, member = (SymbolKind.TYPE, SymbolKind.FIELD) if is_type else (SymbolKind.PROCEDURE, SymbolKind.PARAMETER)
        signature = line.text.removesuffix(":").replace("( ", "(").replace(", )", ")").replace(" )", ")")
        symbol = self._declare(section, 1, kind, signature, line.first, outer.home())
        section.scope = StaticScope(Place.PROCEDURE, outer, line.first, runs_later=True)
        members = [
            self._declare(section, start, member, line.text[start:end].strip(), line.first)
            for start, end in _parameter_ranges(line.text)
        ]
        if symbol:
            symbol.parameters, symbol.doc = tuple(filter(None, members)), _doc_of(section)

    def _python(self, section: Section) -> None:
        line = section.line
        if not (self.is_fragment or line.first in self._prelude):
            return
        code, span = (line.fence.text, line.fence.span) if line.fence else (line.text[1:-1], line.span(1, 1))
        snippet = PythonNames(code, span, self.source, fenced=bool(line.fence))
        self.binds_unseen_names |= snippet.binds_unseen_names
        for symbol, place in snippet.bound():
            symbol.declaration = Declaration(self.source, self.top, place, place.line, place.line)
            self.top.bind(symbol, line.first)
            self.declared.append(symbol)
            section.symbols.append(symbol)

    def _directive(self, section: Section, previous: Section | None) -> None:
        line, outer = section.line, section.scope
        binds = line.text[line.head :].lstrip().startswith("[")
        header = line.text.removesuffix(":")
        match line.name:
            case "map" if previous and previous.line.name == "loop":
                section.scope = previous.scope
            case "if" | "else" | "loop" | "map":
                section.scope = StaticScope(
                    Place.BRANCH if outer.place is Place.TOP else outer.place, outer, line.first
                )
                if binds:
                    self._declare(section, line.head, SymbolKind.VALUE, header, line.first)
            case "await" if outer.place is Place.GROUP and outer.parent:
                place = Place.BRANCH if outer.parent.place is Place.TOP else outer.parent.place
                section.scope = StaticScope(place, outer, line.first, keeps_definitions=True)
                if binds:
                    self._declare(section, line.head, SymbolKind.VALUE, header, line.last + 1)
            case "process" if previous and previous.line.name == "await":
                section.scope = previous.scope
            case "task" | "await" if binds:
                kind = SymbolKind.TASK if line.name == "task" else SymbolKind.VALUE
                self._declare(section, line.head, kind, header, section.last + 1)
            case "profile" | "capability":
                if symbol := self._declare(section, line.head, SymbolKind(line.name), header, line.first):
                    symbol.doc = _doc_of(section)
            case "import":
                self._import(section)
        if (spec := DIRECTIVES.get(line.name)) and spec.body:
            # What an optimized span captures is its procedure's.
            shared = outer.bindings if line.name == "optimize" else {}
            section.scope = StaticScope(spec.body, outer, line.first, line.name in ("profile", "capability"), shared)
            if line.name == "metric" and "(" in line.text:
                self._declare(section, line.text.index("(") + 1, SymbolKind.PARAMETER, header, line.first)

    def _import(self, section: Section) -> None:
        exported = self._exports_of(module_of(section.line))
        listed = [normalized(child.line.text) for child in section.children]
        self.binds_unseen_names |= exported is None and not listed
        for name in listed or exported or ():
            self.top.bind((exported or {}).get(name) or Symbol(name, SymbolKind.FOREIGN, name), section.line.first)


def module_of(line: Line) -> tuple[str, ...]:
    """The path in an `> import:` line."""
    return tuple(normalized(part.strip()) for part in line.text[line.head :].strip(": \t").split("/"))


def extent(section: Section, source: Source) -> Span:
    return section.line.whole()._replace(end_line=section.last, end_column=len(source.line(section.last)))


def _nested(lines: Iterator[Line], top: StaticScope) -> list[Section]:
    roots: list[Section] = []
    path: list[Section] = []
    for line in lines:
        while path and (path[-1].line.indent >= line.indent or len(path) > MAX_NESTING):
            path.pop()
        for section in path:
            section.last = line.last
        section = Section(line, top, line.last)
        (path[-1].children if path else roots).append(section)
        # Deeper rows belong to the template, not to the row above them.
        if line.kind not in (Kind.PROMPT, Kind.ROW, Kind.BARE, Kind.COMMENT):
            path.append(section)
    return roots


def _statement_before(sections: list[Section], index: int) -> Section | None:
    return next((sections[at] for at in range(index - 1, -1, -1) if sections[at].line.kind is not Kind.COMMENT), None)


def _end_of_template(sections: list[Section], index: int) -> int:
    while index + 1 < len(sections) and sections[index + 1].line.kind in (Kind.ROW, Kind.COMMENT):
        index += 1
    return sections[index].last


def _parameter_ranges(signature: str) -> Iterator[tuple[int, int]]:
    depth = start = 0
    for mark in _IN_SIGNATURE.finditer(signature):
        if depth == 1 and mark[0] in (",", ")"):
            yield start, mark.start()
            if mark[0] == ")":
                return
        depth += (mark[0] in ("(", "[")) - (mark[0] in (")", "]"))
        if depth == 1 and mark[0] in (",", "("):
            start = mark.end()
    if depth:
        yield start, len(signature)


def _doc_of(section: Section) -> str:
    first = section.children[0].line if section.children else None
    return inspect.cleandoc(f"\n{first.fence.text}") if first and first.kind is Kind.COMMENT and first.fence else ""
