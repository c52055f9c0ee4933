"""The answer is found in the replies of compatible servers, with no second request."""

import pytest

import kedi
from kedi.errors import InvalidReplyError
from tests.support.fake_provider import Said, UseTools
from tests.support.programs import failure, run
from tests.support.server_kinds import CHAT, RESPONSES, edited, message_of, then

TEXT = "[r] << hello\n= <r>"
COUNT = ">> Count [n: int].\n= `n`"
DOUBLE = "@double(n: int) -> int:\n  = `2 * n`\n> approval: allow\n> use: double\n"
every_route = pytest.mark.parametrize("route", CHAT + RESPONSES, ids=str)
every_chat_route = pytest.mark.parametrize("route", CHAT, ids=str)
with_tools = pytest.mark.parametrize("route", [route for route in CHAT if route.adapter != "direct"], ids=str)


def result_for(provider, session, program, reply):
    provider.script, before = lambda request: reply, len(provider.requests)
    result = session.execute(program)
    assert len(provider.requests) == before + 1
    return result


@every_route
def test_reasoning_is_left_out(provider, route):
    with route.to("qwen3"), kedi.interactive() as session:
        for thought in [
            '<think>\nNot {"n": 1}.\n</think>\n\n',
            "\n<think></think>",
            "Well.\n</think>\n",
            "Hm.</think>",
        ]:
            assert result_for(provider, session, TEXT, thought + "Good day.") == "Good day."
            assert result_for(provider, session, COUNT, thought + '{"n": 2}') == 2


@every_route
def test_tags_that_belong_to_the_answer_stay(provider, route):
    with route.to("qwen3"), kedi.interactive() as session:
        for text in ["Write <think>this</think> first.", "It ends with `</think>`."]:
            assert result_for(provider, session, TEXT, text) == text
        for tag in ["<think>a</think>b", "a</think>b"]:
            assert result_for(provider, session, ">> It is [tag].\n= <tag>", f'{{"tag": "{tag}"}}') == tag
    with route.to("qwen3"), kedi.interactive(env={"row": "a</think>b"}) as session:
        assert result_for(provider, session, "[r] << Copy <row>\n= <r>", "a</think>b") == "a</think>b"


@every_route
@pytest.mark.parametrize("finish", ["stop", "length"])
def test_reasoning_that_never_ends_is_no_answer(provider, route, finish):
    provider.script = lambda request: Said("<think>Let me see", finish)
    with route.to("qwen3"):
        failure("> settings:\n  max_tokens: 4\n" + TEXT, kind=InvalidReplyError)


def in_parts(piece):
    if text := message_of(piece).get("content"):
        thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
        message_of(piece)["content"] = [thought, *({"type": "text", "text": half} for half in (text[:2], text[2:]))]


ODDITIES = {
    "parts": in_parts,
    "null id": lambda piece: piece.update(id=None),
    "numeric id": lambda piece: piece.update(id=17),
    "bare envelope": lambda piece: [piece.pop(name) for name in ("id", "created", "model", "object")],
    "null error": lambda piece: piece.update(error=None),
}


@every_chat_route
def test_an_odd_envelope_holds_a_good_answer(provider, route):
    with route.to("mistral-small"), kedi.interactive() as session:
        for name, oddity in ODDITIES.items():
            for program, answer, value in [(TEXT, "Good day to you.", "Good day to you."), (COUNT, {"n": 3}, 3)]:
                provider.script, provider.requests[:] = edited(answer, oddity), []
                assert (name, session.execute(program), len(provider.requests)) == (name, value, 1)


@with_tools
@pytest.mark.parametrize("call_id", [None, 7])
def test_a_tool_call_with_an_odd_id_is_answered(provider, route, call_id):
    def edit(piece):
        for call in message_of(piece).get("tool_calls", ()):
            call["id"] = call_id

    provider.script = then(edited(UseTools(("double", {"n": 4})), edit), lambda request: request.tool_results[0])
    with route.to("m"):
        assert run(DOUBLE + TEXT) == "8"
    _, asked, told = provider.requests[1].messages
    assert asked["tool_calls"][0]["id"] == told["tool_call_id"] != ""


@with_tools
def test_no_framework_makes_up_the_end_of_a_tool_call(provider, route):
    provider.script = then(lambda request: UseTools(("final_result", '{"n": 1')), lambda request: {"n": 12})
    with route.to("m"):
        assert run(DOUBLE + COUNT) == 12


@every_chat_route
@pytest.mark.parametrize("model", ["gemini-2.5-flash", "alias"])
def test_thinking_that_only_the_total_counts_is_output(provider, route, model):
    provider.script = edited("fine", lambda piece: (piece["usage"] or {}).update(total_tokens=120))
    before = kedi.usage()
    with route.to(model):
        run(TEXT)
    assert kedi.usage().output_tokens - before.output_tokens == 100
