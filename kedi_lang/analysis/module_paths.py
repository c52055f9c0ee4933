"""Where an imported module's file may be, and what is said when it cannot be had."""

from __future__ import annotations

from pathlib import Path

from kedi_lang.system.home import registry_folder

BUILTIN_MODULES = Path(__file__).parents[1] / "builtin_modules"


def candidate_files(module: tuple[str, ...], directory: Path) -> list[Path]:
    """In the order in which they are tried: beside the importing file, built in, installed."""
    relative = Path(*module).with_suffix(".kedi")
    installed = relative if len(module) > 1 else Path(module[0], "main.kedi")
    return [directory / relative, BUILTIN_MODULES / relative, registry_folder() / installed]


def find_module(module: tuple[str, ...], directory: Path) -> Path | None:
    return next((path for path in candidate_files(module, directory) if path.is_file()), None)


def not_found(module: tuple[str, ...], directory: Path) -> tuple[str, str]:
    """A message and a hint, the same in an editor and in a run."""
    tried = ", ".join(map(str, candidate_files(module, directory)))
    return f"there is no module {'/'.join(module)}", f"Looked for {tried}."


def import_cycle(chain: list[Path]) -> tuple[str, str]:
    """A message and a hint. `chain` ends with the file that it starts with."""
    links = " -> ".join(link.stem for link in chain)
    return f"modules import each other: {links}", "Move what they share to a module of its own."
