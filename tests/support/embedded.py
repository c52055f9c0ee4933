"""Real models for tests. Each is downloaded once, into a cache that outlives the test run."""

import os
from pathlib import Path
from unittest import mock

from kedi_lang.adapters.local.classifier.reading import JUDGE, MATCHER
from kedi_lang.adapters.local.encoder import DEFAULT_ENCODER
from kedi_lang.adapters.local.weights import fetch, locate, locate_encoder
from kedi_lang.adapters.local.work import Waiter

SMALL_MODEL = "local:HuggingFaceTB/SmolLM2-360M-Instruct"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kedi-kernel-tests"


def small_model_file():
    """The converted GGUF file. `local:` followed by this path works under any KEDI_HOME."""
    with mock.patch.dict(os.environ, KEDI_HOME=str(CACHE)):
        return fetch(locate(SMALL_MODEL), Waiter(lambda event: None))


def install_small_model(home):
    """Make `SMALL_MODEL` look already downloaded to a process whose KEDI_HOME is `home`."""
    _link(small_model_file(), home)
    install_classifier(home)
    return SMALL_MODEL


def vision_model_file():
    """The converted GGUF file, with its projector beside it."""
    with mock.patch.dict(os.environ, KEDI_HOME=str(CACHE)):
        return fetch(locate("local:HuggingFaceTB/SmolVLM-256M-Instruct"), Waiter(lambda event: None))


def install_classifier(home):
    for name in (MATCHER, JUDGE):
        _link(encoder_folder(name), home)


def encoder_folder(name=DEFAULT_ENCODER):
    """The encoder's files. This path names it under any KEDI_HOME."""
    with mock.patch.dict(os.environ, KEDI_HOME=str(CACHE)):
        return fetch(locate_encoder(name), Waiter(lambda event: None))


def install_encoder(home=None):
    """Make the default encoder look already downloaded under `home`, by default the KEDI_HOME in force."""
    _link(encoder_folder(), home or os.environ["KEDI_HOME"])
    return DEFAULT_ENCODER


def _link(cached, home):
    link = Path(home) / cached.relative_to(CACHE)
    link.parent.mkdir(parents=True, exist_ok=True)
    if not link.exists():
        link.symlink_to(cached)
