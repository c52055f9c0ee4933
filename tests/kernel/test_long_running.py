"""Fallback, history processors, progress events and telemetry, in cells and in a file."""

from tests.support.fake_provider import HttpError
from tests.support.programs import run

WITH_BACKUPS = """
[spare_models] = `["openai-chat:spare"]`
> settings:
    request_retries: 1
> fallback:
    openai-chat:down
    `spare_models`
[said] << Hello.
= <said>
"""
LAST_TWO = """
@last_two(ctx: Any) -> list[Any]:
  = `ctx.keep_recent_groups(2)`
> history:
    enabled: true
    processor: `last_two`
"""
WATCHING = """
import kedi
from opentelemetry.instrumentation.kedi import KediInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

(tracers := TracerProvider()).add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
KediInstrumentor().instrument(tracer_provider=tracers)
"""


def only_the_spare(request):
    if request.body["model"] != "spare":
        raise HttpError(503)
    return "Hello from the spare."


def test_retries_and_fallback(kernel, provider, endpoint, monkeypatch):
    provider.script = only_the_spare
    for name, value in endpoint.env.items():
        monkeypatch.setenv(name, value)
    assert "Hello from the spare." in kernel.kedi(WITH_BACKUPS).text
    assert run(WITH_BACKUPS) == "Hello from the spare."
    assert [request.body["model"] for request in provider.requests] == ["fake", "fake", "down", "down", "spare"] * 2


def test_a_processor_holds_for_the_cells_below(kernel, provider):
    for cell in (LAST_TWO, "[a] << one\n[b] << two", "[c] << three", "[d] << four"):
        assert kernel.kedi(cell).reply["status"] == "ok"
    assert provider.requests[-1].prompts == ["two", "three", "four"]


def test_a_cell_is_one_trace_and_a_callback_prints_in_its_cell(kernel, provider):
    kernel.python(WATCHING)
    try:
        kernel.kedi("@ask(n: int):\n  >> Watch <n>: [a].\n  = <a>\n= `ask.map([1, 2])`")
        traces = kernel.python("{span.context.trace_id for span in exporter.get_finished_spans()}.__len__()")
        names = kernel.python("[span.name for span in exporter.get_finished_spans()]").text
    finally:
        kernel.python("KediInstrumentor().uninstrument()")
    assert (traces.text, names.count("chat fake"), names.count("kedi run In[")) == ("1", 2, 1)
    cell = kernel.python("with kedi.observe_agent_events(lambda event: print(event.state)):\n    ask(3)")
    assert cell.stream("stdout") == "started\ncompleted\n"
