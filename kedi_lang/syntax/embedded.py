"""Checks that embedded Python compiles, and places its faults in the Kedi source."""

from __future__ import annotations

import ast
import keyword
import re
import warnings
from collections.abc import Callable
from typing import Literal

from kedi_lang.model.source import Span
from kedi_lang.syntax.faults import Fault
from kedi_lang.syntax.nodes import Python

_FILENAME = "<kedi-syntax-check>"
_OUR_MODULE = re.compile(_FILENAME)
_REFUSALS = (SyntaxError, ValueError, RecursionError, MemoryError)

_STRING_COMMENT_OR_READ = re.compile(
    r"""
      (?P<triple>'{3}|"{3}) (?:\\.|[^\\'"]+|(?!(?P=triple)).)* (?P=triple)?
    | '(?:\\.|[^'\\\n]+)*'? | "(?:\\.|[^"\\\n]+)*"?
    | \#[^\n]*
    | <(?P<name>[^\s<>'"\#]++)>
    """,
    re.VERBOSE | re.DOTALL,
)
_TWO_WORDS = re.compile(r"(\w+)\s+(\w+)")


def _silence_warnings() -> None:
    # catch_warnings() swaps process-wide state, which is unsafe on threads. This filter matches our checks alone.
    if not warnings.filters or warnings.filters[0][3] != _OUR_MODULE:
        warnings.filterwarnings("ignore", module=_FILENAME)


def python_tree(code: str, mode: Literal["eval", "exec"]) -> ast.AST | None:
    """The syntax tree of `code`, if it is Python."""
    _silence_warnings()
    try:
        return ast.parse(code, _FILENAME, mode)
    except _REFUSALS:
        return None


def expression(code: str, span: Span) -> Python:
    return Python(span, _checked(code, span, _compile_expression))


def statement_line(code: str, span: Span) -> Python:
    return Python(span, _checked(code, span, _compile_statements))


def fence(code: str, span: Span) -> Python:
    return Python(span, _checked(code, span, _compile_fence), fenced=True)


def names_read(code: str) -> set[str] | None:
    """The names that an expression mentions, or `None` if `code` is not an expression."""
    tree = python_tree(code, "eval") or python_tree(_with_reads(code), "eval")
    return None if tree is None else {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def may_be_python(text: str) -> bool:
    """A quick test, which most prose fails."""
    words = _TWO_WORDS.match(text)
    return not words or any(map(keyword.iskeyword, words.groups()))


def python_construct(text: str) -> str | None:
    """Names the Python construct that a line of supposed prose is, if it is one that nobody means as a prompt."""
    tree = python_tree(text, "exec") if may_be_python(text) else None
    for statement in tree.body if isinstance(tree, ast.Module) else ():
        match statement:
            case ast.Import() | ast.ImportFrom():
                return "import"
            case ast.Assign() | ast.AugAssign() | ast.AnnAssign(value=ast.expr()):
                return "assignment"
            case ast.Expr(value=ast.Call() | ast.Await(value=ast.Call())):
                return "call"
            case ast.Expr(value=ast.Attribute()):
                return "attribute access"
            case ast.Expr(value=ast.Subscript()):
                return "subscript"
    return None


def _compile_expression(code: str) -> None:
    compile(code, _FILENAME, "eval", dont_inherit=True)


def _compile_statements(code: str) -> None:
    compile(code, _FILENAME, "exec", dont_inherit=True)


def _compile_fence(code: str) -> None:
    """Compiles a fence as a module whose own `return`s are plain expressions."""
    if "return" not in code:
        return _compile_statements(code)
    module = ast.parse(code, _FILENAME)
    waiting: list[ast.AST] = [module]
    while waiting:
        node = waiting.pop()
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            children = getattr(node, field, [])
            for position, child in enumerate(children):
                if isinstance(child, ast.Return):
                    children[position] = ast.copy_location(ast.Expr(child.value) if child.value else ast.Pass(), child)
                elif not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                    waiting.append(child)
    compile(module, _FILENAME, "exec", dont_inherit=True)


def _with_reads(code: str) -> str:
    """Turns each `<name>` outside strings and comments into `(name)`, which leaves every column where it was."""

    def read(found: re.Match[str]) -> str:
        name = found["name"]
        return f"({name})" if name and name.isidentifier() else found[0]

    return _STRING_COMMENT_OR_READ.sub(read, code)


def _checked(code: str, span: Span, check: Callable[[str], None]) -> str:
    _silence_warnings()
    try:
        try:
            check(code)
        except SyntaxError:
            if (rewritten := _with_reads(code)) == code:
                raise
            code = rewritten
            check(code)
    except SyntaxError as error:
        raise Fault(_place(error, code, span), f"invalid Python: {error.msg}", _hint(error, code, check)) from None
    except _REFUSALS:
        raise Fault(span, "this Python is nested too deeply to compile", "Split it into several statements.") from None
    return code


def _place(error: SyntaxError, code: str, span: Span) -> Span:
    lines = code.split("\n")
    row = min(max(error.lineno or 1, 1), len(lines))
    text = lines[row - 1]

    def column(offset: int | None) -> int:
        if not offset or offset < 0:
            return len(text)
        # Faults found after parsing come without their text, and count bytes.
        characters = offset - 1 if error.text else len(text.encode()[: offset - 1].decode(errors="ignore"))
        return min(characters, len(text))

    start = column(error.offset)
    end = column(error.end_offset) if error.end_lineno == error.lineno and error.end_offset else start
    margin = span.column if text else 0
    line = span.line + row - 1
    return Span(line, margin + start, line, margin + min(max(end, start + 1), len(text)))


def _hint(error: SyntaxError, code: str, check: Callable[[str], None]) -> str:
    if "'return' outside" in error.msg or (check is _compile_expression and re.match(r"return\b", code)):
        return "Return a value with = `value`. Only a fence may hold a return."
    if re.match(r"'(await|async)|asynchronous", error.msg):
        return "Kedi code is synchronous. Put the await in an async def, or use the function's synchronous form."
    if "'yield" in error.msg:
        return "Put the yield in a def of its own."
    if re.match(r"'(break|continue)'", error.msg):
        return "Python cannot leave a Kedi loop. Use the loop's condition, or return with =."
    if "U+" in error.msg:
        return "Retype that character. Word processors and web pages swap quotes, dashes and spaces for look-alikes."
    if check is _compile_fence:
        if re.search(r"^\s*```", code, re.MULTILINE):
            return "Close the fence with ``` alone, at the indentation of the line that opens it."
        return "Correct the code. It starts at the indentation of the line that opens the fence."
    if check is _compile_expression and python_tree(code, "exec"):
        return "Only an expression fits here. Put statements on a backtick line of their own, or in a fence."
    return "Backticks hold one line of Python. For a plain backtick, write \\`."
