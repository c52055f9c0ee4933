"""The chat model's own choices. Named by its file, it has no classifier."""

import math
from typing import Literal

import pytest
from pydantic import create_model

from kedi_lang.adapters.local.classifier.findings import draw
from kedi_lang.adapters.local.model import Completion
from kedi_lang.adapters.local.scoring import chances_of
from kedi_lang.adapters.local.writer import _chance_of
from kedi_lang.model.question import CallKind
from tests.support.local_calls import question_of


def rated(caller, template, kind, call=CallKind.TEMPLATE, **values):
    question = question_of(template, {"x": kind}, call, model=caller.model, wants_confidence=True, **values)
    answer = caller.start(question).result()
    return question.output.decode(answer.text)["x"], answer.confidence


def test_the_model_is_asked_only_where_labels_part_ways():
    shares = {(1,): {2: 0.9, 3: 0.09, 4: 0.01}, (1, 2): {0: 0.25, 5: 0.75}}
    endings = [[1, 2, 0], [1, 2, 5, 6, 0], [1, 3, 7, 0], [1, 4, 8, 0], [1, 4, 9, 0]]
    chances = chances_of(endings, lambda begun, _: shares.pop(tuple(begun)), negligible=0.02)
    assert chances == pytest.approx([0.225, 0.675, 0.09, 0.005, 0.005])
    assert not shares


def test_labels_that_share_their_first_tokens_are_told_apart(small):
    kind = Literal["New York", "New York City Hall", "New Delhi"]
    value, confidence = rated(small, "The capital of India is [x].", kind)
    assert value == "New Delhi"
    assert 0.5 < confidence < 1


def test_a_not_turns_the_answer_round(small):
    plain = rated(small, "A <text> is a mammal.", bool, CallKind.CLAIM, text="whale")
    negated = rated(small, "A <text> is not a mammal.", bool, CallKind.CLAIM, text="whale")
    assert (plain[0], negated[0]) == (True, False)
    assert plain[1] == pytest.approx(negated[1], abs=0.01)


def test_a_copied_value_is_surer_than_an_invented_one(small):
    copied, invented = (rated(small, f"{text} Her age is [x].", int) for text in ("Ada is 31.", "Ada sings."))
    assert copied[0] == 31
    assert copied[1] > 0.8 > 0.4 > invented[1] > 0


def test_the_names_of_a_records_fields_are_no_part_of_its_confidence(small):
    kind = create_model("Person", first_name=str, age_in_years=int)
    value, confidence = rated(small, "Ada is 31. The person is [x].", kind)
    assert (value.first_name, value.age_in_years) == ("Ada", 31)
    assert confidence > 0.5


def test_a_value_that_the_classifier_replaces_does_not_count():
    tokens = {'{"a': -9, '": "': -9, "x": -1, '", "b": ': -9, "7": -2, "}": -9}
    completion = Completion(chances=[{"token": token, "logprob": logprob} for token, logprob in tokens.items()])
    assert [math.log(_chance_of(completion, replaced)) for replaced in ((), {"a"})] == pytest.approx([-3, -2])


def test_a_temperature_draws_by_the_probabilities():
    chances = {"a": 0.2, "b": 0.8}
    assert draw(chances, {}) == "b"
    drawn = [draw(chances, {"temperature": 1, "seed": seed}) for seed in range(500)]
    assert drawn.count("a") == pytest.approx(100, abs=25)
