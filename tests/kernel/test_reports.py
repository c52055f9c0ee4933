"""What a cell reports: cut replies, traces of a table, evals and cautions."""

import base64
import html
import io
import random
import re

import PIL.Image
import pytest

from kedi_kernel.display.tables import table
from tests.support.fake_provider import HttpError, Said, made_up
from tests.support.kernels import Kernel, interrupt_when

HOSTILE = "[red]a[/] <img src=x> \x1b[2J"
SPELLED_OUT = r"[red]a[/] <img src=x> \x1b[2J"
MOOD = "@mood(text):\n  >> The mood of <text> is [mood].\n  = <mood>\n"
EVAL = "@eval: mood:\n  > data: text:\n    = `rows`\n  > metric: right(text):\n    = `{}`"


@pytest.fixture(scope="module")
def door(endpoint, tmp_path_factory):
    """Both doors draw with the same code."""
    with Kernel("python3", tmp_path_factory.mktemp("reports"), **endpoint.env, KEDI_ADAPTER="direct") as kernel:
        yield kernel


def shown(cell):
    return [output.data for output in cell.outputs if output.get("data")]


def as_released(rows):
    lines = []
    for row in rows:
        cells = [cell.split("\n") for cell in row]
        lines += [[cell[at] if at < len(cell) else "" for cell in cells] for at in range(max(map(len, cells)))]
    widths = [min(max(map(len, column)), 38) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def test_a_tables_plain_text_is_that_of_the_first_release_but_for_wide_characters():
    chance = random.Random(0)
    cells = ["", " ", "a", "  né ", "[b]x[/]", "two\nlines", "\n", "w" * 38, "word " * 8, "long " * 60]
    for _ in range(60):
        columns = chance.randint(1, 4)
        rows = [[*chance.choices(cells, k=columns), chance.choice([*cells, "\ttab\t"])] for _ in range(4)]
        assert table(rows[0], rows[1:])["text/plain"] == as_released(rows)
    assert table(None, [("東京", "1"), ("Oban", "2")])["text/plain"] == "東京  1\nOban  2"


def test_an_interrupted_reply_stays_and_its_call_is_cancelled(kernel, provider):
    provider.script = lambda _: Said(pieces=[f"{HOSTILE} ", *["and on " * 400] * 3, *["more "] * 600], pause=0.05)
    seen = []

    def watch(cell, interrupt=interrupt_when(kernel, lambda: "more" in str(seen))):  # noqa: B008
        seen[:] = cell.sent("update_display_data")[-1:]
        interrupt(cell)

    cell = kernel.kedi("Tell a tale.", live=True, watch=watch)
    reply, _ = shown(cell)
    assert "KeyboardInterrupt" in cell.error
    assert reply["text/plain"].startswith(f"{SPELLED_OUT} and on") and "<img" not in reply["text/html"]
    assert reply["text/plain"].endswith("more …\n[The reply is cut here: its call was cancelled.]")
    assert (cell.usage["failed"], cell.usage["cancelled"]) == (0, 1)
    assert cell.usage["line"].startswith("1 call · cancelled · ")
    assert shown(kernel.run("%kedi trace"))[0]["text/plain"].split("\n")[1].endswith("s cancelled  Tell a tale.")


def test_a_failed_call_counts_as_a_call(kernel, provider):
    provider.script = lambda request: "no JSON" if "bad" in request.prompts[0] else made_up(request)
    assert "fake · 1 call · failed · 60 tokens in" in kernel.kedi(">> A bad [n: int]").usage["line"]
    assert "fake · 3 calls · 1 failed · " in kernel.kedi(MOOD + "= `mood.map(['a', 'b', 'bad'])`").usage["line"]


def test_a_trace_names_rows_and_values_and_can_be_filtered(kernel, provider):
    def script(request):
        if "text 3 " in request.prompt:
            raise HttpError(400, "not this one")
        return made_up(request)

    def labels(flags):
        text = shown(kernel.run(f"%kedi trace {flags}"))[0]["text/plain"]
        return sorted(re.findall(r"^\|.*  (row .*)$", text, re.MULTILINE)) or text

    provider.script = script
    kernel.kedi(MOOD + "= `len(mood.map([f'text {n}' for n in range(80)], errors='keep'))`")
    assert {"row 0 · text 0", "row 1 · text 1"} < set(labels(""))
    assert labels("--row 2 79") == ["row 2 · text 2", "row 79 · text 79"]
    assert labels("--failed") == ["row 3 · text 3"]
    assert labels("--find 'of TEXT 77'") == ["row 77 · text 77"]
    assert labels("--row 4 --failed").startswith("No call of cell")
    kernel.kedi("Say ahoy.")
    assert "Only 50 of the 80 calls were kept" in labels(f"{kernel.cells[-7].reply['execution_count']} --row 79")


def test_a_failing_eval_row_has_its_answer_and_a_reason(kernel, provider):
    provider.script = lambda request: {"mood": "glad"}
    kernel.python("rows = [('sun', 'glad'), ('rain', 'sad'), ('fog', 3), ('hail', 'boom')]")
    cell = kernel.kedi(MOOD + EVAL.format("mood(text) == expected or (expected == 'boom' and 1 / 0)"))
    heading, rows = (data["text/plain"] for data in cell.displays)
    assert heading == "mood::right: 0.2500 over 4 rows · 3 below 1 · 1 error"
    assert rows.split("\n") == [
        "row  input  expected  answer  score  reason",
        "✗ 1  rain   sad       glad    0      the metric gave 0",
        "✗ 2  fog    3         glad    0      the metric gave 0 for str against int",
        "✗ 3  hail   boom      glad    0      ZeroDivisionError: division by zero",
    ]
    first_forms = [message["content"]["data"]["text/plain"] for message in cell.sent("display_data")]
    assert first_forms[0] == "mood::right: 0.2500 over 4 rows" and first_forms[1].startswith("worst rows")
    assert kernel.python("import kedi; kedi.last_eval.answers").text == str(["glad"] * 4)
    passed = kernel.kedi(EVAL.format("True"))
    assert [data["text/plain"] for data in passed.displays] == ["mood::right: 1.0000 over 4 rows"]


@pytest.mark.parametrize("live", [True, False])
def test_a_caution_is_shown_but_not_where_nbval_looks(kernel, live):
    cell = kernel.kedi("@same(unread):\n  = a\n[all] = `same.map(['a', 'b'])`", live=live)
    (output,) = [output for output in cell.outputs if output.get("data")]
    assert output.data["text/plain"].startswith("Warning: ") and "unread" in output.data["text/html"]
    assert (cell.stream("stderr"), output.metadata) == ("", {"kedi_compared": {}})
    assert live or [message["content"]["data"] for message in cell.sent("display_data")] == [{}]


REPORTS = {
    "captures": ">> Sail to [port].",
    "reply": "Say something.",
    "records": "~Stop(name)\n= `[Stop(name=text)]`",
    "status": "> system: `text`\n%kedi",
    "trace": MOOD + "[all] = `mood.map([text])`\n%kedi trace",
    "eval": MOOD + "[rows] = `[(text, text)]`\n" + EVAL.format("(0, mood(text))"),
    "test": MOOD + "@test: mood:\n  > case: odd:\n    `raise ValueError(text)`",
    "usage": "> model: `'openai-chat:' + text`\n>> Sail to [n: bool].\n\n%kedi usage",
    "store": f"> model: `'openai-chat:' + text`\n{MOOD}[all] = `mood.map(['a'])`\n%kedi store",
    "caution": "```\nfrom kedi_lang.runtime.cell import Caution, entered_cell\nentered_cell().emit(Caution(text))\n```",
    "error": "`raise ValueError(text)`",
}


@pytest.mark.parametrize("name", REPORTS)
def test_text_stays_text_in_every_report(kernel, provider, name):
    provider.script = lambda request: (
        {key: True if key == "n" else HOSTILE for key in request.schema["properties"]} if request.schema else HOSTILE
    )
    kernel.python(f"text = {HOSTILE!r}")
    cell = kernel.kedi(REPORTS[name])
    texts = [cell.error] if name == "error" else [data["text/plain"] for data in shown(cell) if len(data) < 3]
    assert any(SPELLED_OUT in text for text in texts)
    for data in shown(cell):
        assert not any("\x1b" in form for form in data.values())
        if SPELLED_OUT in data["text/plain"] and "text/html" in data:
            assert html.escape(SPELLED_OUT) in data["text/html"] and "<img" not in data["text/html"]


def test_pictures_are_shown_with_thumbnails_in_tables_and_traces(kernel, provider):
    def sizes(cell):
        found = re.findall(r'<img src="data:image/jpeg;base64,([^"]*)"', shown(cell)[-1]["text/html"])
        return [PIL.Image.open(io.BytesIO(base64.b64decode(one))).size for one in found]

    kernel.python("import PIL.Image, pandas\nwide = PIL.Image.effect_noise((1600, 400), 50)")
    whole = shown(kernel.kedi("> import: media\n[photo: Image] = `image(wide)`\n= `photo`"))[-1]
    assert PIL.Image.open(io.BytesIO(base64.b64decode(whole["image/jpeg"]))).size == (800, 200)
    assert sizes(kernel.kedi("~Find(note, photo: Image)\n= `[Find(note='a', photo=photo)] * 40`")) == [(96, 24)] * 30
    frame = kernel.python(f"pandas.DataFrame({{'photo': [photo] * 500, 'note': {HOSTILE!r}}})")
    assert sizes(frame) == [(96, 24)] * 10
    assert "<img src=x>" not in shown(frame)[-1]["text/html"]
    kernel.kedi(">> <<photo>> shows [thing].")
    assert sizes(kernel.run("%kedi trace")) == [(96, 24)]
