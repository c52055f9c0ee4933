"""Saves a session in either format, and reads either."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from kedi_lang.model.errors import KediError
from kedi_lang.model.secrets import redact
from kedi_lang.runtime.configuration import Configuration
from kedi_lang.runtime.session import Session
from kedi_lang.saving import envelope, pickled, portable, rebuilding
from kedi_lang.saving.contents import Contents, Item, items_of
from kedi_lang.saving.errors import CannotKeep, Obstacle, SessionDumpError, SessionLoadError
from kedi_lang.saving.imported import Imports
from kedi_lang.saving.keys import KeyWatch

KEYS_DROPPED = "The settings were saved without their keys. Set those in the environment, or again after loading."
_LONGEST_CAUSE = 200
_seen: set[tuple[int, str]] = set()


class Saved(NamedTuple):
    kept: list[Item]
    left_out: list[Obstacle]
    has_dropped_keys: bool
    """Settings or servers were kept without their credentials."""


def save(
    session: Session,
    path: Path,
    format: str = "portable",
    *,
    may_leave_out: bool = False,
    backs_up: bool = False,
    is_foreign: Callable[[str], bool] = lambda name: False,
    defaults: Configuration | None = None,
) -> Saved:
    """Unless `may_leave_out`, an obstacle is an error and nothing is written. `defaults` are saved with the session.

    With `backs_up`, a file that this process has neither loaded nor written in this format is kept as `NAME.bak`.
    """
    if format not in envelope.FORMATS:
        raise SessionDumpError(f"there is no format {format!r}", hint="Use portable or python.")
    envelope.check_target(path)
    keys = KeyWatch(session.top.namespace)
    writer = (portable.Writer if format == "portable" else pickled.Writer)(session, keys)
    kept, left_out = [], []
    for item in items_of(session, is_foreign, defaults):
        try:
            keys.check_pairs([(item.name, item.value)])
            writer.add(item)
            kept.append(item)
        except Exception as error:
            if not item.is_echo:
                left_out.append(Obstacle(redact(item.title), _reason(error)))
    if left_out and not may_leave_out:
        other_way = ", or use the python format" if format == "portable" else ""
        hint = f"Delete these names with del{other_way}. No format holds a key: read it from os.environ."
        raise SessionDumpError(f"the {format} format cannot hold all of this session:", hint=hint, obstacles=left_out)
    data = envelope.sealed(writer.body() | {"left_out": [list(one) for one in left_out]})
    if backs_up and path.is_file() and (earlier := envelope.read(path)) != data and _mark(earlier, format) not in _seen:
        envelope.check_target(backup := path.with_name(f"{path.name}.bak"))
        envelope.write(backup, earlier)
    envelope.write(path, data)
    _seen.add(_mark(data, format))
    return Saved(kept, left_out, keys.has_removed_any)


class Loaded(NamedTuple):
    contents: Contents
    format: str
    left_out: list[Obstacle]
    """When it was saved."""


def read(
    source: bytes | str | os.PathLike[str],
    session: Session,
    *,
    is_trusted: bool = False,
    how_to_trust: str = "pass trusted=True",
) -> Loaded:
    """Binds nothing in `session`, where the contents can then be installed. Any fault is a `SessionLoadError`."""
    title = "the saved session" if isinstance(source, bytes) else os.fspath(source)
    data = source if isinstance(source, bytes) else envelope.read(Path(source).expanduser())
    try:
        body = envelope.opened(data, title)
        if body["format"] == "portable":
            items = rebuilding.read_items(
                body, session, Imports(title, is_trusted=is_trusted, how_to_trust=how_to_trust)
            )
        elif body["format"] != "python":
            raise ValueError("its format is neither portable nor python")
        elif is_trusted:
            items = pickled.read_items(body, session, title)
        else:
            message = f"{title} is in the python format, and loading that runs code from the file"
            raise SessionLoadError(message, hint=f"If you know who wrote it, {how_to_trust}.")
        left_out = [Obstacle(str(what), str(why)) for what, why in body["left_out"]]
        loaded = Loaded(Contents(items), body["format"], left_out)
    except SessionLoadError:
        raise
    except Exception as error:
        hint = "Load it with the versions of Kedi and the libraries that saved it, or run the cells again."
        raise SessionLoadError(f"{title} cannot be rebuilt: {_cause(error)}", hint=hint) from None
    _seen.add(_mark(data, loaded.format))
    return loaded


def _mark(data: bytes, format: str) -> tuple[int, str]:
    return hash(data), format


def _reason(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    return str(error) if isinstance(error, CannotKeep) else _cause(error)


def _cause(error: Exception) -> str:
    text = error.message if isinstance(error, KediError) else str(error)
    return redact(f"{type(error).__name__}: {text}").partition("\n")[0][:_LONGEST_CAUSE]
