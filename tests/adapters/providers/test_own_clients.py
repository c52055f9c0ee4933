"""Models that the user built, whose requests do not pass through Kedi's transport."""

import dspy
import pytest
from langchain_openai import ChatOpenAI
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel

import kedi
from kedi.agent_adapter import DSPyAdapter, LangChainAdapter, PydanticAdapter
from kedi_lang.model.call_errors import SharedCallError
from tests.support.programs import Watcher, failure, run
from tests.support.server_kinds import error, pieces_of, seen_by_model, sent_as, then

TEXT = "[r] << hello\n= <r>"
BUILDERS = {
    "chat": lambda url: PydanticAdapter(OpenAIChatModel("qwen3")),
    "responses": lambda url: PydanticAdapter(OpenAIResponsesModel("qwen3")),
    "langchain": lambda url: LangChainAdapter(ChatOpenAI(model="qwen3", max_retries=0)),
    "dspy": lambda url: DSPyAdapter(dspy.LM("openai/qwen3", "chat", api_base=url, cache=False, num_retries=0)),
}


@pytest.fixture(params=BUILDERS)
def own(request, provider):
    kedi.configure(adapter=BUILDERS[request.param](provider.url))


def test_the_model_sees_the_choices_and_its_reasoning_is_left_out(provider, own):
    provider.script = lambda request: '<think>Hm.</think>{"bin": "glass"}'
    assert run('>> A jar goes in [bin: Literal["glass", "paper"]].\n= <bin>') == "glass"
    (request,) = provider.requests
    assert "paper" in seen_by_model(request)


def test_refusals_are_sorted_by_the_same_table(provider, own):
    provider.script = lambda request: error(400, code="model_not_found")
    assert "model's name" in failure(TEXT, kind=SharedCallError).hint


@pytest.mark.parametrize("own", ["chat", "responses", "langchain"], indirect=True)
def test_a_stream_without_its_end_is_no_reply(provider, own):
    provider.script = then(lambda request: sent_as(pieces_of("ha", request)[:-2], request), lambda request: "whole")
    with Watcher(streaming=True):
        assert run(TEXT) == "whole"
