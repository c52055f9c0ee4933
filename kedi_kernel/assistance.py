"""Completion and inspection in Kedi cells. Embedded Python and IPython's own lines go back to IPython."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from IPython.core.completer import Completion

from kedi_kernel.commands import COMMANDS
from kedi_kernel.keys import KEY_VARIABLES
from kedi_kernel.notebook import Notebook
from kedi_kernel.translation import CellMagic
from kedi_lang.analysis.assistant import Assistant
from kedi_lang.analysis.symbols import Symbol, SymbolKind
from kedi_lang.analysis.vocabulary import MODELS
from kedi_lang.model.backends import FRAMEWORK, backend_names
from kedi_lang.model.secrets import redact
from kedi_lang.model.trace import printable
from kedi_lang.runtime.help import help_on, source_of
from kedi_lang.runtime.procedure import Procedure
from kedi_lang.runtime.session import is_definition
from kedi_lang.runtime.surroundings import assistant_for
from kedi_lang.syntax.interactive import ipython_lines

PythonCompleter = Callable[[str, int], Iterable[Completion]]
PythonInspector = Callable[[str, int], dict[str, Any]]

_MAGIC_LINE = re.compile(r"(%%?)kedi\s(.*)")
_ENDS_IN_GLOBAL_NAME = re.compile(r"(?:\w++ *+[-+*/<>=!,]++ *+)*+\w++")
_CELL_FLAGS = ("-o", "--model", "--adapter", "--quiet")
_FLAG_VALUES = {"--model": tuple(model.name for model in MODELS), "--adapter": backend_names(FRAMEWORK), "-o": ()}
# The names that Jupyter's front ends have an icon for.
_JUPYTER_TYPES = {
    SymbolKind.PARAMETER: "param",
    SymbolKind.FIELD: "property",
    SymbolKind.PROCEDURE: "function",
    SymbolKind.FUNCTION: "function",
    SymbolKind.TYPE: "class",
    SymbolKind.FOREIGN: "module",
    SymbolKind.MODULE: "module",
    SymbolKind.KEYWORD: "keyword",
}


class CellAssistance:
    def __init__(self, notebook: Notebook, code: str, offset: int, *, in_kedi_kernel: bool) -> None:
        self._notebook, self._code, self._offset = notebook, code, offset
        start = code.rfind("\n", 0, offset) + 1
        self._line, self._column = code.count("\n", 0, offset) + 1, offset - start
        self._typed, self._rest = code[start:offset], code[offset:].partition("\n")[0]
        self._kedi = _kedi_text(code, in_kedi_kernel)
        if self._kedi is not None and self._typed.startswith(("%", "!")) and self._line in ipython_lines(code):
            self._kedi, self._code, self._offset = None, self._typed + self._rest, self._column

    def completions(self, python: PythonCompleter, offset: int) -> Iterator[Completion]:
        if magic := _MAGIC_LINE.fullmatch(self._typed):
            *words, word = re.split(r"\s+", magic[2].lstrip())
            if (choices := _magic_choices(magic[1], words)) is not None:
                start = offset - len(word)
                yield from (Completion(start, offset, one, type="keyword") for one in choices if one.startswith(word))
                return
        code, at, offered = self._code, self._offset, set()
        if self._kedi is not None:
            found = self._assistant().complete(self._line, self._column)
            for symbol in found.symbols:
                offered.add(symbol.name)
                kind = _JUPYTER_TYPES.get(symbol.kind, "instance")
                yield Completion(offset - len(found.typed), offset, symbol.name, type=kind, signature=_brief(symbol))
            if found.python is None:
                return
            code, at = found.python, len(found.python)
        for one in self._python_completions(python, code, at):
            if self._kedi is None or (one.text not in offered and not one.text.startswith("%")):
                shift = offset - at
                yield Completion(one.start + shift, one.end + shift, one.text, type=one.type, signature=one.signature)

    def _python_completions(self, python: PythonCompleter, code: str, at: int) -> list[Completion]:
        """Where only a global name can stand, Jedi would spend its time on the types of names that Kedi has offered."""
        completer = self._notebook.shell.Completer
        uses_jedi = completer.use_jedi
        completer.use_jedi = uses_jedi and not (self._kedi is not None and _ENDS_IN_GLOBAL_NAME.fullmatch(code))
        try:
            return list(python(code, at))
        finally:
            completer.use_jedi = uses_jedi

    def inspection(self, python: PythonInspector, detail_level: int) -> dict[str, Any]:
        if self._kedi is None:
            return python(self._code, self._offset)
        assistant = self._assistant()
        symbol = assistant.hover(self._line, self._column)
        found = symbol or assistant.signature(self._line, self._column)
        values = self._notebook.session.top.visible()
        is_live = found is not None and found.symbol.declaration is None and found.symbol.name in values
        value = values[found.symbol.name] if found and is_live else None
        if (code := assistant.complete(self._line, self._column).python) is not None and not symbol:
            reply = python(code + self._rest.partition("`")[0], len(code))
            if reply["found"] and (found is None or not is_definition(value)):
                return reply
        if found is None:
            return {"status": "ok", "found": False, "data": {}, "metadata": {}}
        if is_live and not is_definition(value) and found.symbol.kind is not SymbolKind.KEYWORD:
            return python(found.symbol.name, len(found.symbol.name))
        text = "\n\n".join(filter(None, (found.symbol.signature, found.symbol.doc)))
        if isinstance(value, Procedure):
            text = source_of(value) if detail_level else text
        elif detail_level:
            text = help_on(value) or text
        return {"status": "ok", "found": True, "data": {"text/plain": printable(redact(text))}, "metadata": {}}

    def _assistant(self) -> Assistant:
        shell = self._notebook.shell
        hidden = (name for name, value in shell.user_ns_hidden.items() if shell.user_ns.get(name) is value)
        return assistant_for(self._kedi or "", self._notebook.session, hidden)


def _kedi_text(code: str, in_kedi_kernel: bool) -> str | None:
    """The cell's Kedi, with every line in its place, or `None` if the cell is not Kedi."""
    is_kedi, text = in_kedi_kernel, code
    while magic := CellMagic.heading(text):
        if magic.name not in ("kedi", "time", "capture"):
            return None
        is_kedi, text = is_kedi or magic.name == "kedi", "\n" + magic.body
    return text if is_kedi else None


def _magic_choices(mark: str, words: list[str]) -> Iterable[str] | None:
    """`None` leaves the word to IPython, which completes paths."""
    if mark == "%%":
        return _FLAG_VALUES.get(words[-1], _CELL_FLAGS) if words else _CELL_FLAGS
    if words == ["key"]:
        return KEY_VARIABLES
    return None if words else filter(None, COMMANDS)


def _brief(symbol: Symbol) -> str:
    is_callable = symbol.kind in (SymbolKind.PROCEDURE, SymbolKind.FUNCTION) and "(" in symbol.signature
    return redact(symbol.signature[symbol.signature.index("(") :]) if is_callable else ""
