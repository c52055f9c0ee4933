"""Mistakes that newcomers make: each is refused before a request, and its hint leads the right way."""

import pytest

import kedi
from kedi.errors import KediExecutionError
from kedi_lang.model.call_errors import TransientCallError
from tests.support.fake_provider import HttpError
from tests.support.programs import failure

LABELS = ["red", "green"]


@pytest.mark.parametrize(
    ("source", "hint"),
    [
        (">> It has [stars: integer].", "Did you mean int?"),
        (">> It is [colour: Literal[`['red', float('nan')]`]].", "dropna()"),
        ("@f(day: date):\n  = a\n= <f(2030-01-02)>", "date.fromisoformat()"),
        ("> model: opnai:gpt-4o-mini\n>> Hello", "Did you mean openai?"),
    ],
)
def test_a_hint(provider, source, hint):
    assert hint in failure(source).hint
    assert provider.requests == []


@pytest.mark.parametrize("adapter", ["pydantic", "langchain", "dspy"])
def test_half_an_emoji_is_named_and_not_retried(provider, adapter):
    error = failure(f"> adapter: {adapter}\n>> Judge <`'a' + chr(0xD83D)`>: [mood]")
    assert "d83d" in error.message.lower()
    assert not isinstance(error, TransientCallError)


def test_a_server_without_the_responses_api_gets_the_other_prefix_offered(provider):
    def script(request):
        raise HttpError(404)

    provider.script = script
    assert failure("> model: openai:llama3\n>> Hello").hint.endswith("openai-chat:llama3")


def test_a_query_that_reads_a_global_is_told_of_env():
    @kedi.query
    def first():
        """kedi
        = `LABELS[0]`
        """

    with pytest.raises(KediExecutionError) as caught:
        first()
    assert 'env={"LABELS": LABELS}' in caught.value.hint


def test_a_query_that_renders_its_typed_result_is_warned_of(caplog):
    @kedi.query
    def is_late(text) -> bool:
        """kedi
        >> <text> is [late: bool].
        = <late>
        """

    assert caplog.messages == [
        "In is_late, <late> gives text, and the result is declared as bool. For the value itself, write = `late`"
    ]
