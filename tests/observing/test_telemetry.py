"""Spans and metrics, as a real OpenTelemetry SDK receives them."""

import base64
import json
import subprocess
import sys
import threading

import pytest
from opentelemetry.trace import StatusCode
from PIL import Image

import kedi
from kedi.errors import ConfigurationError, KediExecutionError, KediParseError
from kedi_lang.model.watching import watchers
from tests.support.fake_provider import INPUT_TOKENS, KEY, OUTPUT_TOKENS, HttpError, Said, UseTools
from tests.support.programs import calling, dedented, failure, in_turn, run
from tests.support.telemetry import Telemetry

TOKENS = "gen_ai.client.token.usage"
CAPTURES = "content binary_content source_paths source_snippets model_request_parameters tool_definitions"
EVERYTHING = {f"capture_{name}": True for name in f"{CAPTURES} exception_messages exception_stacktraces".split()}
EVERYTHING |= {"runtime_detail": "detailed", "instrument_httpx": True}

PLAIN = "@label(text: str):\n  >> The confidential <text> is for [team].\n  = <team>\n"
WITH_PYTHON = "@label(text: str):\n  >> <`__import__('os').sep`> <text> is for [team].\n  = <team>\n"
TEAM = """
    @look(place: str):
      [seen] << describe <place>
      = <seen>
    > profile: scout:
      > system: Scout.
    > profile: lead:
      > subagent: scout
      > approval: allow
      > use: look
    @label(text: str):
      > use: lead
      [answer] << confidential <text>
      = <answer>
"""


def leading(request):
    steps = ("look", {"place": "confidential"}), ("delegate_task", {"subagent": "scout", "task": "confidential"})
    return calling(*steps)(request) if request.tools else "confidential"


@pytest.mark.parametrize(("program", "thread"), [(PLAIN, "kedi-loop"), (WITH_PYTHON, "kedi-row")])
def test_parallel_rows_make_one_tree(provider, session, monkeypatch, program, thread):
    provider.latency, threads = 0.05, set()
    session.execute(program)
    label = session.execute("= `label`")
    with Telemetry() as telemetry:
        watchers.append(
            note := lambda operation: operation.kind == "row" and threads.add(threading.current_thread().name)
        )
        try:
            label.map([f"ticket {n}" for n in range(20)])
        finally:
            watchers.remove(note)
    assert threads == {thread} and provider.peak > 1
    assert telemetry.paths() == {
        "kedi map label": 1,
        "kedi map label > row": 20,
        "kedi map label > row > agent default": 20,
        "kedi map label > row > agent default > chat fake": 20,
    }
    assert len({span.parent.span_id for span in telemetry.named("agent")}) == 20
    assert sorted(span.attributes["kedi.row.position"] for span in telemetry.named("row")) == list(range(20))
    assert {span.instrumentation_scope.name for span in telemetry.spans} == {"kedi.runtime", "kedi.agent"}


def test_tools_approvals_and_subagents_hang_from_the_applications_span_and_give_no_text_away(provider, session):
    provider.script = leading
    with Telemetry() as telemetry, telemetry.tracers.get_tracer("app").start_as_current_span("app"):
        session.execute(dedented(TEAM) + '= `label.map(["a", "b", "c"])`', source_name="desk.kedi")
    top = "app > kedi run desk.kedi"
    row = f"{top} > kedi map label > row"
    lead = f"{row} > agent lead"
    assert telemetry.paths() == {
        **dict.fromkeys(("app", top, f"{top} > parse desk.kedi", f"{top} > compile desk.kedi"), 1),
        f"{top} > kedi map label": 1,
        row: 3,
        lead: 3,
        f"{lead} > chat fake": 9,
        f"{lead} > call look": 3,
        f"{lead} > call look > await approval look": 3,
        f"{lead} > call look > agent default": 3,
        f"{lead} > call look > agent default > chat fake": 3,
        f"{lead} > call delegate_task": 3,
        f"{lead} > call delegate_task > scout run": 3,
        f"{lead} > call delegate_task > scout run > chat fake": 3,
    }
    assert len({span.context.trace_id for span in telemetry.spans}) == 1
    assert "confidential" not in telemetry.everything() and "Scout" not in telemetry.everything()
    assert {span.attributes.get("kedi.operation.name") for span in telemetry.spans} == {
        *(None, "run_program", "parse_program", "compile_program", "run_job", "run_row"),
        *("run_agent", "chat", "call_tool", "await_approval"),
    }
    assert telemetry.total(TOKENS, **{"gen_ai.token.type": "input"}) == 15 * INPUT_TOKENS
    assert [telemetry.total(f"kedi.{name}") for name in ("run.count", "agent.invocations", "tool.calls")] == [2, 9, 6]
    assert all(telemetry.total(f"kedi.{name}.duration") > 0 for name in ("run", "agent", "tool"))


def test_tasks_streams_variants_and_calls_from_python_each_have_one_root(provider, session):
    session.execute(dedented(TEAM) + PLAIN + "> use: lead")
    label = session.execute("= `label`")

    @kedi.query
    def two(text: str) -> str:
        """kedi
        [a] << one <text>
        [b] << two <text>
        = <a> <b>
        """

    works = {
        "kedi run label": lambda: label.with_votes(3)("a"),
        "kedi run two": lambda: two("a"),
        "kedi map label": lambda: list(label.stream(["a", "b"])),
        "kedi run t": lambda: session.execute(
            "> task [a]: scout:\n  >> Go.\n> await [r]: a\n[b] << Go.", source_name="t"
        ),
    }
    for root, work in works.items():
        with Telemetry() as telemetry:
            work()
        assert [span.name for span in telemetry.spans if span.parent is None] == [root]
        assert len(telemetry.named("chat")) >= 2


def test_the_bodies_of_a_task_group_stay_in_the_tree(provider):
    tasks = "".join(f"> task [{name}]: scout:\n  >> Go.\n" for name in "ab")
    arms = "".join(f"  > await [done]: {name}\n  > process:\n    [c] << Then.\n" for name in "ab")
    with Telemetry() as telemetry:
        run(f"{dedented(TEAM)}> use: lead\n{tasks}> task_group:\n{arms}")
    paths = telemetry.paths()
    assert paths["kedi run main.kedi > scout run"] == paths["kedi run main.kedi > agent lead"] == 2


def test_a_call_has_one_id_in_hooks_events_and_spans(provider):
    hooked, events = [], []
    hooks = kedi.context(hooks={"user_prompt_submit": hooked.append})
    with Telemetry() as telemetry, kedi.observe_agent_events(events.append), hooks:
        run("[a] << one")
    assert hooked[0].run_id == events[0].run_id == telemetry.named("agent")[0].attributes["kedi.run.id"]


def test_reused_answers_are_calls_but_cost_no_tokens(provider, tmp_path):
    program = PLAIN + '= `label.map(["a", "b"])`'
    with Telemetry() as telemetry:
        run(program)
        run(program)
        with kedi.context(cassette=tmp_path / "calls.jsonl"):
            run("[a] << one")
            run("[a] << one")
    sources = [span.attributes["kedi.answer.source"] for span in telemetry.named("agent")]
    assert sources == ["model", "model", "store", "store", "model", "cassette"]
    assert len(provider.requests) == len(telemetry.named("chat")) == 3
    assert telemetry.total(TOKENS) == 3 * (INPUT_TOKENS + OUTPUT_TOKENS)
    for name in ("gen_ai.usage.input_tokens", "kedi.usage.input_tokens"):
        assert sum(span.attributes.get(name, 0) for span in telemetry.spans) == 3 * INPUT_TOKENS
    assert telemetry.total("kedi.agent.invocations", **{"kedi.answer.source": "store"}) == 2


def test_each_attempt_is_a_span_and_a_failure_gives_only_its_class(provider, quick_retries):
    provider.script = in_turn(HttpError(503, "confidential"), Said("confidential", finish="length"))
    with Telemetry() as telemetry:
        failure("> settings:\n    request_retries: 0\n> fallback: openai-chat:spare\n>> Give [n: int].")
    first, second = telemetry.named("chat")
    assert (first.name, first.attributes["error.type"]) == ("chat fake", "TransientCallError")
    assert (second.name, second.attributes["gen_ai.provider.name"]) == ("chat spare", "openai")
    assert second.attributes["gen_ai.usage.output_tokens"] == OUTPUT_TOKENS
    failed = [span.name for span in telemetry.spans if span.status.status_code is StatusCode.ERROR]
    assert failed == ["chat fake", "chat spare", "agent default", "kedi run main.kedi"]
    assert "confidential" not in telemetry.everything()


def test_a_cancelled_call_ends_its_spans(refused_beside_a_slow_call, session):
    with Telemetry() as telemetry:
        failure("[a] << slow\n[b] << quick")
    outcomes = sorted(span.attributes["kedi.outcome"] for span in telemetry.named("agent"))
    assert outcomes == ["cancelled", "failed"]


def test_with_every_option_on_there_is_text_but_never_a_key(provider, tmp_path, monkeypatch):
    monkeypatch.setenv(
        "OPENAI_BASE_URL", provider.url.replace("//", "//user:hunter2-of-the-url@") + "?sig=signed-query"
    )
    Image.new("RGB", (4, 4)).save(tmp_path / "dot.png")
    (tmp_path / "leaky.png").write_bytes((tmp_path / "dot.png").read_bytes() + KEY.encode())
    provider.script = in_turn(UseTools(("echo", {"text": KEY})), f"It is {KEY}", HttpError(400, f"bad {KEY}"))
    program = f"""
        ```
        import kedi, os
        from kedi.media import Image
        @kedi.tool(risk="read_only", description="Echoes {KEY}")
        def echo(text: str):
            return {{"said": text}}
        ```
        [later] = `"0nly-known-later-9f8e7d"`
        `os.environ["LATE_API_KEY"] = later`
        [dot] = `Image.from_path("dot.png")`
        [leaky] = `Image.from_path("leaky.png")`
        > use: echo
        > system: Use {KEY}
        > settings:
            temperature: 0.5
            extra_headers: {{"X-Api-Key": "in-a-header-1234"}}
            extra_body: {{"auth": {{"api_key": "in-the-body-1234"}}}}
        [a] << Look at <<dot>> and <<leaky>> with {KEY} and <later>
        [b] << Then <a>
    """
    monkeypatch.setenv("LATE_API_KEY", "")
    monkeypatch.chdir(tmp_path)
    with Telemetry(**EVERYTHING) as telemetry:
        assert "bad [redacted]" in failure(program, tmp_path).message
        failure("> settings:\n    api_key sk-never-used-0123456789abcdef", kind=KediParseError)
        with pytest.raises(KediExecutionError):
            run(f"`int({KEY!r})`")
    sent = telemetry.everything()
    for secret in (KEY, "0nly-known", "in-a-header", "in-the-body", "hunter2", "signed-query", "sk-never"):
        assert secret not in sent
    first, second, _ = (span.attributes for span in telemetry.named("chat"))
    parts = json.loads(first["gen_ai.input.messages"])[0]["parts"]
    dot, leaky = (part for part in parts if part["type"] == "blob")
    assert base64.b64decode(dot["content"]).startswith(b"\x89PNG") and "content" not in leaky
    assert "with [redacted] and [redacted]" in parts[-1]["content"] and "Use" in first["gen_ai.system_instructions"]
    assert json.loads(second["gen_ai.output.messages"])[0]["parts"][0]["content"] == "It is [redacted]"
    assert first["gen_ai.request.temperature"] == 0.5 and "Echoes" in first["gen_ai.tool.definitions"]
    assert telemetry.named("call echo")[0].attributes["gen_ai.tool.call.result"] == '{"said": "[redacted]"}'
    call = telemetry.named("agent")[-1]
    assert (call.attributes["kedi.source.snippet"], call.attributes["code.line.number"]) == ("[b] << Then <a>", 19)
    assert "bad [redacted]" in call.events[0].attributes["exception.message"]
    assert 'main.kedi", line 19' in telemetry.named("kedi run")[0].events[0].attributes["exception.stacktrace"]
    assert [span.attributes["http.response.status_code"] for span in telemetry.named("POST")] == [200, 200, 400]


def test_paths_are_left_out_unless_asked_for(session, tmp_path):
    for options in ({}, {"capture_source_paths": True}):
        telemetry = Telemetry(runtime_detail="detailed", capture_exception_stacktraces=True, **options)
        with telemetry, pytest.raises(KediExecutionError):
            session.execute("`1 / 0`", source_name=str(tmp_path / f"{len(options)}.kedi"))
        assert (tmp_path.name in telemetry.everything()) == bool(options)


def test_the_level_of_detail(provider):
    program = "@twice(n: int) -> int:\n  [a] << one\n  = `n * 2`\n= <twice(`2`)>"

    def names(**options):
        with Telemetry(**options) as telemetry:
            assert run(program) == 4
        return sorted(span.name.removesuffix(" main.kedi") for span in telemetry.spans)

    agent, runtime = ["agent default", "chat fake"], ["compile", "kedi run", "parse"]
    assert names() == agent + runtime
    assert names(runtime_detail="off") == agent
    assert names(runtime_detail="detailed") == sorted([*agent, *runtime, "call twice", "run python", "run python"])
    assert names(agent_enabled=False) == runtime
    assert names(instrument_pydantic_ai=False) == ["agent default", *runtime]


def test_code_mode_and_artifacts_stay_in_the_tree(provider):
    tool = "@log():\n  > tool:\n      risk: read_only\n  = `'confidential' * 999`\n> use: log\n"
    provider.script = calling(("log", {}))
    for is_on in (False, True):
        with Telemetry(runtime_detail="off", artifacts_enabled=is_on) as telemetry:
            run(f"{tool}> artifacts:\n    threshold: 1kb\n[a] << Go.")
        assert telemetry.paths()["agent default > store artifact"] == is_on
    (stored,) = telemetry.named("store")
    assert (stored.instrumentation_scope.name, stored.attributes["kedi.artifact.bytes"]) == ("kedi.artifacts", 11988)
    provider.script = calling(
        ("get_tool_schema", {"tool_names": ["log"]}), ("execute_code", {"code": "len(await log())"})
    )
    with Telemetry(runtime_detail="off") as telemetry:
        run(f"{tool}> codemode: enabled\n[a] << Go.")
    assert telemetry.paths()["agent default > call execute_code > call log"] == 1


def test_the_deepest_recursion_still_runs():
    program = "@down(n: int) -> int:\n  = `0 if n == 0 else 1 + down(n - 1)`\n= `down(195)`"
    with Telemetry(runtime_detail="detailed") as telemetry:
        assert run(program) == 195
    assert len(telemetry.named("call down")) == 196


def test_it_can_be_switched_again_and_again(provider):
    from opentelemetry.instrumentation.kedi import KediInstrumentor

    assert KediInstrumentor is kedi.KediInstrumentor
    with Telemetry() as first, Telemetry(max_metric_instruments=1) as second:
        assert KediInstrumentor().is_instrumented_by_opentelemetry
        run("[a] << one")
    run("[a] << one")
    assert (len(first.spans), len(second.named("chat")), list(second.metrics())) == (0, 1, [TOKENS])
    assert not watchers and not KediInstrumentor().is_instrumented_by_opentelemetry


@pytest.mark.parametrize(
    "options",
    [
        {"runtime_detail": "full"},
        {"capture_contents": True},
        {"capture_content": "no"},
        {"capture_binary_content": True},
        {"max_metric_instruments": 0},
        {"tracer_provider": "console"},
    ],
)
def test_a_bad_option_raises_at_once(options):
    with pytest.raises(ConfigurationError, match=next(iter(options))) as caught:
        kedi.KediInstrumentor().instrument(**options)
    assert caught.value.hint and not watchers


def test_a_broken_sdk_changes_no_call(provider, caplog):
    with Telemetry() as telemetry:
        telemetry.tracers._active_span_processor.on_end = lambda span: 1 / 0
        assert run("[a] << one\n= <a>").startswith("reply")
    assert "ZeroDivisionError" in caplog.text


def test_a_program_that_nobody_watches_imports_none_of_it():
    code = "import kedi, sys; kedi.interactive().execute('= 1'); print([m for m in sys.modules if 'observing' in m or 'opentelemetry' in m or 'shortening.' in m])"  # noqa: E501
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
