"""What `%kedi key` says while it asks."""

import pytest

from kedi_kernel import keys


def test_it_names_the_provider_the_page_and_the_place_and_then_leaves_nothing(kernel):
    cell = kernel.run("%kedi key GROQ_API_KEY", live=True, answers=["gsk-deck-1234567890"])
    said = "".join(message["content"]["text"] for message in cell.sent("stream"))
    assert "for Groq. Make one at https://console.groq.com/keys\n" in said
    assert "until it restarts" in said
    assert "GROQ_API_KEY=... in a file named .env" in said
    assert cell.sent("input_request")[0]["content"]["prompt"] == "Groq key (GROQ_API_KEY): "
    assert cell.outputs == []

    pasted = "gsk_Ab3dEf6hIj9kLm2nOp5qRs8tUv"
    error = kernel.run(f"%kedi key {pasted}", live=True).error
    assert "only the name of a variable" in error
    assert pasted not in error


def test_a_key_for_another_server_is_not_called_the_providers(monkeypatch):
    assert "your key for OpenAI" in keys.explanation("OPENAI_API_KEY")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    assert "the server that OPENAI_BASE_URL names" in keys.explanation("OPENAI_API_KEY")
    assert keys.question("OPENAI_API_KEY") == "OPENAI_API_KEY:"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("openai", "OPENAI_API_KEY"), ("ANTROPIC_KEY", "ANTHROPIC_API_KEY"), ("FERRY_API_KEY", None)],
)
def test_a_variable_that_no_provider_reads_is_pointed_out(typed, meant):
    first_line = keys.explanation(typed).splitlines()[0]
    assert first_line == f"Kedi does not know which provider reads {typed}." + (f" Did you mean {meant}?" * bool(meant))
