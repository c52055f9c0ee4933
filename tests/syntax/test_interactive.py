import pytest

from kedi_lang.syntax.interactive import completeness, ipython_lines, outdented_margin


@pytest.mark.parametrize(
    "text",
    [
        "",
        "= a",
        "~T(a)",
        "> system: Rules:",
        "Say hi.",
        "@f():\n  = a\n  ",
        ">> a\nb\n",
        "```\na\n```",
        "%pip list",
        "  = a",
        "kedi.last_map",
    ],
)
def test_complete(text):
    assert completeness(text) == ("complete", "")


@pytest.mark.parametrize(
    ("text", "indent"),
    [
        ("@f():", "  "),
        ("@f():\n  = a", "  "),
        ("@f():\n  > if: it rains", "    "),
        ("> settings:\n", "  "),
        ("> agent: a2a:\n  auth:", "    "),
        ("> system:", "  "),
        ("@f():  # why", "  "),
        ("@f():\n  > if: `a`: # why", "    "),
        ("@test: f: # why\n  > case: a: # why", "    "),
        ("> settings: # why", "  "),
        ("> system: # why", "  "),
        ("```\nif a:  # why", "    "),
        ("```\n# why:", ""),
        ("@f():\n  > if: `a`:\n    = b", "  "),
        ("@eval: f:\n  > data: d:\n    = `[]`", "  "),
        (">> a", ""),
        (">> a\nb", ""),
        ("~T(", "  "),
        ("~T(\n    a,", "    "),
        ("= a \\", ""),
        ("###\na\n", ""),
        ("```\nif a:", "    "),
        ("@f():\n  = ```\n  a = 1\n", "  "),
    ],
)
def test_incomplete(text, indent):
    assert completeness(text) == ("incomplete", indent)


@pytest.mark.parametrize("text", ["> whisper:", "= <a.b>", "print(x)", "@f():\n\n", "@f():\n  = \\q\n"])
def test_invalid(text):
    assert completeness(text) == ("invalid", "")


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("%pip list\n!ls\n= a", [1, 2]),
        ("```\n%a\n```\n###\n!b\n###\n%c", [7]),
        ("= 5 \\\n% of it", []),
        (">> Cut it by 5\n% or so\n!", []),
        (">> a\n\n%b\n!c", [3, 4]),
        (">> a [x]\n`print(x)`\n%b", [3]),
        ("@f():\n  % a b\n!c", [3]),
        ("\ufeff%a\r\n!b", [1, 2]),
    ],
)
def test_ipython_lines(text, numbers):
    assert ipython_lines(text) == numbers


@pytest.mark.parametrize(
    ("text", "margin"),
    [
        ("> if: `a`:\n  >> b\n  > else:", ""),
        ("@f():\n\t> if: a\n\t\t> loop: b\n\t\t\t`c`\n\t\t\t>else :", "\t"),
        ("> if: a\n  > if: b\n    `c`\n  > else:", None),
        ("> if: a\n  > if: b\n    `c`\n  > else:\n    `d`\n    > else:", ""),
        ("> loop [a]: `b`:\n  `c`\n  > map:", ""),
        ("@test: f:\n  > case: a:\n    `b`\n    > case:", "  "),
        ("@test: f:\n  > case:", None),
        ("@eval: f:\n  > data: a:\n    = `b`\n    > metric:", "  "),
        ("> if: a\n  > show:", None),
        ("> if: a\n  > system:\n    > else:", None),
        ("> if: a\n  ```\n  > else:", None),
        ("> if: a\n  ###\n  > else:", None),
    ],
)
def test_a_second_header_moves_out_to_the_first(text, margin):
    assert outdented_margin(text) == margin
