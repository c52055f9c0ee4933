"""A job that is resumed does not run a tool again."""

import _thread
import threading

import pytest

import kedi
from kedi_lang.model.events import Notice
from tests.support.fake_provider import HttpError, UseTools
from tests.support.programs import Watcher, calling

BUY = "> use: order\n@buy(item):\n  [said] << <item>\n  = <said>\n= `buy`"


@pytest.fixture
def orders():
    return []


@pytest.fixture
def buy(provider, orders):
    def order(item: str) -> str:
        """Place an order."""
        if item == "broken" and "broken" not in orders:
            orders.append(item)
            raise RuntimeError("the shop is shut")
        orders.append(item)
        return f"order {len(orders)}"

    def run(rows, **options):
        with Watcher() as watcher:
            result = procedure.map(rows, errors="keep", concurrency=1, **options)
        return result, [notice.text for notice in watcher.seen(Notice)]

    provider.script = shopping
    with kedi.interactive(env={"order": order}, approval="allow") as session:
        procedure = session.execute(BUY)
        yield run


def shopping(request):
    items = request.prompts[0].split()
    if items == ["nothing"]:
        return "no order"
    return ", ".join(request.tool_results) or UseTools(*(("order", {"item": item}) for item in items))


def failing_after_the_tool(request):
    if request.tool_results and request.prompts[0] == "ink":
        raise HttpError(400, "no")
    return shopping(request)


def test_neither_finished_rows_nor_finished_turns_order_again(buy, provider, orders):
    provider.script = failing_after_the_tool
    buy(["pen", "ink"])
    provider.script, provider.requests = shopping, []
    result, notices = buy(["pen", "ink"])
    assert (result, orders, len(provider.requests)) == (["order 1", "order 2"], ["pen", "ink"], 1)
    assert notices == [
        "Skipped 2 tool calls that an earlier run of these rows had made. To make them again, use resume=False."
    ]
    assert buy(["pen", "ink"]) == (["order 3", "order 4"], [])


def test_retrying_the_failed_rows_alone_leaves_the_whole_job_its_orders(buy, provider, orders):
    provider.script = failing_after_the_tool
    buy(["pen", "ink"])
    provider.script = shopping
    buy(["ink"])
    assert buy(["pen", "ink"])[0] == ["order 1", "order 2"] and orders == ["pen", "ink"]


def test_a_tool_that_asks_a_model_goes_on_counting_after_a_skipped_call(session, provider):
    def script(request):
        if request.prompt == "Joke":
            return f"joke {len(provider.requests)}"
        if len(results := request.tool_results) == 1 and not failed:
            failed.append(True)
            raise HttpError(400, "no")
        return UseTools(("joke", {})) if len(results) < 2 else " | ".join(results)

    provider.script, failed = script, []
    two = session.execute(
        "> approval: allow\n@joke():\n  [r] << Joke\n  = <r>\n@two(t):\n  > use: joke\n  [r] << Two\n  = <r>\n= `two`"
    )
    two.map(["a"], errors="keep")
    assert two.map(["a"]) == ["joke 2 | joke 5"]


def test_a_rerun_waits_for_the_tool_that_an_interrupt_left_running(provider):
    def order(item: str) -> str:
        """Place an order."""
        orders.append(item)
        _thread.interrupt_main()
        may_end.wait(30)
        return "placed"

    class Releasing(Watcher):
        def notify(self, event):
            if isinstance(event, Notice):
                may_end.set()

    provider.script, orders, may_end = shopping, [], threading.Event()
    with kedi.interactive(env={"order": order}, approval="allow") as session:
        buy = session.execute(BUY)
        with pytest.raises(KeyboardInterrupt):
            buy.map(["pen"])
        with Releasing():
            assert (buy.map(["pen"]), orders) == (["placed"], ["pen"])


def test_a_background_subagent_is_started_again_for_a_resumed_call(session, provider):
    def script(request):
        if not request.tools:
            return "the child's answer"
        if len(request.tool_results) == 1 and not failed:
            failed.append(True)
            raise HttpError(400, "no")
        return delegating(request)

    start = ("delegate_task", {"subagent": "child", "task": "Help.", "background": True})
    provider.script, failed, delegating = script, [], calling(start, ("wait_subagent", {"run_id": "child-1"}))
    source = "> profile: child:\n  > system: Help.\n> profile: boss:\n  > subagent: child\n"
    lead = session.execute(source + "@lead(t):\n  > use: boss\n  [r] << Lead.\n  = <r>\n= `lead`")
    lead.map(["a"], errors="keep")
    assert failed and "the child's answer" in lead.map(["a"])[0]


def test_a_turn_goes_on_from_the_tool_that_failed(buy, orders):
    buy(["pen broken"])
    assert buy(["pen broken"])[0] == ["order 1, order 3"] and orders == ["pen", "broken", "broken"]


def test_resume_false_orders_again(buy, provider, orders):
    provider.script = failing_after_the_tool
    buy(["ink"])
    provider.script = shopping
    assert buy(["ink"], resume=False) == (["order 2"], [])


def test_an_answer_that_used_no_tool_is_kept_like_any_other(buy, provider):
    assert buy(["nothing"]) == buy(["nothing"]) and len(provider.requests) == 1


def test_a_cassette_says_once_that_it_does_not_record_such_calls(buy, monkeypatch, tmp_path):
    monkeypatch.setenv("KEDI_CASSETTE", str(tmp_path / "calls.jsonl"))
    (notice,) = buy(["pen", "ink"])[1]
    assert "does not record calls with the tool order" in notice and "read_only" in notice
