"""The lean route beside Pydantic AI alone: the same bytes are sent, and the same is made of every reply."""

import asyncio
import copy
import dataclasses
import functools
import gzip
import json
import logging
import random
from typing import Literal

import httpx2
import pytest
from aiohttp import web
from pydantic_ai import Agent, models

import kedi
from kedi_lang.adapters.base import Channel
from kedi_lang.adapters.pydantic import PydanticAdapter, lean, messages
from kedi_lang.model.events import CallRecord
from kedi_lang.model.question import CallKind, Example, Hole, Message, Question
from kedi_lang.model.schema import OutputSchema
from tests.support import fake_provider
from tests.support.fake_provider import KEY, FakeProvider, Received, Said, sure
from tests.support.native_apis import claude_events
from tests.support.server_kinds import error, event_stream

pytestmark = pytest.mark.filterwarnings("ignore")

CHAT, RESPONSES, CLAUDE = "openai-chat:gpt-4o-mini", "openai:gpt-5.1", "anthropic:claude-haiku-4-5"
NATIVE_CLAUDE = "anthropic:claude-opus-5"
every_api = pytest.mark.parametrize("model", [CHAT, RESPONSES, CLAUDE])
MOOD = OutputSchema({"mood": Literal["good", "bad"]})
OUTPUTS = [MOOD, OutputSchema({"counts": dict[str, int], "names": list[str]}), None]
SETTINGS = [
    {},
    {"max_tokens": 50},
    {"temperature": 0.5, "seed": 3, "stop_sequences": ["x"], "timeout": 7},
    {"extra_headers": {"X-Team": "a", "Accept-Encoding": "identity"}, "extra_body": {"user": "b"}},
]
TEXTS = ["Fine.", ' "quoted" \\ \n', "çğ 猫 🐈\u2028\x00\x7f", '"kedi-gap-0"', "user", " ", "half \ud83d", "x" * 9000]
SAYINGS = [
    *[sure(0.8, mood="good")] * 6,
    Said(' {"mood": "bad"}\n'),
    Said("猫 \u2028 🐈"),
    Said(""),
    Said('<think>Hm.</think>{"mood": "bad"}'),
    Said("<thinking>Hm.</thinking>Yes."),
    Said("<think>Hm"),
    Said('{"mood": "go', finish="length"),
    Said(finish="content_filter"),
    Said(refusal="I will not."),
]
FAILURES = [
    lambda: error(401, "bad key"),
    lambda: error(404),
    lambda: error(400, "too long", code="context_length_exceeded"),
    lambda: error(529),
    lambda: error(200, "late", code=503),
    lambda: web.json_response({"error": {"message": "slow down"}}, status=429, headers={"Retry-After": "3"}),
    lambda: web.Response(text="<html>Log in</html>", content_type="text/html"),
    lambda: web.Response(body=b"", content_type="application/json"),
]
ODD_VALUES = [None, 0, 7, "", "other", [], {}, True]


class Apis(FakeProvider):
    """All three, which keeps each request as it came."""

    async def _handle(self, http):
        headers = {name.lower(): value for name, value in http.headers.items()}
        self.requests.append((http.path, http.raw_path, headers, await http.read()))
        answer = self.script(Received(http.path, http.headers, body := await http.json()))
        if answer is None:
            http.transport.abort()
        if isinstance(answer, web.StreamResponse | None):
            return answer or web.Response()
        return event_stream(answer) if body.get("stream") else web.json_response(answer)


@pytest.fixture
def apis(monkeypatch):
    with Apis(functools.partial(reply_to, said=SAYINGS[0])) as fake:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{fake.url}?tenant=a%2Fb")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", fake.url.removesuffix("/v1"))
        for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
            monkeypatch.setenv(name, KEY)
        yield fake


@pytest.fixture
def read_by_pydantic_ai(monkeypatch):
    """Grows by one for each reply that Pydantic AI has read."""
    seen, reply = [], messages.reply
    monkeypatch.setattr(messages, "reply", lambda *given: seen.append(1) or reply(*given))
    return seen


def reply_to(request, said, thinks=False, cached=0):
    if request.path.endswith("/messages"):
        return _claudes(request, said, thinks, cached)
    if request.is_responses:
        reply = fake_provider._response(said, request)
        reply["output"][:0] = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"}] * thinks
        reply["usage"]["input_tokens_details"]["cached_tokens"] = cached
        return reply
    reply = fake_provider._completion(said, request)
    reply["choices"][0]["message"] |= {"reasoning_content": "Hm."} if thinks else {}
    reply["usage"]["prompt_tokens_details"] = {"cached_tokens": cached}
    return reply


def _claudes(request, said, thinks, cached):
    blocks, stop = [{"type": "text", "text": said.text}], "end_turn"
    if request.body.get("tools") and said.text.strip().endswith('"}') and "<" not in said.text:
        blocks = [{"type": "tool_use", "id": "use_1", "name": "final_result", "input": json.loads(said.text)}]
        stop = "tool_use"
    reply = {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": request.body["model"],
        "content": [{"type": "thinking", "thinking": "Hm.", "signature": "signed"}] * thinks + blocks,
        "stop_reason": {"length": "max_tokens", "content_filter": "refusal"}.get(said.finish, stop),
        "usage": {
            "input_tokens": 3,
            "output_tokens": 2,
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": 2 * cached,
        },
    }
    return claude_events(reply) if request.body.get("stream") else reply


def places_in(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(inner)


def script_for(seed):
    """Gives the same reply each time."""

    def script(request):
        chance = random.Random(seed)
        if chance.random() < 0.15:
            return chance.choice(FAILURES)()
        return reply_to(request, chance.choice(SAYINGS), chance.random() < 0.3, chance.choice([0, 4, 9]))

    return script


def damaged(request, seed):
    """A plain reply with one member changed or left out, at any depth."""
    chance, reply = random.Random(seed), copy.deepcopy(reply_to(request, SAYINGS[0], thinks=True, cached=4))
    places = list(places_in(reply))
    # Or most changes would fall among the bytes of the tokens.
    holder, key = chance.choices(places, [0.1 if type(holder) is list else 1 for holder, _ in places])[0]
    holder[key] = chance.choice(ODD_VALUES)
    if chance.random() < 0.2:
        del holder[key]
    return reply


async def outcome(adapter, question):
    try:
        return await adapter.generate(question, Channel(CallRecord(None, 0, model=question.model), print))
    except Exception as failure:
        return type(failure), str(failure), vars(failure)


def assert_alike(cases, apis, monkeypatch):
    """Asks each question on both routes, with its script. Gives how many replies the lean route could read alone."""
    adapters = {0: PydanticAdapter(), float("inf"): PydanticAdapter()}
    shapes, plainly = [], lean.LeanRoute._plainly
    monkeypatch.setattr(lean.LeanRoute, "_plainly", lambda *given: shapes.append(found := plainly(*given)) or found)

    async def compare():
        for question, apis.script in cases:
            found = []
            for calls, adapter in adapters.items():
                monkeypatch.setattr(lean, "CALLS_BEFORE_LEARNING", calls)
                apis.requests.clear()
                found.append((await outcome(adapter, question), list(apis.requests)))
            assert found[0] == found[1]
        for adapter in adapters.values():
            await adapter.aclose()

    asyncio.run(compare())
    plain = [shape for shape, answer in shapes if answer]
    return len(plain) - len(set(plain))


def varied_cases(model):
    chance = random.Random(model)
    for number, settings in enumerate(SETTINGS):
        output, shots = OUTPUTS[number % 3], 2 * (number == 2)
        instructions, effort = chance.choice([None, " Be brief, 猫. "]), chance.choice([None, None, "low"])
        form = Question(CallKind.TEMPLATE if output else CallKind.RAW, (), output, model=model, settings=settings)
        form = dataclasses.replace(form, instructions=instructions, effort=effort, wants_confidence=number % 2 == 1)
        for _ in range(16):
            examples = tuple(Example((chance.choice(TEXTS[:5]),), chance.choice(TEXTS[:6])) for _ in range(shots))
            parts = (chance.choice(TEXTS), *[Hole("mood")] * bool(output))
            yield dataclasses.replace(form, parts=parts, examples=examples), script_for(chance.random())


@pytest.mark.parametrize("model", [CHAT, RESPONSES, CLAUDE, "openai-chat:qwen3", NATIVE_CLAUDE])
def test_requests_answers_and_failures_are_those_of_pydantic_ai(apis, monkeypatch, model):
    assert assert_alike(varied_cases(model), apis, monkeypatch) > 5


@every_api
def test_a_damaged_reply_is_not_taken_for_one_that_both_read_alike(apis, monkeypatch, model):
    question = Question(CallKind.TEMPLATE, ("It is ", Hole("mood")), MOOD, model=model, wants_confidence=True)
    whole = functools.partial(reply_to, said=SAYINGS[0], thinks=True, cached=4)
    scripts = [whole] * 3 + [functools.partial(damaged, seed=seed) for seed in range(50)]
    assert assert_alike([(question, script) for script in scripts], apis, monkeypatch) > 1


def labelled(model, rows=40, directives="", concurrency=1):
    with kedi.interactive(model=model) as session:
        source = f'{directives}@mood_of(text):\n  >> <text> is [mood: Literal["good", "bad"]].\n  = <mood>\n= `mood_of`'
        return list(session.execute(source).map([f"Row {number}" for number in range(rows)], concurrency=concurrency))


@every_api
def test_most_rows_of_a_table_take_it_and_no_rehearsal_is_sent(apis, read_by_pydantic_ai, model):
    assert labelled(model) == ["good"] * 40
    assert len(apis.requests) == 40
    assert len(read_by_pydantic_ai) == lean.CALLS_BEFORE_LEARNING + 1


@pytest.mark.parametrize("model", [CHAT, RESPONSES, NATIVE_CLAUDE])
def test_a_correction_sends_back_the_reply_with_its_reasoning(apis, monkeypatch, model):
    def script(request):
        return reply_to(request, Said('{"mood": "good"}' if request.prompts[1:] else '{"mood": "so-so"}'), thinks=True)

    apis.script, sent = script, []
    for calls in (0, 100):
        monkeypatch.setattr(lean, "CALLS_BEFORE_LEARNING", calls)
        monkeypatch.setenv("KEDI_STORE", "off")
        assert labelled(model, 4) == ["good"] * 4
        sent.append([body for *_, body in apis.requests[-8:]])
    assert len(apis.requests) == 16
    assert sent[0] == sent[1]


def test_rows_in_flight_learn_from_a_refusal(apis):
    def script(request):
        if len(apis.requests) > 30 and "temperature" in request.body:
            return error(400, "Not any more.", param="temperature", code="unsupported_value")
        return reply_to(request, SAYINGS[0])

    apis.script = script
    with kedi.interactive(model=CHAT) as session:
        session.execute("> settings:\n  temperature: 0.5\n@mood_of(text):\n  >> <text> is [mood].\n  = <mood>")
        assert list(session.execute("= `mood_of`").map(list(map(str, range(80))), concurrency=8)) == ["good"] * 80


def test_a_dropped_connection_is_tried_again(apis):
    apis.script = lambda request: None if len(apis.requests) == 20 else reply_to(request, SAYINGS[0])
    assert labelled(CHAT) == ["good"] * 40
    assert len(apis.requests) == 41


@pytest.mark.parametrize("times", [1, 2])
@pytest.mark.parametrize("model", [CHAT, CLAUDE])
def test_compressed_replies_with_long_headers_are_read_here(apis, read_by_pydantic_ai, model, times):
    def script(request):
        reply = reply_to(request, SAYINGS[0])
        response = event_stream(reply) if request.body.get("stream") else web.json_response(reply)
        for _ in range(times):
            response.body = gzip.compress(response.body)
        response.headers.update({"Content-Encoding": ", ".join(["gzip"] * times), "X-Trace": "a" * 20_000})
        return response

    apis.script = script
    assert labelled(model, 12) == ["good"] * 12
    assert (len(apis.requests), len(read_by_pydantic_ai)) == (12, lean.CALLS_BEFORE_LEARNING + 1)


def test_a_reply_that_cannot_be_decompressed_fails_as_usual(apis, monkeypatch):
    def broken(request):
        return web.Response(body=b"not gzip", headers={"Content-Encoding": "gzip"})

    question = Question(CallKind.RAW, ("Hello",), model=CHAT)
    assert assert_alike([(question, apis.script)] * 3 + [(question, broken)], apis, monkeypatch) == 1


@pytest.mark.parametrize(("after", "concurrency"), [(0, 8), (15, 1)])
def test_a_server_that_only_httpx_can_read_is_left_to_it_after_one_request(apis, after, concurrency):
    def script(request):
        response = web.json_response(reply_to(request, SAYINGS[0]))
        if len(apis.requests) > after:
            response.headers.extend([("Content-Length", str(len(response.body)))] * 2)
        return response

    apis.script = script
    assert labelled(CHAT, 30, concurrency=concurrency) == ["good"] * 30
    assert len(apis.requests) == 31


def test_a_request_that_could_stall_while_it_is_written_takes_the_usual_route(apis, read_by_pydantic_ai):
    labelled(CHAT, 12, f"> system: {'long ' * 13_000}\n")
    assert len(read_by_pydantic_ai) == 12


def test_a_new_key_is_used_at_once(apis, monkeypatch):
    with kedi.interactive(model=CHAT) as session:
        mood_of = session.execute("@mood_of(text):\n  >> <text> is [mood].\n  = <mood>\n= `mood_of`")
        for key in (KEY, f"{KEY}-renewed"):
            monkeypatch.setenv("OPENAI_API_KEY", key)
            apis.requests.clear()
            mood_of.map([f"{len(key)} {number}" for number in range(12)], concurrency=1)
            assert [headers["authorization"] for _, _, headers, _ in apis.requests] == [f"Bearer {key}"] * 12


def test_cookies_go_back(apis):
    def script(request):
        response = web.json_response(reply_to(request, SAYINGS[0]))
        response.set_cookie("turn", str(len(apis.requests)))
        return response

    apis.script = script
    labelled(CHAT, 15)
    assert [headers["cookie"] for _, _, headers, _ in apis.requests[1:]] == [f"turn={n}" for n in range(1, 15)]


def test_a_request_that_depends_on_its_text_is_left_to_pydantic_ai(apis, read_by_pydantic_ai, monkeypatch):
    usual = messages.settings
    monkeypatch.setattr(messages, "settings", lambda asked, model: usual(asked, model) | {"seed": len(asked.text)})
    labelled(CHAT, 15)
    assert len(read_by_pydantic_ai) == len(apis.requests) == 15


def test_a_reply_that_pydantic_ai_reads_otherwise_is_left_to_it(apis, monkeypatch):
    monkeypatch.setattr(messages, "_text", lambda response: '{"mood": "bad"}')
    assert labelled(CHAT, 15) == ["bad"] * 15


@pytest.mark.parametrize("watcher", ["instrumentation", "a patched SDK", "a patched transport", "a log"])
def test_whoever_watches_the_requests_sees_them_all(apis, read_by_pydantic_ai, monkeypatch, caplog, watcher):
    from openai.resources.chat.completions import AsyncCompletions

    if watcher == "instrumentation":
        monkeypatch.setattr(Agent, "_instrument_default", True)
    elif watcher == "a log":
        caplog.set_level(logging.DEBUG, "openai")
    elif watcher == "a patched transport":
        handle = httpx2.AsyncHTTPTransport.handle_async_request
        monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", lambda *given: handle(*given))
    else:
        create = AsyncCompletions.create
        monkeypatch.setattr(AsyncCompletions, "create", functools.wraps(create)(lambda *a, **k: create(*a, **k)))
    labelled(CHAT, 15)
    assert len(read_by_pydantic_ai) == 15


def test_history_and_forbidden_requests_take_the_usual_route(apis, read_by_pydantic_ai, monkeypatch):
    async def ask():
        adapter, question = PydanticAdapter(), Question(CallKind.RAW, ("Hello",), model=CHAT)
        for _ in range(12):
            await outcome(adapter, question)
        before = len(read_by_pydantic_ai)
        for _ in range(12):
            await outcome(adapter, dataclasses.replace(question, history=(Message("user", "Hi"),)))
        assert len(read_by_pydantic_ai) == before + 12
        monkeypatch.setattr(models, "ALLOW_MODEL_REQUESTS", False)
        assert "not allowed" in (await outcome(adapter, question))[1]
        await adapter.aclose()

    asyncio.run(ask())
