"""Cells that call a model, through both doors."""

import asyncio
import json

import pytest

from tests.support.fake_provider import INPUT_TOKENS, KEY, OUTPUT_TOKENS, HttpError, Said, made_up
from tests.support.kernels import Kernel, interrupt_when

HOSTILE = "<script>alert(1)</script> **$5** and $6"
MOOD = "@mood(text):\n  >> The mood of <text> is [mood].\n  = <mood>"


def test_captures_and_replies_are_shown_as_text(kernel, provider):
    provider.script = lambda request: {"port": HOSTILE, "miles": 36} if request.schema else HOSTILE
    cell = kernel.kedi(">> Sail to [port], [miles: int] miles off.\n>> Describe the weather.")
    captures, reply = cell.displays
    assert captures["text/plain"] == f"name   type  value\nport   str   {HOSTILE}\nmiles  int   36"
    assert "&lt;script&gt;" in captures["text/html"]
    assert "<script" not in captures["text/html"]
    assert reply == {"text/plain": HOSTILE}
    assert kernel.python("miles + 1").text == "37"


def test_a_result_takes_the_place_of_captures_and_the_usage_line_comes_last(kernel, provider):
    provider.script, provider.latency = lambda request: {"port": "Oban"}, 0.4
    cell = kernel.kedi(">> Sail to [port].\n= <port>")
    assert [output.data["text/plain"] for output in cell.outputs] == ["Oban", "openai-chat:fake · 1 call"]
    assert not cell.sent("update_display_data")
    assert not provider.requests[0].body.get("stream")
    assert cell.usage.pop("seconds") >= 0.4
    assert cell.usage.pop("line").startswith("openai-chat:fake · 1 call · 20 tokens in, 5 out · ")
    assert cell.usage == {
        "version": 1,
        "models": ["openai-chat:fake"],
        "calls": 1,
        "replayed": 0,
        "reused": 0,
        "failed": 0,
        "cancelled": 0,
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "cost": None,
        "warnings": [],
    }


def test_a_python_cell_is_watched_too_also_when_it_awaits(kernel):
    kernel.kedi(f"> model: openai-chat:gpt-4o-mini\n{MOOD}")
    cell = kernel.python("import asyncio\nmood('a')\nawait asyncio.to_thread(mood, 'b')")
    assert cell.usage["calls"] == 2
    assert cell.usage["cost"] > 0
    assert "openai-chat:gpt-4o-mini  2 " in kernel.run("%kedi usage").displays[0]["text/plain"]


def test_the_magics_model_holds_inside_procedures_for_one_cell(kernel, provider):
    kernel.kedi(f"> model: openai-chat:first\n{MOOD}")
    kernel.kedi("= <mood(a)>", "--model openai-chat:second --adapter direct")
    kernel.kedi("= <mood(b)>")
    assert [request.body["model"] for request in provider.requests] == ["second", "first"]
    assert "aiohttp" in provider.requests[0].headers["User-Agent"]


def test_a_quiet_cell_shows_nothing_of_its_calls(kernel, provider):
    provider.latency = 0.4
    assert kernel.kedi(">> Sail to [port].\n>> Describe it.", "--quiet", live=True).outputs == []
    assert kernel.kedi(">> Sail to [bay].", live=True, silent=True).outputs == []
    assert kernel.python("type(port), type(bay)").text == "(str, str)"


def test_text_streams_in_and_leaves_nothing_behind(kernel, provider):
    provider.script = lambda request: Said(pieces=[f"<b>{n} " for n in range(20)], pause=0.05)
    cell = kernel.kedi("Count the buoys.", live=True)
    updates = [message["content"]["data"] for message in cell.sent("update_display_data")]
    partial = [data for data in updates if "<b>1 " in data.get("text/plain", "") and "19" not in data["text/plain"]]
    assert partial
    assert "<b>" not in partial[0]["text/html"]
    assert [data["text/plain"] for data in cell.displays] == ["".join(f"<b>{n} " for n in range(20))]


def test_many_calls_overlap_and_show_progress(kernel, provider):
    provider.latency = 0.4
    cell = kernel.kedi("> loop [n]: `range(16)`:\n  >> Buoy <n> is [colour].", live=True)
    assert any("8 of 16 calls" in str(message["content"]) for message in cell.sent("update_display_data"))
    assert (provider.peak, cell.displays, cell.usage["calls"]) == (8, [], 16)


@pytest.mark.parametrize("caller", ["kedi", "python"])
def test_an_interrupt_is_located_and_keeps_the_answers_that_came(kernel, provider, caller):
    async def script(request):
        await asyncio.sleep(100 * ("slow" in request.prompt))
        return made_up(request)

    provider.script = script
    definition = kernel.kedi(MOOD)
    watch = interrupt_when(kernel, lambda: len(provider.requests) == 2)
    if caller == "kedi":
        cell = kernel.kedi("[early] = <mood(quick)>\n[late] = <mood(slow)>", live=True, watch=watch)
    else:
        cell = kernel.python("early = mood('quick')\nlate = mood('slow')", live=True, watch=watch)
    assert [line for line in cell.error.split("\n") if not line.startswith("    ")] == [
        f"  {cell.name}, line 3, in {'<main>' if caller == 'kedi' else '<module>'}",
        f"  {definition.name}, line 3, in mood",
        "KeyboardInterrupt",
    ]
    assert all(output.data == {} for output in cell.outputs[:-2])
    assert kernel.python("'early' in dir(), 'late' in dir(), type(mood('next'))").text == "(True, False, str)"


def test_an_interrupt_drops_the_calls_that_wait(kernel, provider):
    provider.latency = 100
    watch = interrupt_when(kernel, lambda: len(provider.requests) == 8)
    cell = kernel.kedi("> loop [n]: `range(30)`:\n  >> Buoy <n> is [colour].", watch=watch)
    assert f"{cell.name}, line 3" in cell.error
    provider.latency = 0
    assert kernel.kedi("Say ahoy.").usage["calls"] == 1
    assert len(provider.requests) == 9


def test_a_question_from_another_thread_goes_to_the_input_box_of_a_live_run_only(kernel):
    asking = """
        from concurrent.futures import ThreadPoolExecutor
        from kedi_lang.runtime.cell import entered_cell
        with ThreadPoolExecutor() as pool:
            dialogue = lambda ask: ask("Run weigh_anchor?")
            entered_cell().wait(answer := pool.submit(lambda: entered_cell().converse(dialogue).result()))
        str(answer.result())
    """
    cell = kernel.python(asking, live=True, answers=["y"])
    assert (cell.sent("input_request")[0]["content"]["prompt"], cell.text) == ("Run weigh_anchor? ", "'y'")
    assert kernel.python(asking).text == "'None'"


def test_an_adapters_warning_is_printed_unless_a_replay_must_match(kernel):
    kernel.kedi(MOOD)
    warning = """
        from kedi_lang.model.events import Notice
        from kedi_lang.runtime.cell import entered_cell
        entered_cell().emit(Notice("It repeats itself.", is_warning=True))
        calm = mood("a")
    """
    assert kernel.python(warning).stream("stderr") == "It repeats itself.\n"
    kernel.run("%kedi cassette warned.jsonl")
    cell = kernel.python(warning, live=True)
    assert (cell.stream("stderr"), cell.usage["warnings"]) == ("", ["It repeats itself."])


def test_a_trace_shows_what_was_sent_and_what_came_back(kernel, provider):
    replies = iter([{"miles": "far"}, {"miles": 36}, f"{HOSTILE} {KEY}"])
    provider.script, provider.latency = lambda request: next(replies), 0.1
    cell = kernel.kedi("> system: Be brief.\n>> Oban is [miles: int] miles off.\n>> Is <miles> far?")
    kernel.kedi("= no call")
    (trace,) = kernel.run("%kedi trace").displays
    assert kernel.run(f"%kedi trace {cell.reply['execution_count']}").displays == [trace]
    title, first, second = trace["text/plain"].split("\n")[:3]
    assert title.startswith(f"{cell.name} · 2 calls")
    assert second.index(".") < first.rindex("#") <= second.index("#")
    for part in ("Be brief.", "Is 36 far?", '"type": "integer"', '"far"', "Correction", "2 requests", "[redacted]"):
        assert part in trace["text/plain"]
        assert part in trace["text/html"]
    assert trace["text/html"].count("<details>") == 2
    assert "<script" not in trace["text/html"]
    assert KEY not in json.dumps([cell.outputs, trace])
    assert "no trace of cell 999" in kernel.run("%kedi trace 999").error


def test_a_large_trace_is_bounded(kernel):
    kernel.kedi("> adapter: direct\n> loop [n]: `range(70)`:\n  >> `'<' * 30_000` <n> is [colour].")
    (trace,) = kernel.run("%kedi trace").displays
    assert " of 70 calls" in trace["text/plain"]
    assert "characters left out" in trace["text/html"]
    assert sum(len(form.encode()) for form in trace.values()) <= 100_000


def refuse_the_key(request):
    raise HttpError(401, f"Incorrect API key: {request.headers.get('Authorization')}")


@pytest.mark.parametrize(
    ("variables", "script", "complaint"),
    [
        ({"OPENAI_API_KEY": None}, refuse_the_key, "OPENAI_API_KEY"),
        ({"OPENAI_BASE_URL": "http://127.0.0.1:9/v1"}, None, "127.0.0.1:9"),
        ({"KEDI_ADAPTER_MODEL": None}, None, "could not download"),
        ({}, lambda request: {"miles": "far"}, "does not fit"),
        ({}, refuse_the_key, "401"),
    ],
    ids=["missing key", "dead endpoint", "failed download", "invalid reply", "wrong key"],
)
def test_a_failed_call_is_a_short_located_error(provider, tmp_path, variables, script, complaint):
    provider.script = script
    environment = {name: value for name, value in (provider.env | variables).items() if value}
    with Kernel("kedi", tmp_path, **environment) as kernel:
        cell = kernel.kedi("[miles] = unknown\n>> Oban is [miles: int] miles off.")
        place, source, carets, cause, hint = cell.error.split("\n")
        assert (place, source.strip()) == (f"  {cell.name}, line 3, in <main>", ">> Oban is [miles: int] miles off.")
        assert (carets.strip()[0], hint[:6]) == ("^", "Hint: ")
        assert complaint in cause + hint
        was_paid_for = complaint == "does not fit"
        assert [output.output_type for output in cell.outputs] == ["error", *["display_data"] * was_paid_for]
        assert KEY not in json.dumps([cell.outputs, cell.reply])
        assert kernel.kedi("= <miles>").text == "unknown"


def test_a_cell_that_fails_after_its_map_says_where_the_result_is(kernel):
    kernel.kedi(MOOD)
    assert "kedi.last_map" in kernel.python("a, b = mood.map(['sun'])").stream("stderr")
    assert kernel.python("mood('sun') / 2").stream("stderr") == ""


def test_calls_that_were_paid_for_and_failed_leave_a_usage_line(kernel, provider):
    provider.script = lambda request: "no JSON"
    usage = kernel.kedi(">> Count [n: int]").usage
    assert (usage["failed"], usage["input_tokens"]) == (1, 3 * INPUT_TOKENS)


def test_a_model_flag_on_a_cell_that_only_defines_is_warned_of(kernel):
    assert "this cell's calls only" in kernel.kedi(MOOD, "--model openai-chat:other").stream("stderr")
    assert kernel.kedi(f"{MOOD}\n= <mood(sun)>", "--model openai-chat:other").stream("stderr") == ""
