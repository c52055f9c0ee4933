"""Drives real kernel processes, and rebuilds a cell's outputs from their messages as JupyterLab does."""

import os
import re
import sys
import tempfile
import textwrap
import time
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty

import nbformat
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

TIMEOUT = 60
MODULES = {"kedi": "kedi_kernel", "python3": "ipykernel_launcher"}
USAGE_TYPE = "application/vnd.kedi.usage+json"

# Without the other plugins of the test environment, which take three times as long to load as pytest itself.
NBVAL = [
    sys.executable,
    "-m",
    "pytest",
    "--disable-plugin-autoload",
    "-p",
    "nbval.plugin",
    "-p",
    "kedi",
    "--nbval",
    "-q",
]

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_INHERITED = (
    "OPENBLAS_NUM_THREADS",
    "PATH",
    "PYTHONPATH",
    "PYTHON_DOTENV_DISABLED",
    "LANG",
    "LD_LIBRARY_PATH",
    "SYSTEMROOT",
    "TMPDIR",
)
# Jedi and Matplotlib take seconds to fill theirs, so the processes that one worker starts share a cache.
_CACHE = tempfile.TemporaryDirectory(prefix="kedi-tests-cache-")


def isolated_environment(folder, **variables):
    """No key, profile, history, kernelspec or model of this machine."""
    homes = ("HOME", "IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR", "KEDI_HOME", "HF_HOME")
    for name in homes:
        (folder / f".{name.lower()}").mkdir(exist_ok=True)
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    # Port 9 is closed, so a cell that names no model fails instead of downloading one.
    offline = {"HF_ENDPOINT": "http://127.0.0.1:9"}
    folders = {name: str(folder / f".{name.lower()}") for name in homes} | {"XDG_CACHE_HOME": _CACHE.name}
    return inherited | folders | offline | variables


@dataclass
class Executed:
    code: str
    messages: list = field(default_factory=list)
    """IOPub messages and input requests, in the order of their arrival."""
    reply: dict = field(default_factory=dict)
    outputs: list = field(default_factory=list)
    """What JupyterLab would save."""
    _displays: dict = field(default_factory=dict)

    def take(self, message):
        self.messages.append(message)
        kind, content = message["msg_type"], message["content"]
        display_id = content.get("transient", {}).get("display_id")
        if kind == "update_display_data":
            self._displays[display_id].update(data=content["data"], metadata=content["metadata"])
        elif kind == "clear_output":
            self.outputs.clear()
        elif kind in ("stream", "display_data", "execute_result", "error"):
            self.outputs.append(nbformat.v4.output_from_msg(message))
            self._displays[display_id] = self.outputs[-1]

    def sent(self, kind):
        return [message for message in self.messages if message["msg_type"] == kind]

    def stream(self, name):
        return "".join(output.text for output in self.outputs if output.get("name") == name)

    @property
    def result(self):
        assert self.reply["status"] == "ok", self.error
        (output,) = [output for output in self.outputs if output.output_type == "execute_result"]
        return output.data

    @property
    def text(self):
        return self.result["text/plain"]

    @property
    def displays(self):
        """The data of what stays on show, apart from the result and the usage line."""
        assert self.reply["status"] == "ok", self.error
        shown = [output.data for output in self.outputs if output.output_type == "display_data"]
        return [data for data in shown if data and USAGE_TYPE not in data]

    @property
    def usage(self):
        return next((output.metadata.kedi for output in self.outputs if USAGE_TYPE in output.get("data", {})), None)

    @property
    def error(self):
        """The traceback, which must be the same on IOPub and in the reply."""
        (message,) = self.sent("error")
        assert self.reply["status"] == "error"
        assert (message["content"]["ename"], message["content"]["traceback"]) == (
            self.reply["ename"],
            self.reply["traceback"],
        )
        return _COLOUR.sub("", "\n".join(self.reply["traceback"]))

    @property
    def name(self):
        return f"Cell In[{self.reply['execution_count']}]"

    def as_cell(self):
        count = self.reply["execution_count"]
        return nbformat.v4.new_code_cell(self.code, outputs=self.outputs, execution_count=count)


class Kernel:
    """The kernel `kedi`, or `python3` with the extension loaded. `kedi` and `python` run a cell in either."""

    def __init__(self, name, folder, **variables):
        self.name, self.folder, self.cells = name, folder, []
        self.manager = KernelManager()
        self.manager._kernel_spec = KernelSpec(argv=[sys.executable, "-m", MODULES[name], "-f", "{connection_file}"])
        self.manager.start_kernel(cwd=folder, env=isolated_environment(folder, **variables))
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(TIMEOUT)
        if name == "python3":
            assert self.run("%load_ext kedi").reply["status"] == "ok"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    def kedi(self, text, flags="", **options):
        """Line 1 is the magic or a comment, so that the lines of `text` count from 2 in both kernels."""
        heading = f"%%kedi {flags}".strip() if flags or self.name == "python3" else "# Kedi"
        return self.run(f"{heading}\n{_dedented(text)}", **options)

    def python(self, text, **options):
        return self.run(f"{'%%python' if self.name == 'kedi' else '# Python'}\n{_dedented(text)}", **options)

    def run(self, code, *, live=False, answers=(), watch=lambda cell: None, **request):
        """`answers` go to the input box in turn; a function among them gets the request and deals with it itself.

        `watch` sees the cell every few milliseconds while it runs.
        """
        cell, answers = Executed(code), list(answers)
        sent = self.client.execute(code, allow_stdin=live, stop_on_error=False, **request)
        deadline = time.monotonic() + TIMEOUT
        while not any(status["content"]["execution_state"] == "idle" for status in cell.sent("status")):
            assert time.monotonic() < deadline, f"the cell did not end: {code}"
            try:
                message = self.client.get_iopub_msg(timeout=0.02)
                if message["parent_header"].get("msg_id") == sent:
                    cell.take(message)
            except Empty:
                with suppress(Empty):
                    self._answer(cell, self.client.get_stdin_msg(timeout=0), answers)
            watch(cell)
        while (reply := self.client.get_shell_msg(timeout=TIMEOUT))["parent_header"]["msg_id"] != sent:
            pass
        cell.reply = reply["content"]
        self.cells.append(cell)
        return cell

    def save(self, path):
        metadata = {"kernelspec": {"name": self.name, "display_name": self.name}}
        nbformat.write(nbformat.v4.new_notebook(cells=[cell.as_cell() for cell in self.cells], metadata=metadata), path)

    def _answer(self, cell, request, answers):
        cell.messages.append(request)
        if callable(answer := answers.pop(0)):
            answer(request)
            return
        echo = request["content"]["prompt"] + ("········" if request["content"]["password"] else answer)
        cell.outputs.append(nbformat.v4.new_output("stream", name="stdout", text=f"{echo}\n"))
        self.reply_to(request, answer)

    def reply_to(self, request, answer):
        """As JupyterLab does. Other front ends name no request, which is what `None` stands for."""
        self.client.stdin_channel.send(self.client.session.msg("input_reply", {"value": answer}, parent=request))


def interrupt_when(kernel, condition):
    def watch(cell):
        if not watch.has_fired and condition():
            watch.has_fired = True
            kernel.manager.interrupt_kernel()

    watch.has_fired = False
    return watch


def _dedented(text):
    return textwrap.dedent(text).strip("\n")
