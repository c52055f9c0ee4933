"""A real model behind llama.cpp's own OpenAI-compatible server, which only masks tokens."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import kedi
from tests.support.embedded import small_model_file

PROGRAM = """
> settings:
  temperature: 0
  max_tokens: 30
@sentiment_of(review: str) -> str:
  >> The sentiment of the review "<review>" is [sentiment: Literal[`choices`]].
  = <sentiment>
= `sentiment_of`
"""
REVIEWS = {
    "The soup was cold and the waiter was rude.": "negative",
    "What a wonderful meal, I loved it!": "positive",
    "Terrible food. Never again.": "negative",
}


@pytest.fixture(scope="module")
def server():
    command = [sys.executable, Path(__file__).parents[2] / "support" / "llama_server.py", small_model_file()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().split()


@pytest.mark.parametrize("adapter", ["direct", "pydantic"])
def test_a_table_is_labelled_with_choices_that_the_prompt_does_not_name(server, monkeypatch, adapter):
    for name, value in zip(("OPENAI_BASE_URL", "OPENAI_API_KEY"), server, strict=True):
        monkeypatch.setenv(name, value)
    model, reviews = "openai-chat:smol", pd.Series(list(REVIEWS))

    def label(rows, choices):
        before = kedi.usage().input_tokens
        with kedi.interactive(adapter=adapter, model=model, env={"choices": choices}) as session:
            labels = list(session.execute(PROGRAM).map(rows, concurrency=1))
        return labels, kedi.usage().input_tokens - before

    _, tokens_with_two = label(reviews[:1], ["negative", "positive"])
    assert label(reviews, ["negative", "positive"])[0] == list(REVIEWS.values())
    # The server counts what it shows the model, so a further choice must make the prompt longer.
    _, tokens_with_three = label(reviews[:1], ["negative", "positive", "unrelated"])
    assert tokens_with_three > tokens_with_two
