"""Completion, hover and signature help, the same for the kernel, the REPL and the language server."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from kedi_lang.analysis import vocabulary
from kedi_lang.analysis.cursor import Cursor, Slot, cursor_at, word_end
from kedi_lang.analysis.library import Library
from kedi_lang.analysis.outline import module_of
from kedi_lang.analysis.symbols import CALLABLE, StaticScope, Symbol, SymbolKind
from kedi_lang.model.source import Source, Span
from kedi_lang.syntax.directives import DIRECTIVES, Place, Shape, directives_at
from kedi_lang.syntax.landmarks import normalized
from kedi_lang.syntax.lines import Kind

_ANY_KIND = frozenset(SymbolKind)
_TYPES = frozenset({SymbolKind.TYPE, SymbolKind.FOREIGN})
_PROFILES = frozenset({SymbolKind.PROFILE})
_NAMED_BY = {"subagent": _PROFILES, "task": _PROFILES, "export": _ANY_KIND}
_NAMED_BY |= dict.fromkeys(("await", "send", "interrupt"), frozenset({SymbolKind.TASK}))
_VALUE = re.compile(r"[^:]*:\s*`?(.*)")


class Surroundings:
    """The names that exist before a source runs. A file has none; a running session has its namespace."""

    def names(self) -> Iterable[str]:
        return ()

    def symbol(self, name: str) -> Symbol | None:
        """Cheap enough to ask for every name."""
        return None

    def described(self, name: str) -> Symbol | None:
        """With everything that a hover shows."""
        return self.symbol(name)


class Completions(NamedTuple):
    typed: str
    """The text before the cursor that each symbol's name starts with, and replaces."""
    symbols: list[Symbol]
    python: str | None
    """Inside embedded code, the part before the cursor, for a front end that can complete Python."""


class Hover(NamedTuple):
    symbol: Symbol
    span: Span


class Signature(NamedTuple):
    symbol: Symbol
    active: int | None


class Assistant:
    """Answers questions about one source. Lines count from 1 and columns from 0."""

    def __init__(self, source: Source, library: Library, surroundings: Surroundings | None = None) -> None:
        """A source with `surroundings` is a cell or fragment."""
        self._source, self._library, self._surroundings = source, library, surroundings or Surroundings()
        self.outline = library.outline(source, is_fragment=surroundings is not None)

    def complete(self, line: int, column: int) -> Completions:
        cursor = cursor_at(self.outline, line, column)
        typed = self._value_of(cursor) if cursor.slot in (Slot.VALUE, Slot.KEY_VALUE) else cursor.word
        found: dict[str, Symbol] = {}
        for symbol in self._candidates(cursor, typed, line):
            if symbol.name.startswith(typed) and (typed or not symbol.name.startswith("_")):
                found.setdefault(symbol.name, symbol)
        return Completions(typed, list(found.values()), cursor.python if cursor.slot is Slot.PYTHON else None)

    def hover(self, line: int, column: int) -> Hover | None:
        end = word_end(self._source.line(line), column)
        cursor = cursor_at(self.outline, line, end)
        span = Span(line, end - len(cursor.word), line, end)
        declared = (one for one in self.outline.declared if one.declaration and one.declaration.span == span)
        symbol = next(declared, None) or self._meaning(cursor, line, span) if cursor.word else None
        return Hover(symbol, span) if symbol else None

    def signature(self, line: int, column: int) -> Signature | None:
        cursor = cursor_at(self.outline, line, column)
        symbol = self._find(cursor.call.name, cursor, line) if cursor.call else None
        if not (cursor.call and symbol and "(" in symbol.signature):
            return None
        positions = (at for at, one in enumerate(symbol.parameters) if cursor.call.argument in (at, one.name))
        return Signature(symbol, next(positions, None))

    def _candidates(self, cursor: Cursor, typed: str, line: int) -> Iterable[Symbol]:
        match cursor.slot:
            case Slot.READ:
                return self._visible(cursor, line, _ANY_KIND - _PROFILES - {SymbolKind.CAPABILITY})
            case Slot.LONE_WORD if self.outline.is_fragment and typed:
                return self._visible(cursor, line, _ANY_KIND)
            case Slot.PYTHON if not cursor.python.removesuffix(typed).endswith("."):
                return self._visible(cursor, line, _ANY_KIND)
            case Slot.TYPE:
                return *self._visible(cursor, line, _TYPES), *vocabulary.BUILT_IN_TYPES.values()
            case Slot.DIRECTIVE:
                specs = directives_at(self._scope(cursor).place)
                usable = (spec for spec in specs if not (self.outline.is_fragment and spec.name == "export"))
                return (vocabulary.directive_symbol(spec, as_typed=True) for spec in usable)
            case Slot.VALUE:
                return self._values(cursor, line)
            case Slot.KEY:
                # The members of `> workflow:` start with a `>`, which may have been typed.
                keys = (key for key in cursor.keys.values() if key.name.startswith(cursor.before))
                named = (replace(key, name=key.name.removeprefix(cursor.before)) for key in keys)
                return (vocabulary.key_symbol(key, as_typed=True) for key in named)
            case Slot.KEY_VALUE if key := cursor.keys.get(cursor.before.partition(":")[0].strip()):
                return vocabulary.value_symbols(key.value)
            case Slot.SUITE if self._scope(cursor).place is Place.TOP:
                return vocabulary.SUITES.values()
            case Slot.SUBJECT:
                return self._visible(cursor, line, CALLABLE)
        return ()

    def _values(self, cursor: Cursor, line: int) -> Iterable[Symbol]:
        spec, header = cursor.directive, cursor.header
        assert spec and header
        is_listed = header is not cursor.line
        if spec.name in ("model", "fallback"):
            return vocabulary.MODELS
        if spec.name == "use":
            takes_profiles = not is_listed and self._scope(cursor).place is not Place.CAPABILITY
            return self._visible(
                cursor, line, {*CALLABLE, SymbolKind.CAPABILITY, *(_PROFILES if takes_profiles else ())}
            )
        if spec.name in _NAMED_BY:
            return self._visible(cursor, line, _NAMED_BY[spec.name])
        if spec.name == "import" and is_listed:
            module = self._library.module(module_of(header), self._source)
            return module.exports().values() if module else ()
        if spec.name == "import":
            *folder, _ = cursor.before[header.head :].lstrip(": \t").split("/")
            names = self._library.modules_in(tuple(folder), self._source) if all(map(str.isidentifier, folder)) else ()
            return (Symbol(name, SymbolKind.MODULE) for name in names)
        return vocabulary.value_symbols(spec.value)

    def _value_of(self, cursor: Cursor) -> str:
        """A plain value may hold more than a name, as `openai-chat:` does."""
        if cursor.directive and cursor.directive.shape is Shape.VALUES and cursor.header is not cursor.line:
            return cursor.before + cursor.word
        value = _VALUE.match(cursor.before)
        return value[1] + cursor.word if value and cursor.header and cursor.header.name != "import" else cursor.word

    def _meaning(self, cursor: Cursor, line: int, span: Span) -> Symbol | None:
        word, after = normalized(cursor.word), self._source.line(line)[span.end_column :]
        match cursor.slot:
            case Slot.DIRECTIVE if word in DIRECTIVES:
                return vocabulary.directive_symbol(DIRECTIVES[word])
            case Slot.KEY if cursor.before + word in cursor.keys:
                return vocabulary.key_symbol(cursor.keys[cursor.before + word])
            case Slot.SUITE:
                return vocabulary.SUITES.get(word)
            case Slot.TYPE:
                own = self._find(word, cursor, line)
                return own if own and own.kind in _TYPES else vocabulary.BUILT_IN_TYPES.get(word, own)
            case Slot.PYTHON if cursor.python.removesuffix(cursor.word).endswith("."):
                return None
            case Slot.READ | Slot.PYTHON | Slot.SUBJECT | Slot.LONE_WORD:
                is_prose = cursor.slot is Slot.LONE_WORD and after.strip(" ?")
                return None if is_prose else self._find(word, cursor, line)
            case Slot.VALUE | Slot.KEY_VALUE:
                named = next((one for one in self._candidates(cursor, word, line) if one.name == word), None)
                is_bound = named and named.kind not in (SymbolKind.KEYWORD, SymbolKind.MODULE)
                return self._find(word, cursor, line) or named if is_bound else named
            case Slot.NOTHING if cursor.before == "[" and re.match(r"\s*\]\s*:=", after):
                return self._find(word, cursor, line)
        return None

    def _scope(self, cursor: Cursor) -> StaticScope:
        return cursor.enclosing[-1].scope if cursor.enclosing else self.outline.top

    def _find(self, name: str, cursor: Cursor, line: int) -> Symbol | None:
        return self._scope(cursor).find(name, line) or self._surroundings.described(name) or self._built_in(name)

    def _built_in(self, name: str) -> Symbol | None:
        return vocabulary.ARGUMENTS if name == "args" and not self.outline.is_fragment else None

    def _visible(self, cursor: Cursor, line: int, kinds: Collection[SymbolKind]) -> Iterator[Symbol]:
        # Exports are read after the whole module has run.
        if cursor.line and cursor.line.kind is Kind.ITEM and cursor.header and cursor.header.name == "export":
            line = len(self._source.lines) + 1
        own = {symbol.name: symbol for symbol in self._scope(cursor).visible(line, cursor.word)}
        outer = sorted(name for name in self._surroundings.names() if name.startswith(cursor.word) and name not in own)
        symbols = (*own.values(), *map(self._surroundings.symbol, outer))
        return (symbol for symbol in symbols if symbol and symbol.kind in kinds)
