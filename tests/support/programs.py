"""Runs Kedi source as a file would run, in this process."""

import textwrap
from contextlib import closing

import pytest

from kedi.errors import KediExecutionError
from kedi_lang.api.sessions import open_session
from kedi_lang.source import Source
from kedi_lang.syntax.parser import parse_or_raise


def dedented(text):
    return textwrap.dedent(text).removeprefix("\n")


def run(text, folder=None):
    """The program's result. With `folder`, it is `main.kedi` there."""
    source = Source(dedented(text), "main.kedi", folder and folder / "main.kedi")
    with closing(open_session()) as session:
        return session.run_program(parse_or_raise(source)).result


def failure(text, folder=None, kind=KediExecutionError):
    with pytest.raises(kind) as caught:
        run(text, folder)
    return caught.value


def lines_of(error):
    return [frame.span.line for frame in error.frames]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(dedented(text), encoding="utf-8")
