"""One call's way to the artifacts: it stores the results of its tools, and says which artifacts it may see.

A kept answer must follow from its question alone. So where answers are kept, an ID stands for the content and no times
are shown, and a call sees only the artifacts that its messages name. A replay then asks what the recording asked, and
rows whose artifacts differ ask different questions.
"""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from kedi_lang.artifacts.bodies import Body
from kedi_lang.artifacts.contents import Content, Inline, sorted_out
from kedi_lang.artifacts.holdings import Artifact, Holdings
from kedi_lang.calls.context import CallContext
from kedi_lang.model.artifact_errors import ArtifactAccessError, ArtifactSerializationError, ToolOutputTooLargeError
from kedi_lang.model.question import Message, Question
from kedi_lang.model.watching import watched

TOOL_RESULT, CODE_RESULT = "tool_call_result", "artifact_code_result"
_REFERENCE = re.compile(rf"(?:{TOOL_RESULT}|{CODE_RESULT})_\d+")
_MOST_INLINE_BYTES = 100_000
_USAGE_HINT = "This is a reference to a stored result. Look inside it with the artifact tools."


class Access:
    def __init__(self, holdings: Holdings, policy: Mapping[str, Any], question: Question, context: CallContext) -> None:
        self.policy, self._holdings, self._loop = policy, holdings, asyncio.get_running_loop()
        # Also in a call that is not kept itself, since a kept one may quote what it saw.
        self.is_reproducible = context.ticket is not None
        self._sees_all = context.cassette is None and context.store is None
        self._named = _references_in(question.messages) | set(_REFERENCE.findall(question.instructions or ""))
        self._taken = _references_in(question.history or ())
        """A session that was loaded may speak of artifacts that are gone."""

    @property
    def has_any(self) -> bool:
        return bool(self._named or self.visible())

    def visible(self) -> list[Artifact]:
        return [artifact for artifact in self._holdings.live() if self._sees_all or artifact.ref_id in self._named]

    def read(self, ref_id: str) -> Artifact:
        self._check(ref_id)
        return self._holdings.read(ref_id)

    def release(self, ref_id: str) -> bool:
        self._check(ref_id)
        return self._holdings.release(ref_id)

    def shown(self, result: Any, source: str, prefix: str, *, is_sensitive: bool) -> Any:
        """What the model gets for a result: the result itself, or a reference. On the tool's thread."""
        policy, is_excluded = self.policy, source in self.policy["exclude_tools"]
        threshold = _MOST_INLINE_BYTES + 1 if is_excluded else min(policy["threshold"], _MOST_INLINE_BYTES + 1)
        if isinstance(content := sorted_out(result, threshold), Inline):
            return content.result
        artifact = self._stored(content, type(result), source, prefix, is_sensitive)
        preview = artifact.body.text(0, policy["preview_chars"])
        return self.described(artifact) | {"preview": preview, "usage_hint": _USAGE_HINT}

    @watched("artifact", lambda self, content, kind, source, *_: source)
    def _stored(self, content: Content, kind: type, source: str, prefix: str, is_sensitive: bool) -> Artifact:
        policy = self.policy
        with closing(content.pieces):
            if source in policy["exclude_tools"]:
                message = (
                    f"{source} ran, but its result is larger than {_MOST_INLINE_BYTES:,} bytes and cannot be shown"
                )
                raise ToolOutputTooLargeError(message, hint="Take the tool out of exclude_tools, or return less.")
            if content.kind == "object" and policy["store"] == "file":
                message = f"{source} gave a {kind.__name__} that is not text, bytes or JSON"
                raise ArtifactSerializationError(message, hint="Return one of those, or use store: memory.")
            folder = Path(policy["path"]).expanduser().absolute() if policy["store"] == "file" else None
            is_binary = content.kind == "bytes"
            body = Body(content.pieces, is_binary=is_binary, folder=folder, most_bytes=policy["session_quota"])
        new = Artifact(body, content.kind, source, content.shape, is_sensitive, policy, now := time.time(), now)
        artifact = self._holdings.add(new, prefix, self._taken, is_named_by_content=self.is_reproducible)
        self._holdings.keep_swept(self._loop)
        self._named.add(artifact.ref_id)
        return artifact

    def described(self, artifact: Artifact) -> dict[str, Any]:
        return artifact.metadata(with_times=not self.is_reproducible)

    def _check(self, ref_id: str) -> None:
        is_live = any(artifact.ref_id == ref_id for artifact in self._holdings.live())
        if is_live and not (self._sees_all or ref_id in self._named):
            raise ArtifactAccessError(f"{ref_id} belongs to another call")


def _references_in(messages: Iterable[Message]) -> set[str]:
    return {found for message in messages for found in _REFERENCE.findall(message.text)}
