"""The handler that gets a request's media ready for one model, and keeps the request within its size settings.

It comes after `recall`, so a stored answer needs no picture to be made and no URL to be fetched. What it loads lives
only as long as the request.
"""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING

from kedi_lang.calls.context import Ask, CallContext
from kedi_lang.model.attachments import Attachment
from kedi_lang.model.call_errors import ModelCallError
from kedi_lang.model.limits import MAX_REQUEST_MEDIA_BYTES
from kedi_lang.model.question import Answer, Question

if TYPE_CHECKING:
    from kedi_lang.model.media import Media

_USABLE_SHARE, _TOKENS_FOR_THE_REPLY = 0.85, 16_384


def carry(question: Question, context: CallContext, ask: Ask) -> Awaitable[Answer]:
    if question.limits is None and not question.every_attachment():
        return ask(question, context)
    return _carry(question, context, ask)


async def _carry(question: Question, context: CallContext, ask: Ask) -> Answer:
    if media := {one.content: one.id for one in question.every_attachment() if not isinstance(one.content, str)}:
        ready = await _readied(media, question)

        def swapped(one: Attachment) -> Attachment:
            if isinstance(one.content, str):
                return one
            return replace(one, content=ready[one.content], media_type=ready[one.content].media_type)

        question = question.with_each_attachment(swapped)
    if question.limits and question.limits.context_tokens:
        _check_context(question, question.limits.context_tokens)
    return await ask(question, context)


async def _readied(names: dict[Media, str], question: Question) -> dict[Media, Media]:
    from kedi_lang.calls.media_readers import Target
    from kedi_lang.model.media.values import binary_size

    target, limit = Target.of(question), question.limits and question.limits.media_bytes
    for media, name in names.items():
        target.check(media, name)
    ready, total = {}, 0
    for media, name in names.items():
        if media.url and not target.takes_url_of(media):
            fetching = await asyncio.to_thread(import_module, "kedi_lang.calls.fetching")
            ready[media] = await fetching.fetched(media)
        else:
            ready[media] = await asyncio.to_thread(media.loaded) if media.is_deferred else media
        size = ready[media].size or 0
        if limit and size > limit and not media.url:
            message = f"{name} is {binary_size(size)}, past the media_limit of {binary_size(limit)}"
            raise ModelCallError(message, hint="Make it smaller, or raise media_limit.")
        if (total := total + size) > MAX_REQUEST_MEDIA_BYTES:
            message = f"the media of this call are past the limit of {MAX_REQUEST_MEDIA_BYTES // 2**20} MB together"
            raise ModelCallError(message, hint="Attach fewer, or make one call for each with .map().")
    return ready


def _check_context(question: Question, window: int) -> None:
    """No tokenizer makes more than one token of a byte."""
    schemas = [[tool.name, tool.description, dict(tool.json_schema)] for tool in question.tools]
    texts = [question.instructions or "", *map(json.dumps, schemas)]
    texts += [json.dumps(question.output.json_schema)] if question.output else []
    media = 0
    for message in question.messages:
        texts += [message.text, *(call.arguments for call in message.tool_calls)]
        media += sum(one.native.size or 0 for one in message.attachments if one.native)
    size = media + sum(len(text.encode(errors="replace")) for text in texts)
    if size > (room := int(_USABLE_SHARE * window) - _TOKENS_FOR_THE_REPLY):
        of_media = f", {media:,} of them media" if media else ""
        raise ModelCallError(
            f"the request has {size:,} bytes{of_media}, and a context_limit of {window:,} leaves room for {room:,}",
            hint="Each byte counts as a token. Send less, or raise context_limit, or leave it out.",
        )
