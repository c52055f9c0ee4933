"""The real 360M model for tests. It is downloaded and converted once, into a cache that outlives the test run."""

import os
from pathlib import Path
from unittest import mock

from kedi_lang.adapters.local.weights import fetch, locate
from kedi_lang.adapters.local.work import Waiter

SMALL_MODEL = "local:HuggingFaceTB/SmolLM2-360M-Instruct"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kedi-kernel-tests"


def small_model_file():
    """The converted GGUF file. `local:` followed by this path works under any KEDI_HOME."""
    with mock.patch.dict(os.environ, KEDI_HOME=str(CACHE)):
        return fetch(locate(SMALL_MODEL), Waiter(lambda event: None))


def install_small_model(home):
    """Make `SMALL_MODEL` look already downloaded to a process whose KEDI_HOME is `home`."""
    cached = small_model_file()
    link = Path(home) / cached.relative_to(CACHE)
    link.parent.mkdir(parents=True, exist_ok=True)
    if not link.exists():
        link.symlink_to(cached)
    return SMALL_MODEL
