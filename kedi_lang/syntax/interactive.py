"""What a kernel or a REPL asks about a cell before running it."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import islice
from typing import Literal

from kedi_lang.model.source import Source
from kedi_lang.syntax.directives import DIRECTIVES
from kedi_lang.syntax.embedded import python_tree
from kedi_lang.syntax.landmarks import code_comment
from kedi_lang.syntax.lines import Kind, Line
from kedi_lang.syntax.parser import Mode, parse
from kedi_lang.syntax.scanner import scan
from kedi_lang.syntax.shapes import Shape

Status = Literal["complete", "incomplete", "invalid"]

_STEP = "  "
_PROMPT_KINDS = (Kind.PROMPT, Kind.ROW)
_HEAD = re.compile(r"\s+>\s*(\w+)\s*:")
_EVAL_BLOCKS = ("data", "test_data", "metric")
_FOLLOWS = {
    "else": ("if",),
    "map": ("loop",),
    "case": ("case",),
    **dict.fromkeys((*_EVAL_BLOCKS, "at_least"), _EVAL_BLOCKS),
}
"""The headers that each directive lines up with."""


def ipython_lines(text: str) -> list[int]:
    """The numbers, from 1, of the lines that are IPython's: `%pip ...` and `!ls` at column 0, outside any prompt."""
    lines = Source(text).lines
    numbers = []
    prompt_end = None
    for line in scan(lines):
        in_prompt = line.kind is Kind.ROW and prompt_end is not None
        if lines[line.first - 1].startswith(("%", "!")) and not (in_prompt and prompt_end == line.first - 1):
            numbers.append(line.first)
            prompt_end = None
        elif line.kind is Kind.PROMPT or in_prompt:
            prompt_end = line.last
    return numbers


def as_fragment(source: Source) -> Source:
    """Hints name things such as `kedi.last_map`, so a cell that is one such expression gives its value."""
    if "kedi." not in source.text:
        return source
    match list(islice(scan(source.lines), 2)):
        case [Line(kind=Kind.BARE, text=code) as line] if _is_about_kedi(code) and line.first == line.last:
            lines = source.lines.copy()
            lines[line.first - 1] = f"= `{code}`"
            return replace(source, text="\n".join(lines))
    return source


def _is_about_kedi(code: str) -> bool:
    return code.startswith("kedi.") and "`" not in code and python_tree(code, "eval") is not None


def outdented_margin(text: str) -> str | None:
    """The margin for the last line of `text`, if that is the head of `> else:`, `> case:` or the like, too far in."""
    lines = Source(text).lines
    if not (head := _HEAD.fullmatch(lines[-1])) or head[1] not in _FOLLOWS:
        return None
    *above, last = scan(lines)
    if last.kind is not Kind.DIRECTIVE:
        return None
    indent = last.indent + 1
    for line in reversed(above):
        if line.indent < indent and line.kind is not Kind.COMMENT:
            if line.kind is Kind.DIRECTIVE and line.name in _FOLLOWS[head[1]]:
                return _margin(lines[line.first - 1]) if line.indent < last.indent else None
            indent = line.indent
    return None


def completeness(text: str) -> tuple[Status, str]:
    """Jupyter's `is_complete` status for the text typed so far, and the indentation of the next line."""
    lines = Source(text).lines.copy()
    for number in ipython_lines(text):
        lines[number - 1] = "# IPython's"
    logical = list(scan(lines))
    if logical:
        indent = _next_indent(logical, lines)
        if indent is not None:
            return "incomplete", indent
    is_valid = not parse(as_fragment(Source("\n".join(lines))), mode=Mode.FRAGMENT).diagnostics
    return "complete" if is_valid else "invalid", ""


def _next_indent(logical: list[Line], lines: list[str]) -> str | None:
    """The indentation of the line that should follow, if one should."""
    last = logical[-1]
    margin = _margin(lines[last.first - 1])
    if last.unfinished:
        return _inside(last, lines, margin)
    blanks = next(count for count, line in enumerate(reversed(lines)) if line.strip())
    if _is_header(last):
        # A second empty line submits the header, so that there is a way out.
        return margin + _STEP if blanks < 2 else None
    top = next((line.indent for line in logical if line.kind is not Kind.COMMENT), last.indent)
    if blanks or not (last.indent > top or last.kind in _PROMPT_KINDS):
        return None
    header = next((line for line in reversed(logical) if line.indent < last.indent), last)
    # Nothing can follow a return in its body, and a console cannot move an `> else:` out once it is typed.
    return _margin(lines[header.first - 1]) if last.kind is Kind.RETURN and header.kind is Kind.DIRECTIVE else margin


def _inside(line: Line, lines: list[str], margin: str) -> str:
    """The indentation within an open fence, block comment, bracket list or continued line."""
    if line.last == line.first:
        return margin + _STEP if line.kind in (Kind.PROCEDURE, Kind.TYPE) else margin
    latest = lines[-1]
    code = latest[: code_comment(f" {latest}", 0) - 1]
    opens_python_block = line.kind is not Kind.COMMENT and line.fence and code.rstrip().endswith(":")
    return (_margin(latest) or margin) + ("    " if opens_python_block else "")


def _is_header(line: Line) -> bool:
    if line.kind is Kind.DIRECTIVE:
        spec = DIRECTIVES.get(line.name)
        takes_body = spec is not None and spec.shape not in (Shape.VALUE, Shape.LINE)
        if spec and spec.shape is Shape.TEXT:
            return line.text[line.head :].strip() == ":"
        return takes_body and (line.text.endswith(":") or line.name in ("if", "loop"))
    if line.kind is Kind.ITEM:
        return line.text.endswith(":") and line.text[:-1].isidentifier()
    return line.kind in (Kind.PROCEDURE, Kind.SUITE) and line.text.endswith(":")


def _margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]
