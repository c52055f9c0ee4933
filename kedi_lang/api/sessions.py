"""Opens sessions for every front end, and offers one to Python as `kedi.interactive()`."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, cast

from kedi_lang.api.configuration import current_configuration, load_dotenv_once
from kedi_lang.api.options import RunOptions, layer_of
from kedi_lang.api.shutdown import OPEN_SESSIONS
from kedi_lang.api.terminal import TerminalObserver
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.ledger import UsageReport
from kedi_lang.model.source import Source
from kedi_lang.runtime.arguments import ProgramArguments
from kedi_lang.runtime.call_sites import NOTEBOOK
from kedi_lang.runtime.cell import Observer
from kedi_lang.runtime.configuration import Configuration
from kedi_lang.runtime.engine import LEDGER
from kedi_lang.runtime.map_options import MapOptions
from kedi_lang.runtime.mappable import Mappable
from kedi_lang.runtime.origin import Services, Suite
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.session import Session
from kedi_lang.runtime.types.checks import describe

if TYPE_CHECKING:
    from kedi_lang.runtime.evidence import DecisionInfo


class _Services:
    """Each imports its package when it is first used, which keeps start-up short."""

    def default_session(self) -> Session:
        return default_session()

    def map(self, function: Mappable, rows: Any, constants: Mapping[str, Any], options: MapOptions) -> Any:
        from kedi_lang.tables import mapping, partitions

        if partitions.is_lazy(rows):
            return partitions.map_lazily(function, rows, constants, options)
        plan = None
        if options.agreement is not None:
            from kedi_lang.quality.agreement import with_a_student

            plan = with_a_student(function, rows, options)
        if options.batch:
            from kedi_lang.tables.batching import in_batches

            plan = in_batches(plan)
        return mapping.map_rows(function, rows, constants, options, plan)

    def stream(
        self, function: Mappable, rows: Any, constants: Mapping[str, Any], options: MapOptions
    ) -> Generator[Any, None, None]:
        from kedi_lang.tables.streaming import stream_rows

        return stream_rows(function, rows, constants, options)

    def estimate(
        self, function: Mappable, rows: Any, constants: Mapping[str, Any], options: MapOptions, sample: int
    ) -> Any:
        from kedi_lang.tables.estimates import estimate_rows

        if options.agreement is not None:
            from kedi_lang.quality.agreement import check_for_a_student

            check_for_a_student(function, rows, options)
        return estimate_rows(function, rows, constants, options, sample)

    def variant(self, kind: str, function: Mappable, *arguments: Any) -> Mappable:
        module, name = kind.split(".")
        made: Mappable = getattr(import_module(f"kedi_lang.quality.{module}"), name)(function, *arguments)
        return made

    def saved_query(self, *parts: Any) -> Mappable:
        made: Mappable = import_module("kedi_lang.api.functions").of_saved_parts(*parts)
        return made

    def pickled(self, value: object) -> bytes:
        from kedi_lang.runtime.pickling import dumps

        return dumps(value)

    def run_suite(self, suite: Suite, run: Run) -> Exception | None:
        from kedi_lang.suites.running import run_suite

        return run_suite(suite, run)

    def generate_body(self, procedure: Mappable, specification: str, run: Run) -> None:
        from kedi_lang.suites.generation import generate_body

        generate_body(procedure, specification, run)


SERVICES: Services = _Services()

_default: Session | None = None
_default_lock = threading.Lock()


def open_session(
    *,
    namespace: dict[str, Any] | None = None,
    directory: Path | None = None,
    configuration: Callable[[], Configuration] = current_configuration,
    new_observer: Callable[[], Observer] = TerminalObserver,
    arguments: ProgramArguments | None = None,
) -> Session:
    """A session with everything that the layers above the runtime give it. It is closed at exit, if not before."""
    session = Session(
        SERVICES,
        namespace=namespace,
        directory=directory,
        configuration=configuration,
        new_observer=new_observer,
        arguments=arguments,
    )
    OPEN_SESSIONS.add(session)
    return session


def default_session() -> Session:
    """The notebook's session, or outside a notebook, one for the whole process."""
    global _default
    with _default_lock:
        if _default is None or _default.is_closed:
            _default = open_session()
        return _default


def use_as_default(session: Session) -> None:
    global _default
    _default, NOTEBOOK[:] = session, [session.top]


def usage() -> UsageReport:
    """The calls, tokens and cost of this process so far, by model."""
    return LEDGER.report()


class InteractiveSession:
    """Runs fragments one after another in one top-level scope, as a notebook runs cells."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._names: set[str] = set()
        self._busy = threading.Lock()
        self._saved_defaults: Configuration | None = None
        """Those of the notebook whose session this was loaded from."""

    def execute(self, source: str, *, source_name: str | None = None) -> Any:
        """Run one complete fragment, and give the value of its top-level `=`, or `None`."""
        if not self._busy.acquire(blocking=False):
            raise RuntimeError("the session is already running a fragment")
        try:
            if self._session.is_closed:
                raise RuntimeError("the session is closed")
            return self._session.execute(self._named(source, source_name)).result
        finally:
            self._busy.release()

    def decision_info(self, name: str) -> DecisionInfo | None:
        """The evidence for the top-level capture `name`, as `kedi.decision_info` gives it inside a program."""
        from kedi_lang.runtime.evidence import info_in

        return info_in(self._session.top, name)

    def dump(self, path: str | os.PathLike[str], format: Literal["portable", "python"] = "portable") -> Path:
        """Save the session in a file, as `kedi.dump_session` does."""
        from kedi_lang.saving import files

        with self._idle("saved") as session:
            saved = files.save(session, target := Path(path).expanduser(), format, defaults=self._saved_defaults)
        if saved.has_dropped_keys:
            logging.getLogger("kedi").warning(files.KEYS_DROPPED)
        return target

    @classmethod
    def load(cls, path: str | os.PathLike[str] | bytes, **options: Any) -> Self:
        """Restore a saved session, with the options of `kedi.load_session`."""
        options.setdefault("session_type", cls)
        return cast(Self, load_session(path, **options))

    def close(self) -> None:
        """Release the session's clients and servers, as leaving its `with` block does."""
        with self._idle("closed") as session:
            session.close()

    @contextmanager
    def _idle(self, done: str) -> Iterator[Session]:
        if not self._busy.acquire(blocking=False):
            raise RuntimeError(f"the session cannot be {done} while it runs a fragment")
        try:
            yield self._session
        finally:
            self._busy.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _named(self, text: str, name: str | None) -> Source:
        name = name or f"<interactive:{len(self._names) + 1}>"
        if name in self._names:
            raise ConfigurationError(f"a fragment named {name} has run already", hint="Give each its own source_name.")
        self._names.add(name)
        path = Path(self._session.directory or "", name)
        is_real = not name.startswith("<") and (
            os.path.isfile(path) or (os.path.dirname(name) and path.parent.is_dir())
        )
        return Source(text, name, path.absolute() if is_real else None)


def interactive(*, cwd: str | os.PathLike[str] | None = None, **options: Unpack[RunOptions]) -> InteractiveSession:
    """A session of its own, with the configuration of this moment and `options` over it. Imports start at `cwd`."""
    layer = layer_of(options)
    load_dotenv_once()
    fixed = layer.over(current_configuration())
    return InteractiveSession(open_session(directory=Path(cwd or "").absolute(), configuration=lambda: fixed))


def dump_session(
    session: InteractiveSession, path: str | os.PathLike[str], format: Literal["portable", "python"] = "portable"
) -> Path:
    """Save the declarations, values and directives of `session` in the file `path`, and give that path.

    The `portable` format opens in every later release. The `python` format is a pickle: it holds more, but only for
    the environment that wrote it. If anything cannot be kept, `SessionDumpError` lists it all and nothing is written.
    Keys and the options of `kedi.interactive` are never saved.
    """
    if not isinstance(session, InteractiveSession):
        hint = "Give what kedi.interactive() returned. In a notebook, use %kedi save."
        raise ConfigurationError(f"the session cannot be {describe(session)}", hint=hint)
    return session.dump(path, format)


def load_session(
    path: str | os.PathLike[str] | bytes,
    *,
    trusted: bool = False,
    session_type: Callable[..., InteractiveSession] = InteractiveSession,
    cwd: str | os.PathLike[str] | None = None,
    **options: Unpack[RunOptions],
) -> InteractiveSession:
    """A new session with all that a file, or its bytes, holds. No statement runs again, and no model is called.

    `cwd` and `options` are those of `kedi.interactive`, and `session_type` may be a subclass of `InteractiveSession`.
    `trusted` allows the `python` format, and the import of modules that are not installed libraries, since both run
    code. A file that is damaged or cannot be rebuilt here raises `SessionLoadError`.
    """
    if not isinstance(path, str | os.PathLike | bytes):
        raise ConfigurationError(f"the path cannot be {describe(path)}", hint="Give a path, or the file's bytes.")
    from kedi_lang.saving import files, summary

    session = interactive(cwd=cwd, **options)._session
    try:
        contents, _, left_out = files.read(path, session, is_trusted=trusted is True)
    except BaseException:
        session.close()
        raise
    contents.install(session)
    for subject, reason in summary.losses(left_out, contents.items):
        logging.getLogger("kedi").warning("Not in the saved session: %s: %s.", subject, reason)
    fixed = contents.under(session.configuration())
    session.configuration = lambda: fixed
    loaded = session_type(session)
    loaded._saved_defaults = contents.defaults
    return loaded
