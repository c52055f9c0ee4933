"""Literal values: those of settings, and the strings and numbers of annotations."""

from __future__ import annotations

import ast
import re

from kedi_lang.syntax.embedded import python_tree

_WORDS = {"true": True, "false": False, "null": None, "none": None}
_INTEGER = re.compile(r"[+-]?[0-9]{1,100}")


def python_literal(text: str) -> object:
    """The value of a Python literal. Raises `ValueError` for any other text."""
    tree = python_tree(text, "eval")
    if not isinstance(tree, ast.Expression):
        raise ValueError("not a Python literal")
    try:
        return ast.literal_eval(tree)
    except (TypeError, OverflowError, RecursionError) as error:
        raise ValueError("not a Python literal") from error


def plain_value(text: str) -> object:
    """Reads a setting: true or false, null or none, a number or another Python literal, else the text itself."""
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)  # Python's own literals refuse leading zeros.
    try:
        value = python_literal(text)
    except ValueError:
        return text
    return text if value is ... else value
