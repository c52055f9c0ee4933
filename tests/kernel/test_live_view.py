"""The live display, fed with events against a clock that the test moves."""

import itertools
from types import SimpleNamespace

import pytest

from kedi_kernel.display import live
from kedi_lang.model.events import (
    CallFinished,
    CallRecord,
    CallStarted,
    Notice,
    Progress,
    TextArrived,
    ToolUsed,
    Waiting,
)
from kedi_lang.model.secrets import remember_secret


class Page:
    def __init__(self):
        self.now, self.sent, self.displays = 0.0, [], {}
        self.view = live.LiveView(self)

    def publish(self, data, transient, update=False):
        assert update == (transient["display_id"] in self.displays)
        self.displays[transient["display_id"]] = data
        self.sent.append((self.now, data))

    def see(self, *events):
        for event in events:
            self.view.notify(event)
        for _ in range(2):
            self.now += 0.3
            self.view.notify(Waiting())
        return self.form("text/plain")

    def form(self, kind):
        return "\n".join(data[kind] for data in self.displays.values() if data)


@pytest.fixture
def page(monkeypatch):
    page = Page()
    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: page.now))
    return page


def new_call():
    return CallRecord(place=None, reached_at=0, model="openai:fake")


def test_a_quick_call_shows_nothing(page):
    call = new_call()
    assert page.see(CallStarted(call), TextArrived(call, "Aye"), CallFinished(call)) == ""
    assert page.sent == []


def test_text_and_tools_show_as_text(page):
    call = new_call()
    shown = page.see(CallStarted(call), ToolUsed(call, "tides", '{"port": "<i>"}'), TextArrived(call, "<script> is"))
    assert shown == 'tides {"port": "<i>"}\n<script> is\nWaiting for openai:fake · 1 s'
    assert "<script>" not in page.form("text/html")
    assert "<i>" not in page.form("text/html")
    assert page.see(CallFinished(call)) == ""


def test_many_calls_show_progress_in_place_of_text(page):
    calls = [new_call() for _ in range(9)]
    shown = page.see(*map(CallStarted, calls), *map(CallFinished, calls[:2]), TextArrived(calls[5], "Aye"))
    assert shown == "openai:fake · 2 of 9 calls · 1 s"
    assert '<progress value="2" max="9"' in page.form("text/html")


def test_a_download_is_announced_and_leaves_nothing(page):
    shown = page.see(Notice("Downloading tiny."), Progress("tiny", 30_000_000, 700_000_000, "bytes"))
    assert shown == "Downloading tiny.\ntiny · 30 of 700 MB · 1 s"
    page.view.clear()
    assert list(page.displays.values()) == [{}, {}]


def test_updates_are_small_and_at_most_ten_a_second(page):
    page.view.notify(CallStarted(call := new_call()))
    for number in range(5000):
        page.now += 0.001
        page.view.notify(TextArrived(call, f"word {number} "))
    assert len(page.sent) > 30
    assert min(later - earlier for (earlier, _), (later, _) in itertools.pairwise(page.sent)) >= 0.1
    assert max(len(data["text/html"]) for _, data in page.sent) < 3000


def test_a_key_that_arrives_in_pieces_is_never_shown(page):
    remember_secret("sk-mooring-0123456789")
    call = new_call()
    assert "mooring" not in page.see(CallStarted(call), TextArrived(call, "It is sk-mooring-012"))
    assert "It is [redacted]." in page.see(TextArrived(call, "3456789."))
