"""Builds the values of a portable file, without binding anything in the session that they are for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from kedi_lang.analysis.module_paths import BUILTIN_MODULES
from kedi_lang.model.source import Source
from kedi_lang.runtime.origin import Module
from kedi_lang.runtime.run import Run
from kedi_lang.runtime.session import Session
from kedi_lang.saving import kinds
from kedi_lang.saving.contents import Item
from kedi_lang.saving.imported import Imports

ONLY_PICKLED = {"history": "it has earlier turns", "artifacts": "some are still live"}


class Builder:
    def __init__(self, session: Session, top: Module, imports: Imports) -> None:
        self.objects: list[Any] = []
        self._session, self._imports, self._tops = session, imports, {0: top}
        self._references: dict[str, Callable[..., Any]] = {
            "object": self.objects.__getitem__,
            "constant": kinds.CONSTANTS.__getitem__,
            "top": self.top,
            "built_in": self._built_in,
            "module": imports.module,
            "named": imports.named,
        }

    def catch_up(self, objects: list[Any]) -> None:
        for written in objects[len(self.objects) :]:
            self.objects.append(self.built(written))

    def built(self, written: Any) -> Any:
        if type(written) is not list:
            if type(written) is dict:
                raise ValueError("a value has no kind")
            return written
        tag, *parts = written
        if tag in self._references:
            return self._references[tag](*parts)
        kind = kinds.BY_TAG.get(tag) or self._of_a_library(tag)
        return kind.build(*[part if type(part) is str else self.built(part) for part in parts])

    def top(self, number: int) -> Module:
        if number not in self._tops:
            self._tops[number] = self._session.new_module(Source(""))
        return self._tops[number]

    def _built_in(self, module: str, name: str) -> Any:
        if not (module.isidentifier() and (path := BUILTIN_MODULES / f"{module}.kedi").is_file()):
            raise ValueError(f"there is no built-in module {module}")
        run, beside = Run.within_current(self._session), Source("", path=path)
        return run.perform(self._session.top.importer.exports, (module,), beside, run)[name].value

    def _of_a_library(self, tag: str) -> kinds.Kind:
        if (library := tag.partition(".")[0]) in kinds.FRAME_LIBRARIES:
            self._imports.module(library)
            from kedi_lang.saving import frames

            if tag in frames.BY_TAG:
                return frames.BY_TAG[tag]
        raise ValueError(f"it holds a value of the kind {tag}, which this version of Kedi does not know")


def read_items(body: Mapping[str, Any], session: Session, imports: Imports) -> list[Item]:
    builder = Builder(session, session.top, imports)
    builder.catch_up(body["objects"])
    for number, name, written in body["modules"]:
        if not number:
            raise ValueError("a module is numbered as the session")
        builder.top(number).declare(name, builder.built(written))
    items = [Item(*map(builder.built, written)) for written in body["items"]]
    if any(item.section in ONLY_PICKLED for item in items):
        raise ValueError("it has a part that only the python format holds")
    return items
