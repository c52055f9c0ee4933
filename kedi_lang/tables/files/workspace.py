"""The private folder in which a file's job works, the DuckDB that can see nothing else, and the way out of it."""

from __future__ import annotations

import glob
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from filelock import FileLock, Timeout

from kedi_lang.model.errors import KediError
from kedi_lang.model.identity import digest
from kedi_lang.system.compiled import require
from kedi_lang.system.home import kedi_home

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Workspace(NamedTuple):
    """DuckDB gets copies under names of ours, so it never takes a user's path for a pattern, a URL or a partition."""

    folder: Path
    engine: DuckDBPyConnection
    held: ExitStack
    """Open files, which are closed before the folder is removed."""

    def reader(self, function: str, name: str, *options: str) -> str:
        """SQL that reads one of the folder's files."""
        path = literal(glob.escape(str(self.folder / name)))
        return f"{function}({', '.join([path, 'hive_partitioning = false', *options])})"


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def workspace(output: Path | None) -> Iterator[Workspace]:
    """Also clears away the folders of processes that were killed."""
    require("duckdb", "kedi map")
    import duckdb

    with _own_folder(output) as folder, ExitStack() as held:
        # One thread keeps memory flat, and is far faster than any model.
        settings = {"threads": "1", "autoinstall_known_extensions": "false", "autoload_known_extensions": "false"}
        with closing(duckdb.connect(config={**settings, "temp_directory": str(folder / "spilled")})) as engine:
            engine.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            engine.execute("SET allowed_directories = ?", [[str(folder), glob.escape(str(folder))]])
            engine.execute("SET enable_external_access = false")
            try:
                yield Workspace(folder, engine, held)
            except duckdb.IOException as error:
                raise KediError(str(error), hint="Make room, or set KEDI_HOME to another disk.") from None
            except RuntimeError as error:
                # This is all that DuckDB leaves of an interrupt.
                raise KeyboardInterrupt if str(error) == "Query interrupted" else error from None


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = "Make room, check the folder, or close the program that has the file open."
        raise KediError(f"cannot write {path}: {error.strerror}", hint=hint) from None


def check_writable(output: Path) -> None:
    if output.exists() and not (output.is_file() and os.access(output, os.W_OK)):
        cause = "it is read-only" if output.is_file() else "it is not a file"
        raise KediError(f"cannot write {output}: {cause}", hint="Name another file with --output.")
    with writing(output), _draft_of(output):
        pass


@contextmanager
def replacing(output: Path) -> Iterator[BinaryIO]:
    """What is written takes the output's place in one step, at the end."""
    with writing(output), _draft_of(output) as draft:
        if output.exists():
            shutil.copymode(output, draft.name)
        yield draft
        draft.flush()
        os.fsync(draft.fileno())
        draft.close()
        os.replace(draft.name, os.path.realpath(output))


@contextmanager
def _draft_of(output: Path) -> Iterator[BinaryIO]:
    """Its name is always the same, so the next run removes one that a killed process has left."""
    target = Path(os.path.realpath(output))
    path = target.with_name(f".kedi-draft-{digest(target.name)[:12]}")
    path.unlink(missing_ok=True)
    try:
        with path.open("xb") as draft:
            yield draft
    finally:
        path.unlink(missing_ok=True)


@contextmanager
def _own_folder(output: Path | None) -> Iterator[Path]:
    """Named after the output, so that two runs never write the same one, nor pay for it twice."""
    root = kedi_home() / "scratch"
    folder = root / (uuid.uuid4().hex if output is None else digest(os.path.realpath(output)))
    with writing(root):
        root.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        root.mkdir(exist_ok=True, mode=0o700)
        with FileLock(f"{root}.lock"):
            for other in root.iterdir():
                with suppress(Timeout, OSError):
                    with FileLock(other / "lock", timeout=0):
                        pass
                    shutil.rmtree(other)
            try:
                folder.mkdir(exist_ok=True)
                held = FileLock(folder / "lock", timeout=0).acquire()
            except Timeout:
                raise KediError(f"another kedi map is writing {output}", hint="Wait for it, or stop it.") from None
    try:
        with held:
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
