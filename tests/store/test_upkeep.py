"""`kedi store`, and what a notebook shows of the store."""

import time

import pytest

from kedi_lang.cli import main
from tests.support.jobs import SAY, paid
from tests.support.kernels import Kernel


@pytest.fixture
def command(capsys):
    def run(*words):
        assert main(["store", *words]) == 0
        return capsys.readouterr().out

    return run


def test_the_contents_are_shown_by_procedure_and_model(command, say, store):
    assert "is empty" in command() and not store.exists()
    say.map(["a", "b"])
    say.map(["a"], extra=1)
    say.using(model="openai-chat:rival").map(["a"])
    heading, _, *rows = command().splitlines()
    assert f"{store} holds 3 answers in" in heading
    assert [row.split()[:3] for row in rows] == [["say", "openai-chat:fake", "2"], ["say", "openai-chat:rival", "1"]]


def test_prune_deletes_the_old_and_clear_the_rest(command, mapped, provider, monkeypatch, store):
    last_month = time.time() - 31 * 86400
    with monkeypatch.context() as earlier:
        earlier.setattr(time, "time", lambda: last_month)
        mapped(["old"])
    mapped(["new"])
    assert command("prune", "--older-than", "30d").startswith("Deleted 1 answer.")
    paid(provider)
    mapped(["old", "new"])
    assert paid(provider) == ["old"]
    assert command("clear").startswith("Deleted 2 answers.") and b"new #" not in store.read_bytes()


@pytest.mark.parametrize("words", ["prune", "clear --older-than 1d", "prune --older-than 30", "drop"])
def test_a_wrong_command_deletes_nothing(command, mapped, words):
    mapped(["a"])
    with pytest.raises(SystemExit):
        main(["store", *words.split()])
    assert "holds 1 answer " in command()


def test_a_restarted_notebook_pays_nothing_and_says_so_outside_the_compared_text(provider, tmp_path):
    cells = []
    for _ in range(2):
        with Kernel("kedi", tmp_path, **provider.env) as kernel:
            kernel.kedi(SAY)
            cells += [kernel.python("say.map(['a', 'b'])"), kernel.python("say.map(['a', 'b'])")]
            shown = kernel.run("%kedi store").displays
            refused = kernel.run("%kedi store prune").error
    assert [one.usage["reused"] for one in cells] == [0, 2, 2, 2] and paid(provider) == ["a", "b"]
    assert len({repr([output.data for output in one.outputs]) for one in cells}) == 1
    assert "holds 2 answers" in shown[0]["text/plain"] and "openai-chat:fake" in shown[1]["text/plain"]
    assert "--older-than" in refused


def test_a_notebook_that_only_imports_kedi_tells_a_rerun_from_a_repeat(provider, tmp_path):
    with Kernel("python3", tmp_path, **provider.env) as kernel:
        kernel.run("%unload_ext kedi")
        kernel.run(f"import kedi; say = kedi.interactive().execute({SAY!r})")
        shown = [kernel.run("say.map(['a']) + say.map(['a'])").text for _ in range(2)]
    assert shown == ["['a #0', 'a #1']"] * 2
