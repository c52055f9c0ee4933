"""The registry of the functions that build nodes, each named after its rule in grammar.lark."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from kedi_lang.model.source import Span
from kedi_lang.syntax.nodes import Node, Python
from kedi_lang.syntax.tokens import Token

_Function = TypeVar("_Function", bound=Callable[..., object])
_Item = TypeVar("_Item")

RULES: dict[str, Callable[..., object]] = {}


def rule(function: _Function) -> _Function:
    RULES[function.__name__] = function
    return function


def _sequence(*items: _Item) -> tuple[_Item, ...]:
    return items


RULES.update(
    dict.fromkeys(
        ("arguments", "parameters", "type_arguments", "module_path", "names", "entries", "members"),
        _sequence,
    )
)


def cover(first: Node | Token, *rest: Node | Token | None) -> Span:
    """From the start of `first` to the end of the last part that is there."""
    final = next((part for part in reversed(rest) if part is not None), first)
    # The span of embedded code leaves out its backticks.
    start, end = first.span.column - isinstance(first, Python), final.span.end_column + isinstance(final, Python)
    return Span(first.span.line, start, final.span.end_line, end)


def last(items: tuple[_Item, ...] | None) -> _Item | None:
    return items[-1] if items else None
