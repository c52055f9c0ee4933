"""Reads and outlines sources along with the modules that they import."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from kedi_lang.analysis.module_paths import BUILTIN_MODULES, find_module
from kedi_lang.analysis.outline import Outline, module_of
from kedi_lang.analysis.symbols import Symbol
from kedi_lang.model.errors import KediError
from kedi_lang.model.source import Source
from kedi_lang.syntax.source_files import read_source
from kedi_lang.system.home import registry_folder


class Library:
    """It remembers what it has read, so it serves one question and is then dropped."""

    def __init__(self, directory: Path | None = None, unsaved: Mapping[Path, Source] | None = None) -> None:
        """Imports of a source that is no file start at `directory`. `unsaved` holds an editor's open files."""
        self._directory, self._unsaved = directory, unsaved or {}
        self._outlines: dict[Path, Outline | None] = {}

    def outline(self, source: Source, *, is_fragment: bool = False) -> Outline:
        def exports_of(module: tuple[str, ...]) -> dict[str, Symbol] | None:
            found = self.module(module, source)
            return found.exports() if found else None

        if source.path is None:
            return Outline(source, exports_of, is_fragment=is_fragment)
        if (known := self._outlines.get(source.path)) is None:
            # Until it is read, a module that imports it back finds nothing.
            self._outlines[source.path] = None
            known = self._outlines[source.path] = Outline(source, exports_of)
        return known

    def module(self, module: tuple[str, ...], importer: Source) -> Outline | None:
        with suppress(OSError, KediError):
            if all(map(str.isidentifier, module)) and (path := find_module(module, self.directory_of(importer))):
                return self.file(path.resolve())
        return None

    def file(self, path: Path) -> Outline | None:
        """`path` is resolved."""
        if path not in self._outlines:
            with suppress(OSError, KediError):
                self.outline(self._unsaved.get(path) or read_source(path))
        return self._outlines.get(path)

    def chain_of_imports(self, start: Outline, goal: Path) -> list[Path] | None:
        """The files through which `start` comes to import `goal`, both included."""
        waiting = [(start, [start.source.path])] if start.source.path else []
        seen = set()
        for outline, chain in waiting:
            if chain[-1] == goal:
                return chain
            for line in (section.line for section in outline.sections if section.line.name == "import"):
                module = self.module(module_of(line), outline.source)
                if module and (path := module.source.path) and path not in seen:
                    seen.add(path)
                    waiting.append((module, [*chain, path]))
        return None

    def directory_of(self, source: Source) -> Path:
        return source.path.parent if source.path else self._directory or Path.cwd()

    def modules_in(self, folder: tuple[str, ...], importer: Source) -> Iterator[str]:
        """What can follow `folder` in an import: modules, and with a final slash, the folders that hold some."""
        roots = [self.directory_of(importer), BUILTIN_MODULES]
        with suppress(KediError):
            roots.append(registry := registry_folder())
            if not folder:
                yield from (main.parent.name for main in sorted(registry.glob("*/main.kedi")))
        for base in (root.joinpath(*folder) for root in roots):
            files = (path for path in sorted(base.glob("*.kedi")) if path != importer.path)
            yield from (path.stem for path in files if path.stem.isidentifier() and path.stem != "package")
            inner = (path.parent.name for path in sorted(base.glob("*/*.kedi")))
            yield from (f"{name}/" for name in inner if name.isidentifier())
