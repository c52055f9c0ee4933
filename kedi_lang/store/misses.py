"""Explains why a call is not in a cassette."""

from __future__ import annotations

import difflib
import json

from kedi_lang.model.identity import Json
from kedi_lang.store.cassette_file import CassetteFile
from kedi_lang.store.errors import CassetteMissError

_RECORD_HINT = "Record it by running once in auto mode, with the model at hand."
_CONTEXT = 40
_COMPARED_CHARACTERS = 2000


def unexplained_miss(cassette: CassetteFile) -> CassetteMissError:
    return CassetteMissError(f"this call is not in {cassette.title}", hint=_RECORD_HINT)


def miss(cassette: CassetteFile, wanted: Json, sample: int) -> CassetteMissError:
    """Reads the whole file."""
    wanted = json.loads(json.dumps(wanted, default=str))
    matcher = difflib.SequenceMatcher(b=wanted.get("prompt", "")[:_COMPARED_CHARACTERS].split())

    def closeness(recorded: Json) -> tuple[float, int]:
        matcher.set_seq1(str(recorded.get("prompt", ""))[:_COMPARED_CHARACTERS].split())
        return matcher.quick_ratio(), -len(_differing(recorded, wanted))

    calls = (entry["request"] for entry in cassette.entries() if "choice" not in entry["request"])
    nearest = max(calls, key=closeness, default=None)
    if nearest is None:
        state = "is empty" if cassette.path.exists() else "does not exist"
        return CassetteMissError(f"{cassette.title} {state}, so nothing can be replayed", hint=_RECORD_HINT)
    lines = [_difference(name, nearest.get(name), wanted.get(name)) for name in _differing(nearest, wanted)]
    if not lines:
        detail = (
            f"It has the same request, but not as sample {sample} (counting from 0) of this cell or row. "
            "Each repeat of a call is recorded apart, and so are a single call and a row of .map."
        )
    else:
        detail = "\n".join(["The nearest one differs:", *lines])
    return CassetteMissError(f"this call is not in {cassette.title}. {detail}", hint=_RECORD_HINT)


def _differing(recorded: Json, wanted: Json) -> list[str]:
    return [name for name in {**recorded, **wanted} if recorded.get(name) != wanted.get(name)]


def _difference(name: str, recorded: object, wanted: object) -> str:
    old, new = (json.dumps(value, ensure_ascii=False) for value in (recorded, wanted))
    same = next((at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), 0)
    start = max(same - _CONTEXT, 0)
    old, new = (("..." if start else "") + text[start : start + 3 * _CONTEXT] for text in (old, new))
    return f"  {name}\n    recorded: {old}\n    now:      {new}"
