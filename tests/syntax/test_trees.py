import warnings

import pytest

from kedi_lang.model.source import Source
from kedi_lang.syntax import nodes
from kedi_lang.syntax.parser import Mode, parse
from tests.support.syntax import EVERYTHING, covered, faults, only, sketch, statements


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("  low   water  ", ["low   water"]),
        (r"\<\>\[\]\(\)\,\=\@\#\~\\\` ~~ ~", ["<>[](),=@#~\\` ~ ~"]),
        (r"\sa\tb\n", [" a\tb\n"]),
        ("F# in bar #12, a < 5 -> [1, 2] </b>  # gone", ["F# in bar #12, a < 5 -> [1, 2] </b>"]),
        ("no #<n>", ["no #", ("Read", "n")]),
        ('`d["a #b"]` # gone', [("Inline", '`d["a #b"]`')]),
        ("<`1 + 1`>", [("Inline", "`1 + 1`", True)]),
        ("<f()> <g( )>", [("Call", "f"), " ", ("Call", "g")]),
        (r"<f( a b , \(c\,\)\s, )>", [("Call", "f", [["a b"], ["(c,) "], []])]),
        ("<f(<g(x)>, `h(1, 2)`)>", [("Call", "f", [[("Call", "g", [["x"]])], [("Inline", "`h(1, 2)`")]])]),
        ("one  \\\n    > two \\ \n# three", ["one > two # three"]),
        ("ends with \\\\", ["ends with \\"]),
        ("a # no join \\\n", ["a"]),
        (
            "<größe> <नाम> <名前>。<ﬁn>",
            [("Read", "größe"), " ", ("Read", "नाम"), " ", ("Read", "名前"), "。", ("Read", "fin")],
        ),
    ],
)
def test_text(text, parts):
    assert sketch(only(f"= {text}").value) == parts


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (">> a\nb\n\n\n  c\n\n", ["a\nb\n\n\n  c"]),
        (">> a\n# gone\n###\ngone\n###\n## Kept\n### Too # gone\n#[x] = 1", ["a\n## Kept\n### Too"]),
        (">> ## Title\n#<n> next", ["## Title\n#", ("Read", "n"), " next"]),
        (">>\n  a\n    b\n  c", ["a\n  b\nc"]),
        (">> a\n\\> b\n~~c\nimport os\n\nThanks", ["a\n> b\n~c\nimport os\n\nThanks"]),
        (">> a\n[x] is b", ["a\n", ("Capture", "x"), " is b"]),
        (
            ">> [x: list[str]]\n`str(1)`",
            [("Capture", "x", ("TypeSubscript", "list", ["str"])), "\n", ("Inline", "`str(1)`", False, True)],
        ),
        ("Tone: formal", ["Tone: formal"]),
        ("Answer in French", ["Answer in French"]),
        ("Capital: [city]", ["Capital: ", ("Capture", "city")]),
    ],
)
def test_template_rows(text, parts):
    assert sketch(only(text).text) == parts


@pytest.mark.parametrize(
    "ender",
    ["`n += 1`", "`print(x)`", "`print(<x>)`", "[y] = 1", "[y] << b", "= b", "> show: b", "~T(a)", ">> b", "```\n```"],
)
def test_what_ends_a_template_block(ender):
    first, _ = statements(f">> a [x]\n{ender}")
    assert sketch(first.text) == ["a ", ("Capture", "x")]


def test_text_after_a_python_statement_is_a_template_of_its_own():
    kinds = [type(each) for each in statements(">> a [x]\n`print(x)`\n## comment\nSay more.\nAnd more.")]
    assert kinds == [nodes.Template, nodes.PythonStatement, nodes.Template, nodes.Template]


@pytest.mark.parametrize(
    ("annotation", "tree"),
    [
        ("pd.DataFrame", "pd.DataFrame"),
        ("`shape`", "`shape`"),
        ("(int | None)", ("TypeUnion", ["int", ("TypeConstant",)])),
        ("tuple[int, ...]", ("TypeSubscript", "tuple", ["int", ("TypeConstant", ...)])),
        (
            """Literal["a] #b", 'it\\'s', -1.5,]""",
            ("TypeSubscript", "Literal", [("TypeConstant", v) for v in ("a] #b", "it's", -1.5)]),
        ),
    ],
)
def test_annotations_read_alike_everywhere(annotation, tree):
    assert sketch(only(f"[x: {annotation}] = y # c").annotation) == tree
    assert sketch(only(f">> Give [x: {annotation}] # c").text.parts[1].annotation) == tree
    assert sketch(only(f"~T(x: {annotation}) # c").fields[0].annotation) == tree
    assert sketch(only(f"> profile: p:\n  > output: {annotation} # c").members[0].annotation) == tree


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("[x] := a", ("Assignment", "x", ["a"])),
        ("[x: int] << a", ("RawInvoke", "x", "int", ["a"])),
        ("> show: a: b:", ("Show", ["a: b:"])),
        ("> loop: `a`:\n  `b`", ("ConditionalLoop", "`a`", [("PythonStatement", "`b`")])),
        (
            "> if: <a> is odd\n  = b\n\n# c\n> else:\n      = c",
            ("If", [("Read", "a"), " is odd"], [("Return", ["b"])], [("Return", ["c"])]),
        ),
        (
            "> loop [i]: `a`:\n  `b`\n> map:\n  `c`",
            ("BinderLoop", "i", "`a`", [("PythonStatement", "`b`")], [("PythonStatement", "`c`")]),
        ),
        ("> import: a/b:\n  c\n  d", ("Import", ["a", "b"], ["c", "d"])),
        ("> export:\n  c", ("Export", ["c"])),
        ("> export: *", ("Export",)),
        ("> model: openai:gpt-4o # c", ("Directive", "model", "openai:gpt-4o")),
        ("> model: `name`", ("Directive", "model", "`name`")),
        ("> use: `search`", ("Directive", "use", "search")),
        ("> use:\n  a\n  `b`", ("Directive", "use", None, [("Entry", "a"), ("Entry", "b")])),
        ('> agent: acp:\n  command: `["a"]`', ("Directive", "agent", "acp", [("Entry", "command", '`["a"]`')])),
        (
            '> settings:\n  stop: ["a #b"] # c\n  cwd: C:\\x\\',
            ("Directive", "settings", None, [("Entry", "stop", '["a #b"]'), ("Entry", "cwd", "C:\\x\\")]),
        ),
        (
            "> instructions:\n  = <a>\n\n    > b\n  ## c\n  # gone",
            ("Instructions", ["= ", ("Read", "a"), "\n\n  > b\n## c"]),
        ),
        ("> await: job", ("Await", None, "job")),
        ("> task [j]: kid:\n  >> a b\n  c", ("Task", "j", "kid", ("Template", ["a b\nc"]))),
        (
            "@f():\n  > optimize: s:\n    a b\n    c",
            ("ProcedureDefinition", "f", [], None, [("Optimize", "s", ("Template", ["a b\nc"]))]),
        ),
        (
            "@f():\n  > auto:\n    Use <a> [b] \\d\n\n      = c",
            ("ProcedureDefinition", "f", [], None, [("Auto", "Use <a> [b] \\d\n\n  = c")]),
        ),
        ("@test(a):\n  = b", ("ProcedureDefinition", "test", [("Parameter", "a")], None, [("Return", ["b"])])),
        (
            "@test: f:\n  > case: two words:\n    `a`",
            ("TestSuite", "f", [("Case", "two words", [("PythonStatement", "`a`")])]),
        ),
        (
            "@eval: f:\n  > test_data: d:\n    = `a`\n"
            "  > metric: m:\n    = ```\n    return 1\n    ```\n  > at_least: 1",
            (
                "EvalSuite",
                "f",
                [("Dataset", "d", True, ("Return", [("Inline", "`a`")]))],
                ("Metric", "m", None, ("Return", "`return 1`")),
                1.0,
            ),
        ),
    ],
)
def test_statements(text, tree):
    assert sketch(only(text)) == tree


def test_docstring_and_tool_block_stand_apart_from_the_body():
    procedure = only("@f():\n  ###\n  Adds.\n    More.\n  ###\n  > tool:\n    retry_on:\n      OSError\n  = a")
    assert procedure.doc == "Adds.\n  More."
    assert sketch(procedure.tool.entries) == [("Entry", "retry_on", None, [("Entry", "OSError")])]
    assert sketch(procedure.body) == [("Return", ["a"])]
    assert only("@f():\n  = a\n  ###\n  Late.\n  ###").doc is None


def test_a_fence_is_dedented_and_holds_no_kedi():
    text = "@f():\n  [x] = ```\n  if a:  # <b> \\q\n      return '''\n  ###\n  '''\n\n  ```\n  = b"
    code = only(text).body[0].value
    assert (code.code, code.fenced, code.span[:2]) == ("if a:  # <b> \\q\n    return '''\n###\n'''\n", True, (3, 2))


@pytest.mark.parametrize(
    ("code", "kept"),
    [("a<b>c", "a<b>c"), ('<a> + "<a>"  # <a>', '(a) + "<a>"  # <a>'), ("f(<größe>)", "f((größe))")],
)
def test_angle_names_become_reads_only_in_code_that_does_not_compile(code, kept):
    assert only(f"`{code}`").python.code == kept


def test_python_warnings_do_not_leak():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        text = '`a is 1`\n[x: Literal["\\d"]] = `"\\d"`\n1if you like\n```\nreturn a is 1\n```'
        assert not parse(Source(text), use_cache=False).diagnostics
    assert not caught


def test_spans_cover_their_source():
    text = (
        "@f(\n  size: list[int] = `[]`,\n):\n  >> Né <g(a, b)> \\\n    is [x: int] # c\n  = ```\n  return x\n  ```\n\n"
    )
    assert [covered(text, node.span) for node in nodes.walk(only(text))] == [
        text.rstrip(),
        *("f", "size: list[int] = `[]`", "size", "list[int]", "list", "int", "[]"),
        ">> Né <g(a, b)> \\\n    is [x: int]",
        "Né <g(a, b)> \\\n    is [x: int]",
        *("<g(a, b)>", "g", "a", "b", "[x: int]", "x", "int"),
        *("= ```\n  return x\n  ```", "return x"),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + EVERYTHING.replace("\n", "\r\n"),
        EVERYTHING.replace("\n", "\r"),
        EVERYTHING.rstrip(),
        EVERYTHING.replace("\n    ", "\n\t"),
        EVERYTHING.replace("\n  ", "\n\u00a0\u00a0").replace("\u00a0\u00a0Finds", "  Finds"),
        EVERYTHING.replace(":\n", ": \t\n"),
    ],
    ids=["bom-crlf", "cr", "no-final-newline", "tabs", "non-breaking-spaces", "trailing-space"],
)
def test_a_file_as_people_save_it_gives_the_clean_tree(saved):
    assert sketch(tuple(statements(saved))) == sketch(tuple(statements(EVERYTHING)))


def test_a_cell_may_be_indented_and_bind_args():
    cell = "    [args] = a\n    @f():\n      = b\n    ```\n    c\n    ```"
    flush = "[args] = a\n@f():\n  = b\n```\nc\n```"
    assert sketch(tuple(statements(cell, Mode.FRAGMENT))) == sketch(tuple(statements(flush, Mode.FRAGMENT)))


def test_a_manifest():
    text = "# c\n> package: tides:\n  source: src/t\n  python: python@3.9-3.13\n  python_dependencies:\n    a[b]>=2"
    assert sketch(only(text, Mode.MANIFEST).entries[2]) == (
        "Entry",
        "python_dependencies",
        None,
        [("Entry", "a[b]>=2")],
    )


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# only a comment",
        "= a\n> export: *\n@test: f:\n  > case: c:\n    `a`",
        "> if: `a`:\n  = b\n= c",
        "> loop [i]: `a`:\n  `b`\n> map:\n  @f():\n    = c",
        "~T(args)",
        "```\nfrom math import *\nasync def f():\n    yield await g()\nreturn\n```",
        "> agent: `name`:\n  command: a",
        "> agent: a2a:\n  endpoint: http://[::1]:8000",
        '> mcp:\n  command: a\n  args: ["b"]\n  env: {"C": "d"}',
        "> budget:\n  request_limit: 0\n  token_limit: 5_000\n  cost_limit: 0.5",
    ],
)
def test_valid(text):
    assert faults(text) == ()
