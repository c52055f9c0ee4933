"""Every framework adapter, through its real client, against the loopback fake."""

import socket
import sys

import pytest
from aiohttp import web
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import kedi
from kedi.agent_adapter import PydanticAdapter
from kedi.errors import InvalidReplyError, MissingExtraError, ModelCallError
from kedi_lang.model.call_errors import SharedCallError
from tests.support.fake_provider import KEY, Drop, HttpError, Said
from tests.support.programs import Watcher, failure, in_turn, lines_of, run

ROUTES = [
    ("pydantic", "openai-chat:fake"),
    ("pydantic", "openai:fake"),
    ("direct", "openai-chat:fake"),
    ("langchain", "openai:fake"),
    ("dspy", "openai-chat:fake"),
]
FRAMEWORKS = ["pydantic", "direct", "langchain", "dspy"]


@pytest.fixture(params=[(*route, streamed) for route in ROUTES for streamed in (False, True)], ids=str)
def watcher(request, provider, quick_retries):
    adapter, model, streamed = request.param
    kedi.configure(adapter=adapter, model=model)
    with Watcher(streaming=streamed) as watching:
        yield watching


def test_typed_answers_come_back_and_are_counted(provider, watcher):
    provider.script = lambda request: {"stock": {"rope": 2}, "tags": ["b", "a"]}
    before = kedi.usage()
    program = (
        "> system: Be brief.\n> effort: high\n>> We hold [stock: dict[str, int]], [tags: set[str]].\n= `stock, tags`"
    )
    assert run(program) == ({"rope": 2}, {"a", "b"})
    (request,) = provider.requests
    assert (request.system, request.headers["Authorization"]) == ("Be brief.", f"Bearer {KEY}")
    assert "high" in str(request.body.get("reasoning_effort") or request.body["reasoning"])
    assert kedi.usage().total_tokens - before.total_tokens == 25
    assert watcher.streamed() == ('{"stock": {"rope": 2}, "tags": ["b", "a"]}' if watcher.streaming else "")


def test_an_invalid_reply_is_sent_back_for_correction(provider, watcher):
    provider.script = in_turn("not json", {"n": "four"}, {"n": 4})
    assert run(">> Count [n: int].\n= `n`") == 4
    assert "n is 'four'" in provider.requests[2].prompt


def test_passing_faults_are_retried(provider, watcher):
    page = web.Response(text="<html>busy</html>", content_type="text/html")
    provider.script = in_turn(HttpError(429), Drop(), HttpError(503), page, "at last")
    assert run("[r] << hello\n= <r>") == "at last"
    assert len(provider.requests) == 5


@pytest.mark.parametrize(
    ("answer", "kind", "mention"),
    [
        (HttpError(401, "wrong key"), SharedCallError, "OPENAI_API_KEY"),
        (HttpError(404, "no such model"), SharedCallError, "no such model"),
        (HttpError(400, "too long"), ModelCallError, "too long"),
        (Said('{"n', finish="length"), InvalidReplyError, "max_tokens"),
    ],
)
def test_lasting_faults_are_not_retried(provider, watcher, answer, kind, mention):
    provider.script = in_turn(answer)
    error = failure("# first\n>> Count [n: int].", kind=kind)
    assert (type(error), lines_of(error), len(provider.requests)) == (kind, [2], 1)
    assert mention in str(error)


def test_a_key_that_the_provider_echoes_is_hidden(provider, watcher):
    provider.script = in_turn(f"It is {KEY}.", HttpError(400, f"bad header {KEY}"))
    assert run("[r] << hello\n= <r>") == f"It is {KEY}."
    assert KEY not in str(failure("[r] << hello")) + watcher.streamed()


def test_a_dead_endpoint_names_its_address(monkeypatch, watcher):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://{address}/v1")
        assert f"cannot connect to http://{address}" in failure("[r] << hello", kind=SharedCallError).message


@pytest.mark.parametrize("adapter", FRAMEWORKS)
def test_a_refusal_is_never_passed_off_as_an_answer(provider, adapter):
    provider.script = lambda request: Said(refusal="I will not")
    assert "I will not" in failure(f"> adapter: {adapter}\n[r] << hello", kind=InvalidReplyError).message


@pytest.mark.parametrize("adapter", FRAMEWORKS)
def test_a_key_that_is_missing_and_then_set_works_in_the_same_session(provider, session, monkeypatch, adapter):
    with monkeypatch.context() as bare, pytest.raises(SharedCallError, match="%kedi key OPENAI_API_KEY"):
        bare.delenv("OPENAI_API_KEY")
        bare.delenv("OPENAI_BASE_URL")
        session.execute(f"> adapter: {adapter}\n[r] << hello")
    session.execute("[r] << hello")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-another-0123456789")
    session.execute("[r] << hello")
    assert [request.headers["Authorization"][7:] for request in provider.requests] == [KEY, "sk-another-0123456789"]


def test_a_missing_provider_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "groq", None)
    assert 'pip install ".[groq]"' in failure("> model: groq:llama\n[r] << hello", kind=MissingExtraError).hint


@pytest.mark.parametrize("model", ["test", "gpt-4o", "opnai:gpt-4o"])
def test_a_model_without_a_real_provider_is_refused(model):
    assert "provider:name" in failure(f"> model: {model}\n[r] << hello", kind=SharedCallError).hint


def test_a_vendor_slash_name_is_converted(provider):
    run("> model: openai/some-model\n[r] << hello")
    assert provider.requests[0].body["model"] == "some-model"


def test_a_model_of_another_family_gets_the_whole_schema_as_its_output_tool():
    def answer(messages, info):
        (tool,) = info.output_tools
        assert tool.parameters_json_schema["properties"]["stock"]["additionalProperties"] == {"type": "integer"}
        return ModelResponse([ToolCallPart(tool.name, {"stock": {"rope": 2}})])

    kedi.configure(adapter=PydanticAdapter(FunctionModel(answer)))
    assert run(">> We hold [stock: dict[str, int]].\n= `stock`") == {"rope": 2}
