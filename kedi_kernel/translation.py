"""Turns a Kedi cell into the Python that IPython runs in its place, so that history and magics work as they are."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from IPython.core.inputtransformer2 import TransformerManager

_CELL_MAGIC = re.compile(r"\s*%%(\w+)(?:[ \t]+([^\n]*))?\r?(?:\n|\Z)")
_WRAP_A_CELL = ("time", "capture")


class KediCode(str):
    """A cell that the user typed into the Kedi kernel. What start-up files and magics run is Python."""


class CellMagic(NamedTuple):
    name: str
    options: str
    body: str
    """With an empty line for each one above the magic, so that only the magic's own line is missing."""

    @classmethod
    def heading(cls, cell: str) -> CellMagic | None:
        if not (match := _CELL_MAGIC.match(cell)):
            return None
        above = "\n" * cell.count("\n", 0, match.start(1))
        return cls(match[1], (match[2] or "").strip(), above + cell[match.end() :])

    def as_python(self) -> str:
        return f"get_ipython().run_cell_magic({self.name!r}, {self.options!r}, {self.body!r})\n"


def keep_kedi_text(lines: list[str]) -> list[str]:
    """Takes a `%%kedi` cell away before IPython strips what looks like a pasted `>>>` or `In [1]:` from its prompts."""
    magic = CellMagic.heading("".join(lines))
    if not magic or magic.name != "kedi":
        return lines
    # IPython refuses an empty body, but an empty cell is no error.
    return [magic._replace(body=magic.body or "\n").as_python()]


# IPython leaves such a transform out when it asks whether a cell is complete.
keep_kedi_text.has_side_effects = True  # type: ignore[attr-defined]


def runs_kedi(tree: ast.AST) -> bool:
    """Whether this is the Python that stands for a cell of the Kedi kernel."""
    match tree:
        case ast.Module(body=[ast.Expr(value=ast.Call(func=ast.Attribute(ast.Attribute(ast.Call(), "kedi"), "run")))]):
            return True
    return False


class KediTransformer(TransformerManager):
    def transform_cell(self, cell: str) -> str:
        magic = CellMagic.heading(cell)
        if magic and magic.name == "python" and not magic.options:
            blank_lines = magic.body.count("\n", 0, len(magic.body) - len(magic.body.lstrip()))
            return "\n" * (1 + blank_lines) + super().transform_cell(magic.body)
        if not isinstance(cell, KediCode):
            return super().transform_cell(cell)
        if not cell.lstrip().startswith("%%"):
            # The second line keeps IPython from searching a one-line cell for aliases and macros.
            return f"get_ipython().kedi.run({str(cell)!r})\n\n"
        if magic and magic.name in _WRAP_A_CELL and not magic.body.lstrip().startswith("%%"):
            return magic._replace(body=f"%%kedi\n{magic.body}").as_python()
        return super().transform_cell(cell)

    def check_complete(self, cell: str) -> tuple[str, int | None]:
        if not isinstance(cell, KediCode) or cell.lstrip().startswith("%%"):
            return super().check_complete(cell)  # type: ignore[no-any-return]
        from kedi_kernel.pieces import cell_completeness

        return cell_completeness(cell)
