"""What templates, raw invokes and claims send, and what they bind."""

from datetime import date

from kedi.errors import InvalidReplyError, KediNameError
from tests.support.programs import failure, lines_of, run


def test_a_block_is_one_call_with_its_captures_left_in_place(provider):
    provider.script = lambda request: {"port": "Oban", "sails": "2030-05-01", "crew": [{"name": "Mo"}]}
    port, sails, crew = run("""
    ~Hand(name)
    [ship] = `"<Skua> [sic]"`
    >> The <ship> leaves [port]  # never sent
    on [sails: Annotated[date, "local date"]] with [crew: list[Hand]].
    = `port, sails, crew`
    """)
    (request,) = provider.requests
    assert (port, sails, type(crew[0]).__name__, crew[0].name) == ("Oban", date(2030, 5, 1), "Hand", "Mo")
    assert request.prompt.startswith("The <Skua> [sic] leaves [port]\non [sails] with [crew].\n\n")
    assert request.schema["properties"]["sails"]["description"] == "local date"


def test_a_raw_invoke_sends_its_text_unchanged(provider):
    provider.script = lambda request: {"n": 4} if request.schema else " as [it] came "
    assert run("[text] << Say it.\n[n: int] << How many?\n= `text, n`") == (" as [it] came ", 4)
    assert sorted(request.prompt for request in provider.requests) == ["How many?", "Say it."]


def test_a_capture_keeps_its_type(provider):
    assert "must be int" in failure(">> Count [n: int].\n[n] := many").message


def test_a_claim_decides_each_iteration(provider):
    provider.script = lambda request: "3 sacks" not in request.prompt
    assert run("[n] = `0`\n> loop: <n> sacks are too few\n  `n += 1`\n= `n`") == 3


def test_a_row_cannot_read_its_own_capture(provider):
    error = failure(">> Name a [date].\nAnd the day after <date>: [next].", kind=KediNameError)
    assert (lines_of(error), provider.requests) == ([2], [])
    assert ">> block" in error.hint


def test_a_row_whose_value_is_none_fails_before_the_call(provider):
    error = failure("[log] = `[]`\n>> Name a [fish].\n`log.append(1)`")
    assert ("fence" in error.hint, lines_of(error), provider.requests) == (True, [3], [])


def test_a_type_without_a_schema_fails_before_the_call(provider):
    assert lines_of(failure("```\nclass Odd: pass\n```\n>> Give [x: Odd].")) == [4]
    assert provider.requests == []


def test_an_invalid_reply_points_at_the_template_below_its_caller(provider):
    provider.script = lambda request: {"n": "four"}
    error = failure("@f():\n  >> First row.\n  Count [n: int].\n  = unread\n= <f()>", kind=InvalidReplyError)
    assert lines_of(error) == [5, 2]
