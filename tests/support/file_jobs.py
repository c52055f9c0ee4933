"""`kedi map` in this process, in a folder with a few procedures."""

import csv
from pathlib import Path

import pytest

from kedi_lang.cli import main

PROGRAM = """> adapter: direct
~Look(size: int, words: list[str])
@say(text):
  [said] << <text>
  = <said>
@echo(text):
  = <text>
@look(text, extra: int = `0`) -> Look:
  = `Look(size=len(text) + extra, words=text.split())`
"""


@pytest.fixture
def kedi_map(tmp_path, monkeypatch, capsys):
    """Gives the exit status, the output and the messages. `program` is added to the procedures."""
    monkeypatch.chdir(tmp_path)

    def command(*words, program=""):
        Path("p.kedi").write_text(PROGRAM + program)
        try:
            status = main(["map", "p.kedi", *words])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return status, out, " ".join(err.split())

    return command


def write_texts(*texts, name="in.csv"):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "text"), *((f"{at:03}", text) for at, text in enumerate(texts))])


def column(name, path="out.csv"):
    with open(path, newline="", encoding="utf-8") as file:
        return [row[name] for row in csv.DictReader(file)]
