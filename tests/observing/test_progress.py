"""Progress events."""

import asyncio
import threading
from collections import defaultdict

import pytest

import kedi
from kedi.errors import ConfigurationError
from kedi_lang.model.watching import watchers
from kedi_lang.observing import courier
from tests.support.fake_provider import KEY, HttpError, Said
from tests.support.programs import calling, failure, run
from tests.support.telemetry import told

LOOK = "@look():\n  > tool:\n      risk: read_only\n  = found\n> use: look\n"


def commenting(turns, last="Done."):
    def script(request):
        if (turn := len(request.tool_results)) < turns:
            return Said(f"Looking {turn}.", finish="tool_calls", tool_calls=[(f"call_{turn}", "look", "{}")])
        return dict.fromkeys(request.schema["properties"], last) if request.schema else last

    return script


@pytest.mark.parametrize("adapter", ["pydantic", "langchain"])
def test_a_call_starts_comments_answers_and_ends_and_so_does_its_replay(provider, tmp_path, adapter):
    provider.script = commenting(2, f"Done with {KEY}")
    for _ in range(2):
        events, threads = [], set()
        observing = kedi.observe_agent_events(lambda one: (events.append(one), threads.add(threading.get_ident())))  # noqa: B023
        with observing, kedi.context(cassette=tmp_path / "calls.jsonl"):
            run(f"> adapter: {adapter}\n> requires: stream_events\n{LOOK}[a] << Go.")
        comments = ["commentary: Looking 0.", "commentary: Looking 1."]
        assert told(events) == ["started", *comments, "final: Done with [redacted]", "completed"]
        assert [one.sequence for one in events] == [1, 2, 3, 4, 5]
        assert {(one.run_id, one.parent_run_id, one.adapter) for one in events} == {(events[0].run_id, None, adapter)}
        assert len({(one.message_id, one.segment_index, one.segment_count) for one in events[1:4]}) == 3
        assert threading.get_ident() not in threads
    assert len(provider.requests) == 3 and not watchers


def test_only_a_successful_raw_call_has_a_final_message(provider):
    def refuse(request):
        raise HttpError(400)

    with kedi.observe_agent_events((events := []).append):
        provider.script = commenting(1)
        run(f"{LOOK}>> Give [a].")
        provider.script = refuse
        failure("[a] << Go.")
    assert told(events) == ["started", "commentary: Looking 0.", "completed", "started", "failed"]


def test_a_cancelled_call_says_so_before_the_block_is_left(refused_beside_a_slow_call, session):
    with pytest.raises(kedi.errors.ModelCallError), kedi.observe_agent_events((events := []).append):
        session.execute("[a] << slow\n[b] << quick")
    assert sorted(told(events)) == ["cancelled", "failed", "started", "started"]


def test_rows_and_subagents_are_told_apart(provider):
    lead = calling(("delegate_task", {"subagent": "scout", "task": "look"}))
    provider.script = lambda request: lead(request) if request.tools else "seen"
    team = "> profile: scout:\n  > system: Scout.\n> profile: lead:\n  > subagent: scout\n> use: lead\n"
    with kedi.observe_agent_events((events := []).append):
        run(team + "@ask(n: int):\n  [a] << Go <n>\n  = <a>\n= `ask.map([1, 2, 3])`")
    runs = defaultdict(list)
    for event in events:
        runs[event.run_id, event.parent_run_id].append(event.sequence)
    assert list(runs.values()) == [[1, 2, 3]] * 6
    assert {parent for _, parent in runs if parent} == {one for one, parent in runs if not parent}


def test_blocks_nest_and_other_threads_are_not_observed(provider):
    with kedi.observe_agent_events((outer := []).append):
        with kedi.observe_agent_events((inner := []).append):
            run("[a] << one")
        (other := threading.Thread(target=run, args=("[a] << two",))).start()
        other.join()
        run("[a] << three")
    assert (len(inner), len(outer), len(provider.requests)) == (3, 6, 3)


def test_a_failing_callback_is_detached_and_the_calls_go_on(provider, caplog):
    given = []
    with kedi.observe_agent_events(lambda event: given.append(event) or 1 / 0):
        assert run("[a] << one\n[b] << two\n= <b>")
    assert len(given) == 3 and "gets no more events" in caplog.text


def test_a_slow_callback_holds_up_no_call_and_loses_only_the_oldest_commentary(provider, monkeypatch, caplog):
    monkeypatch.setattr(courier, "MOST_WAITING_COMMENTS", 2)
    provider.script, events, is_over = commenting(5), [], threading.Event()
    with kedi.observe_agent_events(lambda event: is_over.wait(20) and events.append(event)):
        run(f"{LOOK}[a] << Go.")
        is_over.set()
    assert told(events) == ["started", "commentary: Looking 3.", "commentary: Looking 4.", "final: Done.", "completed"]
    assert caplog.text.count("oldest commentary is dropped") == 1


def test_a_callback_that_never_returns_does_not_keep_the_block_open(provider, monkeypatch, caplog):
    monkeypatch.setattr(courier, "SECONDS_FOR_ONE_EVENT", 0.05)
    with kedi.observe_agent_events(lambda event: is_over.wait(20)):
        is_over = threading.Event()
        run("[a] << one")
    is_over.set()
    assert "does not return" in caplog.text


def test_async_code_reads_a_queue(provider):
    @kedi.query
    async def ask(text: str) -> str:
        """kedi
        [a] << <text>
        = <a>
        """

    async def main():
        async with kedi.observe_agent_events(events := kedi.AsyncAgentEventQueue()):
            asking = asyncio.create_task(ask("one"))
            seen = [await events.queue.get() for _ in range(3)]
            return told(seen), await asking

    seen, reply = asyncio.run(main())
    assert seen == ["started", f"final: {reply}", "completed"]


def test_what_cannot_be_called_back_is_refused():
    async def later(event):
        pass

    for making in (lambda: kedi.observe_agent_events(later), lambda: kedi.observe_agent_events([])):
        with pytest.raises(ConfigurationError, match="the callback cannot be"):
            making()
    with pytest.raises(ConfigurationError, match="needs an event loop"):
        kedi.AsyncAgentEventQueue()
