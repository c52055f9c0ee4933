"""A refusal is retried, fails its row or stops the job, by its body as well as its status."""

import pytest
from aiohttp import web

import kedi
from kedi_lang.adapters.http_errors import refused
from kedi_lang.model.call_errors import InvalidReplyError, ModelCallError, SharedCallError, TransientCallError
from tests.support.programs import failure, run
from tests.support.server_kinds import (
    CHAT,
    RESPONSES,
    STREAMED_CHAT,
    WHOLE_CHAT,
    edited,
    error,
    google_error,
    pieces_of,
    sent_as,
    then,
)

TEXT = "[r] << hello\n= <r>"
COUNT = ">> Count [n: int].\n= `n`"
every_route = pytest.mark.parametrize("route", CHAT + RESPONSES, ids=str)


def quota(period):
    return google_error(429, "QuotaFailure", violations=[{"quotaId": f"GenerateRequests{period}PerProject"}])


LASTING = {
    "unknown model": (lambda: error(400, code="model_not_found"), SharedCallError, "model's name"),
    "no quota": (lambda: error(429, type="insufficient_quota"), SharedCallError, "credit"),
    "spending limit": (lambda: error(429, code="organization_spend_limit_exceeded"), SharedCallError, "credit"),
    "low balance": (lambda: error(400, "Your credit balance is too low."), SharedCallError, "credit"),
    "bad key": (lambda: google_error(400, "ErrorInfo", reason="API_KEY_INVALID"), SharedCallError, "OPENAI_API_KEY"),
    "daily quota": (lambda: quota("PerDay"), SharedCallError, "tomorrow"),
    "proxy login": (lambda: web.Response(status=407), SharedCallError, "HTTPS_PROXY"),
    "forbidden": (lambda: error(403), SharedCallError, "key"),
    "flagged": (lambda: error(403, metadata={"flagged_input": "code=insufficient_quota"}), ModelCallError, "Reword"),
    "filtered": (lambda: error(400, code="content_filter"), InvalidReplyError, "Reword"),
    "about one input": (lambda: error(400, "too long: insufficient_quota"), ModelCallError, "size"),
}


@every_route
def test_what_lasts_is_sorted_by_its_body_and_not_sent_again(provider, route):
    with route.to("m"), kedi.interactive() as asking:
        for sent, (case, (answer, kind, advice)) in enumerate(LASTING.items(), 1):
            provider.script = lambda request, answer=answer: answer()
            with pytest.raises(ModelCallError) as caught:
                asking.execute(TEXT)
            assert (case, type(caught.value), len(provider.requests)) == (case, kind, sent)
            assert advice in caught.value.hint


@pytest.mark.parametrize("route", WHOLE_CHAT, ids=str)
@pytest.mark.parametrize(("case", "asked"), [("flagged", 3), ("spending limit", 2)])
def test_a_table_goes_on_after_a_flagged_row_and_stops_without_money(provider, route, case, asked):
    provider.script = lambda request: LASTING[case][0]() if "second" in request.prompt else "fine"
    with route.to("m"), kedi.interactive() as session, pytest.raises(kedi.BatchError) as caught:
        echo = session.execute("@echo(row):\n  [r] << <row>\n  = <r>\n= `echo`")
        echo.map(["first", "second", "third"], concurrency=1)
    assert (caught.value.partial.count("fine"), len(provider.requests)) == (asked - 1, asked)


@every_route
def test_a_quota_for_the_minute_is_retried(provider, route):
    provider.script = then(lambda request: quota("PerMinute"), lambda request: "at last")
    with route.to("m"):
        assert run(TEXT) == "at last"


@every_route
def test_a_wait_in_the_body_that_is_too_long_ends_the_retries(provider, route):
    provider.script = lambda request: google_error(429, "RetryInfo", retryDelay="7200s")
    with route.to("m"):
        failure(TEXT, kind=ModelCallError)
    assert len(provider.requests) == 1


@pytest.mark.parametrize(("headers", "wait"), [({}, 2.5), ({"Retry-After": "7"}, 7)])
def test_the_wait_comes_from_the_header_or_else_the_body(headers, wait):
    refusal = refused(429, [{"error": {"details": [{"retryDelay": "2.5s"}]}}], headers, "m", None)
    assert (type(refusal), refusal.retry_after, refusal.overloaded) == (TransientCallError, wait, True)


def failing(code, place):
    def edit(piece):
        if place == "top":
            piece["error"] = {"code": code, "message": "upstream"}
        elif piece["choices"][0]["finish_reason"]:
            piece["choices"][0] |= {"finish_reason": "error", "error": code and {"code": code, "message": "upstream"}}

    return edited({"n": 1}, edit)


@pytest.mark.parametrize("route", CHAT, ids=str)
@pytest.mark.parametrize("place", ["top", "choice"])
def test_a_failure_inside_a_200_is_sorted_by_its_own_code(provider, route, place):
    provider.script = then(failing(502, place), failing(None, place), lambda request: {"n": 2})
    with route.to("m"):
        assert run(COUNT) == 2
        for code, kind in [(402, SharedCallError), (400, ModelCallError)]:
            provider.script = failing(code, place)
            assert type(failure(COUNT)) is kind
    assert len(provider.requests) == 5


@pytest.mark.parametrize("route", RESPONSES, ids=str)
def test_a_failed_response_is_no_reply(provider, route):
    def fail(piece):
        if (response := piece.get("response", piece)).get("status") == "completed":
            response |= {"status": "failed", "error": {"code": "server_error", "message": "sorry"}}

    provider.script = then(edited("half", fail), lambda request: "whole")
    with route.to("m"):
        assert run(TEXT) == "whole"


@pytest.mark.parametrize("route", [*STREAMED_CHAT, RESPONSES[1]], ids=str)
@pytest.mark.parametrize(
    ("program", "half", "whole", "value"), [(TEXT, "ha", "all", "all"), (COUNT, {"n": 1}, {"n": 12}, 12)]
)
def test_a_stream_without_its_end_is_no_reply(provider, route, program, half, whole, value):
    provider.script = then(lambda request: sent_as(pieces_of(half, request)[:-2], request), lambda request: whole)
    with route.to("m"):
        assert run(program) == value
    assert provider.requests[1].messages == provider.requests[0].messages


@pytest.mark.parametrize("route", STREAMED_CHAT, ids=str)
@pytest.mark.parametrize("left_out", [-1, -2], ids=["done", "finish reason"])
def test_one_sign_of_its_end_makes_a_stream_whole(provider, route, left_out):
    def script(request):
        del (pieces := pieces_of("all of it", request))[left_out]
        return sent_as(pieces, request)

    provider.script = script
    with route.to("m"):
        assert (run(TEXT), len(provider.requests)) == ("all of it", 1)
