"""Collects each `> case:` of a `test_*.kedi` file. Every pytest run loads this, so it imports nothing until then."""

from __future__ import annotations

from pathlib import Path

import pytest


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not file_path.match("test_*.kedi") or file_path.name.endswith(".cache.kedi"):
        return None
    from kedi_lang.pytest_plugin.items import KediFile

    return KediFile.from_parent(parent, path=file_path)
