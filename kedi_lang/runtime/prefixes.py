"""`program.kedi.optimized.json`: the text that goes ahead of each optimized span."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from kedi_lang.model.errors import KediError
from kedi_lang.system.atomic import replace_text

Prefixes: TypeAlias = dict[str, dict[str, str]]
"""By procedure, then by span."""


def companion(program: Path, ending: str) -> Path:
    return program.with_name(f"{program.name}.{ending}")


def prefixes_file(program: Path) -> Path:
    return companion(program, "optimized.json")


def read_by_span(path: Path, kinds: tuple[type, ...] = (str,)) -> dict[str, dict[str, object]]:
    hint = "Restore or delete the file; it has not been changed."
    try:
        found = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise KediError(f"{path} cannot be read: {error}", hint=hint) from None
    if not isinstance(found, dict) or not all(
        isinstance(spans, dict) and all(isinstance(value, kinds) for value in spans.values())
        for spans in found.values()
    ):
        raise KediError(f'{path} is not of the form {{"procedure": {{"span": ...}}}}', hint=hint)
    return found


def read_prefixes(program: Path) -> Prefixes:
    return read_by_span(prefixes_file(program))  # type: ignore[return-value]


def write_by_span(path: Path, values: Mapping[str, Mapping[str, object]]) -> None:
    replace_text(path, json.dumps(values, indent=2, ensure_ascii=False) + "\n")
