"""Installs packages and skills under `$KEDI_HOME/registry`."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from kedi_lang.agents.skills import SKILL_FILE, installed_skills, skill_text
from kedi_lang.model.errors import KediError
from kedi_lang.model.source import Source
from kedi_lang.syntax import nodes
from kedi_lang.syntax.parser import Mode, parse_or_raise
from kedi_lang.system.home import registry_folder

_IGNORED = shutil.ignore_patterns(".*", "__pycache__")


def install_package(manifest: Source) -> Path:
    """Copies the package's source tree, in place of any earlier copy. Python dependencies are not installed."""
    (package,) = (statement for _, statement in parse_or_raise(manifest, mode=Mode.MANIFEST).statements())
    assert isinstance(package, nodes.Directive) and isinstance(package.value, nodes.Plain) and manifest.path
    name, root = package.value.text, manifest.path.parent.resolve()
    fields = {entry.key: entry.value.text for entry in package.entries if isinstance(entry.value, nodes.Plain)}
    if name == installed_skills().name:
        raise KediError(f"a package cannot be named {name}", hint="That folder of the registry holds skills.")
    _check_python(name, fields.get("python"))
    tree = (root / fields["source"]).resolve()
    if not (tree / "main.kedi").is_file():
        raise KediError(f"{manifest.name}: the source folder {fields['source']} has no main.kedi", hint="Add one.")
    for path in _copied_paths(tree):
        if not path.resolve().is_relative_to(root) or (path.is_symlink() and path.is_dir()):
            raise KediError(f"{path} is a link to a folder, or leaves the package", hint="Put a copy in its place.")
        if not path.exists():
            raise KediError(f"{path} is a link to nothing", hint="Mend or delete it.")
    return _replace(registry_folder() / name, lambda copy: shutil.copytree(tree, copy, ignore=_IGNORED))


def install_skill(folder: Path) -> Path:
    folder = (folder.parent if folder.name == SKILL_FILE else folder).resolve()
    try:
        if not (folder / SKILL_FILE).resolve().is_relative_to(folder):
            raise ValueError(f"{SKILL_FILE} is a link that leaves its folder")
        text = skill_text(folder.parent, folder.name)
    except (OSError, ValueError) as error:
        raise KediError(f"{folder} is not a skill: {error}", hint=f"Give a folder with a UTF-8 {SKILL_FILE}.") from None

    def write(copy: Path) -> None:
        copy.mkdir()
        (copy / SKILL_FILE).write_text(text, encoding="utf-8")

    return _replace(installed_skills() / folder.name, write)


def _copied_paths(tree: Path) -> Iterator[Path]:
    yield tree
    for folder, folders, files in os.walk(tree):
        ignored = _IGNORED(folder, folders + files)
        folders[:] = [name for name in folders if name not in ignored]
        yield from (Path(folder, name) for name in folders + files if name not in ignored)


def _check_python(name: str, wanted: str | None) -> None:
    if wanted is not None:
        versions = [tuple(map(int, version.split(".")))[:2] for version in wanted.removeprefix("python@").split("-")]
        if not versions[0] <= sys.version_info[:2] <= versions[-1]:
            here = ".".join(map(str, sys.version_info[:2]))
            raise KediError(f"{name} needs {wanted}, and this is Python {here}", hint="Install it with such a Python.")


def _replace(target: Path, write: Callable[[Path], object]) -> Path:
    """The earlier copy stays until the new one is whole."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".", ignore_cleanup_errors=True) as scratch:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            write(new)
            if target.exists():
                target.rename(old)
            try:
                new.rename(target)
            except OSError:
                # Windows refuses while a virus scanner reads one of the new files.
                if old.exists():
                    old.rename(target)
                raise
    except OSError as error:
        hint = "Make room, close the programs that have its files open, or set KEDI_HOME."
        raise KediError(f"cannot install into {target}: {error}", hint=hint) from None
    return target
