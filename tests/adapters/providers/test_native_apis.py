"""Anthropic, Gemini and Bedrock, through their own SDKs and through DSPy."""

import json

import pytest
from aiohttp import web

from kedi_lang.model.call_errors import SharedCallError
from tests.support.fake_provider import KEY
from tests.support.native_apis import NativeApis, answering
from tests.support.programs import failure, run
from tests.support.server_kinds import Route, error, event_stream, google_error, then

TEXT = "[r] << hello\n= <r>"
MODELS = {"anthropic": "claude-haiku-4-5", "google": "gemini-flash-latest", "bedrock": "us.amazon.nova-lite-v1:0"}
CLAUDE = [Route("pydantic", "anthropic"), Route("pydantic", "anthropic", True), Route("dspy", "anthropic")]
GEMINI = [route._replace(provider="google") for route in CLAUDE]
BEDROCK = Route("pydantic", "bedrock")


@pytest.fixture
def apis(monkeypatch, tmp_path):
    with NativeApis() as fake:
        no_files = dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), str(tmp_path / "none"))
        for name, value in (fake.env | no_files | {"GEMINI_API_KEY": KEY}).items():
            monkeypatch.setenv(name, value)
        yield fake


def aws_error(status, kind, message):
    return web.json_response({"message": message}, status=status, headers={"x-amzn-errortype": kind})


def no_credit(posted):
    return error(400, "Your credit balance is too low to access the API.", type="invalid_request_error")


def bad_key(posted):
    return google_error(400, "ErrorInfo", reason="API_KEY_INVALID")


def spent_today(posted):
    return google_error(429, "QuotaFailure", violations=[{"quotaId": "GenerateRequestsPerDayPerModel"}])


def unknown_model(posted):
    return aws_error(400, "ValidationException", "The provided model identifier is invalid.")


@pytest.mark.parametrize(
    ("route", "script"),
    [
        *((route, no_credit) for route in CLAUDE),
        *((route, script) for route in GEMINI for script in (bad_key, spent_today)),
        (BEDROCK, unknown_model),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_what_every_row_would_meet_stops_the_job(apis, route, script):
    apis.script = script
    with route.to(MODELS[route.provider]):
        failure(TEXT, kind=SharedCallError)
    assert len(apis.requests) == 1


@pytest.mark.parametrize("route", [*CLAUDE, *GEMINI, BEDROCK], ids=str)
def test_only_kedi_retries(apis, route):
    def busy(posted):
        return aws_error(429, "ThrottlingException", "Too many.")

    apis.script = then(busy, busy, answering("at last"))
    with route.to(MODELS[route.provider]):
        assert "request_limit" in str(failure("> budget:\n  request_limit: 1\n" + TEXT))
        assert len(apis.requests) == 1
        assert run(TEXT) == "at last"


@pytest.mark.parametrize("route", [CLAUDE[1], GEMINI[1]], ids=str)
def test_a_stream_without_its_end_is_no_reply(apis, route):
    apis.script = then(answering("ha", is_cut=True), answering("whole"))
    with route.to(MODELS[route.provider]):
        assert run(TEXT) == "whole"


def test_an_error_event_is_sorted_by_its_own_type(apis):
    def saying(kind):
        return lambda posted: event_stream([{"type": "error", "error": {"type": kind, "message": "no"}}])

    apis.script = then(saying("overloaded_error"), saying("authentication_error"))
    with CLAUDE[1].to(MODELS["anthropic"]):
        failure(TEXT, kind=SharedCallError)
    assert len(apis.requests) == 2


@pytest.mark.filterwarnings("error:`dict` fields")
@pytest.mark.parametrize("route", CLAUDE, ids=str)
@pytest.mark.parametrize("model", ["claude-haiku-4-5", "claude-sonnet-5"])
@pytest.mark.parametrize("effort", ["", "> effort: low\n"])
def test_a_dict_stays_open_on_claude(apis, route, model, effort):
    apis.script = answering('{"shelves": [{"jar": 2}]}')
    with route.to(model):
        assert run(effort + ">> We hold [shelves: list[dict[str, int]]].\n= `shelves`") == [{"jar": 2}]
    body = apis.requests[0].body
    assert "format" not in body.get("output_config", {})
    assert '"additionalProperties": {"type": "integer"}' in json.dumps(body).replace("\\", "")
    if body.get("thinking", {}).get("type") == "enabled":
        assert body.get("tool_choice", {"type": "auto"})["type"] == "auto"


@pytest.mark.parametrize("route", [CLAUDE[0], CLAUDE[2], GEMINI[0], GEMINI[2]], ids=str)
def test_a_login_in_the_address_and_a_key_with_a_line_end_work(apis, monkeypatch, route):
    apis.script = answering("fine")
    for name, value in (apis.env | {"GEMINI_API_KEY": KEY}).items():
        monkeypatch.setenv(name, f"{KEY}\n" if value == KEY else value.replace("//", "//ada:sesame@"))
    with route.to(MODELS[route.provider]):
        assert run(TEXT) == "fine"
    headers = apis.requests[0].headers
    assert (headers["Authorization"], headers.get("x-api-key") or headers["x-goog-api-key"]) == (
        "Basic YWRhOnNlc2FtZQ==",
        KEY,
    )


@pytest.mark.parametrize("route", [CLAUDE[0], GEMINI[0], BEDROCK], ids=str)
def test_all_proxy_is_used(apis, monkeypatch, route):
    apis.script = answering("straight")
    with NativeApis(answering("proxied")) as proxy, route.to(MODELS[route.provider]):
        monkeypatch.setenv("ALL_PROXY", proxy.url.removesuffix("/v1"))
        assert run(TEXT) == "proxied"
