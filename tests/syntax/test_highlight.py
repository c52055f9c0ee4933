import re
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pygments.token import Comment, Error, Keyword, Name, Number, Operator, String, Text

from kedi_lang.model.source import Source
from kedi_lang.syntax import nodes
from kedi_lang.syntax.highlight import KediLexer
from kedi_lang.syntax.parser import Mode, parse_or_raise
from tests.support.syntax import AWKWARD, EVERYTHING, faults, sketch, statements

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLES = {
    f"{page.stem}-{number}": re.sub(r"(?m)^%.*", "", code)
    for page in sorted(DOCS.glob("*.md"))
    for number, (_, code) in enumerate(re.findall(r"(?ms)^(`{3,})kedi\n(.*?)^\1$", page.read_text("utf-8")))
}
FRAGMENTS = [
    *"\n\r\t\f \ufeff\0\ud800\u2028\\`<>[]()#=:,@~\"'a1é€",
    *("\r\n", "\n  ", "\n    ", " \\\n", " # c", "```", "###", "## h", ">> ", "<a>", "<f(", ")>", "[a]", "[a: "),
    *("`a`", "<<", "->", "@f(", "@test:", "> if: ", "> system:", "> settings:", "> use:", "> auto:", "> import: a:"),
]


def lexed(text):
    return [(kind, value) for _, kind, value in KediLexer().get_tokens_unprocessed(text)]


def coloured(text, family):
    return [value for kind, value in lexed(text) if kind in family]


def tree(text, mode):
    return [sketch(statement) for statement in statements(text, mode)]


def assert_agrees_with_the_parser(text):
    """Compares with the tree, which the lexer never sees."""
    mode = min(Mode, key=lambda mode: len(faults(text, mode)))
    starts = [0, *(found.end() for found in re.finditer("\n", text))]
    names, python = {}, set()

    def offsets(block_offset, span):
        line, column, end_line, end_column = span.shifted(block_offset)
        return range(starts[line - 1] + column, starts[min(end_line, len(starts)) - 1] + end_column)

    for block_offset, statement in parse_or_raise(Source(text), mode=mode).statements():
        for node in nodes.walk(statement):
            match node:
                case nodes.Python():
                    python.update(offsets(block_offset, node.span))
                case nodes.Call(name=name) | nodes.ProcedureDefinition(name=name):
                    names.update(dict.fromkeys(offsets(block_offset, name.span), Name.Function))
                case nodes.TypeName():
                    words = (at for at in offsets(block_offset, node.span) if text[at] != ".")
                    names.update(dict.fromkeys(words, Keyword.Type))
                case (
                    nodes.Read(name=name)
                    | nodes.Capture(name=name)
                    | nodes.Parameter(name=name)
                    | nodes.Initialization(name=name)
                    | nodes.Assignment(name=name)
                    | nodes.RawInvoke(name=name)
                    | nodes.BinderLoop(binder=name)
                    | nodes.Task(name=name)
                    | nodes.Await(name=name)
                    | nodes.EvalSuite(metric=nodes.Metric(dataset=name))
                ) if name:
                    names.update(dict.fromkeys(offsets(block_offset, name.span), Name.Variable))

    tokens = [token for token in KediLexer().get_tokens_unprocessed(text) if token[0] not in python]
    roles = (Name.Variable, Name.Function, Keyword.Type)
    assert {at + n: kind for at, kind, value in tokens if kind in roles for n in range(len(value))} == names

    # A comment runs from the first # at which its line can be cut without changing the tree.
    blocks = {at + n for at, kind, value in tokens if kind is Comment.Multiline for n in range(len(value))}
    comments, expected = [], tree(text, mode)
    for found in re.finditer(r"#(?=(.*))", text):
        at, end = found.start(), found.end(1)
        if at in python or at in blocks or (comments and at < comments[-1][0] + len(comments[-1][1])):
            continue
        # The cut keeps a comment there, since a blank line would be part of a prompt.
        changed = f"{text[:at]}# cut{text[end:]}"
        if not faults(changed, mode) and tree(changed, mode) == expected:
            comments.append((at, text[at:end]))
    assert [(at, value) for at, kind, value in tokens if kind is Comment.Single] == comments


@pytest.mark.parametrize(
    "token",
    [
        (Comment.Single, "# as painted"),
        (Comment.Multiline, "###\n  Finds a berth.\n  ###"),
        (Keyword.Namespace, "import"),
        (Keyword, "return"),
        (Keyword, "> settings"),
        (Keyword, ">>"),
        (Keyword.Type, "float"),
        (Name.Class, "Berth"),
        (Name.Function, "moor"),
        (Name.Function, "lookup"),
        (Name.Variable, "scene"),
        (Name.Builtin, "range"),
        (Operator, ":="),
        (String, '"north"'),
        (Text, "harbour"),
    ],
    ids=str,
)
def test_tokens(token):
    assert token in list(KediLexer().get_tokens(EVERYTHING))


def test_hashes_in_prose_are_not_comments():
    assert [text for kind, text in KediLexer().get_tokens("= F# bar #12 # c") if kind in Comment] == ["# c"]


def test_valid_source_has_no_error_tokens():
    assert [text for kind, text in KediLexer().get_tokens(EVERYTHING) if kind is Error] == []


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*'\n \\`<>[]()#=:,@~"a', "```", "###", "> if"]), max_size=30).map("".join))
def test_no_character_is_lost(text):
    assert "".join(value for _, _, value in KediLexer().get_tokens_unprocessed(text + "\n")) == text + "\n"


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.characters(), max_size=30).map("".join))
def test_any_text_comes_back_whole_and_at_its_offsets(text):
    rebuilt = ""
    for offset, _, value in KediLexer().get_tokens_unprocessed(text):
        assert offset == len(rebuilt)
        rebuilt += value
    assert rebuilt == text


def test_half_typed_source_comes_back_whole():
    for end in range(0, len(EVERYTHING), 3):
        assert "".join(value for _, value in lexed(EVERYTHING[:end])) == EVERYTHING[:end]


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_line_ends_and_a_byte_order_mark_change_no_colour(ending):
    mark, *tokens = lexed("\ufeff" + EVERYTHING.replace("\n", ending))
    assert mark[1] == "\ufeff"
    assert tokens == [(kind, value.replace("\n", ending)) for kind, value in lexed(EVERYTHING)]


@pytest.mark.parametrize(
    "text",
    [*AWKWARD, EVERYTHING],
    ids=lambda text: text[:40],
)
def test_comments_substitutions_and_captures_are_the_parsers(text):
    assert_agrees_with_the_parser(text)


def test_the_docs_have_examples():
    assert len(EXAMPLES) > 20


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_docs_examples_are_highlighted_as_they_are_parsed(name):
    assert_agrees_with_the_parser(EXAMPLES[name])


def test_a_block_comment_ends_at_its_closing_line():
    text = "###\n<a> # b\n###\n= <c>"
    assert (coloured(text, Comment), coloured(text, Name)) == (["###\n<a> # b\n###"], ["c"])


def test_escapes_constants_and_backticks():
    text = ">> \\<a> ~~ ` b ` \\\n [c: Literal[-1, None, r'd']]\n= ```\ne\n```"
    assert coloured(text, String.Escape) == ["\\<", "~~", "\\"]
    assert coloured(text, String.Backtick) == ["`", "`", "```", "```"]
    assert {(Number, "-1"), (Keyword.Constant, "None"), (String, "r'd'")} <= set(lexed(text))


@pytest.mark.parametrize(
    "broken",
    [">> <a b>", "= `", "> nonsense: 1", "@f(a,", "~T(€)", "> if: `a`", "  > else:", "> settings:\n  a", "```py\n```"],
)
def test_a_broken_line_leaves_the_rest_highlighted(broken):
    rest = "> show: <f(`len`)> # why\n>> Name [b: int]"
    assert faults(f"{broken}\n{rest}")
    assert lexed(f"{broken}\n{rest}")[-len(lexed(rest)) :] == lexed(rest)


def test_a_broken_block_is_highlighted_around_its_fault():
    text = "@f(a:\n  >> <b> and <c # why\n     = <d>\n  ```\n  import e"
    assert coloured(text, Name) == ["f", "a", "b", "d", "e"]
    assert coloured(text, Comment) == ["# why"]


@pytest.mark.parametrize(
    ("head", "unit"),
    [
        ("", "@f(a):\n  >> <a> [b] `c` # d\n"),
        (">> ", "<a> `b` "),
        (">> ", "<a> \\\n"),
        (">> ", "[a: )"),
        ("@f(", "€"),
        ("@f(", "a,\n"),
        ("", "[a: "),
    ],
)
def test_time_is_linear(head, unit):
    def seconds(repeats):
        start = time.process_time()
        lexed(head + unit * repeats)
        return time.process_time() - start

    # Sixteen times the text would take 256 times as long if time were quadratic.
    repeats = 1500 // len(unit)
    assert min(seconds(16 * repeats) for _ in range(2)) < 64 * max(seconds(repeats), 0.001)
