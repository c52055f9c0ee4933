"""Where an imported module's file may be."""

from __future__ import annotations

from pathlib import Path

from kedi_lang.system.home import kedi_home

BUILTIN_MODULES = Path(__file__).parents[1] / "builtin_modules"


def candidate_files(module: tuple[str, ...], directory: Path) -> list[Path]:
    """In the order in which they are tried: beside the importing file, built in, installed."""
    relative = Path(*module).with_suffix(".kedi")
    installed = relative if len(module) > 1 else Path(module[0], "main.kedi")
    return [directory / relative, BUILTIN_MODULES / relative, kedi_home() / "registry" / installed]


def find_module(module: tuple[str, ...], directory: Path) -> Path | None:
    return next((path for path in candidate_files(module, directory) if path.is_file()), None)
