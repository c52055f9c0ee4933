"""Replies and refusals that only look like the ones which Kedi mends."""

import contextvars
from decimal import Decimal
from typing import Literal

import pytest
from aiohttp import web
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel

import kedi
from kedi.agent_adapter import PydanticAdapter
from kedi.errors import InvalidReplyError
from kedi_lang.adapters.wire.address import hide_credentials_in
from kedi_lang.model.schema import OutputSchema
from kedi_lang.model.secrets import redact
from kedi_lang.system.home import kedi_home
from tests.support.fake_provider import UseTools
from tests.support.jobs import SAY
from tests.support.programs import in_turn, run


@pytest.mark.parametrize(
    "refusal",
    [
        lambda: web.Response(status=400, text="bad input: credit_score too long"),
        lambda: web.json_response({"input": {"text": "insufficient_funds fee"}}, status=422),
    ],
)
def test_a_rows_own_words_about_money_stop_no_job(session, provider, refusal):
    provider.script = lambda request: refusal() if request.prompt == "a" else "fine"
    failed, answered = session.execute(SAY).map(["a", "b"], errors="keep")
    assert (type(failed), answered) == (kedi.errors.ModelCallError, "fine")


@pytest.mark.parametrize("text", ["Use (</think>) to end.", "The tags are <b> and </think>"])
def test_an_answer_that_speaks_of_the_closing_tag_stays_whole(provider, text):
    provider.script = lambda request: text
    assert run("> adapter: direct\n[r] << How does it end?\n= <r>") == text


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        (int, '{"v": 1, "v": 2}'),
        (dict[str, int], '{"v": {"a": 1, "a": 2}}'),
        (int, '{"v": 10//2\n}'),
        (float, '{"v": "1.000"}'),
        (Literal["k\u0131r", "yap"], '{"v": "kir"}'),
    ],
)
def test_a_reply_with_several_readings_is_refused(kind, reply):
    with pytest.raises(InvalidReplyError):
        OutputSchema({"v": kind}).decode(reply)


def test_a_decimal_that_an_sdk_has_rounded_is_asked_for_again(provider):
    digits = "12345678901234567.891"
    provider.script = in_turn(*(UseTools(("final_result", f'{{"v": {value}}}')) for value in (digits, f'"{digits}"')))
    source = "```\nfrom decimal import Decimal\n```\n> adapter: langchain\n>> It is [v: Decimal].\n= `v`"
    assert run(source) == Decimal(digits)


def test_a_mended_request_uses_no_retry_and_no_backup(provider):
    def script(request):
        if "temperature" in request.body:
            return web.json_response({"error": {"code": "unsupported_value", "param": "temperature"}}, status=400)
        return request.body["model"]

    provider.script, settings = script, "> settings:\n  temperature: 0\n  request_retries: 0\n"
    assert run(f"> adapter: direct\n{settings}> fallback: openai-chat:spare\n[r] << Hi\n= <r>") == "fake"


def test_a_key_that_json_escapes_is_not_stored(session, provider, monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", "Qm9vay/1234567890abcdefXY")
    provider.script = lambda request: '{"v": "Qm9vay\\/1234567890abcdefXY"}'
    f = session.execute("> adapter: direct\n@f(t):\n  >> <t> [v]\n  = <v>\n= `f`")
    assert f.map(["a"]) == ["Qm9vay/1234567890abcdefXY"]
    assert b"1234567890abcdefXY" not in (kedi_home() / "answers.db").read_bytes()


def test_a_key_in_an_address_is_hidden_however_it_is_echoed():
    hide_credentials_in("http://localhost/a1b2c3d4-e5f6-a7b8-c9d0/v1?api-key=AbC+dEf/123456789xyz==")
    for echo in ("a1b2c3d4-e5f6-a7b8-c9d0", "AbC dEf/123456789xyz==", "AbC%2BdEf%2F123456789xyz%3D%3D"):
        assert redact(echo) == "[redacted]"


def test_what_a_model_object_sets_for_one_row_is_not_seen_by_the_next():
    async def answer(turns, info):
        seen = variable.get()
        variable.set("set")
        return ModelResponse([TextPart(seen)])

    variable = contextvars.ContextVar("variable", default="unset")
    with kedi.interactive(adapter=PydanticAdapter(FunctionModel(answer))) as session:
        say = session.execute(SAY.removeprefix("> adapter: direct\n"))
        assert say.map(["a", "b", "c"], concurrency=1) == ["unset"] * 3
