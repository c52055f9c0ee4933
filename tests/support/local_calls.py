"""Calls the embedded model's adapter from synchronous tests."""

import asyncio
import re
import threading

from kedi_lang.adapters.base import Channel
from kedi_lang.adapters.local import LocalAdapter, endpoint, release_endpoints
from kedi_lang.model.question import CallKind, Hole, Question
from kedi_lang.model.schema import OutputSchema


def question_of(template, fields, kind=CallKind.TEMPLATE, text="", **options):
    """In `template`, `[name]` is a hole and `<text>` stands for `text`."""
    pieces = list(filter(None, re.split(r"(<text>|\[\w+\])", template)))
    parts = tuple(text if piece == "<text>" else Hole(piece[1:-1]) if piece[0] == "[" else piece for piece in pieces)
    substituted = tuple(place for place, piece in enumerate(pieces) if piece == "<text>")
    return Question(kind, parts, OutputSchema(fields), substituted=substituted, **options)


class LocalCaller:
    """An adapter on a loop of its own, with the events of its latest call."""

    def __init__(self, model):
        self.model = model
        self.adapter = LocalAdapter()
        self.events = []
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.submit(release_endpoints(self)).result()
        self.submit(self.adapter.aclose()).result()
        self.submit(self.loop.shutdown_default_executor()).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    def submit(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def start(self, request, emit=None):
        self.events = []
        return self.submit(self.adapter.generate(request, Channel(None, emit or self.events.append, streaming=True)))

    def raw_request(self, text, **options):
        return Question(CallKind.RAW, (text,), model=self.model, **options)

    def raw(self, text, **options):
        return self.start(self.raw_request(text, **options)).result()

    def fill(self, text, fields, kind=CallKind.TEMPLATE, **options):
        """The validated captures of `text`, in which `[name]` is a hole."""
        parts = tuple(Hole(part) if index % 2 else part for index, part in enumerate(re.split(r"\[(\w+)\]", text)))
        output = OutputSchema(fields)
        return output.decode(self.start(Question(kind, parts, output, model=self.model, **options)).result().text)

    def on_model(self, work):
        return self.submit(self.adapter.engine(self.model).run(work, self.events.append)).result()

    def endpoint(self):
        return self.submit(endpoint(self.model, Channel(None, self.events.append), self)).result()

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]
