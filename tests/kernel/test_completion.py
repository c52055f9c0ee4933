"""In each cell, ¦ marks the cursor."""

import pytest

from tests.support.kernels import TIMEOUT


@pytest.fixture(autouse=True)
def _defined(kernel):
    kernel.python("harbour = {'depth': 4}\ndef haul(rope):\n    'Pulls a rope.'")
    cell = kernel.kedi("""
        ~Hull(metres: float)
        @hail(ship, times: int = `2`):
          ###
          Calls a <b>ship</b>.
          ###
          = Ahoy <ship>
    """)
    assert cell.reply["status"] == "ok"


def as_kedi(kernel, text):
    return text if kernel.name == "kedi" else f"%%kedi\n{text}"


def completed(kernel, cell):
    """The cursor's line as each match would leave it."""
    before, _, after = cell.partition("¦")
    reply = kernel.client.complete(before + after, len(before), reply=True, timeout=TIMEOUT)["content"]
    assert (reply["status"], reply["cursor_end"]) == ("ok", len(before))
    return [(before[: reply["cursor_start"]] + match).rpartition("\n")[2] for match in reply["matches"]]


def inspected(kernel, cell, detail=0):
    before, _, after = cell.partition("¦")
    reply = kernel.client.inspect(before + after, len(before), detail, reply=True, timeout=TIMEOUT)["content"]
    assert reply["found"] == bool(reply["data"])
    return reply["data"]


def test_completion_in_a_kedi_cell(kernel):
    expected = {
        "> ada¦": ["> adapter: "],
        "> model: openai-¦": ["> model: openai-chat:"],
        ">> 😀 <ha¦> b": [">> 😀 <hail", ">> 😀 <harbour", ">> 😀 <haul"],
        "@f(hatch):\n  = <hat¦": ["  = <hatch"],
        ">> A [b: Hu¦": [">> A [b: Hull"],
        "> use: ha¦": ["> use: hail", "> use: haul"],
        "harb¦": ["harbour"],
        ">> The harb¦": [],
        "= <get_ipy¦": [],
        "= `1 + harb¦`": ["= `1 + harbour"],
        "= `lamb¦`": ["= `lambda"],
        "= `haul(rop¦`": ["= `haul(rope="],
        "= `harbour.ite¦`": ["= `harbour.items"],
        "= `harbour['de¦": ["= `harbour['depth"],
        "@f(zither):\n  = `zi¦": ["  = `zither", "  = `zip"],
        "@f():\n  ```\n  import textwrap\n  textwrap.ded¦\n  ```": ["  textwrap.dedent"],
        "> show: a\n%lsmag¦": ["%lsmagic"],
        "%kedi cas¦": ["%kedi cassette"],
    }
    assert {cell: completed(kernel, as_kedi(kernel, cell)) for cell in expected} == expected


def test_magics_and_python_cells_keep_their_own_completion(kernel):
    assert completed(kernel, "%%kedi --ad¦\n= a") == ["%%kedi --adapter"]
    assert completed(kernel, "%%kedi --adapter la¦\n= a") == ["%%kedi --adapter langchain"]
    assert completed(kernel, "\n%%time\n%%kedi\n= <harb¦") == ["= <harbour"]
    assert completed(kernel, ("%%python\n" if kernel.name == "kedi" else "") + "x = harb¦") == ["x = harbour"]


def test_inspection_in_a_kedi_cell(kernel):
    def text(cell, detail=0):
        return inspected(kernel, as_kedi(kernel, cell), detail).get("text/plain")

    hail = "@hail(ship: str, times: int = `2`) -> str\n\nCalls a <b>ship</b>."
    assert inspected(kernel, as_kedi(kernel, "= <ha¦il(a)>")) == {"text/plain": hail}
    assert text("= <hail(a, ¦") == text("= `hail(¦") == hail
    assert text("= <hail¦", detail=1).endswith("  = Ahoy <ship>")
    assert text(">> [a: Hull¦]") == "~Hull(metres: float)"
    assert text("@f(harbour: int):\n  = <harb¦our>") == "harbour: int"
    assert "Selects the model" in text("> mod¦el: a")
    assert "Pulls a rope." in text("= <haul¦(a)>")
    assert "{'depth': 4}" in text("= <harb¦our>")
    assert "keys" in text("= `harbour.ke¦ys()`")
    assert text(">> The harb¦our") is None


def test_unloading_gives_completion_back(kernel):
    kernel.run("%unload_ext kedi")
    try:
        assert ("> adapter: " in completed(kernel, "%%kedi\n> ada¦")) == (kernel.name == "kedi")
    finally:
        kernel.run("%load_ext kedi")
    assert completed(kernel, "%%kedi\n> ada¦") == ["> adapter: "]
