"""`<<x>>` at run time, and the check that keeps media out of text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from kedi_lang.model.attachments import Attachment
from kedi_lang.model.errors import KediTypeExecutionError, wrong_type

_SCALARS = frozenset({str, int, float, bool, type(None)})


class Mention(NamedTuple):
    """A reference among a prompt's parts."""

    id: str
    attachments: list[Attachment]
    """All that the prompt attaches. Its mentions share the list."""


def without_mentions(parts: list[Any]) -> tuple[list[Any], tuple[Attachment, ...]]:
    """The parts with an ID for each mention, and what is attached."""
    places: dict[str, list[int]] = {}
    attachments: list[Attachment] = []
    for at, part in enumerate(parts):
        if type(part) is Mention:
            attachments = part.attachments
            places.setdefault(part.id, []).append(at)
    plain = [part.id if type(part) is Mention else part for part in parts]
    return plain, tuple(replace(one, mentions=tuple(places.get(one.id, ()))) for one in attachments)


def refuse_media(value: Any, name: str | None, *, in_prompt: bool) -> None:
    """Outside a prompt, Pillow's pictures and bytes print as they always have, since nobody pays for that."""
    if type(value) in _SCALARS:
        return
    from kedi_lang.model.media.references import is_or_encodes_media
    from kedi_lang.model.media.values import Media

    waiting, seen = [value], {}
    while waiting:
        if type(item := waiting.pop()) in _SCALARS or id(item) in seen:
            continue
        seen[id(item)] = item
        if is_or_encodes_media(item) if in_prompt else isinstance(item, Media):
            raise _not_text(item, name, is_nested=item is not value, in_prompt=in_prompt)
        if in_prompt and hasattr(type(item), "__kedi_text__"):
            # A scan refuses. In a table, nothing else has asked it.
            item.__kedi_text__()
        if not hasattr(type(item), "__kedi_reference__"):
            waiting += _printed_members(item)


def _printed_members(value: Any) -> Iterable[Any]:
    from kedi_lang.runtime.columns import columns_of, is_column, is_frame, table_library_of, values_of
    from kedi_lang.runtime.sizes import printed_members

    if not table_library_of(value):
        return value.values() if isinstance(value, Mapping) else printed_members(value)
    if table_library_of(value) == "numpy":
        return value.ravel().tolist() if value.dtype == object else ()
    columns = [column for _, column in columns_of(value)] if is_frame(value) else [value] * is_column(value)
    holders = (one for one in columns if str(getattr(one, "dtype", "")).lower() in ("object", "binary"))
    return [cell for column in holders for cell in values_of(column)]


def _not_text(found: Any, name: str | None, *, is_nested: bool, in_prompt: bool) -> KediTypeExecutionError:
    from kedi_lang.model.media.formats import format_of_bytes

    known = format_of_bytes(found) if isinstance(found, bytes | bytearray) else None
    what = f"the bytes of a {known.title} file" if known else f"media ({type(found).__name__})"
    message = f"{name or 'this value'} {'holds' if is_nested else 'is'} {what}, which cannot be written as text"
    if in_prompt:
        hint = f"Write <<{name}>> to attach it." if name else "Bind it to a name, and attach it with <<name>>."
    else:
        hint = (
            f"A prompt attaches it with <<{name or 'name'}>>. To keep it as it is, give its type and use backticks, "
            f"as in [copy: Media] = `{name or 'value'}`."
        )
    return wrong_type(message, hint)
