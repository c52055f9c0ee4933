"""Runs the tools that a model asks for, and words their results for it."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

from kedi_lang.adapters.base import CORRECTIONS_A_TOOL, Channel
from kedi_lang.model.attachments import Attachment
from kedi_lang.model.call_errors import ModelCallError, ToolFailure
from kedi_lang.model.events import ToolUsed
from kedi_lang.model.question import ToolSpec
from kedi_lang.model.secrets import redact
from kedi_lang.model.tool_use import TOOL_USE, ToolUse
from kedi_lang.system.loop import in_thread

FAILED = "The tool call failed: "


class ToolRunner:
    """The tools of one call."""

    def __init__(
        self,
        tools: Sequence[ToolSpec],
        channel: Channel,
        corrections: int = CORRECTIONS_A_TOOL,
        failures: Counter[str] | None = None,
    ) -> None:
        self._tools, self._channel, self._corrections = {tool.name: tool for tool in tools}, channel, corrections
        self._failures = Counter[str]() if failures is None else failures

    async def outcome(self, name: str, arguments: str, call_id: str = "") -> tuple[str, bool]:
        """What the model is told, and whether that is a failure. Raises what must end the call instead."""
        use = ToolUse(name, call_id)
        text, has_failed, media = await self._outcome(use, arguments, ())
        if media:
            if use.undelivered is not None:
                await in_thread(partial(use.undelivered, "delivery"))
            return f"{FAILED}it gave {media[0].media_type}, and tools can give this agent only text", True
        return text, has_failed

    async def outcome_with_media(
        self, name: str, arguments: str, taken: Sequence[str] = (), call_id: str = ""
    ) -> tuple[str, bool, tuple[Attachment, ...]]:
        """For a model that can be shown them. Their IDs are none of those `taken`."""
        return await self._outcome(ToolUse(name, call_id), arguments, taken)

    async def _outcome(
        self, use: ToolUse, arguments: str, taken: Sequence[str]
    ) -> tuple[str, bool, tuple[Attachment, ...]]:
        name = use.name
        self._channel.emit(ToolUsed(self._channel.call, name, redact(arguments)))
        known = name if name in self._tools else ""
        try:
            if not known:
                offered = ", ".join(tool.name for tool in self._tools.values() if tool.is_offered)
                raise ToolFailure(f"there is no tool named {name}; the tools are {offered}")
            run = partial(self._tools[name].fn, **keywords_in(arguments))
            text, media = await in_thread(partial(_delivered, use, run, taken))
        except ToolFailure as failure:
            self._failures[known] += 1
            if self._failures[known] <= self._corrections:
                return FAILED + failure.message, True, ()
            if type(failure) is not ToolFailure:
                raise
            message = f"the model's calls of {name} failed {self._failures[known]} times: {failure.message}"
            raise ModelCallError(message, hint="Describe the tool's arguments better, or try a larger model.") from None
        self._failures[known] = 0
        return redact(text), False, media


def _delivered(use: ToolUse, run: Callable[[], object], taken: Sequence[str]) -> tuple[str, tuple[Attachment, ...]]:
    """On a thread of its own, which has its own context."""
    TOOL_USE.set(use)
    stage: Literal["storage", "delivery"] = "storage"
    try:
        result, stage = run(), "delivery"
        return _worded(result, use.name, taken)
    except Exception:
        if use.undelivered is not None:
            use.undelivered(stage)
        raise


def _worded(result: object, tool: str, taken: Sequence[str]) -> tuple[str, tuple[Attachment, ...]]:
    from kedi_lang.model.media.references import Attacher, holds_media

    if not holds_media(result):
        return result_text(result), ()
    attacher = Attacher(taken=taken, is_for_a_tool=True)
    text = attacher.as_json(result, attacher.result_name(tool))
    return json.loads(text) if text.startswith('"') else text, tuple(attacher.attachments)


def result_text(result: Any) -> str:
    result = result.__kedi_result__() if hasattr(type(result), "__kedi_result__") else result
    if isinstance(result, str):
        return result
    from pydantic_core import PydanticSerializationError, to_json

    try:
        return to_json(result, fallback=partial(_plain, otherwise=str)).decode()
    except PydanticSerializationError:
        return repr(result)


def strict_json(result: object) -> str | None:
    """For code and not for a model: `None` if a part of it has no form in JSON, and `null` for NaN."""
    from pydantic_core import PydanticSerializationError, to_json

    try:
        return to_json(result, inf_nan_mode="null", fallback=partial(_plain, otherwise=to_json)).decode()
    except PydanticSerializationError:
        return None


def _plain(value: Any, otherwise: Callable[[Any], object]) -> object:
    """A NumPy number, such as the sum of a column, is a number."""
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    if kind not in ("b", "i", "u", "f") or getattr(value, "shape", None) != ():
        return otherwise(value)
    # `item` would add digits to a 32-bit float.
    return float(str(value)) if kind == "f" else value.item()


def keywords_in(arguments: str) -> dict[str, Any]:
    from kedi_lang.model.loose_json import parsed, value_in

    try:
        keywords = value_in(arguments or "{}")
        keywords = parsed(keywords) if isinstance(keywords, str) else keywords
    except (ValueError, RecursionError) as error:
        raise ToolFailure(f"the arguments are not JSON: {error}") from None
    if not isinstance(keywords, dict):
        raise ToolFailure("the arguments must be a JSON object")
    return keywords
