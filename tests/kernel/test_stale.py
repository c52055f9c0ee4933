"""Stale cells through real kernels. The rules themselves are tested in tests/stale."""

import json

import pytest

from kedi_kernel.stale.tracker import MIME_TYPE

TRIAGE = "@triage(text) -> str:\n  >> <text> is for [team].\n  = <team>"


def count_of(cell):
    return cell.reply["execution_count"]


def stale(kernel):
    return json.loads(kernel.python("import kedi\nkedi.stale()").text)


def test_an_edited_procedure_is_listed_and_nothing_runs(kernel, provider):
    kernel.python("table = {'text': ['late']}")
    kernel.kedi(TRIAGE)
    column = kernel.python("table['team'] = list(triage.map(table['text']))")
    plot = kernel.kedi("= `table['team']`")
    kernel.kedi(TRIAGE)
    assert kernel.run("%kedi stale").displays[0]["text/plain"] == "No cell is stale."

    edited = kernel.kedi(TRIAGE.replace("is for", "goes to"))
    assert edited.outputs == []
    assert stale(kernel) == [count_of(column), count_of(plot)]
    (listed,) = kernel.run("%kedi stale").displays
    assert [" ".join(line.split()) for line in listed["text/plain"].splitlines()] == [
        "2 cells are stale. Run them in this order.",
        "Cell Why",
        f"[{count_of(column)}] triage changed in cell [{count_of(edited)}]",
        f"[{count_of(plot)}] it uses table['team'] from cell [{count_of(column)}], which is stale",
    ]
    assert len(provider.requests) == 1


def test_a_prompt_follows_the_model_and_a_magic_line_its_variable(kernel):
    kernel.kedi("> model: openai-chat:a\n[word] = hi")
    asks, echoes, shows = kernel.kedi(">> The sky is [colour]."), kernel.kedi("!echo {word}"), kernel.kedi("colour")
    kernel.kedi("> model: openai-chat:b\n[word] = ho")
    assert stale(kernel) == [count_of(asks), count_of(echoes), count_of(shows)]


@pytest.mark.parametrize("metadata", [lambda id: {"cellId": id}, lambda id: {"colab": {"cell_id": id}}])
def test_a_cell_is_known_by_its_id(kernel, monkeypatch, metadata):
    def run(cell, text):
        with monkeypatch.context() as patch:
            patch.setattr(kernel.client.session, "metadata", metadata(cell))
            return kernel.python(text)

    run("start", "x = 1")
    run("show", "x")
    run("start", "x = 2")
    assert len(stale(kernel)) == 1
    run("show", "x * 2")
    assert stale(kernel) == []


@pytest.mark.parametrize("cells", ["", "[1]", "{"])
def test_a_broken_question_for_marks_finds_nothing(kernel, cells):
    reply = kernel.client.inspect(f"%kedi stale --marks {cells}", 0, reply=True, timeout=60)["content"]
    assert (reply["status"], reply["found"], MIME_TYPE in reply["data"]) == ("ok", False, False)
