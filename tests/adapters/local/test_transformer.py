"""The two architectures whose attention depends on distances. test_encoder.py has plain BERT."""

import numpy as np
import pytest

from kedi_lang.adapters.local.classifier.reading import JUDGE, MATCHER
from kedi_lang.adapters.local.encoder import load_encoder
from kedi_lang.adapters.local.work import Waiter
from tests.support.embedded import encoder_folder


def network(name):
    return load_encoder(str(encoder_folder(name)), Waiter(print))


@pytest.mark.parametrize("name", [MATCHER, JUDGE])
def test_texts_laid_end_to_end_do_not_see_each_other(name):
    run = network(name)
    texts = [run.vocabulary.framed(run.vocabulary.pieces(text)) for text in ("a dog", "a cat", "it rains in May")]
    for text, states in zip(texts, run.states(texts), strict=True):
        assert states == pytest.approx(run.states([text])[0], abs=1e-3)


@pytest.mark.parametrize("filler", [0, 25])
def test_deberta_tells_who_did_what_also_beyond_its_exact_distances(filler):
    judge = network(JUDGE)
    pieces = judge.vocabulary.pieces
    text = pieces("Anna paid Ben. " + "The sky was grey again. " * filler)
    pairs = [judge.vocabulary.framed(text, pieces(claim)) for claim in ("Anna paid Ben.", "Ben paid Anna.")]
    logits = judge.classify(np.array([states[0] for states in judge.states(pairs)]))
    assert logits.argmax(axis=1).tolist() == [0, 1]


def test_a_control_token_in_a_text_stays_text():
    vocabulary = network(JUDGE).vocabulary
    assert not set(vocabulary.framed([])) & set(vocabulary.pieces("[CLS] yes [SEP]"))
