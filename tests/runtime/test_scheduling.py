"""Dataflow parallelism. Overlap is shown with barriers at the endpoint, never with clocks."""

import asyncio
import hashlib
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import kedi
from kedi.errors import ConfigurationError, InvalidReplyError, KediExecutionError, KediPromiseLeak
from tests.support.fake_provider import HttpError
from tests.support.programs import failure, lines_of, run


def answer(request):
    digest = hashlib.sha256(request.prompt.encode()).hexdigest()[:6]
    return dict.fromkeys(request.schema["properties"], digest) if request.schema else digest


def once_all_arrive(count, *, marked=""):
    """Holds the prompts that contain `marked` until `count` of them are in flight together."""
    barrier = asyncio.Barrier(count)

    async def script(request):
        if marked in request.prompt:
            await asyncio.wait_for(barrier.wait(), 20)
        return answer(request)

    return script


def test_eight_calls_overlap_and_no_more(provider):
    provider.script = once_all_arrive(8)
    run("> loop [i]: `range(24)`:\n  >> Item <i> is [x].")
    assert (len(provider.requests), provider.peak) == (24, 8)


def test_a_chain_advances_while_an_earlier_call_is_still_out(provider):
    provider.script = once_all_arrive(2, marked="held")
    run(">> A held [a].\n>> Then <a> [b].\n>> B [c].\n>> Also held <c> [d].")
    assert len(provider.requests) == 4


def test_python_that_cannot_reach_a_capture_does_not_wait_for_it(provider):
    provider.script = once_all_arrive(3)
    run("""
    ```
    items = [{"k": "a"}, {"k": "b"}]
    def clean(item):
        return item["k"].upper()
    ```
    >> One <`clean(items[0])`> [a].
    >> Two <clean(`items[1]`)> [b].
    [count] = `len(items)`
    >> Three [c].
    """)
    assert provider.peak == 3


@pytest.mark.parametrize(
    "reader",
    ["read()", "table[0]['f']()", "Reader().get()", "wrapped()", "globals()['port']", "eval('port')", "sneak()"],
)
def test_python_that_can_reach_a_capture_sees_its_value(provider, reader):
    provider.script, provider.latency = (lambda request: {"port": "new"}), 0.02
    assert (
        run(f"""
    ```
    import functools
    port = "old"
    def read():
        return port
    def sneak():
        return globals()["po" + "rt"]
    class Reader:
        def get(self):
            return read()
    table, wrapped = [{{"f": read}}], functools.partial(read)
    ```
    >> The [port].
    = `{reader}`
    """)
        == "new"
    )


def test_a_waiting_prompt_gets_the_value_as_it_arrived(provider):
    provider.script = lambda request: {"xs": ["a"]} if "List" in request.prompt else "ok"
    run(">> List [xs: list[str]].\n[y] << Use <xs>.\n```\nxs.append('late')\n```")
    assert provider.requests[1].prompt == "Use ['a']."


def test_a_later_binding_supersedes_a_pending_capture(provider):
    provider.latency = 0.02
    assert run(">> The [x].\n[x] = mine\n@wait():\n  >> The [y].\n  = <y>\n`wait()`\n= <x>") == "mine"


def test_the_failure_that_stands_first_is_raised_and_the_others_are_logged(provider, caplog):
    async def script(request):
        await asyncio.sleep(0.05 * ("slow" in request.prompt))
        raise HttpError(400, "refused")

    provider.script = script
    assert lines_of(failure(">> The slow [a].\n>> The quick [b].\n= `1 / 0`")) == [1]
    assert "line 2" in caplog.text and "ZeroDivisionError" in caplog.text


def test_a_call_that_needs_a_failed_capture_is_never_sent(provider):
    provider.script = lambda request: {"a": 1}
    error = failure(">> The [a].\n>> With <a>: [b].\n@f():\n  = <b>\n= <f()>", kind=InvalidReplyError)
    assert lines_of(error) == [1]
    assert not any("With" in json.dumps(request.body) for request in provider.requests)


def test_a_wrong_key_cancels_the_calls_that_would_share_it(provider):
    def refuse(request):
        raise HttpError(401, "bad key")

    provider.script = refuse
    failure("> loop [i]: `range(200)`:\n  >> Item <i> is [x].")
    assert len(provider.requests) <= 8


@pytest.mark.parametrize(("setting", "peak"), [("0", 1), ("off", 1), ("-2", 1), ("3", 3), ("ON", 6), ("1", 6)])
def test_the_environment_sets_the_number_of_workers(provider, monkeypatch, setting, peak):
    monkeypatch.setenv("KEDI_PARALLEL", setting)
    provider.script = once_all_arrive(peak)
    run("> loop [i]: `range(6)`:\n  >> Item <i> is [x].")
    assert provider.peak == peak


def test_a_bad_setting_is_refused_unless_the_configuration_overrides_it(monkeypatch):
    monkeypatch.setenv("KEDI_PARALLEL", "many")
    failure("= a", kind=ConfigurationError)
    kedi.configure(parallel=False)
    assert run("= a") == "a"


def test_a_promise_refuses_to_be_used_as_a_value():
    promise = kedi.KediPromise(lambda: 2).map(lambda n: n * 3)
    assert (kedi.force(promise), kedi.force(4), repr(promise)) == (6, 4, "<KediPromise>")
    for use in (str, hash, list, lambda p: p + 1, lambda p: p == 6, lambda p: p[0], lambda p: p.upper, lambda p: p()):
        with pytest.raises(KediPromiseLeak):
            use(promise)


STATEMENTS = [
    ">> From <{a}> and <{b}> comes [{c}].\n`pass`",
    "[{c}] << Reply to <{a}>.",
    "[{c}] = <{a}>-<{b}>",
    "[{c}] := <relay(<{a}>)>",
    "`log.append({a})`",
    "`{c} = peek()`",
    ">> So far <log> gives [{c}].\n`pass`",
    "> if: `{a} < {b}`:\n  >> Inside <{a}>: [{c}].\n  `log.append({c})`",
    "> loop [i]: `range(2)`:\n  >> Turn <i> of <{a}>: [r].\n> map:\n  [{c}] := `{c}[:6] + r`",
    "> if: `{a} < '1'`:\n  [n: int] << Spoiled <{a}>",
]
START = """```
log = []
x = y = z = "start"
def peek():
    return x[:6] + y[:6]
```
@relay(text):
  Pass on <text> as [out].
  = <out>
"""
names = st.sampled_from("xyz")


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.builds(str.format, st.sampled_from(STATEMENTS), a=names, b=names, c=names), min_size=3, max_size=9))
def test_parallel_and_sequential_runs_give_the_same_result(provider, statements):
    async def out_of_order(request):
        await asyncio.sleep(hashlib.sha256(request.prompt.encode()).digest()[0] / 25_000)
        return answer(request)

    def result(parallel):
        with kedi.context(parallel=parallel, adapter="direct"):
            try:
                return run(START + "\n".join(statements) + "\n= `x, y, z, log`")
            except KediExecutionError as error:
                return str(error)

    provider.script = out_of_order
    assert result(parallel=True) == result(parallel=False)
