"""Code mode: the model finds its tools and calls them from code, under the rules of a direct call."""

import json
import sys
import threading
import time
from dataclasses import fields
from pathlib import Path

import pytest

import kedi
from kedi.agent_adapter import PydanticAdapter
from kedi.errors import CassetteMissError, ConfigurationError, MissingAdapterCapabilityError, RunBudgetExceeded
from kedi_lang.codemode.catalogue import callable_name
from kedi_lang.model.events import ToolUsed
from kedi_lang.syntax.tool_mode_keys import CODEMODE_KEYS
from tests.sandbox.test_sandbox import workers
from tests.support.fake_provider import HttpError
from tests.support.harnesses import eventually
from tests.support.jobs import cell
from tests.support.programs import Watcher, calling, failure, run

SERVER = str(Path(__file__).parents[1] / "support" / "mcp_server.py")
THREE = ["search_tools", "get_tool_schema", "execute_code"]
USE = "> use:\n  depth\n  order\n"
ASK = "[r] << hello\n= <r>"
FETCH = ("get_tool_schema", {"tool_names": ["depth", "order"]})


def code(text, **more):
    return "execute_code", {"code": text, **more}


def mode(**keys):
    return "> codemode:\n" + "".join(f"  {key}: {value}\n" for key, value in keys.items())


@pytest.fixture
def orders():
    made = []

    @kedi.tool(risk="read_only")
    def depth(port: str) -> int:
        """In metres."""
        return {"Oban": 7, "Wick": 5}[port]

    def order(crates: int):
        made.append(crates)
        return {"crates": crates}

    kedi.configure(tools=[depth, order], approval="allow")
    return made


@pytest.fixture
def heard(provider, orders):
    """What the model is told of each of its calls."""

    def ask(*calls, head="> codemode: enabled\n"):
        provider.script = calling(*calls)
        run(head + USE + ASK)
        return [json.loads(text) if text.startswith("{") else text for text in provider.requests[-1].tool_results]

    return ask


@pytest.mark.parametrize("adapter", ["pydantic", "langchain"])
def test_the_model_searches_fetches_and_calls(heard, provider, adapter):
    both = "import asyncio\nd = await asyncio.gather(*[depth(port=p) for p in ['Oban', 'Wick']])\nprint(d)\nsum(d)"
    with Watcher() as watcher:
        found, early, schemas, summed = heard(
            ("search_tools", {"query": "water depth"}),
            code("await depth(port='Oban')"),
            FETCH,
            code(both),
            head=f"> adapter: {adapter}\n> requires: codemode\n> codemode: enabled\n",
        )
    assert list(provider.requests[0].tools) == THREE and "In metres" not in json.dumps(provider.requests[0].body)
    assert found == {"tool_names": ["depth"], "next_cursor": None} and "get_tool_schema" in early["error"]
    assert schemas["tools"][0]["description"] == "In metres."
    assert schemas["tools"][0]["return_schema"] == {"type": "integer"}
    assert summed == {"output": "[7, 5]\n", "result": 12}
    assert [event.name for event in watcher.seen(ToolUsed)][-3:] == ["execute_code", "depth", "depth"]


def test_searching_goes_by_pages_and_fetching_has_limits(heard):
    first, second, unknown, many = heard(
        ("search_tools", {}),
        ("search_tools", {"cursor": "1", "limit": 99}),
        ("get_tool_schema", {"tool_names": ["dept"]}),
        FETCH,
        head=mode(default_search_limit=1, max_hydrated_tools=1),
    )
    assert first == {"tool_names": ["depth"], "next_cursor": "1"}
    assert second == {"tool_names": ["order"], "next_cursor": None}
    assert "Did you mean" in unknown and "at most 1" in many


def test_variables_outlast_errors_but_not_a_restart_or_a_timeout(heard):
    _, broken, failed, kept, restarted, stopped, lost = heard(
        FETCH,
        code("x = 1\nprint('so far')\n1 / 0"),
        code("await order(crates=2)\nawait depth(port='Ayr')"),
        code("x"),
        code("y = await depth(port='Wick')\nx", restart=True),
        code("while True: pass"),
        code("y"),
        head=mode(max_feed_seconds=0.3),
    )
    assert broken["output"] == "so far\n" and "ZeroDivisionError" in broken["error"]
    assert failed.startswith("The tool call failed") and "KeyError" in failed and "not undone: order" in failed
    assert kept["result"] == 1 and "'x' is not defined" in restarted["error"]
    assert "time limit" in stopped and "variables of earlier code are gone" in stopped and "NameError" in lost["error"]


def test_inner_calls_are_validated_approved_and_counted(heard, orders, provider):
    _, unfit, forgotten = heard(
        FETCH, code("await order(crates='many')"), code("await order(crates=1)\norder(crates=2)")
    )
    assert "do not fit" in unfit and "await order" in forgotten["error"] and orders == []
    stubborn = "for n in (1, 2):\n  try: await order(crates=n)\n  except Exception: pass\n'done'"
    assert "order was denied" in heard(FETCH, code(stubborn), head="> codemode: enabled\n> approval: deny\n")[1]
    provider.script = calling(FETCH, code(stubborn))
    failure("> codemode: enabled\n> budget:\n  tool_attempt_limit: 1\n" + USE + ASK, kind=RunBudgetExceeded)
    assert orders == [1]


@pytest.mark.parametrize(
    ("key", "limit", "made"),
    [("max_nested_calls", 2, 2), ("max_tool_result_bytes", 5, 1), ("max_total_tool_result_bytes", 30, 3)],
)
def test_a_limit_fails_the_call_whatever_the_code_catches(heard, orders, key, limit, made):
    looping = "for n in range(9):\n  try: await order(crates=n)\n  except Exception: pass"
    _, refused, kept = heard(FETCH, code(looping), code("n"), head=mode(**{key: limit}))
    assert key in refused and len(orders) == made and kept["result"] == 8


def test_calls_overlap_up_to_the_limit_and_results_are_json_without_keys(provider, monkeypatch):
    monkeypatch.setenv("HARBOUR_API_KEY", "sk-harbour-0123456789")
    pair, running, peaks = threading.Barrier(2, timeout=30), [], []

    def meet():
        running.append(1)
        pair.wait()
        time.sleep(0.02)
        peaks.append(len(running))
        running.pop()
        return "sk-harbour-0123456789"

    def odd():
        return object()

    kedi.configure(tools=[meet, odd], approval="allow")
    gathering = "import asyncio\n(await asyncio.gather(*[meet() for _ in range(4)]))[0][::-1]"
    provider.script = calling(code(gathering), code("await odd()"))
    head = "> codemode:\n  max_concurrent_calls: 2\n  preload_tools:\n    meet\n    odd\n> use:\n  meet\n  odd\n"
    hidden, refused = run(head + ASK).split(" | ")
    assert max(peaks) == 2 and "[redacted]"[::-1] in hidden and "only JSON" in refused
    assert '"callable_name": "meet"' in provider.requests[0].system


def test_mcp_tools_are_hidden_too(provider):
    provider.script = calling(code("await tide(port='Oban')"))
    server = f"> mcp:\n  command: {sys.executable}\n  args: `{[SERVER, 'stdio']}`\n> approval: allow\n"
    assert json.loads(run(mode(preload_tools="tide") + server + ASK))["result"] == "Oban at noon"
    assert list(provider.requests[0].tools) == THREE


def test_names_in_code():
    assert list(map(callable_name, ["look-up", "3d", "class", "sum", "asyncio"])) == [
        *("look_up", "_3d", "class_", "sum_", "asyncio_")
    ]


def test_what_fails_before_any_request(provider, orders):
    assert "depth" in failure(mode(preload_tools="dept") + USE + ASK).hint
    failure("> adapter: dspy\n> codemode: enabled\n" + USE + ASK, kind=MissingAdapterCapabilityError)
    assert "max_code_chars" in failure(mode(max_code_chars="`0`")).message
    twins = "".join(f"@f{n}():\n  > tool:\n    name: a{mark}b\n  = x\n> use: f{n}\n" for n, mark in enumerate("-_"))
    assert "both be called a_b" in failure("> codemode: enabled\n" + twins + ASK).message
    with pytest.raises(ConfigurationError):
        kedi.CodeModeSettings(preload_tools=[1])
    assert not provider.requests and list(CODEMODE_KEYS) == [member.name for member in fields(kedi.CodeModeSettings)]


def test_an_adapter_a_profile_and_a_procedure_choose_the_mode(provider, orders):
    with kedi.context(adapter=PydanticAdapter(codemode=True)):
        run(USE + ASK)
        run("> codemode: disabled\n" + USE + ASK)
        run(ASK)
    run("> profile: p:\n  > codemode: enabled\n@f():\n  > use: p\n  > use: depth\n  [r] << hi\n  = <r>\n= <f()>")
    assert [list(request.tools) for request in provider.requests] == [THREE, ["depth", "order"], [], THREE]


def test_a_schema_in_the_history_need_not_be_fetched_again(provider, orders):
    provider.script = calling(FETCH)
    with kedi.interactive() as session:
        session.execute("> history: enabled\n> codemode: enabled\n" + USE + ASK)
        provider.script = calling(FETCH, code("await depth(port='Oban')"))
        assert session.execute(ASK).endswith('"result":7}')


def test_the_mode_is_part_of_a_recorded_call(provider, orders, tmp_path):
    provider.script = calling(code("await depth(port='Oban')"))
    program = "> use: depth\n" + ASK
    with kedi.context(cassette=tmp_path / "c.jsonl"):
        first = run(mode(preload_tools="depth") + program)
    with kedi.context(cassette=tmp_path / "c.jsonl", cassette_mode="replay"):
        assert run(mode(preload_tools="depth") + program) == first and len(provider.requests) == 2
        for other in ("", "> codemode: enabled\n"):
            failure(other + program, kind=CassetteMissError)
        assert "can change things" in failure("> codemode: enabled\n" + USE + ASK).message


def test_a_resumed_row_repeats_no_tool_and_hears_that_its_variables_are_gone(provider, orders):
    script = calling(FETCH, code("x = await order(crates=3)"), code("await depth(port='Oban')"))

    def breaking(request):
        if len(request.tool_results) == 2:
            raise HttpError(400)
        return script(request)

    with kedi.interactive() as session:
        buy = session.execute(
            "@buy(what):\n  > codemode: enabled\n  > use: order\n  > use: depth\n  [r] << <what>\n  = <r>\n= `buy`"
        )
        provider.script = breaking
        with pytest.raises(kedi.errors.KediError):
            cell(buy.map)(["rope"])
        provider.script = script
        (said,) = cell(buy.map)(["rope"])
        with pytest.raises(kedi.errors.KediError, match="batch=True cannot be used with > codemode:"):
            cell(buy.map)(["tar"], batch=True)
    last = json.loads(said.split(" | ")[-1])
    assert orders == [3] and last["result"] == 7 and "gone" in last["note"]


def test_a_cancelled_call_ends_its_code(provider, orders):
    provider.script = calling(code("while True: pass"))

    def fail_once_it_runs():
        eventually(workers)
        raise KeyboardInterrupt

    with kedi.context(env={"stop": fail_once_it_runs}), pytest.raises(KeyboardInterrupt):
        run("> codemode: enabled\n> use: depth\n[r] << hello\n[x] = `stop()`")
    eventually(lambda: not workers())


def test_a_message_to_a_subagent_costs_it_no_variables(provider, orders):
    sent, steps = threading.Event(), calling(code("x = await depth(port='Oban')"), code("x"))
    provider.script = lambda request: sent.wait(30) and steps(request)
    program = """
        > profile: pilot:
          > use: depth
          > codemode:
            preload_tools: depth
        > profile: master:
          > subagent: pilot
        > use: master
        > task [job]: pilot:
          >> sound
        [_] = `until_asked()`
        > send: job:
          >> again
        [_] = `sent.set()`
        > await [done]: job
        = `done.task_summary`
    """
    with kedi.context(env={"until_asked": lambda: eventually(lambda: provider.requests), "sent": sent}):
        assert run(program).endswith('"result":7}') and "again" in provider.requests[1].prompts


def test_history_made_in_code_mode_is_not_shown_without_it(provider, orders):
    run("> history: enabled\n" + USE + "[a] << one\n> codemode: enabled\n[b] << two\n[c] << three")
    assert sorted(request.prompts for request in provider.requests) == [["one"], ["two"], ["two", "three"]]
