"""`request_retries`, `> fallback:` and outages, against a provider on loopback."""

import itertools
import pickle

import pytest
from aiohttp import web

import kedi
from kedi.errors import ConfigurationError, KediParseError, ModelCallError
from kedi_lang.adapters.direct import DirectAdapter
from kedi_lang.analysis.assistant import Assistant
from kedi_lang.analysis.library import Library
from kedi_lang.model.backends import FRAMEWORK, backend_names
from kedi_lang.model.call_errors import MissingAdapterCapabilityError, SharedCallError
from kedi_lang.model.events import CallFinished, Notice
from kedi_lang.model.ledger import Ledger
from kedi_lang.model.source import Source
from tests.support.fake_provider import Drop, HttpError, Said, UseTools
from tests.support.programs import Watcher, failure, run

ASK = "[r] << hello\n= <r>"
ONCE = "> settings:\n  request_retries: 0\n"
SPARE = ONCE + "> fallback: openai-chat:spare\n"
ECHO = "@echo(n: int):\n  [r] << <n>\n  = <r>\n= `echo`"
STAMP = "@stamp() -> str:\n  > tool:\n    risk: read_only\n  > show: stamped\n  = done\n> use: stamp\n"


@pytest.fixture(autouse=True)
def _direct(quick_retries):
    kedi.configure(adapter="direct")


def answering(**by_model):
    """A model that is not listed answers with its name."""

    def script(request):
        if isinstance(answer := by_model.get(request.body["model"], request.body["model"]), Exception):
            raise answer
        return answer(request) if callable(answer) else answer

    return script


def models(provider):
    return [request.body["model"] for request in provider.requests]


@pytest.mark.parametrize("adapter", backend_names(FRAMEWORK))
def test_each_model_spends_its_retries_on_the_same_request(provider, adapter):
    provider.script = answering(fake=HttpError(503), second=HttpError(429), third={"n": 4})
    listed = "> fallback:\n  openai-chat:second  # cheap\n  `('openai-chat:third', 'openai-chat:fourth')`\n"
    assert run(f"> adapter: {adapter}\n> settings:\n  request_retries: 1\n{listed}>> Count [n: int].\n= `n`") == 4
    assert models(provider) == ["fake", "fake", "second", "second", "third"]
    first, *others = [request.body | {"model": ""} for request in provider.requests]
    assert others == [first] * 4 and "request_retries" not in str(first)


@pytest.mark.parametrize(
    ("answer", "requests"),
    [(HttpError(500), 5), (HttpError(429), 10), (Drop(), 5), (HttpError(429, headers={"Retry-After": "3600"}), 1)],
)
def test_the_usual_retries_come_first(provider, answer, requests):
    provider.script = answering(fake=answer)
    assert run("> fallback: openai-chat:spare\n" + ASK) == "spare"
    assert models(provider) == ["fake"] * requests + ["spare"]


@pytest.mark.parametrize("answer", [HttpError(401), HttpError(400), Said(refusal="no"), "not json"])
def test_nothing_else_switches_models(provider, answer):
    provider.script = answering(fake=answer)
    failure(SPARE + ">> Count [n: int].", kind=ModelCallError)
    assert set(models(provider)) == {"fake"}


def test_a_stream_that_has_begun_is_not_taken_over(provider):
    piece = 'data: {"choices": [{"delta": {"content": "Once upon"}}]}\n\n'
    provider.script = answering(fake=lambda request: web.Response(text=piece, content_type="text/event-stream"))
    with Watcher(streaming=True) as watcher:
        failure(SPARE + ASK, kind=ModelCallError)
    assert (watcher.streamed(), models(provider)) == ("Once upon", ["fake"])


def test_every_attempt_counts_against_the_budget(provider):
    provider.script = answering(fake=HttpError(503))
    failure(SPARE + "> budget:\n  request_limit: 1\n" + ASK, kind=kedi.RunBudgetExceeded)
    assert models(provider) == ["fake"]


def test_one_error_reports_every_model(provider):
    provider.script = answering(fake=HttpError(503, "resting"), spare=HttpError(429, "busy"))
    _, first, second = failure(SPARE + ASK, kind=ModelCallError).message.splitlines()
    assert "openai-chat:fake" in first and "resting" in first and "openai-chat:spare" in second and "busy" in second


@pytest.mark.parametrize("adapter", ["pydantic", "langchain", "dspy"])
def test_a_switch_repeats_no_tool_and_credits_each_model(provider, capsys, adapter):
    def first(request):
        if request.tool_results:
            raise HttpError(503)
        return UseTools(("stamp", {}))

    def second(request):
        return UseTools(("stamp", {})) if len(request.tool_results) < 2 else " ".join(request.tool_results)

    provider.script, ledger = answering(**{"gpt-4o-mini": first, "gpt-4o": second}), Ledger()
    chosen = f"> adapter: {adapter}\n> model: openai-chat:gpt-4o-mini\n> fallback: openai-chat:gpt-4o\n"
    with Watcher() as watcher:
        assert run(chosen + ONCE + STAMP + ASK) == "done done"
    assert capsys.readouterr().out == "stamped\n" * 2
    assert models(provider) == ["gpt-4o-mini"] * 2 + ["gpt-4o"] * 2
    (finished,) = watcher.seen(CallFinished)
    assert finished.call.model == finished.call.answer.model == "openai-chat:gpt-4o"
    ledger.add(finished.call)
    # A reply is 20 tokens in and 5 out: at $0.15 and $0.60 a million, or at $2.50 and $10.
    assert [(one.calls, one.requests, one.input_tokens, one.cost) for one in ledger.report().by_model.values()] == [
        (0, 2, 20, pytest.approx(6e-6)),
        (1, 2, 40, pytest.approx(200e-6)),
    ]


def test_history_carries_over_both_ways_without_response_ids(provider):
    def all_but_the_second(request):
        if request.prompt == "two":
            raise HttpError(503)
        return "first"

    provider.script = answering(large=all_but_the_second)
    chosen = "> adapter: pydantic\n> model: openai:large\n> fallback: openai:small\n> history: enabled\n"
    run(chosen + ONCE + "[a] << one\n[b] << two\n[c] << three")
    assert models(provider) == ["large", "large", "small", "large"]
    *_, to_backup, last = provider.requests
    assert [message["content"] for message in last.messages] == ["one", "first", "two", "small", "three"]
    assert "id" not in to_backup.messages[1] and "id" not in last.messages[3]


def test_another_provider_gets_neither_the_key_nor_the_cache_of_the_first(provider, monkeypatch):
    monkeypatch.setenv("OLLAMA_BASE_URL", provider.url)
    provider.script = answering(fake=HttpError(503))
    settings = {"extra_headers": {"X-Api-Key": "k-0123456789", "X-Team": "a"}, "extra_body": {"prompt_cache_key": "c"}}
    with kedi.context(adapter="pydantic", settings=settings, fallback="ollama:spare", request_retries=0):
        assert run(ASK) == "spare"
    sent = [
        (one.headers.get("X-Api-Key"), one.headers["X-Team"], one.body.get("prompt_cache_key"))
        for one in provider.requests
    ]
    assert sent == [("k-0123456789", "a", "c"), (None, "a", None)]


def test_nor_does_it_get_the_key_that_an_adapter_holds(provider):
    from kedi.agent_adapter import LangChainAdapter

    provider.script = answering(fake=HttpError(503))
    own = {"api_key": "k-0123456789", "base_url": provider.url}
    adapter = LangChainAdapter("fake", model_settings={**own, "model_provider": "openai"})
    with kedi.context(adapter=adapter, model=None, fallback="openai-chat:spare", request_retries=0):
        assert run(ASK).endswith("spare")
    assert ["k-0123456789" in one.headers["Authorization"] for one in provider.requests] == [True, False]


@pytest.mark.parametrize(
    ("lines", "asked"),
    [
        ("> fallback: openai-chat:inner\n", ["fake", "inner"]),
        ("> fallback: `[]`\n", ["fake"]),
        ("> model: openai-chat:other\n", ["other", "spare"]),
        ("> if: `True`:\n  > fallback: `[]`\n", ["fake", "spare"]),
        ("> profile: p:\n  > fallback:\n    openai-chat:inner\n> use: p\n", ["fake", "inner"]),
        ("> settings:\n  request_retries: `None`\n> fallback: `[]`\n", ["fake"] * 5),
    ],
)
def test_the_list_is_scoped_like_the_model(provider, lines, asked):
    provider.script = answering(**dict.fromkeys(["fake", "other", "inner", "spare"], HttpError(503)))
    failure(SPARE + lines + ASK, kind=ModelCallError)
    assert models(provider) == asked


def test_a_subagent_and_a_pickled_procedure_keep_the_list(provider, session):
    provider.script = answering(fake=HttpError(503))
    team = "> profile: child:\n  > system: Child.\n> profile: lead:\n  > subagent: child\n> use: lead\n"
    run("> adapter: pydantic\n" + SPARE + team + "> task [job]: child:\n  >> Work.\n> await: job")
    assert pickle.loads(pickle.dumps(session.execute(SPARE + ECHO)))(1) == "spare"
    assert models(provider) == ["fake", "spare"] * 2


def test_python_options_and_an_adapters_own_number(provider):
    provider.script, adapter = answering(fake=HttpError(503)), DirectAdapter()
    adapter.request_retries = 2
    kedi.configure(adapter=adapter, fallback=["openai-chat:spare"])
    assert run(ASK) == "spare"
    with kedi.context(fallback=None, request_retries=0):
        failure(ASK, kind=ModelCallError)
    assert models(provider) == ["fake"] * 3 + ["spare", "fake"]


def test_neither_is_part_of_a_calls_identity(provider, tmp_path):
    with kedi.context(cassette=tmp_path / "calls.jsonl"):
        assert run(ASK) == run(SPARE + ASK)
    for program in (ECHO, SPARE + ECHO):
        with kedi.interactive() as session:
            session.execute(program).map([1])
    assert len(provider.requests) == 2


@pytest.mark.parametrize(
    "text",
    [
        "> fallback:",
        "> fallback: none",
        "> fallback: []",
        "> fallback: a:b, c:d",
        '> fallback: "a:b"',
        "> fallback:\n  - a:b",
        "> fallback:\n  <spare>",
        "> fallback:\n  `a` b",
        "> fallback: a:b\n  c:d",
        "> settings:\n  request_retries: -1",
        "> settings:\n  request_retries: true",
    ],
)
def test_a_slip_is_a_parse_error(text):
    assert failure(text, kind=KediParseError).hint


@pytest.mark.parametrize("value", ["None", "''", "3", "['a:b', 3]", "{'a:b'}", "[['a:b']]"])
def test_a_bad_entry_fails_before_any_request(provider, value):
    assert "a fallback model cannot be" in failure(f"> fallback:\n  `{value}`\n{ASK}").message
    assert provider.requests == []


@pytest.mark.parametrize("options", [{"fallback": 3}, {"request_retries": -1}, {"settings": {"request_retries": True}}])
def test_a_bad_option_is_refused(options):
    with pytest.raises(ConfigurationError):
        kedi.context(**options)


def test_it_needs_a_first_model_and_a_framework():
    assert "no model to fall back from" in failure(SPARE + ASK).message
    assert failure("> agent: claude\n" + SPARE + ASK, kind=MissingAdapterCapabilityError).requirement == "fallback"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("> fall", ["fallback: "]),
        ("> fallback: openai-", ["openai-chat:"]),
        ("> fallback:\n  a:b\n  openai-", ["openai-chat:"]),
        ("> fallback:\n  local:HuggingFaceTB/SmolLM2-3", ["local:HuggingFaceTB/SmolLM2-360M-Instruct"]),
        ("[spares] = a\n> fallback:\n  `spa", ["spares"]),
        ("> settings:\n  request_", ["request_retries: "]),
    ],
)
def test_completion(typed, offered):
    lines = typed.split("\n")
    found = Assistant(Source(typed), Library(None)).complete(len(lines), len(lines[-1]))
    assert [symbol.name for symbol in found.symbols] == offered


def down_after(rows, until=lambda: False):
    arrivals = itertools.count(1)

    def script(request):
        if next(arrivals) > rows and request.body["model"] == "fake" and not until():
            raise HttpError(503, "down")
        return request.prompt

    return script


def test_a_job_stops_in_an_outage_and_later_pays_for_the_rest_alone(provider, session):
    echo, provider.script = session.execute(ECHO), down_after(50)
    with pytest.raises(kedi.BatchError, match="stopped with 50 of 200 rows done") as caught:
        echo.map(range(200), errors="keep")
    assert isinstance(caught.value, SharedCallError) and len(provider.requests) < 150
    provider.script, provider.requests = lambda request: request.prompt, []
    assert echo.map(range(200)) == list(map(str, range(200)))
    assert len(provider.requests) == 150


def test_a_job_says_that_it_is_paused_and_goes_on(provider, session):
    with Watcher() as watcher:
        provider.script = down_after(50, until=lambda: watcher.seen(Notice))
        assert session.execute(ECHO).map(range(100)) == list(map(str, range(100)))
    assert "The job is paused" in watcher.seen(Notice)[0].text


def test_a_job_with_a_backup_does_not_pause(provider, session):
    provider.script = down_after(20)
    assert session.execute(SPARE + ECHO).map(range(100)) == list(map(str, range(100)))
    assert models(provider).count("fake") == 100


def test_using_takes_both_options(provider, session):
    provider.script = answering(fake=HttpError(503))
    assert session.execute(ECHO).using(fallback="openai-chat:spare", request_retries=0)(1) == "spare"
    assert models(provider) == ["fake", "spare"]


def test_a_map_inside_a_row_keeps_its_concurrency(provider, session):
    provider.latency = 0.02
    session.execute("@pair(n: int):\n  [a] << A <n>\n  [b] << B <n>\n  = <a><b>")
    session.execute("@outer(n: int) -> list:\n  = `pair.map(range(3), concurrency=1)`\n= `outer`").map([1])
    assert (len(provider.requests), provider.peak) == (6, 1)
