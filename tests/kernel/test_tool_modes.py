"""Code mode, artifacts, a history processor, progress events and telemetry, together in the cells of a real kernel."""

import json

from tests.support.fake_provider import UseTools

DECLARATIONS = """
    > import: sandbox
    @gauge_reading() -> str:
      > tool:
          risk: read_only
      = `"calm " * execute_code("50 * n", {"n": 40})`
    @last_two(ctx: Any) -> list[Any]:
      = `ctx.keep_recent_groups(2)`
    > use: gauge_reading
    > codemode:
        preload_tools: gauge_reading
    > artifacts:
        threshold: 8kb
    > history:
        enabled: true
        processor: `last_two`
    @ask(text):
      [reply] << <text>
      = <reply>
"""
WATCHED = """
    import kedi
    from telemetry import Telemetry, told
    events = []
    with Telemetry() as telemetry, kedi.observe_agent_events(events.append):
        ask.map(["Fetch", "Fetch again"])
    print(sorted(told(events)), len({span.context.trace_id for span in telemetry.spans}))
    print(len(telemetry.named("store artifact")), "Fetch" in telemetry.everything())
"""


def script(request):
    verb, _, subject = request.prompt.partition(" ")
    if (last := request.messages[-1])["role"] == "tool":
        return json.loads(last["content"]).get("content", "stored")
    if verb == "Read":
        return UseTools(("read_artifact", {"ref_id": subject, "max_chars": 7, "offset_from": "end"}))
    return UseTools(("execute_code", {"code": "await gauge_reading()"})) if verb == "Fetch" else "ok"


def test_they_hold_from_cell_to_cell(kernel, provider, pytestconfig):
    provider.script = script
    assert kernel.kedi(DECLARATIONS).reply["status"] == "ok"
    kernel.kedi("[a] << Fetch\n[b] << two\n[c] << three")
    assert 'calm "}' in kernel.kedi("[d] << Read tool_call_result_1\n= <d>").text
    assert provider.requests[-1].prompts == ["two", "three", "Read tool_call_result_1"]

    # In a kernel on the oldest versions, `tests` is another package.
    kernel.python(f"__import__('sys').path.append({str(pytestconfig.rootpath / 'tests/support')!r})")
    events = sorted(["started", "final: stored", "completed"] * 2)
    assert kernel.python(WATCHED).stream("stdout") == f"{events} 1\n2 False\n"
