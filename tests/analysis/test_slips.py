import logging

import pytest

import kedi
from kedi_lang.analysis.slips import slips
from kedi_lang.model.source import Source
from kedi_lang.syntax.parser import parse_or_raise


def slips_in(text):
    return [f"{slip.span.line}: {slip.message}. {slip.hint}" for slip in slips(parse_or_raise(Source(text)))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('>> The tweet "So good #sarcasm" is [mood].', "1: the # in column 23 starts a comment, so the text ends"),
        ("\n>> Judge it.\nIgnore #ad tags.\nIt is [mood].", "3: the # in column 8 starts a comment"),
        ("[tweet] = Sunny #été", "1: the # in column 17 starts a comment"),
        ("> system:\n  Leave out #tags", "2: the # in column 13 starts a comment"),
        ("@f(a):\n  >> <a> is [m].\n  return m", "3: this return is sent to the model as text. Write = `m`"),
        ("@f(a):\n  >> <a> is [m].", "1: f has no = line, so what the model gives is lost. End it with = `m`"),
        ("@test: f:\n  > case: a:\n    `f(1) == 2`", "3: this comparison fails no case"),
        ("@f(a):\n  [m] << <a>\n  = m", "3: the result is the word m itself"),
        ("@f(a) -> int:\n  >> <a> has [n: int].\n  = <n>", "3: <n> gives text, and the result is declared as int"),
        ("@f(a) -> list[str]:\n  > if: `a`:\n    = <a>\n  = `[]`", "3: <a> gives text"),
    ],
)
def test_a_slip_is_named_with_its_line(text, expected):
    (found,) = slips_in(text)
    assert found.startswith(expected)


@pytest.mark.parametrize(
    "text",
    [
        ">> Is C# like issue #42 or \\#this? [a]  # a comment",
        ">> One\n#Two, commented out\nThree [a]",
        ">> The colour `'a #fff'` is [a: Literal['x #y']]",
        "`x = 1 #note`",
        "@f(a):\n  >> <a> is [m].\n  `print(m)`",
        "@f(a):\n  >> <a> is [spam: bool].\n  > if: `spam`:\n    = spam\n  = ham",
        "@f(a) -> list[str] | str:\n  = <a>",
        "@f(a):\n  > use: mail\n  >> Mail <a>. [done: bool]",
        "@f(a):\n  >> Say hello to <a>.",
        "@f(a) -> Literal['x']:\n  >> <a> is [m].\n  = <m>",
        "@f(a) -> int:\n  @g():\n    = <a>\n  = `1`",
        "@f(a) -> int:\n  > task_group:\n    > await: a\n    > process:\n      @g():\n        = <a>\n  = `1`",
        "@f(a):\n  >> Say when goods\n  return home: [m]\n  = <m>",
    ],
)
def test_a_program_that_means_what_it_says_has_none(text):
    assert slips_in(text) == []


def test_a_slip_is_warned_of_when_the_procedure_is_defined(caplog):
    with caplog.at_level(logging.WARNING, "kedi"), kedi.interactive() as session:
        session.execute("@f(a):\n  >> <a> is [m].\n  = m")
    (message,) = caplog.messages
    assert message.endswith("line 3: the result is the word m itself. For what the model gave, write = `m`")
