"""Where Kedi keeps what outlives a process: models, answers and installed packages."""

from __future__ import annotations

import os
from pathlib import Path

from kedi_lang.model.errors import ConfigurationError


def kedi_home() -> Path:
    home = Path(os.environ.get("KEDI_HOME") or "~/.kedi").expanduser()
    if not home.is_absolute():
        raise ConfigurationError(
            f"KEDI_HOME must be an absolute path, not {str(home)!r}",
            hint="Give the full path, or unset it for ~/.kedi.",
        )
    return home


def registry_folder() -> Path:
    return kedi_home() / "registry"
