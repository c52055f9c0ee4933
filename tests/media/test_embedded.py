"""Attachments on the embedded route."""

import os
from pathlib import Path

import pytest

from kedi.media import Image
from kedi_lang.model.call_errors import UnreadableMediaError
from tests.support.embedded import small_model_file, vision_model_file
from tests.support.media_files import attaching, sign
from tests.support.programs import failure, run


@pytest.mark.timeout(600)
def test_the_real_vision_model_tells_two_pictures_apart(session):
    program = f"""
> import: media
> model: local:{vision_model_file()}
@read(sign: Image) -> tuple:
  >> The word on <<sign>> is [word] and the number is [number: int]. <end_of_utterance>
  = `word.upper(), number`
= `read`
"""
    read = session.execute(program)
    assert [read(Image.coerce(sign(words))) for words in ("PIER 42", "DOCK 17")] == [("PIER", 42), ("DOCK", 17)]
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


def test_a_text_model_reads_an_attached_value():
    program = f"""
        > model: local:{small_model_file()}
        [nurse: dict] = `{{"name": "Elif Kaya", "age": 28}}`
        >> Record: <<nurse>>
        Her age is [age: int].
        = `age`
    """
    assert run(program) == 28
