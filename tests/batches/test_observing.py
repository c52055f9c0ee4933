"""A row of a batch runs in every round, and its calls are still reported once."""

import kedi
from tests.support.batch_jobs import OPENAI, ROUTES
from tests.support.fake_provider import INPUT_TOKENS, OUTPUT_TOKENS
from tests.support.telemetry import Telemetry, told

TWO_STEPS = "@f(n: int) -> int:\n  >> Twice <n> is [a: int].\n  >> Twice <a> is [b: int].\n  = `b`\n= `f`"


def test_each_call_and_token_counts_once(provider, session):
    f = session.execute(OPENAI + TWO_STEPS)
    with Telemetry() as telemetry, kedi.observe_agent_events((events := []).append):
        assert f.map([1, 3], batch=True) == [4, 12]
    assert sorted(told(events)) == ["completed"] * 4 + ["started"] * 4
    assert telemetry.total("kedi.agent.invocations") == len(telemetry.named("chat")) == 4
    assert telemetry.total("gen_ai.client.token.usage") == 4 * (INPUT_TOKENS + OUTPUT_TOKENS)
    assert [span.name for span in telemetry.spans if span.parent is None] == ["kedi map f"]
    assert {span.attributes["kedi.outcome"] for span in telemetry.named("row")} == {"parked", "completed"}


def test_a_batch_is_sent_the_shortened_history(provider, session):
    block = "> history:\n    enabled: true\n    processor: `lambda ctx: ctx.keep_recent_groups(0)`\n"
    assert session.execute(ROUTES["chat"] + block + TWO_STEPS).map([1, 3], batch=True) == [4, 12]
