"""In each source, ¦ marks the cursor."""

import textwrap
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kedi_lang.analysis.assistant import Assistant, Surroundings
from kedi_lang.analysis.findings import findings
from kedi_lang.analysis.library import Library
from kedi_lang.analysis.occurrences import occurrences
from kedi_lang.analysis.vocabulary import BUILT_IN_TYPES
from kedi_lang.model.source import Source
from kedi_lang.runtime.types.names import ANNOTATION_NAMES
from kedi_lang.syntax.directives import DIRECTIVES
from kedi_lang.syntax.parser import parse

HARBOUR = """\
```
import math
def knots(metres, seconds=1):
    "Speed at sea."
```
~Berth(pier, depth: float = `4.0`)
[tide: int] = `3`
@moor(ship, draught: float = `2.0`) -> Berth:
  ###
  Finds a berth.
  ###
  >> <ship> goes to [place: Berth].
  = `place`
> profile: pilot:
  > model: openai:gpt-4o-mini
"""


def asked(text, folder=None, surroundings=None):
    before, _, after = text.partition("¦")
    assistant = Assistant(Source(before + after), Library(folder), surroundings)
    return assistant, before.count("\n") + 1, len(before.rpartition("\n")[2])


def offered(text, folder=None):
    assistant, *place = asked(text, folder)
    return [symbol.name for symbol in assistant.complete(*place).symbols]


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("> mo¦", ["model: "]),
        (">ma¦", ["map:"]),
        ("> profile: p:\n  > ma¦", ["max_agents: "]),
        ("@test: moor:\n  > ¦", ["case: "]),
        ("@f():\n  > if: `True`:\n    > op¦", ["optimize: "]),
        ("> if: `True`:\n  > im¦", []),
        ("> adapter: d¦", ["direct", "dspy"]),
        ("> agent: c¦", ["claude", "codex"]),
        ("> model: openai-¦", ["openai-chat:"]),
        ("> model: local:HuggingFaceTB/SmolLM2-3¦", ["local:HuggingFaceTB/SmolLM2-360M-Instruct"]),
        ("> requires:\n  mcp\n  history_r¦", ["history_replay"]),
        ("> settings:\n  temp¦", ["temperature: "]),
        ("> mcp:\n  transport: streamable-¦", ["streamable-http"]),
        ("> history:\n  enabled: ¦", ["true", "false"]),
        ("> agent: acp:\n  ¦", ["command: "]),
        ("> agent: a2a:\n  auth:\n    scheme: b¦", ["basic", "bearer"]),
        ("> agent: a2a:\n  auth:\n    token_¦", ["token_env: ", "token_file: "]),
        ("> use: ¦", ["math", "knots", "moor", "pilot"]),
        ("> use:\n  ¦", ["math", "knots", "moor"]),
        ("> profile: p:\n  > subagent: pi¦", ["pilot"]),
        ("> profile: p:\n  > output: list[Be¦", ["Berth"]),
        ("> task [job]: pilot:\n  >> Go\n> await [done]: ¦", ["job"]),
        ("@te¦", ["test: "]),
        ("@eval: mo¦", ["moor"]),
        (">> The tide is <t¦", ["tide"]),
        (">> One\nand <t¦> more", ["tide"]),
        ("= one \\\n  and <t¦", ["tide"]),
        ("> system:\n  Mind <t¦", ["tide"]),
        ("= <moor(<t¦", ["tide"]),
        ("= `1 + ti¦", ["tide"]),
        ("```\nx = ti¦\n```", ["tide"]),
        (">> At [where: B¦", ["Berth"]),
        (">> At [where: dict[str, fl¦", ["float"]),
        ("[x: int | No¦] = `1`", ["None"]),
        ("@f(a: int, b: Be¦", ["Berth"]),
        ("@f(\n  a: int,\n  b: Be¦", ["Berth"]),
        ("@f(a) -> Be¦", ["Berth"]),
        ("~Ship(name, home: Be¦)", ["Berth"]),
    ],
)
def test_completion_knows_the_context(typed, names):
    assert offered(HARBOUR + typed) == names


@pytest.mark.parametrize(
    "typed",
    [
        ">> The t¦",
        "t¦",
        r">> a \<t¦",
        "# <t¦",
        "= one # <t¦",
        "###\n<t¦\n###",
        ">> [t¦",
        '>> [x: Literal["t¦',
        ">> [x: int] t¦",
        "[x] <<¦",
        "@f(a: int, t¦",
        "= `math.t¦",
        "= `tide` t¦",
        "@f():\n  > auto:\n    Use <t¦",
    ],
)
def test_nothing_is_offered_in_prose_comments_and_new_names(typed):
    assert offered(HARBOUR + typed) == []


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("[v1] = a\n= <v¦\n[v2] = b", ["v1"]),
        ("@f(v1):\n  [v2] = a\n  = <v¦\n[v3] = b", ["v1", "v2", "v3"]),
        ("@f(v1):\n  [v2] = a\n= <v¦", []),
        ("> if: `True`:\n  [v1] = a\n  @v2():\n    = a\n= <v¦", ["v2"]),
        ("> loop [v1]: `[]`:\n  >> [v2]\n> map:\n  > show: <v¦", ["v1", "v2"]),
        (">> [v1] and\n<v¦", []),
        (">> [v1] and\n[v2]\n= <v¦", ["v1", "v2"]),
        ("Name [v1].\nThen <v¦", ["v1"]),
        ("@f():\n  > optimize: p:\n    >> [v1]\n  = <v¦", ["v1"]),
        ("@eval: f:\n  > metric: m(v1):\n    = `v¦", ["v1"]),
        ("[v1] = a\n```\nv2 = 1\n```\n= <v¦", ["v1"]),
        ("[v1] = <\n@f(v2, broken:\n  > modle: x\n[v3] = a\n= <v¦", ["v1", "v3"]),
    ],
)
def test_only_visible_names_are_offered(text, names):
    assert offered(text) == names


def test_a_cell_keeps_the_names_that_its_python_makes():
    assistant, *place = asked("[v1] = a\n`v2 = 1`\n= <v¦", surroundings=Surroundings())
    assert [symbol.name for symbol in assistant.complete(*place).symbols] == ["v1", "v2"]


def test_imports_offer_modules_and_only_what_they_export(tmp_path):
    (tmp_path / "fleet").mkdir()
    (tmp_path / "fleet/tugs.kedi").write_text("```\nv0 = 1\n```\n[v1] = a\n[_v2] = b\n> export: *")
    (tmp_path / "ferries.kedi").write_text("> import: ferries\n[v3] = a\n[v4] = b\n> export:\n  v3")
    assert offered("> import: f¦", tmp_path) == ["ferries", "fleet/", "filesystem"]
    assert offered("> import: fleet/¦", tmp_path) == ["tugs"]
    assert offered("> import: fleet/tugs:\n  ¦", tmp_path) == ["v1"]
    assert offered("> import: fleet/tugs\n> import: ferries\n= <v¦", tmp_path) == ["v1", "v3"]
    assert offered("> import: filesystem\n> use: read¦", tmp_path) == ["read_text_file", "readonlyfs"]


@pytest.mark.parametrize(
    ("typed", "signature", "doc"),
    [
        ("= <mo¦or(a)>", "@moor(ship, draught: float = `2.0`) -> Berth", "Finds a berth."),
        ("= `¦knots(3)`", "def knots(metres, seconds=1)", "Speed at sea."),
        ("[x: Berth¦] = `1`", "~Berth(pier, depth: float = `4.0`)", ""),
        ("[ti¦de] := `1`", "[tide: int]", ""),
        (">> A [bu¦oy]", "[buoy: str]", ""),
        ("> use: pi¦lot", "> profile: pilot", ""),
        ("[date] = a\n[x: da¦te] = b", "date", "A calendar date."),
        ("> mo¦del: a:b", DIRECTIVES["model"].usage, DIRECTIVES["model"].help),
        ("> mcp:\n  u¦rl: x", "url: text", DIRECTIVES["mcp"].keys["url"].help),
    ],
)
def test_hover(typed, signature, doc):
    assistant, *place = asked(HARBOUR + typed)
    symbol = assistant.hover(*place).symbol
    assert (symbol.signature, symbol.doc) == (signature, doc)


@pytest.mark.parametrize("typed", [">> The ti¦de", "ti¦de is high", "= `math.ti¦de`", "# <ti¦de>"])
def test_prose_has_no_hover(typed):
    assistant, *place = asked(HARBOUR + typed)
    assert assistant.hover(*place) is None


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("= <moor(¦", ("moor", 0)),
        (r"= <moor(a\, b¦", ("moor", 0)),
        ("= <moor(<knots(1, 2)>, ¦", ("moor", 1)),
        ("= <moor(a, `ti¦", ("moor", 1)),
        ("= <moor(a, b, ¦", ("moor", None)),
        ("= `moor('a, b', [1, 2¦", ("moor", 1)),
        ("= `moor(draught=¦", ("moor", 1)),
        ("```\nBerth('a',\n  ¦", ("Berth", 1)),
        ("= <moor(a)>, ¦", None),
        ("= `math.moor(¦", None),
    ],
)
def test_signature_help(typed, expected):
    assistant, *place = asked(HARBOUR + typed)
    found = assistant.signature(*place)
    assert (found and (found.symbol.name, found.active)) == expected


def test_the_types_with_help_are_those_that_the_runtime_knows():
    assert set(BUILT_IN_TYPES) == {*ANNOTATION_NAMES, "None"}


@pytest.mark.parametrize(
    "text",
    [
        """
        [§n] = `1`
        = The n is <§n>, `"n" + str(§n)` `x.n` `f(n=2)` `[n for n in range(§n)]` `(lambda n=§n: n)()`
        """,
        """
        ```
        def bump():
            global §n
            §n += 1
        def other(n):
            return n
        ```
        [§n] = `0`
        @f(n):
          = <n>
        @g():
        \t[§n] := ```
        \tprint("é😀", §n, f"{§n}")
        \treturn <§n> + 1
        \t```
        > export:
          §n
        """,
        """
        @f(§n: int):
          > loop [n]: `range(§n)`:
            > show: <n>
          = `f(§n=§n - 1)`
        """,
        """
        @test: §n:
          > case: a:
            `§n()`
        @§n():
          = a
        > use: `§n`
        > use:
          §n
        """,
    ],
)
def test_the_occurrences_of_a_name_are_those_marked(text):
    marked = textwrap.dedent(text).split("\n")
    expected = [
        (number, index - line[:index].count("§"))
        for number, line in enumerate(marked, 1)
        for index, character in enumerate(line)
        if character == "§"
    ]
    program = parse(Source("\n".join(marked).replace("§", "")))
    assert not program.diagnostics
    found = occurrences(program, Library().outline(program.source))
    target = next(one.symbol.identity for one in found if one.span[:2] == expected[0])
    assert [one.span[:2] for one in found if one.symbol and one.symbol.identity == target] == expected


_PIECES = [*"<>[]()`:,=@~#\\\"' \t\néx", "\n  ", "```", "###", ">> ", "->", ":=", *(f"> {n}" for n in DIRECTIVES)]


@given(st.lists(st.sampled_from([*_PIECES, *HARBOUR.splitlines(keepends=True)]), max_size=14).map("".join))
def test_any_text_gets_an_answer_that_fits_it(text):
    source, library = Source(text), Library(Path(__file__).parent)
    assistant = Assistant(source, library)
    for number, line in enumerate(source.lines, 1):
        for column in range(len(line) + 1):
            assert line[:column].endswith(assistant.complete(number, column).typed)
            assistant.signature(number, column)
            if hover := assistant.hover(number, column):
                assert hover.span.column <= column <= hover.span.end_column
    for one in occurrences(parse(source), assistant.outline):
        assert source.line(one.span.line)[one.span.column : one.span.end_column] == one.name
    assert all(1 <= fault.span.line <= len(source.lines) for fault, _ in findings(parse(source), library))
