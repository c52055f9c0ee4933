"""Gives each source a file name in `linecache`, so that Python's tracebacks and `inspect` can show embedded code."""

from __future__ import annotations

import itertools
import linecache
import weakref

from kedi_lang.model.source import Source

_sources: weakref.WeakValueDictionary[str, Source] = weakref.WeakValueDictionary()
_filenames: dict[int, str] = {}
_serials = itertools.count(1)


def filename_of(source: Source) -> str:
    """The name under which code from `source` is compiled. It stays registered for as long as `source` lives."""
    if (filename := _filenames.get(id(source))) is None:
        # Even a file gets a name of its own: it may be edited and run again while its old code is still in use.
        filename = _filenames[id(source)] = f"<{source.name.strip('<>')} #{next(_serials)}>"
        _sources[filename] = source
        linecache.cache[filename] = (len(source.text), None, [f"{line}\n" for line in source.lines], filename)
        weakref.finalize(source, _forget, id(source)).atexit = False
    return filename


def source_named(filename: str) -> Source | None:
    return _sources.get(filename)


def _forget(identity: int) -> None:
    linecache.cache.pop(_filenames.pop(identity), None)
