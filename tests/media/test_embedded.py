"""Attachments on the embedded route."""

import os
from pathlib import Path

import pytest

from kedi.media import Image
from kedi_lang.adapters.local.prompting import blanks_of
from kedi_lang.adapters.local.vision.forms import form_of
from kedi_lang.adapters.local.vision.wording import wording
from kedi_lang.model.call_errors import UnreadableMediaError
from kedi_lang.model.question import CallKind, Hole, Question
from tests.support.embedded import small_model_file, vision_model_file
from tests.support.media_files import attaching, sign
from tests.support.programs import failure


@pytest.mark.timeout(600)
def test_the_real_vision_model_tells_two_pictures_apart(session):
    program = f"""
> import: media
> model: local:{vision_model_file()}
@read(sign: Image) -> tuple:
  >> The word on <<sign>> is [word: Literal["DOCK", "PIER", "QUAY"]], and the number is [number: int].
  [copy] << What is the number on <<sign>>?
  = `word, number, copy`
= `read`
"""
    signs = [Image.coerce(sign(words)) for words in ("PIER 42", "DOCK 17")]
    pier, dock = map(session.execute(program), signs)
    assert (pier[:2], dock[:2]) == (("PIER", 42), ("DOCK", 17))
    assert "42" in pier[2] and "17" in dock[2]
    assert "paris" in session.execute("[r] << What is the capital of France?\n= <r>").lower()


@pytest.mark.parametrize("adapter", ["pydantic", "langchain"])
def test_the_default_model_names_one_that_sees_and_downloads_nothing(adapter):
    error = failure(attaching("leaf.png", f"> adapter: {adapter}"), kind=UnreadableMediaError)
    assert "> model: local:HuggingFaceTB/SmolVLM-500M-Instruct" in error.hint
    assert not Path(os.environ["KEDI_HOME"], "models").exists()


def test_what_the_embedded_route_cannot_read_is_refused():
    assert "SmolVLM" in failure(attaching("leaf.png", f"> model: local:{small_model_file()}")).hint
    assert "kedi.pages" in failure(attaching("deed.pdf")).hint
    assert "audio/wav" in failure(attaching("dawn.wav")).message


@pytest.mark.parametrize(
    ("parts", "asked"),
    [
        (("It is from ", Hole("a"), " dated ", Hole("b"), "."), ["It is from what?", "It is from A dated what?"]),
        (("There are ", Hole("a"), " boats. Count all."), ["Count all.\nThere are what boats?"]),
        (("Who paid? ", Hole("a"), "\n", Hole("b")), ["Who paid?", "Who paid? A\nWhat is the b?"]),
    ],
)
def test_each_hole_becomes_a_question_of_its_own(parts, asked):
    assert [wording(Question(CallKind.TEMPLATE, parts), name, {"a": "A"}) for name in "ab"[: len(asked)]] == asked


def test_a_copied_date_is_converted_only_if_it_has_one_reading():
    (blank,) = blanks_of((), {"properties": {"day": {"type": "string", "format": "date"}}})
    written = ["12 March 2026.", "Mar 12, 2026", "2026-03-12", "03/12/2026"]
    assert list(map(form_of(blank).read, written)) == ["2026-03-12"] * 3 + ["03/12/2026"]
