import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from kedi_lang.adapters.local.encoder import embed
from kedi_lang.model.call_errors import SharedCallError
from tests.support.embedded import install_encoder

TEXTS = ["The cat sleeps on the sofa.", "A kitten is napping on the couch.", "Interest rates rose in March."]


@pytest.fixture(autouse=True)
def encoder(home):
    install_encoder(home)


def test_texts_that_mean_the_same_are_closest():
    vectors = embed(TEXTS)
    assert (vectors.shape, vectors.dtype) == ((3, 384), np.float32)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert vectors[0] @ vectors[1] > 0.5 > 0.1 > vectors[0] @ vectors[2]


def test_a_vector_does_not_depend_on_the_other_texts_or_the_thread():
    with ThreadPoolExecutor(3) as pool:
        alone = np.vstack(list(pool.map(lambda text: embed([text]), TEXTS)))
    assert embed([*TEXTS, "The dog sleeps on the rug.", *TEXTS])[4:] == pytest.approx(alone, abs=1e-5)


def test_any_text_has_a_vector():
    vectors = embed(["", " ", "\ud800\0", "word " * 300, "word " * 3_000_000])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert vectors[3] == pytest.approx(vectors[4], abs=1e-5)
    assert embed([]).shape == (0, 384)


def test_many_texts_show_progress_and_few_do_not():
    events = []
    embed(TEXTS, emit=events.append)
    assert not events
    embed([str(number) for number in range(501)], emit=events.append)
    assert (events[-1].done, events[-1].total, events[-1].finished) == (501, 501, True)


def test_what_is_no_encoder_is_refused_with_the_cause(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "t5"}))
    with pytest.raises(SharedCallError, match="as an encoder: its architecture is t5"):
        embed(TEXTS, str(tmp_path))
    with pytest.raises(SharedCallError, match="there is no encoder at 'minilm'"):
        embed(TEXTS, "minilm")
