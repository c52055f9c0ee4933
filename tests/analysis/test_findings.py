from contextlib import nullcontext

import pytest

from kedi_lang.adapters.codex.schemas import strict
from kedi_lang.analysis.findings import findings
from kedi_lang.analysis.library import Library
from kedi_lang.analysis.module_paths import BUILTIN_MODULES
from kedi_lang.model.backends import BACKENDS
from kedi_lang.model.call_errors import ModelCallError
from kedi_lang.model.schema import OutputSchema
from kedi_lang.runtime.types.names import ANNOTATION_NAMES
from kedi_lang.syntax.parser import parse
from kedi_lang.syntax.source_files import read_source

ACP = "> agent: acp:\n  command: run\n"


def found_in(path):
    return [
        f"{fault.span.line} {'error' if is_error else 'warning'}: {fault.message}"
        for fault, is_error in findings(parse(read_source(path.resolve())), Library())
    ]


@pytest.fixture
def check(tmp_path):
    (tmp_path / "tides.kedi").write_text("~Tide(height: float)\n[private] = a\n> export:\n  Tide")
    (tmp_path / "shore.kedi").write_text(
        "~Link(to: HttpUrl)\n~Page(links: list[Link])\n> profile: lean:\n  > adapter: direct\n"
        "> profile: wired:\n  > requires: mcp\n> export:\n  Page\n  lean\n  wired"
    )
    (tmp_path / "circle.kedi").write_text("> import: main")
    (tmp_path / "latin.kedi").write_bytes(b"= \xe9")

    def found(text):
        (tmp_path / "main.kedi").write_text(text)
        return found_in(tmp_path / "main.kedi")

    return found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("> import: tidez\n= <anything>", "1 error: there is no module tidez"),
        ("> import: tides:\n  private", "2 error: tides does not export private"),
        ("> import: circle", "1 error: modules import each other: main -> circle -> main"),
        ("> import: latin", "1 error: the module latin cannot be read"),
        ("> import: tides\n>> [a: Tide] [b: Tyde]", "2 error: there is no type named Tyde"),
        ("> export:\n  lost", "2 error: nothing here binds lost"),
        ("@f(a):\n  = <a>\n= <a>", "3 warning: nothing here binds a"),
        ("@f():\n  = a\n@f():\n  = b", "3 warning: f is already defined on line 1"),
        ("> profile: a:\n  > subagent: b", "2 error: there is no profile named b"),
        ("> adapter: dspy\n> requires:\n  mcp\n  history_replay", "4 error: dspy lacks the capability history_replay"),
        ("> requires: mcp\n@f():\n  > adapter: direct\n  >> Go", "1 error: direct lacks the capability mcp"),
        ("> profile: p:\n  > agent: codex\n> requires: mcp\n> use: p", "3 error: codex lacks the capability mcp"),
        ("> import: shore\n> use: lean\n> requires: mcp", "3 error: direct lacks the capability mcp"),
        ("> import: shore\n> adapter: direct\n> use: wired", "3 error: direct lacks the capability mcp"),
        ("> agent: codex\n>> See [a: Email] [b: Regex | None]", "2 error: codex cannot answer in the schema of Regex"),
        ("> agent: codex\n[a: dict[str, int]] << Count", "2 error: codex cannot answer in the schema of dict"),
        ("> import: shore\n> agent: codex\n>> See [a: Page]", "3 error: codex cannot answer in the schema of HttpUrl"),
        ("@f():\n  >> Name [a].\n  = a", "3 warning: the result is the word a itself"),
        (ACP + ">> Go\nto [port]", "4 error: acp lacks the capability structured_output"),
        (ACP + "> if: it rains\n  > show: a", "3 error: acp lacks the capability structured_output"),
        (
            "@f():\n  = a\n> adapter: direct\n> use: f\n>> Go",
            "4 warning: direct lacks the capability tool_registration",
        ),
        (
            "> profile: p:\n  > adapter: pydantic\n> adapter: direct\n> use: p\n> requires: mcp",
            "5 error: direct lacks the capability mcp",
        ),
    ],
)
def test_a_fault_is_found_on_its_line(check, text, expected):
    assert check(text) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "> requires: mcp\n>> Go",
        "> adapter: direct\n> adapter: `chosen`\n> requires: mcp\n>> Go",
        "> if: `True`:\n  > adapter: direct\n> requires: mcp\n>> Go",
        "@f():\n  > requires: mcp\n  >> Go\n> adapter: direct\n>> Go",
        "> adapter: dspy\n> history: enabled\n> history: disabled\n>> Go",
        ACP + "[reply] << Go",
        "> if: `True`:\n  @f():\n    = a\n> else:\n  @f():\n    = b\n= <f()> <len(a)> <args>",
        "```\nfrom os.path import *\n```\n= <basename(a)>",
    ],
)
def test_a_sound_program_has_no_findings(check, text):
    assert check(text) == []


def test_a_broken_block_is_one_fault(check):
    (only,) = check("~Leg(port, port)\n@f() -> Leg:\n  = `Leg('a')`\n= <Leg>")
    assert only.startswith("1 error")


@pytest.mark.parametrize("path", sorted(BUILTIN_MODULES.glob("*.kedi")), ids=lambda path: path.stem)
def test_the_built_in_modules_are_sound(path):
    assert found_in(path) == []


@pytest.mark.parametrize("name", sorted(ANNOTATION_NAMES.keys() - {"Union", "Optional", "Literal", "Annotated"}))
def test_the_types_that_codex_is_said_to_refuse_are_those_that_it_refuses(name):
    schema = OutputSchema({"value": ANNOTATION_NAMES[name]}).json_schema
    with pytest.raises(ModelCallError) if name in BACKENDS["codex"].refused_types else nullcontext():
        assert strict(schema)["additionalProperties"] is False
