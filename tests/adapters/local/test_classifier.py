"""The default model's choices, through the public API. None of this may need the chat model."""

import itertools
from unittest import mock

import numpy as np
import pytest

import kedi
from kedi_lang.adapters.local.classifier import lessons
from kedi_lang.adapters.local.classifier.learner import Learner
from kedi_lang.adapters.local.classifier.reading import Reader
from kedi_lang.adapters.local.weights import locate
from kedi_lang.adapters.local.work import Waiter
from kedi_lang.model.errors import KediExecutionError
from tests.support.embedded import SMALL_MODEL, install_classifier, install_encoder

PRIZE, LUNCH = "You have WON a free prize! Text CLAIM to 80082 now.", "Shall we meet for lunch at noon?"
TOPICS = 'Literal["sport", "finance", "health"]'
CODES = {"Flat tyre again": 1, "The chain broke": 1, "Charged me twice": 2, "Refund my fee": 2}


@pytest.fixture
def ask(home, monkeypatch):
    install_classifier(home)
    install_encoder(home)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with kedi.interactive() as session:
        yield lambda template, kind="Any", result="x", before="": session.execute(
            f"{before}\n@ask(text: str) -> {kind}:\n  >> {template}\n  = `{result}`\n= `ask`"
        )


def test_a_table_is_labelled_and_doubtful_rows_are_less_sure(ask):
    rows = ask(f"<text> is about [x: {TOPICS}].").map(["Shares fell as banks cut lending", LUNCH], confidence=True)
    assert rows[0].value == "finance"
    assert rows[0].confidence > 0.9 > rows[1].confidence


def test_a_statement_and_its_negation_get_opposite_answers(ask):
    assert ask("The message <text> is spam: [x: bool]").map([PRIZE, LUNCH]) == [True, False]
    assert ask("The message <text> is not spam: [x: bool]").map([PRIZE, LUNCH]) == [False, True]


def test_two_aspects_of_one_text_get_two_answers(ask):
    kind = 'Literal["good", "bad"]'
    both = ask(
        f"Review: <text>\n  The food is [food: {kind}] and the service is [service: {kind}].", result="food, service"
    )
    assert both("The pasta was delicious, but the waiter was rude.") == ("good", "bad")
    assert both("Lovely staff, though my soup was cold and bland.") == ("bad", "good")


def test_descriptions_stand_for_codes_and_none_for_the_rest(ask):
    coded = ask("<text> is about [x: Literal[`codes`] | None].", before='[codes] = `{"A": "weather", "B": "money"}`')
    assert coded.map(["Heavy rain is coming tonight.", "My cat has learned a new trick."]) == ["A", None]


def test_one_code_among_words_does_not_need_the_chat_model(ask):
    assert ask('<text> is about [x: Literal["meals", "weather", "B2"]].')(LUNCH) == "meals"


def test_examples_teach_what_the_names_do_not_say(ask):
    rows = CODES | {
        **{f"The {part} is broken": 1 for part in ("bell", "brake", "pedal", "saddle", "wheel", "gear")},
        **{f"The {part} is too high": 2 for part in ("bill", "price", "fee", "charge", "invoice", "deposit")},
    }
    taught = ask("<text> goes to desk [x: Literal[1, 2]].", "Literal[1, 2]").with_examples(
        list(rows), list(rows.values())
    )
    assert taught.map(["I want my money back", "A spoke snapped"]) == [2, 1]


def test_a_labelled_row_does_not_answer_itself(ask):
    reader, labelled = Reader(Waiter(print)), {text: code - 1 for text, code in CODES.items()}
    others = Learner(labelled, ["repairs", "money"], reader)
    mislabelled = Learner(labelled | {"The brake is loose": 1}, ["repairs", "money"], reader)
    wanted, got = (learner.guess("The brake is loose", reader) for learner in (others, mislabelled))
    assert got.scores == pytest.approx(wanted.scores, abs=1e-3)
    assert np.argmax(got.scores) == 0


def test_examples_teach_which_words_fill_a_record(ask):
    rows = {}
    for start, end in itertools.permutations(["Oslo", "Lima", "New York", "Cairo"], 2):
        rows[f"From {start} to {end}"] = {"start": start, "end": end}
        rows[f"To {end}, not {start}"] = {"start": None, "end": end}
    trip = ask("The trip in <text> is [x: Trip].", "Trip", before="~Trip(start: str | None, end: str | None)")
    taught = trip.with_examples(list(rows), list(rows.values()))
    found = taught.map(["From San Diego to Porto", "To Graz, not Bern"], confidence=True)
    assert [(row.value.start, row.value.end) for row in found] == [("San Diego", "Porto"), (None, "Graz")]
    assert all(0.5 < row.confidence < 1 for row in found)


@pytest.mark.parametrize(
    "template",
    [
        'The language of <text> is [x: Literal["English", "Dutch"]].',
        "The message <text> is spam: [x: bool | None]",
        f"Count meals as health.\n  <text> is about [x: {TOPICS}].",
    ],
)
def test_what_reading_cannot_settle_goes_to_the_chat_model(ask, template):
    with pytest.raises(KediExecutionError, match=r"SmolLM2-1\.7B-Instruct is not downloaded yet"):
        ask(template)(LUNCH)


def test_without_the_classifier_the_error_names_the_way_round(home, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with kedi.interactive() as session, pytest.raises(KediExecutionError, match="put :chat after"):
        session.execute(f"[text] = {LUNCH}\n>> <text> is about [x: {TOPICS}].\n= `x`")
    assert locate(f"{SMALL_MODEL}:chat") == locate(SMALL_MODEL)


def test_words_that_no_space_parts_count_against_what_is_learned_from(ask, monkeypatch):
    monkeypatch.setattr(lessons, "_MOST_TAGGED_WORDS", 100)
    monkeypatch.setattr(lessons, "Tagger", tagger := mock.Mock(wraps=lessons.Tagger))
    rows = [{"text": f"bolt,zinc,{100 + number}", "x": str(100 + number)} for number in range(30)]
    assert ask("<text> has the code [x].", "str").with_examples(rows, "x")("bolt,zinc,175") == "175"
    assert sum(len(words.spans) for words, _ in tagger.call_args.args[1]) == 100
