"""One client making many typed calls, in a process of its own: `python -m benchmarks.bulk_clients CLIENT CALLS`."""

from __future__ import annotations

import asyncio
import json
import os
import resource
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Literal

import pydantic

IN_FLIGHT = 100
WARM_UP = 2 * IN_FLIGHT

Work = Callable[[list[str]], list[Any]]


class Mood(pydantic.BaseModel):
    mood: Literal["good", "bad"]


def with_kedi(adapter: str | None, result: str = "<mood>", model: str = "openai-chat:gpt-4o-mini") -> Work:
    import kedi

    # The names have known prices, so that working out each call's cost is counted.
    session = kedi.interactive(adapter=adapter, model=model)
    session.execute("```\ndef helper(mood): return mood\n```")
    mood_of = session.execute(
        f'@mood_of(text):\n  >> <text> is [mood: Literal["good", "bad"]].\n  = {result}\n= `mood_of`'
    )
    return partial(mood_of.map, concurrency=IN_FLIGHT)


def with_usual_route() -> Work:
    """What a call costs that the lean route does not cover."""
    from kedi_lang.adapters.pydantic import lean

    lean.CALLS_BEFORE_LEARNING = sys.maxsize
    return with_kedi(None)


def with_query() -> Work:
    import kedi

    @kedi.query(adapter="direct", model="openai-chat:gpt-4o-mini")
    def mood_of(text: str) -> str:
        """kedi
        >> <text> is [mood: Literal["good", "bad"]].
        = <mood>
        """

    return partial(mood_of.map, concurrency=IN_FLIGHT)


def in_flight(call: Callable[[str], Awaitable[Any]], loop: asyncio.AbstractEventLoop | None = None) -> Work:
    async def call_all(texts: list[str]) -> list[Any]:
        slots = asyncio.Semaphore(IN_FLIGHT)

        async def limited(text: str) -> Any:
            async with slots:
                return await call(text)

        return await asyncio.gather(*map(limited, texts))

    runner = loop or asyncio.new_event_loop()
    return lambda texts: runner.run_until_complete(call_all(texts))


def with_aiohttp() -> Work:
    import aiohttp

    loop, url = asyncio.new_event_loop(), os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    client = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, loop=loop), loop=loop)
    shape = {"type": "json_schema", "json_schema": {"name": "mood", "schema": Mood.model_json_schema()}}

    async def call(text: str) -> Any:
        body = {"model": "fake", "messages": [{"role": "user", "content": text}], "response_format": shape}
        async with client.post(url, json=body) as response:
            return Mood.model_validate_json((await response.json())["choices"][0]["message"]["content"])

    return in_flight(call, loop)


def with_baml(provider: str = "openai-generic", address: str = "OPENAI_BASE_URL") -> Work:
    os.environ["BAML_LOG"] = "off"
    from baml_py import BamlRuntime

    source = """
    class Mood { mood "good" | "bad" }
    client<llm> Fake {
      provider "PROVIDER"
      options { base_url env.ADDRESS
                api_key env.KEY
                model "fake" }
    }
    function MoodOf(text: string) -> Mood {
      client Fake
      prompt #"{{ _.role("user") }} {{ text }} {{ ctx.output_format }}"#
    }
    """.replace("PROVIDER", provider)
    variables = {"ADDRESS": os.environ[address], "KEY": os.environ["OPENAI_API_KEY"], "BAML_LOG": "off"}
    runtime = BamlRuntime.from_files(".", {"mood.baml": source}, variables)
    context = runtime.create_context_manager()

    async def call(text: str) -> Any:
        result = await runtime.call_function("MoodOf", {"text": text}, context, None, None, [], variables, {})
        return result.cast_to(sys.modules[__name__], sys.modules[__name__], sys.modules[__name__], False, runtime)

    return in_flight(call)


def with_agent() -> Work:
    from pydantic_ai import Agent

    return in_flight(Agent("openai-chat:fake", output_type=Mood).run)


def with_langchain() -> Work:
    from langchain.chat_models import init_chat_model

    return in_flight(init_chat_model("openai:fake").with_structured_output(Mood).ainvoke)


def with_dspy() -> Work:
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    import dspy

    model = dspy.LM("openai/fake", api_base=os.environ["OPENAI_BASE_URL"], cache=False, model_type="chat")
    dspy.configure(lm=model, adapter=dspy.JSONAdapter())
    predict = dspy.Predict("text -> mood: Literal['good', 'bad']")
    return in_flight(lambda text: predict.acall(text=text))


CLIENTS: dict[str, Callable[[], Work]] = {
    "direct": partial(with_kedi, "direct"),
    "query": with_query,
    "threads": partial(with_kedi, "direct", "`helper(mood)`"),
    "chat": partial(with_kedi, None),
    "responses": partial(with_kedi, None, model="openai:gpt-4o-mini"),
    "anthropic": partial(with_kedi, None, model="anthropic:claude-haiku-4-5"),
    "usual": with_usual_route,
    "aiohttp": with_aiohttp,
    "baml": with_baml,
    "baml-responses": partial(with_baml, "openai-responses"),
    "baml-anthropic": partial(with_baml, "anthropic", "ANTHROPIC_BASE_URL"),
    "agent": with_agent,
    "langchain": with_langchain,
    "dspy": with_dspy,
}


def main(client: str, calls: int) -> None:
    work, texts = CLIENTS[client](), [f"Review number {number}" for number in range(calls)]
    work([f"Warm-up {number}" for number in range(WARM_UP)])
    start, cpu, kilobytes = time.perf_counter(), time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert len(work(texts)) == calls
    figures = {
        "seconds": time.perf_counter() - start,
        "cpu": (time.process_time() - cpu) / calls * 1000,
        "grown": (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - kilobytes) * 1024 / calls,
    }
    print(json.dumps(figures), flush=True)
    # BAML's threads can crash an orderly exit.
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
