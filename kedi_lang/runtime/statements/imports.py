"""`> import:` and `> export:`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kedi_lang.model.errors import KediNameError
from kedi_lang.model.suggest import did_you_mean
from kedi_lang.runtime.origin import ONWARD, Origin, Step
from kedi_lang.syntax import nodes

if TYPE_CHECKING:
    from kedi_lang.runtime.run import Run
    from kedi_lang.runtime.scope import Scope


def compile_import(statement: nodes.Import, origin: Origin) -> Step:
    module = "/".join(statement.path)

    def bind_exports(scope: Scope, run: Run) -> object:
        exports = origin.top.importer.exports(statement.path, origin.source, run)
        for name in statement.names or ():
            if name.text not in exports:
                message = f"{module} does not export {name.text}"
                hint = did_you_mean(name.text, exports) or f"It exports {', '.join(exports) or 'nothing'}."
                error = KediNameError(message, hint=hint, original=ImportError(message))
                raise origin.place(name.span).blame(error, run.depth)
        for listed in exports if statement.names is None else [name.text for name in statement.names]:
            scope.declare(listed, exports[listed].value, exports[listed].check)
        return ONWARD

    return bind_exports


def compile_export(statement: nodes.Export, origin: Origin) -> Step:
    """Exports are read after the module has run, so the statement itself does nothing."""
    return lambda scope, run: ONWARD
