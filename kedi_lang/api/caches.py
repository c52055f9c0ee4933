"""The process's caches of parsed programs and, for `cache=True`, of results."""

from __future__ import annotations

import copy
import hashlib
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from kedi_lang.model.errors import KediExecutionError
from kedi_lang.model.source import Source
from kedi_lang.syntax.nodes import Program
from kedi_lang.syntax.parser import Mode, parse_or_raise
from kedi_lang.system.forks import after_fork, process_lock

_programs: dict[Hashable, Program] = {}
_results: dict[Hashable, Any] = {}
_in_flight: dict[Hashable, tuple[Future[Any], int]] = {}
_lock = process_lock()
after_fork(_in_flight.clear)


@dataclass(frozen=True, slots=True)
class CacheInfo:
    """How many parsed programs, and how many results of functions with `cache=True`, the process holds."""

    parse_entries: int
    response_entries: int


def cache_info() -> CacheInfo:
    """Count the entries of the caches in memory. The answer store is not among them."""
    return CacheInfo(len(_programs), len(_results))


def clear_cache() -> None:
    """Empty both caches. A run that is in flight does not refill them."""
    with _lock:
        _programs.clear()
        _results.clear()
        _in_flight.clear()


def parsed(source: Source, mode: Mode) -> Program:
    key = mode, source.name, source.path, hashlib.sha256(source.text.encode(errors="replace")).digest()
    if (program := _programs.get(key)) is None:
        program = _programs[key] = parse_or_raise(source, mode=mode)
    return program


def once(key: Hashable, produce: Callable[[], Any]) -> Any:
    """The stored result for `key`, or that of the run which is making it, or a new one."""
    with _lock:
        if key in _results:
            return _copied(_results[key])
        mine = Future[Any](), threading.get_ident()
        shared, thread = flight = _in_flight.setdefault(key, mine)
    if flight is not mine:
        if thread == threading.get_ident():
            raise KediExecutionError("a cached function asked for its own result", hint="Make the recursion end.")
        # One caller's interrupt is no reason for another to fail.
        return _copied(shared.result()) if isinstance(shared.exception(), Exception | None) else once(key, produce)
    try:
        result = produce()
    except BaseException as error:
        _land(key, mine)
        shared.set_exception(error)
        raise
    _land(key, mine, stored := _copied(result))
    shared.set_result(stored)
    return result


def _land(key: Hashable, flight: object, *result: Any) -> None:
    with _lock:
        if _in_flight.get(key) is flight:
            del _in_flight[key]
            _results.update((key, value) for value in result)


def _copied(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except Exception:
        return value
