"""Holds the TextMate grammar, run by a real engine, to the parser's tokens."""

import json
import runpy
import subprocess
from itertools import groupby
from pathlib import Path

import pytest
from pygments.token import Comment, Keyword, Name, Number, Operator, Other, Punctuation, String, Text

from kedi_lang.model.source import Source
from kedi_lang.syntax.highlight import _Canvas
from tests.support.examples import kedi_examples
from tests.support.syntax import AWKWARD

FOLDER = Path(__file__).parents[1]
COLOURS = {
    "keyword.control": Keyword,
    "keyword.operator": Operator,
    "storage.type": Keyword.Declaration,
    "support.type": Keyword.Type,
    "constant.language": Keyword.Constant,
    "constant.numeric": Number,
    "constant.character.escape": String.Escape,
    "string.quoted": String,
    "punctuation.separator": Punctuation,
    "punctuation.section.embedded": String.Backtick,
    "variable.other": Name.Variable,
    "entity.name.function": Name.Function,
    "entity.name.type": Name.Class,
    "comment.line": Comment.Single,
    "comment.block": Comment.Multiline,
    "source.kedi": Text,
    **dict.fromkeys(("string.unquoted", "entity.name.tag", "entity.name.section"), Name),
}
SOURCES = kedi_examples() | {
    text: text
    for text in (
        *AWKWARD,
        "```\nf('a',\n```\n= `'''` <a> `(` # c\n= <b>",
        "@f():\n  ```\n  a = '''\n    ```\n  '''\n  ```\n  = <a>",
        "[a: dict[str, list[int]]] = <b>\n[a: int] and [b] = c",
        ">> 😀 \\<a> ~~ [ş] C# #1\n  ## Deep\n[x] = 1\n## No heading",
    )
}
HALF_TYPED = [
    ">> [city: list[",
    "= <f(a, ",
    "= `a",
    "@f(a: list[",
    "@f() -> list[",
    "~T(a",
    "> loop [a",
    "[a: Literal['b",
    "> settings:\n  a",
]


class PythonAsOne(_Canvas):
    def _python(self, start, end):
        self._paint(start, end, Other)


def colour_of(scopes):
    if any(scope.startswith("meta.embedded") for scope in scopes):
        return Other
    return next(colour for scope, colour in COLOURS.items() if scopes[-1].startswith(scope))


def runs(characters):
    visible = [(character, colour) for character, colour in characters if not character.isspace()]
    return [("".join(one for one, _ in run), colour) for colour, run in groupby(visible, key=lambda pair: pair[1])]


@pytest.fixture(scope="module")
def tokens():
    sources = [*SOURCES.values(), *(f"{text}\n> show: <a>" for text in HALF_TYPED), "```\nimport a\n```\n`None`"]
    output = subprocess.check_output(["node", FOLDER / "test/tokenize.js"], input=json.dumps(sources).encode())
    return dict(zip([*SOURCES, *HALF_TYPED, "python"], json.loads(output), strict=True))


def coloured(lines):
    return runs((one, colour_of(scopes)) for line in lines for text, scopes in line for one in text)


@pytest.mark.parametrize("name", SOURCES, ids=lambda name: name[:50])
def test_every_character_has_the_parsers_colour(tokens, name):
    canvas = PythonAsOne(Source(SOURCES[name]))
    assert coloured(tokens[name]) == runs(zip(canvas.text, canvas.colours, strict=True))


@pytest.mark.parametrize("text", HALF_TYPED)
def test_a_half_typed_line_leaves_the_next_statement_alone(tokens, text):
    assert [colour for _, colour in coloured(tokens[text][-1:])] == [Keyword, Punctuation, Name.Variable, Punctuation]


def test_embedded_code_is_coloured_as_python(tokens):
    scopes = {text: scopes[-1] for line in tokens["python"] for text, scopes in line}
    assert (scopes["import"], scopes["None"]) == ("keyword.control.import.python", "constant.language.python")


def test_the_committed_grammar_is_what_its_script_writes():
    script = runpy.run_path(FOLDER / "grammar.py")
    assert script["PATH"].read_text(encoding="utf-8") == script["grammar"](), "Run python editors/vscode/grammar.py"
