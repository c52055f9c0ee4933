"""The base dependencies that an install leaves out where they have no wheel, as on Alpine."""

from __future__ import annotations

from importlib.util import find_spec

from kedi_lang.model.errors import ConfigurationError

_DISTRIBUTIONS = {"duckdb": "duckdb", "sklearn": "scikit-learn", "semantic_text_splitter": "semantic-text-splitter"}


def require(module: str, feature: str) -> None:
    """For the start of `feature`, before any call is paid for. It imports nothing."""
    if find_spec(module) is None:
        name = _DISTRIBUTIONS[module]
        message = f"{feature} needs {name}, which the install leaves out where it has no wheel, as on Alpine"
        raise ConfigurationError(
            message, hint=f"`pip install {name}` compiles it. Or use a Linux with glibc 2.28 or newer."
        )
