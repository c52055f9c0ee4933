"""Turns a model's name into files on disk, downloading and converting them once."""

from __future__ import annotations

import hashlib
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from kedi_lang.adapters.local.llama import projector_of
from kedi_lang.adapters.local.work import Waiter
from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.events import Notice, Progress
from kedi_lang.system.home import kedi_home

if TYPE_CHECKING:
    from kedi_lang.adapters.local.checkpoint import Checkpoint
    from kedi_lang.adapters.local.hub import HubFile, Repository

# The number rises when the converter's output changes, so that older files are not mistaken for newer ones.
_CONVERTED = "q8_0.v1.gguf"
_ENCODER = "encoder.v1"
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.+-]*)+")
_MODELS_WITH_READERS = re.compile(r"local:HuggingFaceTB/SmolLM2-(135M|360M|1\.7B)-Instruct")
_CHAT_ALONE = ":chat"
_FORMS = "Name a .gguf file, a folder of safetensors, owner/repo or owner/repo/file.gguf after local:."
_OTHER_MODELS = (
    " To use another model, put a line such as `> model: openai:MODEL` or `> model: local:owner/repo` before the call."
)
_Q8_SHARE_OF_16_BITS = 0.54


@dataclass(frozen=True, slots=True)
class ModelSource:
    kind: Literal["file", "folder", "hub file", "repository", "encoder"]
    name: str
    """An absolute path, or a name on the hub."""
    gguf: Path
    """Where the loadable file, or an encoder's folder, is or will be. It appears there whole or not at all."""


def locate(model_id: str) -> ModelSource:
    name = model_id.removeprefix("local:").strip()
    path = Path(os.path.abspath(os.path.expanduser(name)))
    if name and os.path.isfile(path):
        return ModelSource("file", str(path), path)
    models = kedi_home() / "models"
    if name and os.path.isdir(path):
        return ModelSource("folder", str(path), models / "folders" / f"{path.name}-{_fingerprint(path)}.{_CONVERTED}")
    if _HUB_NAME.fullmatch(name := name.removesuffix(_CHAT_ALONE)):
        if name.endswith(".gguf") and name.count("/") >= 2:
            return ModelSource("hub file", name, models / "hub" / name)
        if not name.endswith(".gguf") and name.count("/") == 1:
            return ModelSource("repository", name, models / "hub" / name / _CONVERTED)
    raise SharedCallError(f"there is no model at {name!r}", hint=_FORMS)


def locate_encoder(model_id: str) -> ModelSource:
    name = model_id.removeprefix("local:").strip()
    path = Path(os.path.abspath(os.path.expanduser(name)))
    if name and os.path.isdir(path):
        return ModelSource("encoder", str(path), path)
    if _HUB_NAME.fullmatch(name) and name.count("/") == 1:
        return ModelSource("encoder", name, kedi_home() / "models" / "hub" / name / _ENCODER)
    raise SharedCallError(f"there is no encoder at {name!r}", hint="Name a folder, or owner/repo on the model hub.")


def has_readers(model_id: str) -> bool:
    """Whether two small networks classify for this model. Any other is asked itself, and needs no further download."""
    return bool(_MODELS_WITH_READERS.fullmatch(model_id))


def stamp_of(model_id: str) -> str:
    """Changes when the weights do. Empty while there is no file."""
    if has_readers(model_id):
        # Their answers must still be found once a later question has downloaded the chat model.
        return f"{model_id} {_CONVERTED} {_ENCODER}"
    try:
        gguf = locate(model_id).gguf.resolve()
        status = gguf.stat()
    except (OSError, SharedCallError):
        return ""
    return f"{gguf} {status.st_size} {status.st_mtime_ns}"


def fetch(source: ModelSource, waiter: Waiter) -> Path:
    """The loadable file or folder, made first if need be. Blocks."""
    if source.gguf.exists():
        return source.gguf
    from kedi_lang.adapters.local.checkpoint import Unconvertible

    try:
        with _quiet_libraries(), _workspace(source, waiter) as folder:
            if not source.gguf.exists():
                made = _build(source, folder, waiter)
                for file in filter(Path.is_file, [made, projector_of(made), *made.rglob("*")]):
                    with file.open("rb+") as stream:
                        os.fsync(stream.fileno())
                if projector_of(made).exists():
                    projector_of(made).replace(projector_of(source.gguf))
                made.replace(source.gguf)
            shutil.rmtree(folder)
    except Unconvertible as fault:
        raise SharedCallError(
            f"cannot convert {source.name}: {fault}",
            hint="Use a GGUF build of the model: > model: local:owner/repo/file.gguf",
        ) from None
    except OSError as error:
        raise _cannot_store(source, error.strerror or str(error)) from None
    return source.gguf


def _build(source: ModelSource, folder: Path, waiter: Waiter) -> Path:
    from kedi_lang.adapters.local.checkpoint import OPTIONAL_FILES, REQUIRED_FILES, Unconvertible
    from kedi_lang.adapters.local.hub import Repository
    from kedi_lang.adapters.local.vision.conversion import open_checkpoint

    if source.kind == "encoder":
        return _download_encoder(source, Repository(source.name), folder / _ENCODER, waiter)
    if source.kind == "hub file":
        owner, name, file = source.name.split("/", 2)
        if re.search(r"-\d{5}-of-\d{5}\.gguf$", file):
            raise SharedCallError(
                f"{file} is one part of a split model", hint="Download all the parts, and give the path of the first."
            )
        return _download_weights(source, Repository(f"{owner}/{name}"), [file], folder, waiter)[0]
    try:
        if source.kind == "folder":
            checkpoint = open_checkpoint(Path(source.name))
            waiter.emit(Notice(f"Converting {source.name} to {source.gguf}. This happens once."))
        else:
            repository = Repository(source.name)
            for small_file in repository.find(REQUIRED_FILES + OPTIONAL_FILES):
                repository.download(small_file, folder, lambda _: waiter.check())
            checkpoint = open_checkpoint(folder)
            _download_weights(source, repository, checkpoint.shards, folder, waiter)
        return _convert(source, checkpoint, folder / _CONVERTED, waiter)
    except (KeyError, TypeError, ValueError) as error:
        raise Unconvertible(f"its files are incomplete or damaged ({type(error).__name__}: {error})") from None


def _download_encoder(source: ModelSource, repository: Repository, folder: Path, waiter: Waiter) -> Path:
    from kedi_lang.adapters.local.checkpoint import SINGLE_SHARD
    from kedi_lang.adapters.local.transformer import SMALL_FILES, Layout, explained

    folder.mkdir(exist_ok=True)
    for file in repository.find(SMALL_FILES):
        (place := (folder / file.name).parent).mkdir(exist_ok=True)
        repository.download(file, place, lambda _: waiter.check())
    with explained(source.name):
        Layout(folder)
    _download_weights(source, repository, [SINGLE_SHARD], folder, waiter)
    return folder


def _download_weights(
    source: ModelSource, repository: Repository, names: list[str], folder: Path, waiter: Waiter
) -> list[Path]:
    files = repository.find(names)
    if absent := set(names) - {file.name for file in files}:
        hint = None if source.kind == "encoder" else _FORMS
        raise SharedCallError(f"the repository {repository.name} has no file {min(absent)}", hint=hint)
    total = sum(file.size for file in files)
    is_converted = source.kind == "repository"
    kept = int(total * _Q8_SHARE_OF_16_BITS) if is_converted else total
    _require_space(source, files, folder, extra=kept if is_converted else 0)
    waiter.emit(
        Notice(
            f"Downloading the model {source.name} ({_size(total)}) to run on this computer. This happens once, and "
            f"keeps {_size(kept)} in {source.gguf.parent}.{'' if source.kind == 'encoder' else _OTHER_MODELS}"
        )
    )
    paths, before = [], 0
    with progress(f"Downloading {source.name}", "bytes", waiter) as report:
        report(0, total)
        for file in files:
            paths.append(repository.download(file, folder, lambda done: report(before + done, total)))  # noqa: B023
            before += file.size
    return paths


def _convert(source: ModelSource, checkpoint: Checkpoint, target: Path, waiter: Waiter) -> Path:
    from kedi_lang.adapters.local.convert import convert
    from kedi_lang.adapters.local.vision.conversion import VisionCheckpoint

    try:
        with progress(f"Converting {source.name}", "tensors", waiter) as report:
            convert(checkpoint, target, report)
            if isinstance(checkpoint, VisionCheckpoint):
                checkpoint.write_projector(projector_of(target), report)
    except BaseException:
        target.unlink(missing_ok=True)
        raise
    return target


def _require_space(source: ModelSource, files: list[HubFile], folder: Path, extra: int) -> None:
    from kedi_lang.adapters.local.hub import bytes_missing

    needed, free = bytes_missing(files, folder) + extra, shutil.disk_usage(folder).free
    if needed > free:
        raise _cannot_store(source, f"it needs {_size(needed)}, and the disk has {_size(free)} free")


def _cannot_store(source: ModelSource, cause: str) -> SharedCallError:
    return SharedCallError(
        f"cannot store {source.name} in {source.gguf.parent}: {cause}",
        hint="Free some space, or set KEDI_HOME to a writable folder on another disk.",
    )


@contextmanager
def _workspace(source: ModelSource, waiter: Waiter) -> Iterator[Path]:
    """A folder for unfinished files that one process holds at a time. It outlives a failure, for resuming."""
    from filelock import FileLock, Timeout

    source.gguf.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{source.gguf}.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        waiter.emit(Notice(f"Waiting for another process that is preparing {source.name}."))
    while not lock.is_locked:
        waiter.check()
        with suppress(Timeout):
            lock.acquire(timeout=0.1)
    try:
        folder = Path(f"{source.gguf}.unfinished")
        folder.mkdir(exist_ok=True)
        yield folder
    finally:
        lock.release()


@contextmanager
def progress(label: str, unit: str, waiter: Waiter) -> Iterator[Callable[[int, int], None]]:
    reached, whole = 0, 0

    def report(done: int, total: int) -> None:
        nonlocal reached, whole
        waiter.check()
        reached, whole = done, total
        waiter.emit(Progress(label, done, total, unit))

    try:
        yield report
        reached = whole
    finally:
        waiter.emit(Progress(label, reached, whole, unit, finished=True))


@contextmanager
def _quiet_libraries() -> Iterator[None]:
    # Importing huggingface_hub sets its log level, so that comes first.
    import huggingface_hub.utils.logging  # noqa: F401

    levels = {logger: logger.level for logger in map(logging.getLogger, ("huggingface_hub", "gguf"))}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def _fingerprint(folder: Path) -> str:
    """Changes when the model's files do, so that a retrained folder is converted again."""
    files = sorted(file for file in folder.glob("*") if file.suffix in (".safetensors", ".json", ".jinja"))
    facts = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
