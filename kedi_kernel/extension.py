"""Attaches Kedi to an IPython shell. The kernel and `%load_ext kedi` both come through here.

The runtime is imported by the first cell, not by this module, so the kernel is ready as soon as IPython is.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from IPython.core.magic import no_var_expand

from kedi_kernel.translation import keep_kedi_text, runs_kedi

if TYPE_CHECKING:
    from kedi_kernel.assistance import CellAssistance
    from kedi_kernel.notebook import Notebook

_log = logging.getLogger("kedi")
# The Lab extension asks for its marks by inspecting this. Unlike a comm or a silent cell, that disturbs no kernel.
_ASKS_FOR_MARKS = "%kedi stale --marks "


class Extension:
    """What `get_ipython().kedi` holds. It outlives `%reload_ext`, and so do the notebook's procedures."""

    def __init__(self, shell: Any, *, is_permanent: bool) -> None:
        self.shell, self.is_permanent = shell, is_permanent
        self.is_attached = False
        self.cell_titles: dict[str, str] = {}
        """By the file name that a cell was compiled under. Only for IPython 7, which does not keep them itself."""
        self._warnings = _WarningsToCell(self)

    @cached_property
    def notebook(self) -> Notebook:
        from kedi_kernel.notebook import Notebook

        return Notebook(self.shell)

    def run(self, text: str) -> None:
        """Run a cell of the Kedi kernel."""
        self.notebook.run(text)

    @no_var_expand
    def cell_magic(self, line: str, cell: str) -> None:
        """Run the cell as Kedi, in the notebook's namespace.

        %%kedi [-o NAME] [--model ID] [--adapter NAME] [--quiet]

        -o NAME         Bind the cell's result to NAME.
        --model ID      Use this model for every call that the cell makes, also inside procedures.
        --adapter NAME  The same for the framework.
        --quiet         Show only the result and errors.
        """
        from kedi_kernel.options import cell_options

        # The empty line stands for the magic's own, so that errors count lines as the user does.
        self.notebook.run("\n" + cell, cell_options(line))

    @no_var_expand
    def line_magic(self, line: str) -> None:
        """Show or change the notebook's Kedi session. `%kedi help` lists the subcommands."""
        from kedi_kernel.commands import run_command

        run_command(self.notebook, line)

    def attach(self) -> None:
        shell = self.shell
        shell.register_magic_function(self.cell_magic, "cell", "kedi")
        shell.register_magic_function(self.line_magic, "line", "kedi")
        shell.input_transformers_cleanup.insert(0, keep_kedi_text)
        shell.events.register("pre_run_cell", self._begin_cell)
        shell.events.register("post_run_cell", self._end_cell)
        # Not `set_custom_exc`, whose one slot is the user's, and which cannot hand an interrupt back to IPython.
        self._show_other_error, shell.showtraceback = shell.showtraceback, self._show_error
        # Not a matcher, which cannot silence Python's completions where Kedi has none, as in a prompt's prose.
        self._complete_python, shell.Completer.completions = shell.Completer.completions, self._complete
        # A value that a model gave may hold a key, and a Python cell may display it.
        self._format_python, shell.display_formatter.format = shell.display_formatter.format, self._format
        # Not `ast_transformers`, since IPython walks every tree once more when that list is not empty.
        self._transform_python, shell.transform_ast = shell.transform_ast, self._read_python
        if (kernel := getattr(shell, "kernel", None)) is not None:
            self._inspect_python, kernel.do_inspect = kernel.do_inspect, self._inspect
        _log.addHandler(self._warnings)
        _log.propagate, self.is_attached = False, True

    def detach(self) -> None:
        shell = self.shell
        for kind in ("cell", "line"):
            shell.magics_manager.magics[kind].pop("kedi", None)
        shell.input_transformers_cleanup.remove(keep_kedi_text)
        shell.events.unregister("pre_run_cell", self._begin_cell)
        shell.events.unregister("post_run_cell", self._end_cell)
        if shell.showtraceback == self._show_error:
            shell.showtraceback = self._show_other_error
        if shell.display_formatter.format == self._format:
            shell.display_formatter.format = self._format_python
        if shell.transform_ast == self._read_python:
            shell.transform_ast = self._transform_python
        if shell.Completer.completions == self._complete:
            shell.Completer.completions = self._complete_python
        if (kernel := getattr(shell, "kernel", None)) is not None and kernel.do_inspect == self._inspect:
            kernel.do_inspect = self._inspect_python
        _log.removeHandler(self._warnings)
        _log.propagate, self.is_attached = True, False
        self.notebook.end_cell()
        self.notebook.tracker.end_cell(has_failed=False)

    def _read_python(self, tree: Any) -> Any:
        if "notebook" in vars(self) and not runs_kedi(tree):
            self.notebook.tracker.expect_python(tree)
        return self._transform_python(tree)

    def _format(self, obj: Any, *arguments: Any, **keywords: Any) -> Any:
        from kedi_kernel.display.text import without_keys
        from kedi_kernel.display.thumbnails import frame_with_thumbnails

        bundle, metadata = self._format_python(obj, *arguments, **keywords)
        if markup := frame_with_thumbnails(obj):
            bundle["text/html"] = markup
        return without_keys(bundle), metadata

    def _complete(self, text: str, offset: int) -> Iterator[Any]:
        return self._assistance(text, offset).completions(self._complete_python, offset)

    def _inspect(self, code: str, cursor_pos: int, detail_level: int = 0, omit_sections: Any = ()) -> Any:
        if code.startswith(_ASKS_FOR_MARKS):
            return self.notebook.tracker.marks(code.removeprefix(_ASKS_FOR_MARKS))

        def python(code: str, offset: int) -> Any:
            return self._inspect_python(code, offset, detail_level, omit_sections)

        return self._assistance(code, cursor_pos).inspection(python, detail_level)

    def _assistance(self, code: str, offset: int) -> CellAssistance:
        from kedi_kernel.assistance import CellAssistance

        return CellAssistance(self.notebook, code, offset, in_kedi_kernel=self.is_permanent)

    def _begin_cell(self, info: Any) -> None:
        if not hasattr(compiler := self.shell.compile, "format_code_name"):
            number = self.shell.execution_count
            self.cell_titles[compiler.get_code_name(info.raw_cell, info.raw_cell, number)] = f"Cell In[{number}]"
        self.notebook.begin_cell(is_numbered=info.store_history, cell_id=self._cell_id())
        count = self.shell.displayhook.prompt_count if info.store_history else None
        self.notebook.tracker.begin_cell(str(info.raw_cell), self._cell_id(), count)

    def _cell_id(self) -> str | None:
        """From the request itself, since IPython 7 does not pass it on."""
        kernel = getattr(self.shell, "kernel", None)
        metadata = (kernel and kernel.get_parent("shell").get("metadata")) or {}
        found = metadata.get("cellId") or metadata.get("colab", {}).get("cell_id")
        return found and str(found)

    def _end_cell(self, result: Any) -> None:
        if result is not None and result.error_in_exec is not None:
            self.notebook.point_to_last_map(result.error_in_exec)
        # IPython reports the end of a blank cell, but not its start.
        if result is None or result.info.raw_cell.strip():
            self.notebook.end_cell()
            self.notebook.tracker.end_cell(has_failed=result is None or not result.success)

    def _show_error(self, exc_tuple: Any = None, *arguments: Any, **keywords: Any) -> None:
        error = (exc_tuple or sys.exc_info())[1] or getattr(sys, "last_value", None)
        if error is None or not self.notebook.show_error(error):
            self._show_other_error(exc_tuple, *arguments, **keywords)


class _WarningsToCell(logging.Handler):
    def __init__(self, extension: Extension) -> None:
        super().__init__()
        self._extension = extension

    def emit(self, record: logging.LogRecord) -> None:
        self._extension.notebook.warn(self.format(record))


def load(shell: Any, *, is_permanent: bool = False) -> None:
    if not hasattr(shell, "kedi"):
        shell.kedi = Extension(shell, is_permanent=is_permanent)
    if not shell.kedi.is_attached:
        shell.kedi.attach()
        if not is_permanent:
            # What follows `%load_ext kedi` in its cell is part of the notebook too.
            shell.kedi.notebook.begin_cell(is_numbered=True)


def unload(shell: Any) -> None:
    if shell.kedi.is_attached and not shell.kedi.is_permanent:
        shell.kedi.detach()
