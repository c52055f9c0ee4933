"""Each kind of server gets a request that it accepts, under the identity that the call always had."""

import json

import pytest

import kedi
from tests.support.programs import failure, run
from tests.support.server_kinds import (
    CHAT,
    RESPONSES,
    WHOLE_CHAT,
    effort_of,
    error,
    reasoning_model,
    schema_holder,
    seen_by_model,
    without_json_schema,
)

TEXT = "[r] << hello\n= <r>"
BIN = '>> A jar goes in [bin: Literal["glass", "paper"]].\n= <bin>'
LIMITED = "> settings:\n  max_tokens: 50\n  temperature: 0\n"
every_route = pytest.mark.parametrize("route", CHAT + RESPONSES, ids=str)
every_framework = pytest.mark.parametrize("route", WHOLE_CHAT, ids=str)


@every_route
def test_a_server_that_only_masks_tokens_shows_the_model_choices_and_descriptions(provider, route):
    with route.to("qwen3"):
        run(f"> system: Be brief.\n{BIN}")
        run('>> A jar weighs [weight: Annotated[int, "in grams"]].')
    choices, description = map(seen_by_model, provider.requests)
    assert "glass" in choices and "paper" in choices and "in grams" in description
    assert [message["role"] for message in provider.requests[0].messages][1:] == ["user"]
    assert provider.requests[0].system.startswith("Be brief.")


@every_route
@pytest.mark.parametrize(("model", "program"), [("gpt-4o", BIN), ("qwen3", ">> Count [n: int].")])
def test_no_tokens_go_to_a_schema_that_the_model_knows_anyway(provider, route, model, program):
    with route.to(model):
        run(program)
    assert provider.requests[0].system is None


@pytest.mark.parametrize("route", CHAT, ids=str)
@pytest.mark.parametrize("model", ["llama3.2", "deepseek-chat", "anthropic/claude-haiku-4.5", "openai/gpt-5"])
def test_compatible_servers_get_the_older_name_of_the_token_limit(provider, route, model):
    with route.to(model):
        run(LIMITED + TEXT)
    body = provider.requests[0].body
    assert (body["max_tokens"], body.keys() & {"max_completion_tokens", "store"}) == (50, set())


@pytest.mark.parametrize("route", CHAT, ids=str)
@pytest.mark.parametrize("model", ["deepseek-chat", "house-model"])
def test_captures_work_without_json_schema(provider, route, model):
    provider.script = without_json_schema({"bin": "glass"})
    with route.to(model):
        assert run(BIN) == "glass"
    has_to_learn = model == "house-model" and route.adapter != "langchain"
    assert len(provider.requests) == 1 + has_to_learn
    assert "paper" in seen_by_model(provider.requests[-1])


@every_route
def test_strict_is_asked_of_openai_where_it_fits(provider, route):
    many = [f"c{number}" for number in range(1001)]
    kinds = {"Crate": True, f"Literal{many[1:]}": True, f"Literal{many}": False, "dict[str, int]": False}
    with route.to("gpt-4o"):
        for kind in kinds:
            run(f"~Crate(size: int, note: str | None)\n>> It is [it: {kind}].")
    assert [bool(schema_holder(request).get("strict")) for request in provider.requests] == list(kinds.values())
    assert json.dumps(provider.requests[0].schema).count('"additionalProperties": false') == 2
    assert provider.requests[3].schema["properties"]["it"]["additionalProperties"] == {"type": "integer"}


@every_framework
def test_a_schema_that_strict_refuses_is_sent_without_it(provider, route):
    refusal = "Invalid schema for response_format 'captures'"
    provider.script = lambda request: error(400, refusal) if schema_holder(request).get("strict") else {"bin": "paper"}
    with route.to("gpt-4o"):
        assert run(BIN) == "paper"


@every_framework
def test_a_dict_stays_open_on_claude_behind_a_compatible_server(provider, route):
    provider.script = lambda request: {"stock": {"jar": 2}}
    with route.to("anthropic/claude-sonnet-5"):
        assert run(">> We hold [stock: dict[str, int]].\n= `stock`") == {"jar": 2}
    assert "json_schema" not in provider.requests[0].body.get("response_format", {})
    assert "additionalProperties" in seen_by_model(provider.requests[0])


@pytest.mark.parametrize("route", [*RESPONSES, WHOLE_CHAT[2]._replace(provider="openai")], ids=str)
def test_responses_are_not_stored(provider, route):
    with route.to("gpt-5.5-pro"):
        run(TEXT)
    assert provider.requests[0].is_responses and provider.requests[0].body["store"] is False


@pytest.mark.parametrize("route", WHOLE_CHAT[:3], ids=str)
def test_a_user_may_ask_for_storing(provider, route):
    with route._replace(provider="openai").to("gpt-4o"):
        run("> settings:\n  extra_body: `{'store': True}`\n" + TEXT)
    assert provider.requests[0].body["store"] is True


@pytest.mark.filterwarnings("ignore:Sampling parameters")
@every_route
@pytest.mark.parametrize(("model", "asked", "sent"), [("gpt-5-mini", "max", "high"), ("o3", "minimal", "low")])
def test_a_known_reasoning_model_is_asked_rightly_at_once(provider, route, model, asked, sent):
    provider.script = reasoning_model("fine")
    with route.to(model):
        assert run(f"{LIMITED}> effort: {asked}\n{TEXT}") == "fine"
    (request,) = provider.requests
    assert (effort_of(request), request.body.get("max_completion_tokens") or request.body["max_output_tokens"]) == (
        sent,
        50,
    )


@pytest.mark.parametrize("route", CHAT, ids=str)
def test_a_reasoning_model_under_another_name_is_learned_once(provider, route):
    provider.script = reasoning_model("fine")
    with route.to("production"), kedi.interactive() as session:
        assert [session.execute(f"{LIMITED}> effort: max\n{TEXT}") for _ in range(2)] == ["fine"] * 2
    last = provider.requests[-1]
    assert (len(provider.requests), last.body["max_completion_tokens"], effort_of(last)) == (5, 50, "high")


@every_framework
def test_budgets_see_the_request_that_was_refused(provider, route):
    provider.script = reasoning_model("fine")
    with route.to("production"):
        assert "request_limit" in str(failure(f"> budget:\n  request_limit: 1\n{LIMITED}{TEXT}"))
    assert len(provider.requests) == 1


@every_framework
def test_a_refusal_that_no_mending_helps_fails_the_row(provider, route):
    def script(request):
        name = "max_tokens" if "max_tokens" in request.body else "max_completion_tokens"
        return error(400, "no limits here", param=name, code="unsupported_parameter")

    provider.script = script
    with route.to("m"):
        assert "no limits here" in failure(LIMITED + TEXT).message
    assert len(provider.requests) == 2


@every_framework
@pytest.mark.parametrize("model", ["production", "gpt-4o"])
def test_a_mended_call_is_recorded_as_it_was_written_and_replays(provider, tmp_path, route, model):
    provider.script, cassette = reasoning_model({"bin": "glass"}), tmp_path / "calls.jsonl"
    for _ in range(2):
        provider.requests.clear()
        with route.to(model), kedi.interactive(cassette=cassette) as session:
            assert session.execute(LIMITED + BIN) == "glass"
    recorded = cassette.read_text()
    assert provider.requests == [] and '"temperature"' in recorded
    assert not [word for word in ("max_completion_tokens", "JSON Schema", "additionalProperties") if word in recorded]
