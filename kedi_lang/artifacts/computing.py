"""`run_artifact_code`: sandboxed code that sees some artifacts through five functions."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from kedi_lang.artifacts import reading
from kedi_lang.artifacts.holdings import Artifact
from kedi_lang.artifacts.streams import value_of
from kedi_lang.model.artifact_errors import (
    ArtifactCodeAccessError,
    ArtifactCodeBudgetError,
    ArtifactCodeError,
    ArtifactInputError,
)
from kedi_lang.sandbox import CatchableError, CodeError, LimitError, Limits, run_code_and_wait

MOST_REFERENCES = 32
_LIMITS = Limits(seconds=5, memory_bytes=64_000_000, recursion=100, calls=256, print_bytes=16_000)
_READ_CHARS, _WHOLE_BYTES, _ALL_READS_BYTES, _CONTEXT_CHARS = 64_000, 256_000, 32_000_000, 2000
_EXCEPTION = re.compile(r"^(\w[\w.]*): ", re.MULTILINE)
# The messages of these speak of the code. Any other may quote an artifact, as that of `int(text)` does.
_ABOUT_THE_CODE = re.compile(r"(Attribute|Import|Index|ModuleNotFound|Name|NotImplemented|Runtime|Syntax|Type)Error")


def computed(code: str, artifacts: Mapping[str, Artifact], *, with_times: bool) -> Any:
    """The value of the code's last expression or, if that is `None`, what it printed."""
    view = _View(artifacts, with_times)
    helpers = view.artifact_metadata, view.read_artifact, view.find_artifact, view.iter_artifact, view.get_artifact
    try:
        return run_code_and_wait(
            code,
            inputs=dict.fromkeys(("eval", "exec")),
            functions={helper.__name__: _catchable(helper) for helper in helpers},
            limits=_LIMITS,
        ).value_or_printed
    except CodeError as error:
        text = str(error)
        if (raised := _EXCEPTION.search(text)) and text.startswith("Traceback"):
            text = text if _ABOUT_THE_CODE.fullmatch(raised[1]) else text[: raised.end(1)]
        raise (ArtifactCodeBudgetError if isinstance(error, LimitError) else ArtifactCodeError)(text) from None


def _catchable(helper: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(helper)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return helper(*arguments, **keywords)
        except ArtifactInputError as error:
            raise CatchableError(error.message) from None

    return call


class _View:
    def __init__(self, artifacts: Mapping[str, Artifact], with_times: bool) -> None:
        self._artifacts, self._with_times, self._bytes_read = artifacts, with_times, 0

    def artifact_metadata(self, ref_id: str) -> dict[str, Any]:
        return self._listed(ref_id).metadata(with_times=self._with_times)

    def read_artifact(self, ref_id: str, offset: int = 0, offset_from: str = "start", max_chars: int = -1) -> Any:
        window = reading.window(self._listed(ref_id), reading.clamped(max_chars, _READ_CHARS), offset, offset_from)
        self._count(len(window["content"].encode()))
        return window

    def find_artifact(self, ref_id: str, pattern: str, max_matches: int = 20, context_chars: int = 120) -> Any:
        reading.within("context_chars", context_chars, 0, _CONTEXT_CHARS)
        found, _ = reading.matches(self._listed(ref_id).body, pattern, max_matches, context_chars)
        self._count(sum(len(match["content"].encode()) for match in found))
        return found

    def iter_artifact(self, ref_id: str, chunk_chars: int = 4000) -> list[str]:
        body = self._listed(ref_id).body
        # Each chunk is an object in this process too, before the sandbox's limit on memory sees it.
        reading.within("chunk_chars", chunk_chars, min(body.chars // 500_000 + 1, _READ_CHARS), _READ_CHARS)
        self._count(body.size)
        text = body.text()
        return [text[at : at + chunk_chars] for at in range(0, len(text), chunk_chars)]

    def get_artifact(self, ref_id: str) -> Any:
        artifact = self._listed(ref_id)
        if artifact.body.size > _WHOLE_BYTES:
            raise ArtifactCodeBudgetError(f"get_artifact takes {_WHOLE_BYTES:,} bytes at most; use iter_artifact")
        self._count(artifact.body.size)
        text = artifact.body.text()
        return base64.b64decode(text) if artifact.kind == "bytes" else value_of(artifact.kind, text)

    def _listed(self, ref_id: object) -> Artifact:
        if not (isinstance(ref_id, str) and ref_id in self._artifacts):
            raise ArtifactCodeAccessError("the code used a reference that is not in artifact_refs")
        return self._artifacts[ref_id]

    def _count(self, size: int) -> None:
        self._bytes_read += size
        if self._bytes_read > _ALL_READS_BYTES:
            raise ArtifactCodeBudgetError(f"the code may read {_ALL_READS_BYTES:,} bytes in all")
