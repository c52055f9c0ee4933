"""Finds the Kedi program in a function's docstring."""

from __future__ import annotations

import ast
import inspect
import os
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.source import Source

_HINT = "Start the docstring with a line that holds only the word kedi, and write the program below it."


def docstring_source(function: Callable[..., Any]) -> Source:
    """The program, below enough empty lines that each of its lines has its number in the Python file."""
    name, text = function.__name__, function.__doc__
    if not text or not text.strip():
        raise ConfigurationError(f"{name} has no docstring", hint=_HINT)
    text, first_line, filename = _as_written(function, text)
    lines = re.sub(r"(?m)^[ \t]+", lambda indent: indent[0].expandtabs(4), text).split("\n")
    header = next(index for index, line in enumerate(lines) if line.strip())
    if lines[header].strip() != "kedi":
        raise ConfigurationError(f"the docstring of {name} does not start with the line kedi", hint=_HINT)
    body = lines[header + 1 :]
    if not "".join(body).strip():
        raise ConfigurationError(f"the docstring of {name} holds an empty program", hint=_HINT)
    path = Path(filename).absolute() if os.path.isfile(filename) else None
    return Source("\n" * (first_line + header) + "\n".join(_dedented(body)), filename, path)


def _dedented(lines: list[str]) -> list[str]:
    """A `>>` at column 0 is at the outermost level, however far the other lines are indented."""
    others = [line for line in lines if line.strip() and not line.startswith(">>")]
    margin = min((len(line) - len(line.lstrip()) for line in others), default=0)
    return [line if line.startswith(">>") else line[margin:] for line in lines]


def _as_written(function: Callable[..., Any], text: str) -> tuple[str, int, str]:
    """The docstring with the indentation that Python 3.13 strips, its first line and its file, if they can be found."""
    unknown = text, 1, f"<{function.__name__}>"
    try:
        lines, start = inspect.getsourcelines(function)
        is_indented = lines[0][:1].isspace()
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse("if True:\n" * is_indented + "".join(lines))
    except (OSError, TypeError, SyntaxError):
        return unknown
    definition = next(
        (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)), None
    )
    written = definition and ast.get_docstring(definition, clean=False)
    if not definition or not written or written.split() != text.split():
        return unknown
    return written, start - 1 - is_indented + definition.body[0].lineno, inspect.unwrap(function).__code__.co_filename
