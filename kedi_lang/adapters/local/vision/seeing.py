"""Answers a question with pictures. llama.cpp keeps them in its cache, so all the values cost one look."""

from __future__ import annotations

import asyncio
import base64
import functools
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from kedi_lang.adapters.base import Channel
from kedi_lang.adapters.local.engine import ModelThreads
from kedi_lang.adapters.local.grammar import json_rule, whole_grammar
from kedi_lang.adapters.local.llama import projector_of
from kedi_lang.adapters.local.model import Model
from kedi_lang.adapters.local.prompting import blanks_of
from kedi_lang.adapters.local.vision.forms import Form, form_of
from kedi_lang.adapters.local.vision.native_route import PicturePrompt
from kedi_lang.adapters.local.vision.wording import wording
from kedi_lang.adapters.local.weights import locate
from kedi_lang.adapters.local.work import Waiter
from kedi_lang.adapters.local.writer import Writer
from kedi_lang.model.attachments import Attachment
from kedi_lang.model.call_errors import UnreadableMediaError
from kedi_lang.model.media import Media, pictures
from kedi_lang.model.question import Answer, Question

VISION_MODEL = "local:HuggingFaceTB/SmolVLM-500M-Instruct"

# SmolVLM reads a picture in squares of 512 pixels, and each takes seconds. This is six for a page.
_LONGEST_SIDE = 1536
_KNOWN_TEXT_MODELS = re.compile(r"local:HuggingFaceTB/SmolLM[^/]*")
# As in <end_of_utterance>, <|im_start|> and [INST].
_LIKE_A_CONTROL_TOKEN = re.compile(r"[<\[][^\s<>\[\]]{1,40}[>\]]")
# llama.cpp hands the template one string, for which SmolVLM's adds a space that the model never saw there.
_SPACE_BEFORE_A_PICTURE = re.compile(r"(?<=User:) (?=<__media)")
_Turn = tuple[str, str, Sequence[Attachment]]
_queues: WeakKeyDictionary[ModelThreads, dict[asyncio.AbstractEventLoop, asyncio.Lock]] = WeakKeyDictionary()


async def look_and_answer(engine: ModelThreads, question: Question, channel: Channel) -> Answer:
    file = locate(question.model_name).gguf
    if _KNOWN_TEXT_MODELS.fullmatch(question.model_name) or (file.exists() and not projector_of(file).exists()):
        raise _blind(question)
    if question.tools or question.mcp_servers:
        hint = "On the embedded route, a call has pictures or tools. Read the picture in an earlier call."
        raise UnreadableMediaError(question.model_name, _first_id(question), "a picture beside tools", hint=hint)

    def work(model: Model, waiter: Waiter) -> Answer:
        if not model.sees:
            raise _blind(question)
        listen = channel.stream if channel.streaming else None
        writer = Writer(model, waiter, question.settings, listen, rates=question.wants_confidence)
        text, chance = _answer(question, writer)
        return Answer(text, writer.usage, confidence=round(chance, 6) if question.wants_confidence else None)

    # One by one, calls share a slot and its cache. Side by side they are no faster, and each reads the picture again.
    async with _queues.setdefault(engine, {}).setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        return await engine.run(work, channel.emit)


def _blind(question: Question) -> UnreadableMediaError:
    hint = f"It reads only text. Put `> model: {VISION_MODEL}` before the call, or name a hosted model that sees."
    return UnreadableMediaError(question.model_name, _first_id(question), "a picture", hint=hint)


def _first_id(question: Question) -> str:
    return next(one.id for one in question.every_attachment() if one.native)


def _answer(question: Question, writer: Writer) -> tuple[str, float]:
    """The reply, and the probability of its values."""
    schema = question.output.json_schema if question.output else {}
    shown = functools.cache(_prepared)
    if not schema.get("properties"):
        turns = _conversation(question, None, None, {})
        prompt, source = _prompt(turns, "", shown, writer.model), "\n".join(text for _, text, _ in turns)
        if question.output is None:
            return writer.text(prompt, source).strip(), writer.chance
        return writer.constrained(prompt, whole_grammar(json_rule(schema, schema)), source), writer.chance
    values: dict[str, Any] = {}
    chance = 1.0
    for blank in blanks_of((), schema):
        form = form_of(blank)
        turns = _conversation(question, blank.name, form, values)
        prompt, source = _prompt(turns, form.lead, shown, writer.model), "\n".join(text for _, text, _ in turns)
        values[blank.name] = form.read(writer.constrained(prompt, form.grammar, source if form.may_loop else None))
        chance *= writer.chance
    writer.listen(reply := json.dumps(values, ensure_ascii=False))
    return reply, chance


def _conversation(question: Question, name: str | None, form: Form | None, values: Mapping[str, Any]) -> list[_Turn]:
    def asked(one: Question, known: Mapping[str, Any]) -> _Turn:
        text = wording(one, name, {hole: str(value) for hole, value in known.items()})
        lines = question.instructions, text, form and form.request
        return "user", "\n".join(filter(None, lines)), one.attached

    turns: list[_Turn] = []
    for example in question.examples:
        wanted = json.loads(example.reply) if form else {}
        reply = f"{form.lead} {form.write(wanted.get(name))}".strip() if form else example.reply
        shown = replace(question, parts=example.parts, attachments=example.attachments, history=None)
        turns += [asked(shown, wanted), ("assistant", reply, ())]
    earlier, later = (
        [("assistant" if turn.role == "assistant" else "user", turn.own_text, turn.attachments) for turn in given]
        for given in (question.history or (), question.follow_up)
    )
    # After a correction, the model must again be left with the question.
    again = [("user", asked(question, values)[1], ())] if later else []
    return [*turns, *earlier, asked(question, values), *later, *again]


def _prompt(turns: Sequence[_Turn], lead: str, prepare: Callable[[Media], str], model: Model) -> PicturePrompt:
    """`lead` begins the reply."""
    messages, shown = [], []
    for role, text, attachments in turns:
        content: list[dict[str, Any]] = []
        for one in attachments:
            if one.native is None:
                text = f"{one.id}: {one.text}\n{text}"
                continue
            shown.append(prepare(one.native))
            content += [{"type": "text", "text": _as_text(f"{one.id}:", model)}] * (len(attachments) > 1)
            content.append({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{shown[-1]}"}})
        messages.append({"role": role, "content": [*content, {"type": "text", "text": _as_text(text, model)}]})
    text, tokens = model.render_and_count(messages)
    text, spaces = _SPACE_BEFORE_A_PICTURE.subn("", text)
    return PicturePrompt(text + lead, shown, tokens - spaces + len(model.tokenize(lead)))


def _prepared(media: Media) -> str:
    """llama.cpp reads no WebP, and drops transparency."""
    picture = pictures.scaled_down(media.data, media.media_type, _LONGEST_SIDE)
    return base64.b64encode(pictures.encoded(picture, "image/png")).decode()


def _as_text(text: str, model: Model) -> str:
    """llama.cpp parses control tokens in a prompt with pictures, so a user's are broken by a space."""

    def harmless(found: re.Match[str]) -> str:
        is_control = model.tokenize(found[0]) != model.tokenize(found[0], control=True)
        return f"{found[0][0]} {found[0][1:]}" if is_control else found[0]

    if len(text) > 32 * model.context:
        raise model.too_long(f"{len(text):,} characters")
    is_clean = model.tokenize(text) == model.tokenize(text, control=True)
    return text if is_clean else _LIKE_A_CONTROL_TOKEN.sub(harmless, text)
