"""Tokens for the parts of a line that are not text: signatures, annotations and directive headers."""

from __future__ import annotations

import re
from collections.abc import Generator

from kedi_lang.model.limits import MAX_NESTING
from kedi_lang.syntax.faults import Fault, describe_character, too_deep
from kedi_lang.syntax.landmarks import STRING, name_end
from kedi_lang.syntax.lines import Line
from kedi_lang.syntax.tokens import Token

_SYMBOL = re.compile(
    rf"""\s*+(?:
        (?P<CONSTANT> [rRbBuU]{{0,2}}(?:{STRING}) | -?(?:[0-9]|\.[0-9])(?:[eE][+-]|[\w.])* | \.\.\. )
      | (?P<mark> -> | [\[\]():,=|./*] )
      | (?P<other> . )
    )""",
    re.VERBOSE | re.DOTALL,
)
_CONSTANT_WORDS = ("None", "True", "False")
_CURLY_QUOTES = "\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb"


def symbols(line: Line, position: int, end: int, *, one_bracket: bool = False) -> Generator[Token, None, int]:
    """The tokens of `line.text[position:end]`, or only of its leading `[...]`. Returns where they end."""
    text, depth = line.text, 0
    while found := _SYMBOL.match(text, position, end):
        kind = found.lastgroup
        assert kind
        start, position = found.span(kind)
        if kind == "mark":
            kind = found[kind]
            depth += (kind in "[(") - (kind in "])")
            # The first bracket belongs to the capture or the parameter list, not to a type.
            if depth > MAX_NESTING + 1:
                raise too_deep(line.span(start, position), "types")
        elif kind == "other":
            if text[start] == "`":
                token, position = python_span(line, start)
                yield token
                continue
            kind, position = _word(line, start)
        yield line.token(kind, start, position)
        if one_bracket and not depth:
            break
    return position


def python_span(line: Line, start: int, kind: str = "PYTHON") -> tuple[Token, int]:
    """The code between the backtick at `start` and the next one, and the offset after that."""
    close = line.text.find("`", start + 1)
    if close < 0 or (whole := line.span(start, close + 1)).line != whole.end_line:
        hint = "Close it on the same line, use a fence for longer code, or write \\` for a plain backtick."
        raise Fault(line.span(start, start + 1), "this backtick is never closed", hint)
    inner = line.text[start + 1 : close]
    code = inner.strip()
    if not code and line.text.startswith("```", start):
        hint = "A fence opens with ``` alone on a line or right after =. For plain backticks, write \\`\\`\\`."
        raise Fault(line.span(start, start + 3), "a fence cannot stand here", hint)
    if not code:
        raise Fault(whole, "these backticks hold no Python", 'Write `""` for an empty string, or \\` for a backtick.')
    begin = start + 1 + len(inner) - len(inner.lstrip())
    return line.token(kind, begin, begin + len(code)), close + 1


def _word(line: Line, start: int) -> tuple[str, int]:
    end = name_end(line.text, start)
    if end > start:
        return "CONSTANT" if line.text[start:end] in _CONSTANT_WORDS else "NAME", end
    character = line.text[start]
    if character in _CURLY_QUOTES:
        message = f"a string needs straight quotes, not {describe_character(character)}"
        raise Fault(line.span(start, start + 1), message, "Retype the quotes as \" or '.")
    # No rule takes this token, so the grammar reports it along with what would have fitted.
    return "STRAY", start + 1
