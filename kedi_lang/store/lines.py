"""Reads and writes one line of a cassette, and tells a line that a crash cut short from one that was damaged."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Callable
from typing import Any

from kedi_lang.model.identity import Json, as_plain
from kedi_lang.model.secrets import redact
from kedi_lang.store.rulings import are_rulings

VERSION_KEY, VERSION = "kedi_cassette", 1

_LINE_START = f'{{"{VERSION_KEY}"'
_CONFLICT_MARKS = ("<<<<<<<", "|||||||", "=======", ">>>>>>>")
_UNFINISHED_TOKEN = re.compile(r"[\w.+\\-]*")
# Far enough below Python's recursion limit that whatever is read can also be compared and written again.
_MOST_LEVELS = 500
_TOO_DEEP = f"is nested deeper than {_MOST_LEVELS} levels"
_LARGEST_NUMBER = 2**63
_readable = json.JSONEncoder(ensure_ascii=False, default=as_plain, check_circular=False).encode


class UnreadableLine(Exception):
    def __init__(self, fault: str, hint: str = "Restore the file or delete that line; each line stands alone.") -> None:
        self.fault, self.hint = fault, hint


def encode(entry: Json) -> bytes:
    # A lone surrogate becomes its JSON escape.
    return redact(_readable({VERSION_KEY: VERSION, **entry})).encode(errors="backslashreplace") + b"\n"


def gist(description: Json) -> int:
    """Quicker to work out for every line than a question's id."""
    return hash(_readable(description | {"backend": None}))


def sample_of(entry: Json) -> int:
    """A line is found by its id alone, so one whose sample is no number still replays."""
    return int(entry["sample"]) if _is_number(entry.get("sample")) else -1


def decode(line: bytes) -> Json | None:
    """`None` for a blank line."""
    try:
        text = line.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise UnreadableLine("is not UTF-8", "Save the file with the UTF-8 encoding, or restore it.") from None
    return _checked(_parsed(text)) if text else None


def is_torn(line: bytes) -> bool:
    """Whether `line` is the start of a recorded call and no more. The next write overwrites such a line."""
    if line.endswith(b"\n"):
        return False
    try:
        # The cut may fall inside a character, which an incremental decoder holds back.
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(line)
        json.JSONDecoder().raw_decode(text)
    except json.JSONDecodeError as error:
        runs_out = error.msg.startswith("Unterminated string") or _UNFINISHED_TOKEN.fullmatch(text, error.pos)
        return bool(runs_out) and _LINE_START.startswith(text[: len(_LINE_START)])
    except (ValueError, RecursionError):
        pass
    return False


def _parsed(text: str) -> object:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        if text.startswith(_CONFLICT_MARKS):
            hint = "Delete the merge's conflict marks and keep the lines of both sides."
            raise UnreadableLine("is not JSON, but a conflict mark", hint) from None
        if _LINE_START in text[1:]:
            hint = "Start each call on a line of its own, with LF or CRLF line ends, and delete any unfinished one."
            raise UnreadableLine("is not JSON: a call starts in the middle of it", hint) from None
        raise UnreadableLine(f"is not JSON: {error.msg.removesuffix(' at')} at column {error.colno}") from None
    except ValueError:
        raise UnreadableLine("holds a number with too many digits") from None
    except RecursionError:
        raise UnreadableLine(_TOO_DEEP) from None
    if text.count("[") + text.count("{") > _MOST_LEVELS and _is_too_deep(value):
        raise UnreadableLine(_TOO_DEEP)
    return value


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(_MOST_LEVELS):
        holders = (one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list))
        level = [item for items in holders for item in items]
    return bool(level)


def _checked(entry: object) -> Json:
    if not isinstance(entry, dict) or not _is_number(version := entry.get(VERSION_KEY, 0)) or version < 1:
        raise UnreadableLine(f"is not a recorded call: it has no version number in {VERSION_KEY}")
    if version > VERSION:
        raise UnreadableLine(f"has format version {version}, and this Kedi reads {VERSION}", "Upgrade kedi-kernel.")
    for name in ("id", "request", "failure" if "failure" in entry else "reply"):
        if name not in entry:
            raise UnreadableLine(f"is not a recorded call: it has no {name}")
    for name, (fits, wanted) in _FIELDS.items():
        if name in entry and not fits(entry[name]):
            raise UnreadableLine(f"is not a recorded call: its {name} is not {wanted}")
    return entry


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_share(value: Any) -> bool:
    return _is_number(value) and 0 <= value <= 1


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < _LARGEST_NUMBER


def _has_texts(value: object, *names: str) -> bool:
    return isinstance(value, dict) and all(isinstance(value.get(name), str) for name in names)


def _is_tool_call(call: Any) -> bool:
    return _has_texts(call, "id", "name", "arguments") and len(call) == 3


def _is_turn(turn: Any) -> bool:
    if not _has_texts(turn, "role", "text"):
        return False
    if turn["role"] == "tool":
        return _is_tool_call(turn.get("answers")) and "tool_calls" not in turn
    if turn["role"] == "user":
        # A message between a parent and its subagent.
        return len(turn) == 2
    calls = turn.get("tool_calls", [])
    is_request = turn["role"] == "assistant" and "answers" not in turn
    return is_request and isinstance(calls, list) and all(map(_is_tool_call, calls))


def _is_usage(usage: object) -> bool:
    return isinstance(usage, dict) and all(
        name in ("input_tokens", "output_tokens") and _is_number(count) for name, count in usage.items()
    )


def _is_history(notes: Any) -> bool:
    kinds = {"later": str, "signed": list, "checkpoints": dict}
    fits = isinstance(notes, dict) and all(isinstance(notes.get(name, kind()), kind) for name, kind in kinds.items())
    return fits and all(isinstance(checkpoint, dict) for checkpoint in notes.get("checkpoints", {}).values())


_FIELDS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "id": (_is_text, "text"),
    "row": (_is_text, "text"),
    "copy_of": (_is_text, "text"),
    "rates": (_is_text, "text"),
    "request": (lambda request: _has_texts(request, "model"), "an object that names a model"),
    "rulings": (are_rulings, "a list of what hooks decided"),
    "tool_turns": (lambda turns: isinstance(turns, list) and all(map(_is_turn, turns)), "a list of calls and results"),
    "reply": (_is_text, "text"),
    "backup": (_is_text, "text"),
    "confidence": (_is_share, "a number from 0 to 1"),
    "confidences": (lambda each: isinstance(each, dict) and all(map(_is_share, each.values())), "numbers from 0 to 1"),
    "history": (_is_history, "an object with a text for later, a list for signed and an object of checkpoints"),
    "failure": (lambda failure: _has_texts(failure, "message"), "an object with a message"),
    "usage": (_is_usage, "an object with numbers for input_tokens and output_tokens"),
}
