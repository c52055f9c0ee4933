"""Keeps the module names of the first release importable, since pickles and programs hold them."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def _into(package: str, names: str, *, out_of: str = "") -> dict[str, str]:
    return {f"{out_of}.{name}".lstrip("."): f"{package}.{name}" for name in names.split()}


# Each old module, and the modules that now hold its names.
_HOMES = {
    **_into("model", "backends endpoints errors limits secrets source suggest trace"),
    **_into("system", "atomic collector home"),
    **_into("model", "events ledger mcp_spec schema usage", out_of="calls"),
    **_into("system", "fibers loop", out_of="calls"),
    **_into("tables", "errors inputs outputs workers", out_of="batch"),
    **_into("store", "errors lines misses", out_of="calls.cassette"),
    "adapters.local.job": "adapters.local.work",
    "adapters.local.store": "adapters.local.weights",
    "agents.profile": "agents.state",
    "agents.requests": "runtime.scheduling",
    "batch": "tables",
    "batch.blocking": "tables.survey",
    "batch.journals": "store.journals",
    "batch.clusters": "tables.partitions",
    "batch.estimates": "tables.estimates",
    "batch.mapping": "tables.mapping",
    "batch.options": "runtime.map_options",
    "batch.rows": "tables.job tables.trial",
    "calls.adapter": "adapters.base",
    "calls.cassette": "store.cassette store.errors calls.samples",
    "calls.cassette.entries": "model.identity store.lines",
    "calls.cassette.store": "store.cassette",
    "calls.cassette.takes": "calls.samples",
    "calls.errors": "model.call_errors",
    "calls.path": "calls.chain",
    "calls.request": "model.question",
    "calls.tool_turns": "adapters.tool_turns",
    "cli.pytest_items": "pytest_plugin.items",
    "latest": "runtime.latest",
    "registry": "cli.registry",
    "runtime.extensions": "moved runtime.session_state runtime.origin",
    "runtime.free_names": "analysis.dataflow analysis.python_flow",
    "source_files": "syntax.source_files",
    "terminal": "api.terminal",
}
_RENAMED = {
    "Extensions": "Services",
    "Job": "Waiter",
    "Reply": "Answer",
    "Request": "Question",
    "RowJob": "Job",
    "Take": "Ticket",
    "perform": "ask_model",
}


@dataclass(frozen=True, slots=True)
class Deferred:
    """How a procedure that the first release pickled names its session."""

    module: str
    name: str

    def __call__(self) -> Any:
        return getattr(import_module(self.module), self.name)()


class _MovedModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        homes = [import_module(f"{__package__}.{home}") for home in _HOMES[self.__name__.partition(".")[2]].split()]
        if name == "__all__":
            return [known for home in homes for known in vars(home) if not known.startswith("_")]
        for home in homes:
            for known in (name, _RENAMED.get(name)):
                if known in vars(home) and not name.startswith("__"):
                    return vars(home)[known]
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")


class _Finder:
    """Last in line, so it is asked only for a module that does not exist."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        return ModuleSpec(name, self, is_package=True) if package == __package__ and rest in _HOMES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _MovedModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def install() -> None:
    sys.meta_path.append(_Finder())
