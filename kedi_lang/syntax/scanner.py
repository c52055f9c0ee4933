"""Groups source lines into logical lines and decides what each one is.

The scanner carries state only from a header or a `>>` to the lines that belong to it, so it can start at any
top-level block. It raises nothing: a line that cannot be read carries its fault.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from kedi_lang.model.source import Span
from kedi_lang.syntax.directives import DIRECTIVES
from kedi_lang.syntax.embedded import names_read
from kedi_lang.syntax.faults import Fault, brief
from kedi_lang.syntax.landmarks import PYTHON_SPAN, brackets, capture_end, captured_names, code_comment, text_comment
from kedi_lang.syntax.lines import Kind, Line, dedented, indentation
from kedi_lang.syntax.mistakes import label_hint
from kedi_lang.syntax.shapes import Place, Shape
from kedi_lang.syntax.tokens import Token

FENCE = "```"
BINDING_OPERATOR = re.compile(r"\s*(:=|<<|=)")

_DIRECTIVE = re.compile(r">\s*(\w*)")
_SUITE = re.compile(r"@(test|eval)(?=\s*:|\s+\w)")
_SIGNATURE = re.compile(r"[@~]\s*[^\s(]++\s*\(")
_FENCE_OPENER = re.compile(r"\s*+(`{3,}+)\s*+([^`\s][^`]*+)?")
_FENCE_CLOSER = re.compile(r"```(\s+#.*)?\s*")
_HEADING = re.compile(r"#{2,3} +\S")
_HEADING_PROMPT = re.compile(r">>\s+(?=#{2,3} +\S)")
_QUOTED_ENTRY = re.compile(r"""[^\s:]++\s*+:\s*+["'\[{(]""")
_HOLDS_STATEMENTS = (Shape.BLOCK, Shape.LINE, Shape.VALUE)


def scan(lines: Sequence[str], start: int = 0) -> Iterator[Line]:
    """The logical lines from index `start` on. Their line numbers count from the top of `lines`."""
    return _Scanner(lines, start).logical_lines()


class _Scanner:
    def __init__(self, lines: Sequence[str], start: int) -> None:
        self.lines = lines
        self.read = start
        """How many lines are behind us, which is also the number of the latest one."""
        self.row_indent: int | None = None
        """The least indentation of a row, while a template block is open."""
        self.rows: list[str] = []
        """The open block's rows that `captures` does not cover yet."""
        self.captures: set[str] = set()
        self.items: tuple[int, Shape] | None = None
        """The indentation and shape of the directive that deeper lines belong to."""

    def logical_lines(self) -> Iterator[Line]:
        blanks = 0
        while self.read < len(self.lines):
            raw = self.lines[self.read]
            self.read += 1
            text = raw.lstrip()
            if not text:
                blanks += 1
                continue
            column = len(raw) - len(text)
            line = Line(Kind.BARE, indentation(raw[:column]), text.rstrip(), [(0, self.read, column)], blanks)
            if line.text == "###":
                self._block_comment(line)
            elif text[0] != "#" or self._hash_is_text(line):
                self._code(line)
                blanks = 0
            else:
                continue
            line.last = self.read
            yield line

    def _item_shape(self, line: Line) -> Shape | None:
        return self.items[1] if self.items and line.indent > self.items[0] else None

    def _under_block(self, line: Line) -> bool:
        return self.row_indent is not None and line.indent >= self.row_indent

    def _hash_is_text(self, line: Line) -> bool:
        if not (self._under_block(line) or self._item_shape(line) in (Shape.TEXT, Shape.VERBATIM)):
            return False
        text = line.text
        return bool(_HEADING.match(text)) or (text[1:2] in ("<", "[") and not _target_end(text[1:]))

    def _code(self, line: Line) -> None:
        if shape := self._item_shape(line):
            return self._item(line, shape)
        self.items = None
        text = line.text
        sigil = text[0]
        if text.startswith(">>"):
            return self._prompt(line)
        if sigil == ">":
            return self._directive(line)
        if sigil == "@" or (sigil == "~" and text[1:2] != "~"):
            self._declaration(line)
        elif sigil == "=":
            line.kind = Kind.RETURN
            self._value(line, 1)
        elif target_end := _target_end(text):
            line.kind, line.head = Kind.BINDING, target_end
            self._value(line, BINDING_OPERATOR.match(text, target_end).end())  # type: ignore[union-attr]
        elif text.startswith(FENCE) and self._fence(line, 0):
            line.kind = Kind.FENCE
        else:
            self._text(line)
        if line.kind is not Kind.ROW:
            self.row_indent = None

    def _open_block(self, indent: int) -> None:
        self.row_indent, self.rows, self.captures = indent, [], set()

    def _prompt(self, line: Line) -> None:
        line.kind = Kind.PROMPT
        heading = _HEADING_PROMPT.match(line.text)
        self._join(line, heading.end() if heading else 0)
        self._open_block(line.indent)
        self.rows.append(line.text)

    def _text(self, line: Line) -> None:
        self._join(line)
        alone = PYTHON_SPAN.fullmatch(line.text)
        if self._under_block(line) and not (alone and self._is_statement(line.text[1:-1].strip())):
            line.kind = Kind.ROW
            self.rows.append(line.text)
        elif alone:
            line.kind = Kind.PYTHON

    def _is_statement(self, code: str) -> bool:
        while self.rows:
            self.captures.update(captured_names(self.rows.pop()))
        names = names_read(code)
        return names is None or not names.isdisjoint(self.captures)

    def _directive(self, line: Line) -> None:
        head = _DIRECTIVE.match(line.text)
        assert head
        line.kind, line.name, line.head = Kind.DIRECTIVE, head[1], head.end()
        self.row_indent = None
        spec = DIRECTIVES.get(line.name)
        if line.name in ("show", "if", "loop", "system", "instructions"):
            self._join(line)
        else:
            comment = code_comment if line.name == "output" else text_comment
            line.text = line.text[: comment(line.text, 0)].rstrip()
        if spec and spec.body is Place.TEMPLATE:
            self._open_block(line.indent + 1)
        elif spec and spec.shape not in _HOLDS_STATEMENTS:
            self.items = line.indent, spec.shape

    def _item(self, line: Line, shape: Shape) -> None:
        line.kind = Kind.ITEM
        if shape is Shape.TEXT:
            self._join(line)
        elif shape is not Shape.VERBATIM:
            comment = code_comment if _QUOTED_ENTRY.match(line.text) else text_comment
            line.text = line.text[: comment(line.text, 0)].rstrip()

    def _value(self, line: Line, start: int) -> None:
        if FENCE not in line.text or not self._fence(line, start):
            self._join(line)

    def _join(self, line: Line, start: int = 0) -> None:
        """Drops the comment, and adds the next line for as long as a backslash ends the last one."""
        text, continued = _without_ending(line.text, start)
        if not continued:
            line.text = text
            return
        texts, offset = ([text], len(text) + 1) if text else ([], 0)
        while continued and self.read < len(self.lines):
            raw = self.lines[self.read]
            self.read += 1
            stripped = raw.lstrip()
            text, continued = _without_ending(stripped, 0)
            if text:
                line.pieces.append((offset, self.read, len(raw) - len(stripped)))
                texts.append(text)
                offset += len(text) + 1
        line.text, line.unfinished = " ".join(texts), continued

    def _declaration(self, line: Line) -> None:
        """Reads a suite's header, or a signature up to the line that closes its brackets."""
        text = line.text = line.text[: code_comment(line.text, 0)].rstrip()
        if suite := _SUITE.match(text):
            line.kind, line.name, line.head = Kind.SUITE, suite[1], suite.end()
            return
        line.kind = Kind.PROCEDURE if text[0] == "@" else Kind.TYPE
        if not _SIGNATURE.match(text):
            return
        texts, length = [text], len(text)
        opened: list[tuple[str, int]] = []
        while _still_open(opened, texts[-1], length - len(texts[-1])):
            if (more := self._next_of_signature(line, length + 1)) is None:
                line.text, line.unfinished = " ".join(texts), self.read == len(self.lines)
                bracket, at = opened[-1]
                hint = f"Add the closing {')' if bracket == '(' else ']'}."
                line.fault = Fault(line.span(at, at + 1), f"this {bracket} is never closed", hint)
                return
            texts.append(more)
            length += len(more) + 1
        line.text = " ".join(texts)

    def _next_of_signature(self, line: Line, offset: int) -> str | None:
        while self.read < len(self.lines):
            raw = self.lines[self.read]
            text = raw.lstrip()
            column = len(raw) - len(text)
            dedented = indentation(raw[:column]) <= line.indent
            if text.startswith(("@", "~", ">", FENCE)) or (dedented and text.startswith(("=", "["))):
                return None
            self.read += 1
            if text and text[0] != "#":
                line.pieces.append((offset, self.read, column))
                return text[: code_comment(text, 0)].rstrip()
        return None

    def _block_comment(self, line: Line) -> None:
        line.kind = Kind.COMMENT
        first = self.read
        while self.read < len(self.lines):
            self.read += 1
            if self.lines[self.read - 1].strip() == "###":
                span = line.whole()._replace(end_line=self.read, end_column=len(self.lines[self.read - 1].rstrip()))
                line.fence = Token("DOC", "\n".join(self.lines[first : self.read - 1]), span)
                return
        line.unfinished = True
        line.fault = Fault(line.whole(), "this block comment is never closed", "End it with ### on a line of its own.")

    def _fence(self, line: Line, start: int) -> bool:
        """Reads the fence that opens at `start`, if one does."""
        text = line.text[: start + code_comment(line.text[start:], 0)].rstrip()
        opener = _FENCE_OPENER.fullmatch(text, start)
        if not opener:
            return False
        line.text = text
        first, column = line.first + 1, line.pieces[0][2]
        code = self._fenced_code(line, line.span(*opener.span(1)))
        end = Span(first, column, first + len(code) - 1, len(self.lines[first + len(code) - 2]))
        line.fence = Token("FENCE", "\n".join(code), end if code else Span(first, column, first, column))
        if label := opener[2]:
            hint = label_hint(label.lower())
            line.fault = Fault(line.span(*opener.span(2)), f"a fence takes no label, but has {brief(label)!r}", hint)
        elif opener[1] != FENCE:
            line.fault = Fault(line.span(*opener.span(1)), "a fence is exactly three backticks", "Write ``` alone.")
        return True

    def _fenced_code(self, line: Line, opener: Span) -> list[str]:
        code: list[str] = []
        misaligned: Span | None = None
        while self.read < len(self.lines):
            raw = self.lines[self.read]
            text = raw.lstrip()
            column = len(raw) - len(text)
            indent = indentation(raw[:column])
            outside = indent < line.indent and text[:1] not in ("", "#")
            if _FENCE_CLOSER.fullmatch(text):
                if indent == line.indent:
                    self.read += 1
                    line.closer_end = column + len(FENCE)
                    return code
                misaligned = misaligned or Span(self.read + 1, column, self.read + 1, column + len(FENCE))
                self.read += outside
            if outside:
                break
            self.read += 1
            code.append(dedented(raw, column, line.indent))
        else:
            line.unfinished = not misaligned
        hint = "A fence's code and its closing ``` start at the indentation of the line that opens it."
        if misaligned:
            line.fault = Fault(misaligned, "this ``` does not line up with the line that opens its fence", hint)
        else:
            line.fault = Fault(opener, "this fence is never closed", hint)
        return code


def _target_end(text: str) -> int:
    """Where the `[name]` of a binding ends, or 0 if the line is no binding."""
    end = capture_end(text, 0) if text[:1] == "[" else None
    return end if end and BINDING_OPERATOR.match(text, end) else 0


def _without_ending(text: str, start: int) -> tuple[str, bool]:
    """The text without its comment and trailing backslash, and whether it had such a backslash."""
    text = text[: text_comment(text, start)].rstrip()
    if text[-1:] == "\\" and (len(text) - len(text.rstrip("\\"))) % 2:
        return text[:-1].rstrip(), True
    return text, False


def _still_open(opened: list[tuple[str, int]], text: str, offset: int) -> bool:
    """Tracks the brackets of one more line. A mismatch ends the signature, and the grammar then reports it."""
    for bracket, at in brackets(text, 0, len(text)):
        if bracket in "([":
            opened.append((bracket, offset + at))
        elif not opened or opened.pop()[0] + bracket not in ("()", "[]"):
            return False
    return bool(opened)
