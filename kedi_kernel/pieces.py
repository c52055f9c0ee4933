"""Runs the text of a Kedi cell, in which some lines may be IPython's."""

from __future__ import annotations

import ast
import builtins
import re
from dataclasses import replace
from typing import Any, NamedTuple

from IPython.core.error import UsageError

from kedi_kernel.stale.tracker import Tracker
from kedi_lang.agents.state import AgentState
from kedi_lang.model.errors import KediExecutionError, KediParseError
from kedi_lang.model.source import Diagnostic, Source, Span
from kedi_lang.model.trace import FrameKind
from kedi_lang.runtime.failures import Place
from kedi_lang.runtime.outcome import Outcome
from kedi_lang.runtime.session import Session
from kedi_lang.syntax.interactive import completeness, ipython_lines
from kedi_lang.syntax.parser import Mode, parse_or_raise

_MAY_BE_IPYTHONS = re.compile(r"^[%!]", re.MULTILINE)
_COMMENT_LINE = re.compile(r"^#(?!##).*", re.MULTILINE)
_HELP = re.compile(r"\?{1,2}[\w.]+|[\w.]+\?{1,2}")


class _IPythonLine(NamedTuple):
    text: str
    place: Place


def run_cell_text(source: Source, session: Session, shell: Any, overrides: AgentState, tracker: Tracker) -> Outcome:
    word = _COMMENT_LINE.sub("", source.text).strip()
    if word.isidentifier() and (word in session.top.visible() or hasattr(builtins, word)):
        tracker.expect_read(word)
        return Outcome(has_result=True, result=session.top[word])
    if _HELP.fullmatch(word):
        shell.run_line_magic("pinfo2" if "??" in word else "pinfo", word.strip("?"))
        return Outcome(has_result=False)
    if not _MAY_BE_IPYTHONS.search(source.text) or not (numbers := ipython_lines(source.text)):
        return session.execute(source, overrides=overrides)

    pieces, so_far = _split(source, numbers), Outcome(has_result=False)
    for piece in pieces:
        if isinstance(piece, Source):
            so_far = _merged(so_far, session.execute(piece, overrides=overrides))
            if so_far.has_result:
                break
        elif (value := _run_ipython_line(piece, shell, tracker)) is not None and piece is pieces[-1]:
            so_far = replace(so_far, has_result=True, result=value)
    return so_far


def cell_completeness(text: str) -> tuple[str, int | None]:
    """Whether a console should run `text` now, and if not, how far to indent the next line."""
    if text.strip().isidentifier() or _HELP.fullmatch(text.strip()):
        return "complete", None
    status, indent = completeness(text)
    return status, len(indent) if status == "incomplete" else None


def _split(source: Source, numbers: list[int]) -> list[Source | _IPythonLine]:
    """The cell in order. All its Kedi is parsed here, because a parse error runs nothing."""
    pieces: list[Source | _IPythonLine] = []
    lines, start = source.lines, 0
    for number in [*numbers, len(lines) + 1]:
        has_returned = False
        if any(map(str.strip, above := lines[start : number - 1])):
            # Empty lines stand for the pieces above, so that every line keeps its number.
            piece = replace(source, text="\n" * start + "\n".join(above))
            blocks = parse_or_raise(piece, mode=Mode.FRAGMENT).blocks
            has_returned = any(block.returns for block in blocks)
            pieces += [piece] * any(block.statements for block in blocks)
        if number <= len(lines):
            span = Span(number, 0, number, len(lines[number - 1]))
            if has_returned:
                fault = Diagnostic(
                    span, "this line can never run, because = ends the cell", "Move it above the = line."
                )
                raise KediParseError(source, [fault])
            pieces.append(_IPythonLine(lines[number - 1], Place(source, span, FrameKind.PROGRAM, None)))
        start = number
    return pieces


def _run_ipython_line(line: _IPythonLine, shell: Any, tracker: Tracker) -> Any:
    try:
        if line.text.startswith("%%"):
            raise UsageError(f"{line.text.split()[0]} is a cell magic, so it must be the first line of its cell")
        tracker.expect_python(ast.parse(code := shell.transform_cell(line.text)))
        return eval(code, shell.user_global_ns, shell.user_ns)
    except UsageError as error:
        hint = "%lsmagic lists the magics. To send this line to a model, start it with >>."
        failure: Exception = KediExecutionError(str(error), hint=hint, original=error)
    except Exception as error:
        failure = error.with_traceback(None)
    raise line.place.blame(failure, 0) from None


def _merged(earlier: Outcome, later: Outcome) -> Outcome:
    captures = {capture.name: capture for capture in (*earlier.captures, *later.captures)}
    return replace(
        later,
        captures=tuple(captures.values()),
        replies=earlier.replies + later.replies,
        outdated=later.outdated or earlier.outdated,
    )
