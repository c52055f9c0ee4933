"""Everything that can be said against a file without running it."""

from __future__ import annotations

import builtins
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from kedi_lang.analysis.capabilities import unmet_needs
from kedi_lang.analysis.dataflow import named_by
from kedi_lang.analysis.definitions import Definitions
from kedi_lang.analysis.library import Library
from kedi_lang.analysis.module_paths import find_module, import_cycle, not_found
from kedi_lang.analysis.outline import Outline
from kedi_lang.analysis.profiles import profile_faults
from kedi_lang.analysis.slips import slips
from kedi_lang.analysis.symbols import SymbolKind
from kedi_lang.analysis.type_names import defined_types, unbindable_types
from kedi_lang.analysis.unquoted import unquoted
from kedi_lang.analysis.vocabulary import BUILT_IN_TYPES
from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.source import Diagnostic, Span
from kedi_lang.model.suggest import did_you_mean
from kedi_lang.syntax import nodes

_BUNDLES = (SymbolKind.PROFILE, SymbolKind.CAPABILITY)
_DEFINITIONS = (SymbolKind.PROCEDURE, SymbolKind.TYPE, *_BUNDLES)
# Looking for a similar name visits every name, so a file full of unknown ones would take quadratic time.
_MOST_SUGGESTIONS = 20


class Finding(NamedTuple):
    diagnostic: Diagnostic
    is_error: bool = True


def findings(program: nodes.Program, library: Library) -> list[Finding]:
    outline = library.outline(program.source)

    def is_known(name: str) -> bool:
        # The outline still has the names of a broken block, whose one fault should not become many.
        return _is_built_in(name) or name in outline.top.bindings

    found = [Finding(fault) for fault in (*program.diagnostics, *profile_faults(program, is_known))]
    try:
        found += map(Finding, _import_faults(program, library))
    except ConfigurationError as error:
        found.append(Finding(Diagnostic(Span(1, 0, 1, 0), error.message, error.hint or "")))
    for name, span in unbindable_types(program, library.directory_of(program.source), is_known):
        hint = did_you_mean(name, [*BUILT_IN_TYPES, *defined_types(program)]) or f"Define it with ~{name}(...)."
        found.append(Finding(Diagnostic(span, f"there is no type named {name}", hint)))
    is_profile = {name: bound[-1][1].kind in _BUNDLES for name, bound in outline.top.bindings.items()}
    is_profile |= {one.name: False for one in outline.declared if one.kind is SymbolKind.PROCEDURE}
    found += (Finding(*unmet) for unmet in unmet_needs(program, is_profile, Definitions(program, outline, library)))
    found += (Finding(fault, is_error=False) for fault in (*_redefinitions(outline), *slips(program)))
    found += (Finding(one.slip, is_error=False) for one in unquoted(program))
    if not outline.binds_unseen_names:
        found += _unknown_names(program, outline)
    return sorted(found, key=lambda finding: finding.diagnostic.span)


def _is_built_in(name: str) -> bool:
    return name in BUILT_IN_TYPES or name in ("args", "__file__") or hasattr(builtins, name)


def _import_faults(program: nodes.Program, library: Library) -> Iterator[Diagnostic]:
    directory = library.directory_of(program.source)
    for offset, statement in program.statements():
        if not isinstance(statement, nodes.Import):
            continue
        path, first = "/".join(statement.path), statement.span.line + offset
        header = Span(first, statement.span.column, first, len(program.source.line(first)))
        if (module := library.module(statement.path, program.source)) is not None:
            exported, home = module.exports(), program.source.path
            if home and (chain := library.chain_of_imports(module, home)):
                yield Diagnostic(header, *import_cycle([home, *chain]))
                continue
            for name in (name for name in statement.names or () if name.text not in exported):
                hint = did_you_mean(name.text, exported) or "List it under that module's > export:."
                yield Diagnostic(name.span.shifted(offset), f"{path} does not export {name.text}", hint)
        elif _exists(statement.path, directory):
            yield Diagnostic(header, f"the module {path} cannot be read", "kedi parse FILE says why.")
        else:
            yield Diagnostic(header, *not_found(statement.path, directory))


def _exists(module: tuple[str, ...], directory: Path) -> bool:
    try:
        return find_module(module, directory) is not None
    except OSError:
        return False


def _redefinitions(outline: Outline) -> Iterator[Diagnostic]:
    """Only at the top level itself: two branches may well define one name each."""
    defined = [one for section in outline.sections for one in section.symbols if one.kind in _DEFINITIONS]
    for earlier, later in pairwise(sorted(defined, key=lambda symbol: symbol.name)):
        if earlier.name == later.name and earlier.declaration and later.declaration:
            message = f"{later.name} is already defined on line {earlier.declaration.span.line}"
            yield Diagnostic(later.declaration.span, message, "This definition replaces that one. Rename one of them.")


def _unknown_names(program: nodes.Program, outline: Outline) -> Iterator[Finding]:
    """A read is only a warning, because `kedi.bind` and `runtime_globals` supply names that no file shows."""
    end, count = len(program.source.lines) + 1, 0
    for offset, statement in program.statements():
        is_export = isinstance(statement, nodes.Export)
        for name, span in _names_needed(statement):
            line = end if is_export else span.line + offset
            if not (outline.find(name, line) or _is_built_in(name)):
                count += 1
                visible = outline.scope_at(line).visible(line) if count <= _MOST_SUGGESTIONS else ()
                hint = did_you_mean(name, (symbol.name for symbol in visible)) or f"Bind {name} above."
                yield Finding(Diagnostic(span.shifted(offset), f"nothing here binds {name}", hint), is_export)


def _names_needed(statement: nodes.Statement) -> Iterator[tuple[str, Span]]:
    for node in nodes.walk(statement):
        if isinstance(node, nodes.Export):
            yield from ((name.text, name.span) for name in node.names or ())
        # Types and subagents have checks of their own.
        elif isinstance(node, nodes.Read | nodes.Call | nodes.Assignment) or getattr(node, "name", None) == "use":
            yield from named_by(node)
