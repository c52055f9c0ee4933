"""The lean route: Pydantic AI's own requests for the rows of a table, without Pydantic AI's work for each.

A request is filled into a stencil that was learnt from Pydantic AI, and aiohttp sends it. Pydantic AI reads the first
plain reply of each shape too, and if both agree, later ones are read here alone. It reads every other reply itself.
"""

from __future__ import annotations

import asyncio
import dataclasses
import logging
import operator
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from importlib import import_module
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

import httpx2
from pydantic_ai import Agent, models

from kedi_lang.adapters import logprobs
from kedi_lang.adapters.pydantic import plain_replies, stencils
from kedi_lang.adapters.wire import network
from kedi_lang.adapters.wire.detour import DETOUR, Exchange, Request, by_way_of
from kedi_lang.adapters.wire.transport import Wire, standing_in
from kedi_lang.model.call_errors import ModelCallError
from kedi_lang.model.question import Answer, CallKind, Question

if TYPE_CHECKING:
    from kedi_lang.adapters.wire.sending import Sender

Ask = Callable[[Question], Awaitable[Answer]]
"""The usual route, through Pydantic AI."""

# Learning a form costs a few calls' CPU, and a connection.
CALLS_BEFORE_LEARNING = 8
_MOST_FORMS, _MOST_SHAPES = 64, 256
# aiohttp has no timeout for writing. It buffers this much at once, and then the timeout for reading runs.
_LONGEST_BODY = 60_000

# Both are allow-lists, so a member or a setting that is added later takes the usual route until it is named here.
_COVERED = (
    "kind parts output backend model effort instructions settings requires approve recovery substituted examples "
    "wants_confidence purpose attachments limits"
)
_SETTINGS = frozenset(
    "max_tokens temperature top_p timeout parallel_tool_calls tool_choice seed presence_penalty frequency_penalty "  # noqa: SIM905
    "logit_bias stop_sequences extra_headers thinking service_tier extra_body".split()
)
_the_rest = operator.attrgetter(*(one.name for one in dataclasses.fields(Question) if one.name not in _COVERED.split()))
_NOTHING_ELSE = _the_rest(Question(CallKind.RAW, ()))
_APIS = {
    "OpenAIChatModel": (plain_replies.completion, "chat.completions"),
    "OpenAIResponsesModel": (plain_replies.response, "responses"),
    "AnthropicModel": (plain_replies.message, "beta.messages"),
}
_LIBRARIES = ("openai.", "anthropic.", "httpx2.")
_OF_HTTPX = (httpx2.AsyncClient, "send"), (httpx2.AsyncHTTPTransport, "handle_async_request")


class _Unread(NamedTuple):
    """The `native` of an answer that Pydantic AI has not seen. It is shown the reply if a correction follows."""

    exchange: Exchange


@dataclass(slots=True)
class _Form:
    calls: int = 0
    is_learnt: bool = False
    stencil: stencils.Stencil | None = None
    sender: Sender | None = None
    agreed: dict[object, bool] = field(default_factory=dict)
    """For each shape of reply, whether Pydantic AI read the first one as it is read here."""


class LeanRoute:
    """For one model of those that `covers` accepts."""

    def __init__(self, model: Any, wire: Wire, name: str) -> None:
        self._wire, self._name = wire, name
        self._read, resource = _APIS[type(model).__name__]
        calls = operator.attrgetter(resource)(model.client)
        self._tags = tuple(tag.strip("</") for tag in ("<think>", *model.profile.get("thinking_tags", ())))
        self._bypassed = (calls, "create"), (model.client, "request"), *_OF_HTTPX
        self._log = logging.getLogger(model.system)
        self._forms: dict[object, _Form] = {}
        self._learning = asyncio.Lock()
        self._client: Any = None
        self._trust: Any = None
        self._has_worked = self._stands_aside = False

    @staticmethod
    def covers(model: Any) -> bool:
        """A login without a key may renew its token, which only the SDK can do."""
        is_known = type(model).__name__ in _APIS and model.system in ("openai", "anthropic")
        return is_known and bool(model.client.api_key) and network.proxy_for(model.base_url) is None

    async def generate(self, question: Question, ask: Ask) -> Answer:
        if question.follow_up:
            return await ask(await _with_replies_read(question, ask))
        if (form := self._form_of(question)) is None:
            return await ask(question)
        form.calls += 1
        # A wire that has carried nothing may not be in the way at all, and a rehearsal would then be sent.
        if not form.is_learnt and form.calls > CALLS_BEFORE_LEARNING and self._wire.has_carried:
            await self._learn(form, question, ask)
        if form.sender is None or self._stands_aside or (body := _body(form, question)) is None:
            return await ask(question)
        if (detour := DETOUR.get()) is not None and (stencil := form.stencil) is not None:
            exchange = by_way_of(detour, Request(stencil.url, httpx2.Headers(stencil.headers), body))
        else:
            exchange = await self._sent(form.sender, body)
        shape, answer = self._plainly(exchange, question)
        if answer is not None and form.agreed.get(shape):
            return answer
        is_new = answer is not None and shape not in form.agreed and len(form.agreed) < _MOST_SHAPES
        usual = await _read_as_usual(exchange, question, ask)
        if is_new:
            form.agreed[shape] = usual == answer
        return usual

    async def aclose(self) -> None:
        if self._client is not None:
            await self._client.close()

    async def _sent(self, sender: Sender, body: bytes) -> Exchange:
        """The first request goes alone, so a server that only httpx can talk to is paid for one lost reply."""
        is_first = self._stands_aside = not self._has_worked
        is_unfit = False
        try:
            exchange = await sender.send(body)
        except ModelCallError:
            is_unfit = is_first or sender.has_misread
            raise
        finally:
            if is_first or is_unfit:
                self._stands_aside = is_unfit
        self._has_worked = True
        return exchange

    def _form_of(self, question: Question) -> _Form | None:
        settings = question.settings
        if _the_rest(question) != _NOTHING_ELSE or not _SETTINGS.issuperset(settings) or self._is_watched():
            return None
        if any(one.native for one in question.every_attachment()):
            return None
        asked = question.output, question.instructions, question.effort, question.wants_confidence
        key = *asked, len(question.examples), repr(dict(settings)) if settings else "", self._wire.lessons
        self._forms[key] = form = self._forms.pop(key) if key in self._forms else _Form()
        if len(self._forms) > _MOST_FORMS:
            del self._forms[next(iter(self._forms))]
        return form

    def _is_watched(self) -> bool:
        """Whether a tracer, a log or a test's guard expects to see each request."""
        if getattr(Agent, "_instrument_default", True) or not models.ALLOW_MODEL_REQUESTS:
            return True
        for owner, name in self._bypassed:
            function = getattr(owner, name)
            function = getattr(function, "__func__", function)
            if type(function) is not FunctionType or not function.__globals__["__name__"].startswith(_LIBRARIES):
                return True
        return self._log.isEnabledFor(logging.DEBUG)

    async def _learn(self, form: _Form, question: Question, ask: Ask) -> None:
        async with self._learning:
            if form.is_learnt:
                return
            if (stencil := await stencils.learn(question, ask)) is not None:
                sending = await asyncio.to_thread(import_module, "kedi_lang.adapters.wire.sending")
                # One for all forms, since aiohttp shares connections only under the same certificates.
                self._trust = self._trust or await asyncio.to_thread(_trust_for, stencil.url)
                self._client = self._client or sending.new_client(keeps_cookies=True)
                form.sender = sending.Sender(self._client, self._name, *stencil[:3], self._trust)
            form.stencil, form.is_learnt = stencil, True

    def _plainly(self, exchange: Exchange, question: Question) -> tuple[object, Answer | None]:
        try:
            plain = self._read(_decompressed(exchange), question) if exchange.status == 200 else None
            if plain is None or any(tag in plain.text for tag in self._tags):
                return None, None
            shape = plain.shape, exchange.headers.get("content-type"), plain.text[0].isspace(), plain.text[-1].isspace()
            hash(shape)
        except (*plain_replies.ODDITIES, httpx2.DecodingError):
            return None, None
        answer = Answer(plain.text, plain.usage, (), _Unread(exchange))
        return shape, logprobs.rated(answer, question, plain.tokens) if question.wants_confidence else answer


def _body(form: _Form, question: Question) -> bytes | None:
    """Pydantic AI leaves out a blank turn, and says why half a character cannot be sent."""
    texts = [turn.text for turn in question.messages]
    try:
        body = form.stencil.body(texts) if form.stencil and all(map(str.strip, texts)) else None
    except UnicodeEncodeError:
        return None
    return body if body and len(body) <= _LONGEST_BODY else None


def _decompressed(exchange: Exchange) -> bytes:
    """By httpx, since the request names the encodings that httpx can read."""
    if (encoding := exchange.headers.get("content-encoding")) is None:
        return exchange.body
    return httpx2.Response(200, headers={"content-encoding": encoding}, content=exchange.body).content


def _trust_for(url: str) -> Any:
    return httpx2.create_ssl_context(network.trust_for(url)) if url.startswith("https:") else True


async def _read_as_usual(exchange: Exchange, question: Question, ask: Ask) -> Answer:
    """What follows the first request, such as one to where a redirect points, is really sent."""
    waiting = [exchange]
    with standing_in(lambda request: waiting.pop() if waiting else None):
        return await ask(question)


async def _with_replies_read(question: Question, ask: Ask) -> Question:
    first, *later = question.follow_up
    if not isinstance(first.native, _Unread):
        return question
    read = await _read_as_usual(first.native.exchange, replace(question, follow_up=()), ask)
    return replace(question, follow_up=(replace(first, native=read.native), *later))
