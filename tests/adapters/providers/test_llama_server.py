"""A real model behind llama.cpp's own OpenAI-compatible server, which only masks tokens."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import kedi
from tests.support.embedded import small_model_file

PROGRAM = """
@topic_of(headline: str) -> str:
  >> The topic of the headline "<headline>" is [topic: Literal["sports", "cooking", "weather"]].
  = <topic>
= `topic_of`
"""
TOPICS = {
    "Striker scores twice as United win the football cup": "sports",
    "Heavy rain and storms are forecast for the weekend": "weather",
    "A simple recipe for baking garlic bread": "cooking",
    "Tennis champion wins the final in three sets": "sports",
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
    with kedi.interactive(adapter=adapter, model="openai-chat:smol") as session:
        topic_of = session.execute("> settings:\n  temperature: 0\n  max_tokens: 30" + PROGRAM)
        labels = topic_of.map(pd.Series(list(TOPICS)), concurrency=1)
    assert list(labels) == list(TOPICS.values())
