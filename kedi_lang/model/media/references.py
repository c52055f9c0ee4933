"""Turns the values that one prompt refers to, or that one tool returns, into attachments with IDs."""

from __future__ import annotations

import dataclasses
import json
import math
import os
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, ValuesView
from types import SimpleNamespace
from typing import Any

from kedi_lang.model.attachments import Attachment
from kedi_lang.model.errors import KediValueExecutionError
from kedi_lang.model.media.formats import PLAIN_TEXT, are_of_media
from kedi_lang.model.media.values import Media, as_media, is_media

_SCALARS = frozenset({str, int, float, bool, type(None)})
_SEQUENCES = (list, tuple, deque, ValuesView)
_JSON = "application/json"
_TABLE_LIBRARIES = frozenset({"pandas", "polars", "pyarrow", "numpy"})
_LABEL = re.compile(r"<(?:(?:image|audio|video|document) (?:.{,300} )?· \w+/|PIL\.[\w.]+ image mode=).{,200}>")


class Attacher:
    """Equal content is attached once, under its first ID."""

    def __init__(
        self, as_text: Callable[[Any], str] = str, taken: Iterable[str] = (), *, is_for_a_tool: bool = False
    ) -> None:
        self._sent_for = _as_media_if_any if is_for_a_tool else _sent_for
        self.attachments: list[Attachment] = []
        self._as_text = as_text
        self._ids: dict[tuple[str | Media, str], str] = {}
        self._taken = set(taken)
        self._results = Counter[str]()

    def result_name(self, function: str) -> str:
        """`PROC_result_N`, counted from 1."""
        while True:
            self._results[function] += 1
            name = f"{function}_result_{self._results[function]}"
            if not any(f"{own}_".startswith(f"{name}_") for own in self._taken):
                return name

    def mention(self, value: Any, name: str) -> str:
        """Attaches `value`, and gives what stands for it in the sentence."""
        value = _sent_for(value)
        _refuse_what_shows_nothing(value, name)
        value = _rows_with_media(value) or value
        if isinstance(value, bytes | bytearray):
            value = Media.from_bytes(bytes(value), name=name)
        if isinstance(value, Media):
            return self._attach(value, value.media_type, value.name or name)
        if isinstance(value, str) or (members_of(value) is None and type(value) not in _SCALARS):
            return self._attach(value if isinstance(value, str) else self._as_text(value), PLAIN_TEXT, name)
        if isinstance(value, _SEQUENCES) and not hasattr(value, "_fields"):
            value = list(map(_sent_for, value))
            if value and all(isinstance(item, Media) for item in value):
                return ", ".join([self.mention(item, f"{name}_{number}") for number, item in enumerate(value, 1)])
        place = len(self.attachments)
        return self._attach(self.as_json(value, name), _JSON, name, place)

    def as_json(self, value: Any, name: str) -> str:
        """Attaches the media in `value`, and leaves a label in the place of each."""
        try:
            plain = self._plain(value, name)
        except RecursionError:
            raise KediValueExecutionError(f"{name} holds itself, so it cannot be written as JSON") from None
        return json.dumps(plain, ensure_ascii=False, separators=(",", ":"))

    def _attach(self, content: str | Media, media_type: str, name: str, place: int | None = None) -> str:
        if (content, media_type) not in self._ids:
            own, number = name, 1
            while own in self._taken:
                own = f"{name}_{(number := number + 1)}"
            self._taken.add(own)
            self._ids[content, media_type] = own
            self.attachments.insert(
                len(self.attachments) if place is None else place, Attachment(own, content, media_type)
            )
        return self._ids[content, media_type]

    def _plain(self, value: Any, path: str) -> Any:
        if type(value) in _SCALARS:
            return None if type(value) is float and not math.isfinite(value) else value
        if isinstance(value := self._sent_for(value), Media):
            return f"<{value.kind} {self._attach(value, value.media_type, value.name or path)}>"
        members = members_of(value)
        if isinstance(members, Mapping):
            if "_content" in members and "fingerprint" in members:
                hint = "Make the column with pl.Series(values, dtype=pl.Object)."
                raise KediValueExecutionError(f"{path} is a media value that was taken apart into a struct", hint=hint)
            named = ((str(self._leaf(key)), item) for key, item in members.items())
            return {key: self._plain(item, f"{path}_{_as_word(key)}") for key, item in named}
        if members is not None:
            return [self._plain(item, f"{path}_{number}") for number, item in enumerate(members, 1)]
        return self._leaf(value)

    def _leaf(self, value: Any) -> Any:
        if type(value) in _SCALARS:
            return value
        if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
            return self._plain(value.item(), "")
        from pydantic_core import to_jsonable_python

        return to_jsonable_python(value, fallback=self._as_text, bytes_mode="base64", inf_nan_mode="null")


def _refuse_what_shows_nothing(value: Any, name: str) -> None:
    """The text of each of these would be paid for, and the model would answer all the same."""
    if value is None or (isinstance(value, float) and math.isnan(value)) or type(value).__name__ == "NAType":
        raise KediValueExecutionError(f"{name} is {value}, so there is nothing to attach", hint="Check for it first.")
    if isinstance(value, os.PathLike):
        hint = f"Read the file, as in <<image(<{name}>)>> or <<document(<{name}>)>>, after > import: media."
        raise KediValueExecutionError(f"{name} is a path, and not what the file holds", hint=hint)
    if isinstance(value, Iterator):
        hint = "Read it first: a file with .read(), and anything else with list()."
        raise KediValueExecutionError(f"{name} is a {type(value).__name__}, which can be read only once", hint=hint)
    if isinstance(value, str) and _LABEL.fullmatch(value):
        hint = "Something made text of it, as a CSV file or astype(str) does. Keep the value itself, or its path."
        raise KediValueExecutionError(f"{name} is only the label of a media value: {value}", hint=hint)


def _rows_with_media(value: Any) -> list[Any] | None:
    """The records of a table, or the cells of a column or an array, if there are media or pages among them."""
    libraries = {base.__module__.partition(".")[0] for base in type(value).__mro__} & _TABLE_LIBRARIES
    if not libraries or ("numpy" in libraries and getattr(value, "dtype", None) != "object"):
        return None
    if lister := next(
        (name for name in ("to_pylist", "to_dicts", "to_list", "tolist") if hasattr(type(value), name)), ""
    ):
        rows = getattr(value, lister)()
    else:
        is_frame = "pandas" in libraries and getattr(value, "ndim", 0) == 2
        rows = [dict(zip(value, row, strict=True)) for row in value.itertuples(False, None)] if is_frame else None
    return rows if isinstance(rows, list) and holds_media(rows, or_referables=True) else None


def members_of(value: Any) -> Mapping[Any, Any] | Iterable[Any] | None:
    """What JSON would hold of a container. `None` for anything else."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, _SEQUENCES):
        return value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, set | frozenset):
        try:
            return sorted(sorted(value, key=repr))
        except TypeError:
            return sorted(value, key=repr)
    if hasattr(type(value), "model_fields"):
        if not isinstance(dumped := value.model_dump(warnings=False), dict):
            return members_of(dumped)
        # Dumping takes apart the media that are dataclasses.
        own = {key: getattr(value, key, None) for key in dumped}
        return dumped | {key: item for key, item in own.items() if holds_media(item, or_referables=True)}
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return vars(value) if isinstance(value, SimpleNamespace) else _rows_with_media(value)


def holds_media(value: Any, *, or_referables: bool = False) -> bool:
    waiting, seen = [value], {}
    while waiting:
        if type(item := waiting.pop()) in _SCALARS or id(item) in seen:
            continue
        seen[id(item)] = item
        if is_or_encodes_media(item) or (or_referables and hasattr(type(item), "__kedi_reference__")):
            return True
        members = dict(item) if hasattr(type(item), "model_fields") else members_of(item)
        waiting += members.values() if isinstance(members, Mapping) else members or ()
    return False


def is_or_encodes_media(value: object) -> bool:
    return are_of_media(value) if isinstance(value, bytes | bytearray) else is_media(value)


def _sent_for(value: Any) -> Any:
    if hasattr(type(value), "__kedi_reference__"):
        value = value.__kedi_reference__()
    return _as_media_if_any(value)


def _as_media_if_any(value: Any) -> Any:
    if isinstance(value, bytes | bytearray) and are_of_media(value):
        return Media.from_bytes(bytes(value))
    return as_media(value) or value


def _as_word(key: str) -> str:
    return re.sub(r"\W+", "_", key)[:60]
