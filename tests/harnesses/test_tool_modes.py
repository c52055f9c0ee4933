"""Code mode and artifacts on the coding agents."""

import json

import pytest

from tests.support.fake_agent_apis import Use
from tests.support.programs import in_turn, run

PROGRAM = """
@depth(berth: int) -> int:
    > tool:
        risk: read_only
    = `84 // berth`
> use: depth
> codemode:
    preload_tools: depth
> artifacts:
    threshold: 1kb
[said] << Sound berth two.
"""


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_an_agent_calls_a_tool_from_code_and_reads_the_stored_result(agent, api):
    api.script = in_turn(
        Use("execute_code", {"code": "'~' * 2000 + str(await depth(berth=2))"}),
        Use("read_artifact", {"ref_id": "tool_call_result_1", "max_chars": 5, "offset_from": "end"}),
        "Deep enough.",
    )
    run(f"> agent: {agent}{PROGRAM}")
    assert json.loads(api.requests[-1].tool_results[-1])["content"] == '~42"}'
