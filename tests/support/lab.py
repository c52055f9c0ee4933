"""A real JupyterLab on loopback, with the kernelspec and extension of this checkout, and a page that drives it."""

import json
import secrets
import subprocess
import sys
import time
from pathlib import Path

import nbformat
from playwright.sync_api import expect

from tests.support.kernels import TIMEOUT, isolated_environment

SHARE = Path(__file__).parents[2] / "share/jupyter"
OFFLINE_FLAGS = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]

_SERVER_OPTIONS = (
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    "--LabApp.expose_app_in_browser=True",
    "--LabApp.extension_manager=readonly",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LanguageServerManager.autodetect=False",
)
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false"},
    # Every cell is then in the page, wherever it is scrolled to.
    "notebook-extension/tracker": {"windowingMode": "none"},
}

expect.set_options(timeout=TIMEOUT * 1000 / 3)


class LabServer:
    def __init__(self, home, **variables):
        self.home, self.folder, self.token = home, home / "work", secrets.token_hex(16)
        self.folder.mkdir()
        self.environment = isolated_environment(home, JUPYTER_PATH=str(SHARE), **variables)
        for plugin, values in _SETTINGS.items():
            path = Path(self.environment["JUPYTER_CONFIG_DIR"], f"lab/user-settings/@jupyterlab/{plugin}")
            path.parent.mkdir(parents=True)
            path.with_suffix(".jupyterlab-settings").write_text(json.dumps(values))

    def __enter__(self):
        log = self.home / "server.log"
        with log.open("w") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "jupyterlab", *_SERVER_OPTIONS],
                cwd=self.folder,
                env=self.environment | {"JUPYTER_TOKEN": self.token},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        deadline = time.monotonic() + TIMEOUT
        while "is running at" not in log.read_text():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")
            time.sleep(0.1)
        (info,) = Path(self.environment["JUPYTER_DATA_DIR"], "runtime").glob("jpserver-*.json")
        self.url = json.loads(info.read_text())["url"]
        return self

    def __exit__(self, *_):
        # The server stops its kernels first.
        self._process.terminate()
        self._process.wait(TIMEOUT)


class Lab:
    def __init__(self, page, server):
        self.page, self.server, self.errors = page, server, []
        page.set_default_timeout(TIMEOUT * 1000)
        page.on("pageerror", lambda error: self.errors.append(error.stack or error.message))
        # CodeMirror catches the errors of its extensions, and logs them.
        page.on("console", lambda note: "CodeMirror plugin crashed" in note.text and self.errors.append(note.text))
        page.goto(f"{server.url}lab?token={server.token}")
        expect(page.locator(".jp-Launcher")).to_be_visible(timeout=TIMEOUT * 1000)
        expect(page.locator("#jupyterlab-splash")).to_have_count(0)

    @property
    def front(self):
        """The document whose tab is chosen."""
        chosen = self.page.evaluate("jupyterapp.shell.currentWidget.id")
        return self.page.locator(f'.jp-MainAreaWidget[id="{chosen}"]')

    @property
    def cells(self):
        return self.front.locator(".jp-Cell")

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, args]) => void await jupyterapp.commands.execute(name, args)", [name, arguments]
        )

    def open(self, name, text):
        (self.server.folder / name).write_text(text, encoding="utf-8")
        self.command("docmanager:open", path=name)
        self.page.wait_for_function("name => jupyterapp.shell.currentWidget.title.label === name", arg=name)
        self.page.evaluate("async () => void await jupyterapp.shell.currentWidget.revealed")

    def open_notebook(self, name, kernel, cells):
        """A cell is the text of a code cell, or a cell of nbformat's."""
        cells = [nbformat.v4.new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
        metadata = {"kernelspec": {"name": kernel, "display_name": kernel}}
        self.open(name, nbformat.writes(nbformat.v4.new_notebook(cells=cells, metadata=metadata)))
        self.wait_for_kernel()

    def close_documents(self):
        """Without saving them. JupyterLab opens a launcher if none is left."""
        self.page.evaluate("for (const one of [...jupyterapp.shell.widgets('main')]) if (one.context) one.dispose()")
        expect(self.page.locator(".jp-Launcher")).to_be_visible()

    def reload(self):
        """Saves the document in front, and loads the page again with only that one open."""
        path = self.page.evaluate(
            """async () => {
                const { context } = jupyterapp.shell.currentWidget;
                await context.save();
                return context.path;
            }"""
        )
        self.page.goto(f"{self.server.url}lab/tree/{path}?reset")
        self.page.wait_for_function("path => window.jupyterapp?.shell.currentWidget?.context?.path === path", arg=path)
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def wait_for_kernel(self):
        self.page.wait_for_function(
            """() => {
                const { model, sessionContext } = jupyterapp.shell.currentWidget;
                const kernel = sessionContext?.session?.kernel;
                return kernel?.status === "idle" && model.getMetadata("language_info")?.version;
            }"""
        )

    def start(self, index):
        self.cells.nth(index).locator(".cm-content").click()
        self.page.keyboard.press("Control+Enter")

    def run(self, index):
        """Runs a cell to its end, and gives its output area."""
        prompt = self.cells.nth(index).locator(".jp-InputPrompt")
        before = prompt.text_content()
        self.start(index)
        expect(prompt).not_to_have_text(before)
        expect(prompt).not_to_contain_text("*")
        return self.cells.nth(index).locator(".jp-OutputArea")


def painted(editor, role):
    """The pieces of an editor's text that have the theme's colour for a role, such as `keyword` or `comment`."""
    return editor.evaluate(
        """(editor, role) => {
            const probe = document.body.appendChild(document.createElement("span"));
            probe.style.color = `var(--jp-mirror-editor-${role}-color)`;
            const { color } = getComputedStyle(probe);
            probe.remove();
            const isBold = (span) => getComputedStyle(span).fontWeight === "700";
            return [...editor.querySelectorAll(".cm-line span:not(:has(span)), pre span")]
                // Keywords and built-ins share a colour.
                .filter((span) => getComputedStyle(span).color === color && (role !== "builtin" || !isBold(span)))
                .filter((span) => role !== "keyword" || isBold(span))
                .map((span) => span.textContent.trim());
        }""",
        role,
    )
