"""Writes text into a CSV cell so that a spreadsheet neither runs nor changes it, and reads it back."""

from __future__ import annotations

import re

MARK = "'"
"""Spreadsheets show it in front of the text, and save it again."""

# Some spreadsheets skip leading white space, and East Asian ones take the full-width signs too.
_FORMULA = re.compile("[\t\r]|\\s*[=+@\\-\uff1d\uff0b\uff20\uff0d]")
_PLAIN_NUMBER = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_NUMBER_OR_TIME = re.compile(rf"(?=\D*\d)(?:[\W\d]|{_MONTH}|[ap]m|(?<=\d)[etz])++", re.IGNORECASE)
# What a spreadsheet takes for a boolean or an error, and pandas for a gap or a number.
_VALUE_WORD = re.compile(r"true|false|null|none|nan?|n/a|<na>|inf(?:inity)?|#\S+(?: n/a)?", re.IGNORECASE)


def inert(text: str) -> str:
    """With a mark in front if a spreadsheet would run it as a formula. A signed number is none."""
    return MARK + text if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text


def kept_as_text(text: str) -> str:
    """With a mark in front also if it would be taken for a number, a date, a boolean or a gap, or be trimmed."""
    is_at_risk = (
        not text
        or text != text.strip()
        or text.startswith(MARK)
        or _FORMULA.match(text)
        or _NUMBER_OR_TIME.fullmatch(text)
        or _VALUE_WORD.fullmatch(text)
    )
    return MARK + text if is_at_risk else text


def restored(cell: str) -> str:
    """The reverse of `kept_as_text`. An apostrophe that guards nothing was typed by the user, and stays."""
    return cell[1:] if cell.startswith(MARK) and kept_as_text(cell[1:]) == cell else cell
