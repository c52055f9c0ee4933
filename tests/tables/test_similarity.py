"""`embedder=`, the vectors in the store, and the choices in a cassette."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from aiohttp import web

import kedi
from kedi_lang.adapters.local import encoder
from kedi_lang.api.sessions import default_session
from kedi_lang.cli import main
from kedi_lang.runtime.run import Run
from kedi_lang.system.home import kedi_home
from kedi_lang.tables.choices import recorded_choice
from kedi_lang.tables.similarity import vectors
from tests.support.embedded import install_encoder
from tests.support.fake_provider import HttpError
from tests.support.similar import OnAnotherCpu, by_words

HOSTED = "openai:text-embedding-3-small"
TEXTS = [f"text number {number}" for number in range(10)]


def within_a_run(work, *arguments, **options):
    with kedi.context(**options):
        run = Run(default_session())
        return run.perform(work, run, *arguments)


@pytest.fixture
def hosted(provider):
    """The provider as an embeddings API, which answers out of order."""

    def script(request):
        data = [{"index": at, "embedding": row} for at, row in enumerate(by_words(request.body["input"]).tolist())]
        return web.json_response({"data": data[::-1], "usage": {"prompt_tokens": 1000, "total_tokens": 1000}})

    provider.script = script
    return provider


def test_vectors_have_length_one_and_equal_texts_are_embedded_once():
    embedder = OnAnotherCpu(0)
    found = within_a_run(vectors, ["red fox", "", "red fox", "\ud800"], embedder=embedder)
    assert found.dtype == np.float32 and np.linalg.norm(found, axis=1) == pytest.approx([1, 0, 1, 1])
    assert embedder.texts == ["red fox", "", "\ud800"] and (found[0] == found[2]).all()


def test_a_function_is_only_spot_checked_for_stored_texts_unless_it_has_changed():
    first, same, changed = OnAnotherCpu(0), OnAnotherCpu(0), OnAnotherCpu(1)
    fresh, stored, other = (within_a_run(vectors, TEXTS, embedder=one) for one in (first, same, changed))
    assert (fresh == stored).all() and len(same.texts) == 3
    assert set(changed.texts) == set(TEXTS) and (other != fresh).any(axis=1).all()


def test_a_hosted_embedder_is_paid_once_for_each_text_and_server(hosted, monkeypatch):
    before = kedi.usage().cost or 0
    found = within_a_run(vectors, TEXTS[:2], embedder=HOSTED)
    assert found == pytest.approx(within_a_run(vectors, TEXTS[:2], embedder=by_words))
    assert kedi.usage().cost - before == pytest.approx(0.00002)
    within_a_run(vectors, TEXTS[:3], embedder=HOSTED)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{hosted.url}/other")
    within_a_run(vectors, TEXTS[:1], embedder=HOSTED)
    assert [request.body["input"] for request in hosted.requests] == [TEXTS[:2], TEXTS[2:3], TEXTS[:1]]


def test_a_hosted_embedder_retries_obeys_budgets_and_keeps_what_it_paid_for(hosted, quick_retries):
    answer, texts = hosted.script, [str(number) for number in range(100)]

    def script(request):
        if len(hosted.requests) == 1:
            raise HttpError(503)
        return answer(request)

    hosted.script = script
    with pytest.raises(kedi.RunBudgetExceeded):
        within_a_run(vectors, texts, embedder=HOSTED, budget=kedi.RunBudget(request_limit=2))
    within_a_run(vectors, texts, embedder=HOSTED)
    assert [len(request.body["input"]) for request in hosted.requests] == [96, 96, 4]


def test_a_hosted_embedder_names_a_missing_key_and_is_not_asked_in_a_replay(hosted, monkeypatch, tmp_path):
    with pytest.raises(kedi.errors.CassetteMissError, match="has not recorded these rows"):
        within_a_run(vectors, TEXTS, embedder=HOSTED, cassette=tmp_path / "c.jsonl", cassette_mode="replay")
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    with pytest.raises(kedi.errors.KediError, match="OPENAI_API_KEY is not set"):
        within_a_run(vectors, TEXTS, embedder=HOSTED)
    assert not hosted.requests


@pytest.mark.parametrize(
    ("embedder", "cause"),
    [
        (lambda texts: [1.0, 2.0], r"given 2 texts, and gave the shape \(2,\)"),
        (lambda texts: [[1.0], [1.0, 2.0]], "no table of numbers"),
        (lambda texts: [[1.0], [float("nan")]], "not finite"),
        (lambda text: text.lower(), "raised AttributeError"),
        (3, "embedder cannot be"),
        (" ", "embedder cannot be"),
    ],
)
def test_a_wrong_embedder_is_named(embedder, cause):
    with pytest.raises(kedi.errors.KediError, match=cause):
        within_a_run(vectors, ["a", "b"], embedder=embedder)


def test_a_replay_and_a_store_that_is_off_write_no_file(tmp_path, monkeypatch):
    within_a_run(vectors, TEXTS, embedder=by_words, cassette=tmp_path / "c.jsonl", cassette_mode="replay")
    monkeypatch.setenv("KEDI_STORE", "off")
    within_a_run(vectors, TEXTS, embedder=by_words)
    assert not list(kedi_home().iterdir())


def test_the_store_shows_and_prunes_vectors(capsys):
    within_a_run(vectors, TEXTS, embedder=by_words)
    for words in ([], ["prune", "--older-than", "1d"], ["clear"]):
        main(["store", *words])
    shown = capsys.readouterr().out
    assert "holds 0 answers and 10 vectors" in shown and "(vectors) by_words 10 1.3 kB" in " ".join(shown.split())
    assert "Deleted 0 answers. " in shown and "Deleted 0 answers and 10 vectors." in shown


def test_a_version_2_store_gives_its_vectors():
    shutil.copy(Path(__file__).parents[1] / "store/version_2/answers.db", kedi_home())
    found = within_a_run(vectors, TEXTS[:2], embedder=HOSTED)
    assert found == pytest.approx(within_a_run(vectors, TEXTS[:2], embedder=by_words), abs=1e-3)


def test_a_cassette_gives_back_a_choice_until_it_is_refreshed_or_rests_on_something_else(tmp_path):
    def chosen(now, facts=("rows",), embedder=by_words, mode="auto"):
        options = {"cassette": tmp_path / "c.jsonl", "cassette_mode": mode, "embedder": embedder}
        return within_a_run(recorded_choice, "test", facts, lambda: [now], **options)

    assert [chosen(1), chosen(2), chosen(3, mode="replay"), chosen(4, mode="refresh"), chosen(5)] == [
        [number] for number in (1, 1, 1, 4, 4)
    ]
    assert [chosen(6, ["other"], mode="replay"), chosen(7, ["other"]), chosen(8, embedder=HOSTED)] == [[6], [7], [8]]


def test_the_embedded_encoder_is_the_default_and_its_vectors_are_stored(monkeypatch):
    install_encoder()
    texts = ["The cat sleeps.", "A kitten is napping.", "Interest rates rose."]
    cat, kitten, rates = fresh = within_a_run(vectors, texts)
    assert cat @ kitten > cat @ rates + 0.3
    monkeypatch.delattr(encoder, "embed")
    assert (within_a_run(vectors, texts, embedder=encoder.DEFAULT_ENCODER) == fresh).all()
