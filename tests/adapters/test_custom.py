"""Adapters of the user's own that have only some of the optional members."""

import asyncio
from contextlib import contextmanager

import pytest

import kedi
from kedi.agent_adapter import AdapterCapabilities, MissingAdapterCapabilityError
from tests.support.programs import failure, lines_of, run

ASK = "[r] << hello\n= <r>"
DOUBLE = "@double(n: int) -> int:\n  = `2 * n`\n> approval: allow\n> use: double\n"


class Mute:
    kind, shortname = "agent-framework", "own"
    capabilities = AdapterCapabilities(supports_structured_output=True, supports_tool_registration=True)


class Awaited(Mute):
    async def invoke(self, *, prompt, **_):
        await asyncio.sleep(0)
        return prompt.upper()

    async def produce(self, *, output_schema, **_):
        return dict.fromkeys(output_schema, 7)


class Registering(Mute):
    def __init__(self):
        self.tools = {}

    def register_tool(self, spec):
        self.tools[spec.name] = spec

    async def invoke(self, **_):
        return str(self.tools["double"].fn(n=4))


class Scoping(Registering):
    @contextmanager
    def register_tool(self, spec):
        super().register_tool(spec)
        yield
        del self.tools[spec.name]


def test_async_methods_are_enough():
    kedi.configure(adapter=Awaited())
    assert run("[r] << hello\n>> Count [n: int].\n= `r, n`") == ("HELLO", 7)


def test_a_blocking_method_is_preferred():
    class Both(Awaited):
        def invoke_sync(self, **_):
            return "blocking"

    kedi.configure(adapter=Both())
    assert run(ASK) == "blocking"


def test_a_missing_method_is_named():
    kedi.configure(adapter=Mute())
    error = failure(ASK)
    assert (error.message, lines_of(error)) == ("the own adapter has no invoke method", [1])
    assert "invoke_sync" in error.hint


@pytest.mark.parametrize(("kind", "kept"), [(Registering, ["double"]), (Scoping, [])])
def test_tools_can_be_registered_one_by_one(kind, kept):
    kedi.configure(adapter=(adapter := kind()))
    assert run(DOUBLE + ASK) == "8"
    assert list(adapter.tools) == kept


def test_tools_need_a_way_in():
    kedi.configure(adapter=Awaited())
    assert "tool_scope" in failure(DOUBLE + ASK, kind=MissingAdapterCapabilityError).hint


class Metered(Mute):
    capabilities = AdapterCapabilities(supports_structured_output=True, supports_request_budget=True)

    def __init__(self, **used):
        self.used = used

    def invoke_sync(self, **_):
        return "said", self.used

    async def produce(self, *, output_schema, **_):
        return dict.fromkeys(output_schema, 7), self.used


def test_reported_usage_is_counted():
    kedi.configure(adapter=Metered(input_tokens=30, output_tokens=4, cost=0.25))
    before = kedi.usage()
    assert run("[r] << hello\n>> Count [n: int].\n= `r, n`") == ("said", 7)
    after = kedi.usage()
    assert (after.input_tokens - before.input_tokens, after.output_tokens - before.output_tokens) == (60, 8)
    assert after.cost - (before.cost or 0) == pytest.approx(0.5)


def test_budgets_measure_reported_usage():
    kedi.configure(adapter=Metered(input_tokens=30))
    assert "token_limit" in str(failure("> budget:\n  token_limit: 20\n[a] << first\n[b] << <a>\n= <b>"))


@pytest.mark.parametrize("used", [{"tokens": 3}, {"input_tokens": -1}, {"output_tokens": "4"}, {"cost": float("nan")}])
def test_usage_that_makes_no_sense_is_named(used):
    kedi.configure(adapter=Metered(**used))
    error = failure(ASK)
    assert f"the own adapter reported the usage {next(iter(used))}=" in error.message and "input_tokens" in error.hint
