"""`query`, `bind` and what configures them."""

import asyncio
import dataclasses
import inspect
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pandas as pd
import pydantic
import pytest

import kedi
from kedi.agent_adapter import AdapterCapabilities, MissingAdapterCapabilityError, PydanticAdapter
from kedi.errors import KediExecutionError, KediParseError
from kedi.lang import compile_program, parse_program
from tests.support.fake_provider import HttpError
from tests.support.programs import in_turn


@kedi.type
class Berth(pydantic.BaseModel):
    pier: int


# fmt: off
@kedi.query
def moor(boat: str, metres: int = 9) -> Berth:
    """kedi
>> The <boat> of <metres> m moors at [berth: Berth].
    > if: `berth.pier > 0`:
      = `berth`
    """
    raise AssertionError("the body never runs")
# fmt: on


def said(**options):
    @kedi.query(**options)
    def say(text):
        """kedi
        [reply] << <text>
        = <reply>
        """

    return say


@pytest.fixture(autouse=True)
def _empty_caches():
    kedi.clear_cache()


def test_a_query_keeps_its_signature_and_returns_native_values(provider):
    provider.script = in_turn({"berth": {"pier": 2}}, {"berth": {"pier": 0}})
    assert (moor("Skua"), moor(metres="any", boat="Tern")) == (Berth(pier=2), None)
    assert provider.requests[0].prompt.startswith("The Skua of 9 m moors at [berth].")
    assert (moor.__name__, list(inspect.signature(moor).parameters)) == ("moor", ["boat", "metres"])
    with pytest.raises(TypeError, match="boat") as caught:
        moor()
    assert type(caught.value) is TypeError


def test_an_error_gives_the_line_in_the_python_file():
    @kedi.query
    def broken():
        """
        kedi
        = `1 / 0`
        """

    with pytest.raises(KediExecutionError) as caught:
        broken()
    (frame,) = caught.value.frames
    assert (__file__ in frame.title, frame.span.line) == (True, inspect.getsourcelines(broken.__wrapped__)[1] + 4)


@pytest.mark.parametrize(
    ("docstring", "kind"),
    [(None, ValueError), ("kedi = a", ValueError), ("kedi\n ", ValueError), ("kedi\n= <a", KediParseError)],
)
def test_a_bad_docstring_fails_at_decoration(docstring, kind):
    def function(): ...

    function.__doc__ = docstring
    with pytest.raises(kind):
        kedi.query(function)


def test_a_type_can_be_an_argument_and_a_query_can_be_a_method(provider):
    @kedi.type(inject=False)
    class Knot:
        turns: int

    class Sailor:
        @kedi.query
        def tie(self, shape):
            """kedi
            >> Tie [knot: `shape`].
            = `knot`
            """

    provider.script = lambda request: {"knot": {"turns": 2}}
    assert dataclasses.is_dataclass(Knot) and Sailor().tie(Knot) == Knot(2)


def test_layers_apply_in_order_and_are_read_at_each_call(provider):
    provider.script = lambda request: f"{request.body['model']} {request.system} {request.prompt}"
    say = said(system="decorated")
    kedi.configure(model="openai-chat:a", system="configured")
    with kedi.context(model="openai-chat:b", env={"text": "from env"}):
        assert say("given") == "b decorated from env"
        with ThreadPoolExecutor() as pool:
            assert pool.submit(say, "given").result() == "a decorated given"
    assert said(model=None, system=None)("given") == "fake None given"
    assert say.using(model="openai-chat:c")("given") == "c decorated given"


@pytest.mark.parametrize(
    ("options", "mention"),
    [
        ({"adapter": "dspy", "agent": "codex"}, "both"),
        ({"adapter": "codex"}, "agent="),
        ({"agent": "pydantic"}, "adapter="),
        ({"adapter": object()}, "shortname"),
        ({"approval": "maybe"}, "approval"),
        ({"effort": "vast"}, "effort"),
        ({"settings": {"heat": 1}}, "heat"),
        ({"modle": "a"}, "Did you mean model"),
        ({"hooks": []}, "hooks cannot be"),
        ({"tool_retries": 1}, "tool_retries"),
    ],
)
def test_a_bad_option_is_a_value_error_at_once(options, mention):
    for door in (kedi.query, kedi.configure, kedi.context, kedi.interactive):
        with pytest.raises(ValueError, match=mention):
            door(**options)


def test_a_parameter_may_not_share_a_tools_name():
    with pytest.raises(KediExecutionError, match="both a parameter"):
        said(tools=[kedi.tool(name="text")(lambda: 1)])("a")


def test_async_queries_overlap_and_keep_their_own_context(provider):
    @kedi.query
    async def say(text):
        """kedi
        [reply] << <text>
        = <reply>
        """

    async def under(model):
        async with kedi.context(model=f"openai-chat:{model}"):
            return await say("hello")

    async def together(request, barrier=asyncio.Barrier(2)):  # noqa: B008
        await asyncio.wait_for(barrier.wait(), 20)
        return request.body["model"]

    async def both():
        return await asyncio.gather(under("a"), under("b"))

    provider.script = together
    assert inspect.iscoroutinefunction(say) and asyncio.run(both()) == ["a", "b"]


def test_calls_in_a_session_share_a_history_and_others_do_not(provider):
    say = said()
    with kedi.session():
        say("one"), say("two")
    say("three")
    assert [request.prompts for request in provider.requests] == [["one"], ["one", "two"], ["three"]]


def test_a_query_maps_and_pickles(provider):
    provider.script = lambda request: {"berth": {"pier": int(request.prompt.split()[3])}}
    fleet = pd.DataFrame({"boat": ["Skua", None], "metres": [7.0, 8.0]})
    result = pickle.loads(pickle.dumps(moor)).map(fleet, errors="keep")
    assert (result["pier"].tolist(), len(provider.requests)) == ([7, pd.NA], 1)


def test_fifty_threads_that_miss_one_key_make_one_call(provider):
    provider.latency, barrier, say = 0.05, threading.Barrier(50), said(cache=True)
    with ThreadPoolExecutor(50) as pool:
        replies = set(pool.map(lambda _: (barrier.wait(), say("hello"))[1], range(50)))
    assert (len(replies), len(provider.requests), kedi.cache_info()) == (1, 1, kedi.CacheInfo(1, 1))


def test_the_cache_tells_apart_what_a_program_could(provider):
    say, items = said(cache=True), ["a"]
    for value in (1, True, 1.0, pd.DataFrame({"a": range(99)}), pd.DataFrame({"a": range(99)}).replace(50, 0), items):
        assert say(value) == say(value)
    items.append("b")
    say(items)
    with kedi.context(effort="low"):
        say(items)
    assert len(provider.requests) == 8


def test_failures_are_not_cached_and_results_are_copies(provider):
    @kedi.query(cache=True)
    def listed():
        """kedi
        >> List [items: list[str]].
        = `items`
        """

    provider.script = in_turn(HttpError(400), {"items": ["a"]})
    with pytest.raises(KediExecutionError):
        listed()
    listed().append("b")
    assert listed() == ["a"]


def test_a_run_in_flight_cannot_refill_a_cleared_cache_or_wait_for_itself():
    @kedi.query(cache=True)
    def apply(function):
        """kedi
        = `function()`
        """

    def again():
        return apply(again)

    apply(kedi.clear_cache)
    assert kedi.cache_info().response_entries == 0
    with pytest.raises(KediExecutionError, match="its own result"):
        again()


def test_bind_runs_a_file_and_reloads_on_request(tmp_path):
    (file := tmp_path / "total.kedi").write_text("[n] := `n + 1`\n= `n`")
    fixed, live = (kedi.bind(file=file, reload=reload, cache=True)(lambda n: ...) for reload in (False, True))
    assert live.map([1, 2]) == [2, 3]
    file.write_text("= `n * 10`")
    assert (fixed(1), live(1)) == (2, 10)
    file.write_text("> nonsense: x")
    with pytest.raises(KediParseError):
        live(1)
    with pytest.raises(FileNotFoundError):
        kedi.bind(file="absent.kedi")(lambda: ...)


class Parrot:
    kind, shortname = "agent-framework", "parrot"
    capabilities = AdapterCapabilities(supports_structured_output=True, supports_model_override=True)
    model = None

    def invoke_sync(self, *, prompt, instructions=None, **_):
        return f"{self.model}: {prompt}"

    def produce_sync(self, *, template, output_schema, **_):
        return {name: kind(pier=1) for name, kind in output_schema.items()}

    @contextmanager
    def profile_override(self, profile):
        self.model = profile.model
        yield


def test_a_custom_adapter_gets_only_what_it_supports():
    assert said(adapter=Parrot(), model="grey")("hello") == "grey: hello"
    with kedi.context(adapter=Parrot()):
        assert moor("Skua") == Berth(pier=1)
        with pytest.raises(MissingAdapterCapabilityError, match="effort"):
            said(effort="low")("hello")


def test_a_built_in_adapter_works_alone_and_in_a_compiled_program(provider):
    provider.script = lambda request: {"pier": 4} if request.schema else request.body["model"]
    adapter = PydanticAdapter("openai-chat:own")
    assert adapter.produce_sync(template="Where?", output_type=Berth) == Berth(pier=4)
    kedi.configure(model="openai-chat:ignored")
    program = parse_program("[r] << <greeting>\n= <r>")
    runtime = compile_program(program, adapter, runtime_globals={"greeting": "hi"}, run_budget=kedi.RunBudget(1))
    assert runtime.run_main() == runtime.run_main() == asyncio.run(adapter.invoke(prompt="hi")) == "own"
    asyncio.run(runtime.aclose())
