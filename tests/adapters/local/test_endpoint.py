import json

import openai
import pytest
from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from kedi_lang.model.secrets import redact
from tests.support.programs import run

HELLO = [{"role": "user", "content": "Say hello."}]


class Stock(BaseModel):
    count: int


@pytest.fixture
def chat(small):
    place = small.endpoint()
    with openai.OpenAI(base_url=place.base_url, api_key=place.api_key, max_retries=0) as client:
        yield lambda messages, **options: client.chat.completions.create(
            model=place.model, messages=messages, **options
        )


def test_the_endpoint_is_on_loopback_and_needs_its_key(small):
    place = small.endpoint()
    assert place == small.endpoint()
    assert place.base_url.startswith("http://127.0.0.1:")
    assert place.api_key not in redact(place.api_key) + repr(place)
    with openai.OpenAI(base_url=place.base_url, api_key="wrong") as client, pytest.raises(openai.AuthenticationError):
        client.chat.completions.create(model=place.model, messages=HELLO)


def test_text_is_the_same_whole_streamed_and_in_process(small, chat):
    whole = chat(HELLO, max_tokens=3).choices[0]
    streamed = "".join(chunk.choices[0].delta.content or "" for chunk in chat(HELLO, max_tokens=3, stream=True))
    assert whole.message.content == streamed == small.raw("Say hello.", settings={"max_tokens": 3}).text
    assert whole.finish_reason == "length"


def test_a_response_format_is_obeyed(chat):
    wanted = {"type": "json_schema", "json_schema": {"name": "Stock", "schema": Stock.model_json_schema()}}
    reply = chat([{"role": "user", "content": "We have 14 lamps. How many lamps?"}], response_format=wanted)
    assert json.loads(reply.choices[0].message.content) == {"count": 14}


@pytest.mark.parametrize("stream", [False, True])
def test_a_refused_request_is_a_client_error(chat, stream):
    with pytest.raises(openai.BadRequestError, match="context holds 8,192 tokens"):
        chat([{"role": "user", "content": " word" * 9000}], stream=stream)
    with pytest.raises(openai.BadRequestError, match="not a Chat Completions request"):
        chat([{"content": "no role"}], stream=stream)


@pytest.mark.parametrize("output_type", [str, Stock])
def test_an_agent_calls_a_tool_and_uses_its_result(small, output_type):
    place, asked = small.endpoint(), []

    def stock_of(product: str) -> int:
        """Look up how many of a product are in stock."""
        asked.append(product.lower())
        return 731

    async def run():
        async with openai.AsyncOpenAI(base_url=place.base_url, api_key=place.api_key) as client:
            model = OpenAIChatModel(place.model, provider=OpenAIProvider(openai_client=client))
            return await Agent(model, tools=[stock_of], output_type=output_type).run("How many lamps are in stock?")

    assert "731" in str(small.submit(run()).result().output)
    assert asked in (["lamp"], ["lamps"])


@pytest.mark.parametrize("adapter", ["langchain", "dspy"])
def test_another_framework_fills_a_capture_from_a_tool(small, adapter):
    program = f"""
        @stock_of(product: str) -> int:
            ###
            Look up how many of a product are in stock.
            ###
            > tool:
                risk: read_only
            = `731`
        > adapter: {adapter}
        > model: {small.model}
        >> We have 14 chairs. The number of chairs is [chairs: int].
        > use: stock_of
        [lamps: int] << How many lamps are in stock?
        = `chairs, lamps`
    """
    assert run(program) == (14, 731)
