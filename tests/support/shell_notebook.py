"""A notebook on an IPython shell in this process, for tests that run thousands of cells."""

import builtins
import json
import sys
from contextlib import contextmanager
from types import SimpleNamespace

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import kedi
from kedi_kernel.stale.tracker import MIME_TYPE
from kedi_lang.api import sessions


class ShellNotebook:
    """A cell's name is its id. `front_end` is `lab`, which also tells the order of the cells, `ids` or `bare`."""

    def __init__(self, shell):
        self.shell, self._metadata = shell, {}
        shell.kedi._cell_id = lambda: self._metadata.get("cellId")
        self.restart()

    def restart(self, front_end="lab"):
        self.front_end, self.cells, self.counts = front_end, {}, {}
        notebook = self.shell.kedi.notebook
        notebook.session.reset()
        for name in self.shell.user_ns.keys() - self.shell.user_ns_hidden.keys() - {"__name__", "__builtins__"}:
            del self.shell.user_ns[name]
        notebook.tracker = type(notebook.tracker)(self.shell, notebook.session)

    def run(self, name, text=None, *, fails=False):
        self.cells[name] = text = self.cells[name] if text is None else text
        self._metadata = {} if self.front_end == "bare" else {"cellId": name}
        result = self.shell.run_cell(text, store_history=True)
        assert result.success != fails, (text, result)
        self.counts[name] = result.execution_count
        return result.result

    def run_all(self, **cells):
        return {name: self.run(name, text) for name, text in (cells or dict(self.cells)).items()}

    def move(self, *names):
        self.cells = {name: self.cells[name] for name in names}

    def reasons(self):
        """By the name of each stale cell, in order. A reason has names in place of execution counts."""
        tracker = self.shell.kedi.notebook.tracker
        if self.front_end == "lab":
            reply = tracker.marks(json.dumps([[name, self.counts.get(name)] for name in self.cells]))
            stale = [SimpleNamespace(**one) for one in reply["data"][MIME_TYPE]["cells"]]
        else:
            stale = [SimpleNamespace(count=one.number, reason=one.reason) for one in tracker.stale()]
        assert kedi.stale() == [one.count for one in stale]
        names, found = {count: name for name, count in self.counts.items()}, {}
        for one in stale:
            found[names[one.count]] = one.reason
            for count, name in names.items():
                found[names[one.count]] = found[names[one.count]].replace(f"cell [{count}]", f"<{name}>")
        return found

    def stale(self):
        return list(self.reasons())

    def run_stale(self):
        return {name: self.run(name) for name in self.stale()}


@contextmanager
def shell_notebook(folder, monkeypatch):
    for holder, name in ((sessions, "_default"), (sys, "excepthook"), (sys, "displayhook")):
        monkeypatch.setattr(holder, name, getattr(holder, name))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    known = set(vars(builtins))
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}), ipython_dir=str(folder))
    kedi.load_ipython_extension(shell)
    shell.kedi.notebook.end_cell()
    try:
        yield ShellNotebook(shell)
    finally:
        kedi.unload_ipython_extension(shell)
        shell.kedi.notebook.session.close()
        InteractiveShell.clear_instance()
        for name in set(vars(builtins)) - known:
            delattr(builtins, name)
