"""Runs Kedi source as a file would run, in this process."""

import textwrap
from contextlib import closing

import pytest

from kedi.errors import KediExecutionError
from kedi_lang.api.sessions import open_session
from kedi_lang.model.events import TextArrived
from kedi_lang.model.source import Source
from kedi_lang.runtime.cell import Cell, Observer
from kedi_lang.syntax.parser import parse_or_raise
from tests.support.fake_provider import UseTools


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


def in_turn(*answers):
    """A script that gives or raises each of `answers` once."""
    remaining = iter(answers)

    def script(request):
        if isinstance(answer := next(remaining), Exception):
            raise answer
        return answer

    return script


class Watcher(Observer):
    """Stands where a front end would: keeps the events of a `with` block, and gives `replies` to its questions."""

    def __init__(self, *, streaming=False, replies=None):
        self.streaming, self.can_ask = streaming, replies is not None
        self.events, self.questions, self._replies = [], [], iter(replies or ())

    def __enter__(self):
        self._cell = Cell(self).__enter__()
        return self

    def __exit__(self, *_):
        self._cell.__exit__()

    def notify(self, event):
        self.events.append(event)

    def ask(self, question):
        self.questions.append(question)
        return next(self._replies)

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def streamed(self):
        return "".join(event.text for event in self.seen(TextArrived))


def calling(*calls):
    """A script that asks for each `(tool, arguments)` in turn, and then answers with all their results."""

    def script(request):
        results = request.tool_results
        if len(results) < len(calls):
            return UseTools(calls[len(results)])
        return (
            dict.fromkeys(request.schema["properties"], " | ".join(results)) if request.schema else " | ".join(results)
        )

    return script
