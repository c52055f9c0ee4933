"""Starting an agent, and saying why it stopped."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from kedi_lang.model.secrets import redact, remember_environment_secrets

STDERR_LINES = 40
_LONGEST_LINE = 300
_TETHER = Path(__file__).with_name("tether.py")


def tethered(command: Sequence[str]) -> list[str]:
    """`command`, made to end with this process. Windows has no process groups to do that with."""
    # The agent inherits the environment, and may echo a key that was set since the last call.
    remember_environment_secrets()
    if os.name != "posix":
        # Windows itself finds only an .exe, and npm installs an agent as a .cmd.
        return [shutil.which(command[0]) or command[0], *command[1:]]
    return [sys.executable, "-I", "-S", str(_TETHER), str(os.getpid()), *command]


def with_stderr(message: str, lines: Iterable[str]) -> str:
    # Redacted before they are cut, so that no half of a key is left.
    last = [f"  {redact(line)[:_LONGEST_LINE]}" for line in lines if line.strip()][-STDERR_LINES:]
    return "\n".join([f"{message}; it last wrote:", *last]) if last else message
