"""Collects each `> case:` of a `test_*.kedi` file, and tells nbval what to compare.

Every pytest run loads this, so it imports nothing until then.
"""

from __future__ import annotations

from pathlib import Path

import pytest


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not file_path.match("test_*.kedi") or file_path.name.endswith(".cache.kedi"):
        return None
    from kedi_lang.pytest_plugin.items import KediFile

    return KediFile.from_parent(parent, path=file_path)


def pytest_runtest_setup(item: pytest.Item) -> None:
    """Gives nbval the form of a saved output that is meant for comparing. See `kedi_kernel.display.additions`."""
    if type(item).__module__ == "nbval.plugin":
        # Two machines may not encode a thumbnail alike. nbval skips whole pictures for the same reason.
        item.parent.sanitize_patterns[r'<img src="data:image/jpeg;base64,[^"]*"'] = "<img"  # type: ignore[union-attr]
        for output in item.cell.outputs:  # type: ignore[attr-defined]
            if (compared := output.get("metadata", {}).get("kedi_compared")) is not None:
                output["data"] = compared
