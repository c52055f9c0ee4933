"""The Kedi kernel: IPython's, with cells that are Kedi unless they say otherwise."""

# mypy: disable-error-code="no-untyped-call"

from __future__ import annotations

import importlib
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any

from ipykernel.ipkernel import IPythonKernel

from kedi_kernel import extension
from kedi_kernel.startup import importing
from kedi_kernel.translation import KediCode, KediTransformer
from kedi_lang.system.code_cache import reusing_dataclass_code
from kedi_lang.version import __version__


class KediKernel(IPythonKernel):
    implementation = "kedi"
    implementation_version = __version__
    banner = f"Kedi {__version__}. %kedi shows the model in use; %%python starts a Python cell."
    language_info = {  # noqa: RUF012 - ipykernel declares it so
        "name": "kedi",
        "version": __version__,
        "mimetype": "text/x-kedi",
        "file_extension": ".kedi",
        "codemirror_mode": "kedi",
        "pygments_lexer": "kedi",
    }
    shell: Any

    def __init__(self, **traits: Any) -> None:
        # In IPython's own file, Kedi cells would come up under the arrow keys of every Python console.
        history = Path(traits["profile_dir"].location, "kedi-history.sqlite")
        traits["parent"].config.HistoryManager.setdefault("hist_file", str(history))
        super().__init__(**traits)
        self.shell.input_transformer_manager = KediTransformer()
        extension.load(self.shell, is_permanent=True)
        self._warm_up = threading.Thread(target=_load_runtime, daemon=True)

    def start(self) -> None:
        super().start()
        # The runtime loads while the front end connects.
        self._warm_up.start()

    async def do_execute(
        self,
        code: str,
        silent: bool,
        store_history: bool = True,
        user_expressions: Any = None,
        allow_stdin: bool = False,
        **cell: Any,
    ) -> Any:
        if self._warm_up.is_alive():
            self._warm_up.join()
        return await super().do_execute(KediCode(code), silent, store_history, user_expressions, allow_stdin, **cell)

    async def interrupt_request(self, stream: Any, ident: Any, parent: Any) -> None:
        if hasattr(os, "killpg"):
            await super().interrupt_request(stream, ident, parent)
        elif self.session is not None:
            # On Windows, ipykernel only logs that it cannot do this.
            signal.raise_signal(signal.SIGINT)
            self.session.send(stream, "interrupt_reply", {"status": "ok"}, parent, ident=ident)

    def _input_request(self, *arguments: Any, **keywords: Any) -> Any:
        # The prompt goes by another socket. After a write, the flush before it waits for all that the cell has shown.
        sys.stderr.write("")
        return super()._input_request(*arguments, **keywords)

    def do_is_complete(self, code: str) -> Any:
        return super().do_is_complete(KediCode(code))


def _load_runtime() -> None:
    with importing(), reusing_dataclass_code():
        from kedi_lang.model.source import Source
        from kedi_lang.syntax.parser import parse

        for module in ("kedi_kernel.notebook", "dotenv"):
            importlib.import_module(module)
        # The first parse loads the grammar.
        parse(Source("= ready"))
