"""What is on the other side of the shell: somebody at a notebook, a headless runner or a terminal."""

from __future__ import annotations

import getpass
import sys
from typing import Any

from kedi_kernel.display.text import Bundle
from kedi_kernel.input_box import InputBox
from kedi_lang.reports.text import safe


class Frontend:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self._kernel = getattr(shell, "kernel", None)
        self._box = None if self._kernel is None else InputBox(self._kernel)

    @property
    def is_live(self) -> bool:
        """Somebody watches a notebook or console. nbval, nbclient and papermill allow no input."""
        return self._kernel is not None and bool(self._kernel._allow_stdin)

    @property
    def is_silent(self) -> bool:
        return self._kernel is not None and bool(self._kernel.get_parent("shell").get("content", {}).get("silent"))

    @property
    def can_ask(self) -> bool:
        return sys.stdin.isatty() if self._kernel is None else self.is_live

    def show(self, bundle: Bundle, metadata: dict[str, Any] | None = None) -> None:
        self.shell.display_pub.publish(bundle, metadata)

    def warn(self, text: str) -> None:
        print(safe(text), file=sys.stderr, flush=True)

    def log(self, text: str) -> None:
        """Tell whoever started the kernel, in their terminal, and leave the cell's outputs alone."""
        if self._kernel is None:
            self.warn(text)
        else:
            self._kernel.log.warning("%s", safe(text))

    def ask(self, question: str, *, is_secret: bool = False) -> str | None:
        try:
            if self._box is not None:
                return self._box.ask(safe(question), is_secret=is_secret)
            return (getpass.getpass if is_secret else input)(f"{safe(question)} ").strip()
        except EOFError:
            return None
