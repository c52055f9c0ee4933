"""Does what each hint says, in the hint's own words, and sees that it then works."""

import functools
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import kedi
from kedi.errors import KediExecutionError, KediParseError
from kedi_kernel.commands import COMMANDS
from kedi_lang.cli import main
from kedi_lang.model.events import Caution
from tests.support.programs import Watcher, failure, run
from tests.support.syntax import faults

ROOT = Path(__file__).parents[2]
CASES = "@test: f:\n  > case: a:\n    `1`\n"
HALVES = "@half(n: int) -> int:\n  = `12 // n`\n"


def cautions(session, text):
    with Watcher() as watcher:
        result = session.execute(text)
    return result, [event.text for event in watcher.seen(Caution)]


def refusal(session, text, kind=KediParseError):
    with pytest.raises(kind) as caught:
        session.execute(text)
    return caught.value.hint


def test_every_name_and_magic_that_a_message_mentions_exists():
    paths = (*ROOT.glob("kedi_lang/**/*.py"), *ROOT.glob("kedi_kernel/**/*.py"))
    texts = [line for path in paths for line in path.read_text("utf-8").splitlines() if '"' in line]
    names = {name for text in texts for name in re.findall(r"(?<=[ @`])kedi\.(\w+(?:\.\w+)*)", text)}
    assert {"last_map", "last_eval", "Constraints"} <= names
    for name in names:
        functools.reduce(getattr, name.split("."), kedi)
    magics = {name for text in texts for name in re.findall(r"(?<!%)%kedi (\w+)", text)}
    assert {"key", "cassette"} <= magics <= {*COMMANDS, "help", "shows", "has"}


@pytest.mark.parametrize(
    "text",
    [
        "@f(a):\n  >> <a> is [m].\n    = <m>",
        "@f(a):\n    >> <a> is [m].\n   = <m>",
        "@f(a):\n  > if: `a`:\n    [m] = 1\n     = <m>",
        "@f(a):\n  > optimize: o:\n    >> [m]\n    = <m>",
        ">> It is [m].\n  = <m>",
        "@f(a):\n  > if: `a`:\n    = 1\n      > else:\n    = 2",
        *(f"{CASES}{' ' * indent}> case: b:\n        `2`" for indent in (1, 3, 4, 6)),
        "@eval: f:\n  > data: d:\n    = `[]`\n    > metric: m(d):\n      = `1`",
    ],
)
def test_a_line_at_the_wrong_depth_is_told_the_right_one(text):
    (fault,) = faults(text)
    depth = re.match(r"This (=|> \w+:) is indented too (far|little)\. (Indent it by (\d+)|Remove)", fault.hint)[4]
    lines = text.split("\n")
    lines[fault.span.line - 1] = " " * int(depth or 0) + lines[fault.span.line - 1].lstrip()
    assert not faults("\n".join(lines))


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        (f"{CASES}> case: b:\n  `2`", "this > case: is indented too little"),
        ("@f(a):\n  > settings:\n    seed: 1\n    = <a>", "This = is indented too far"),
        ("@f(a):\n  > use:\n    g\n    = <a>", "This = is indented too far"),
        ("@f(a):\n  [m] << <a>\n= <m>\n[b] = 1", "The = above is indented too little, so it is outside f"),
        (">> It is [city: Literal['a', 'b'].", "The [ before city is never closed"),
        (">> It is [city: str and [b].", "The [ before city is never closed"),
        ("pip install polars", "write %pip install polars."),
    ],
)
def test_a_slip_is_named(text, hint):
    assert hint in faults(text)[0].hint


def test_a_result_that_fell_out_of_its_procedure_is_named(session):
    assert "so it is outside f" in failure("@f(a):\n  [m] << <a>\n= <m>").hint
    assert "so it is outside f" in refusal(session, "@f(a):\n  [m] << <a>\n= `m`", KediExecutionError)
    assert "indented too far" in cautions(session, "@f(a):\n  > system:\n    Be kind.\n    = <a>")[1][0]


@pytest.mark.parametrize(
    ("text", "slip", "pattern"),
    [
        (">> It is [city.", "[city", r"Write (\S+),"),
        (">> It is [city and [land].", "[city", r"Write (\S+),"),
        (">> Say <word now.", "<word", r"Write (\S+),"),
        ("@f(n: int = 12):\n  = a", "12", r"Write (`12`)"),
        ("> budget:\n  request_limit: 1,200", "1,200", r"Write (1200) "),
        ("> budget:\n  request_limit: 12.0", "12.0", r"Write (12) "),
        ("> budget:\n  cost_limit: $0.75", "$0.75", r"Write (0\.75) "),
    ],
)
def test_a_hint_offers_what_was_meant(text, slip, pattern):
    (fault,) = faults(text)
    assert not faults(text.replace(slip, re.search(pattern, fault.hint)[1]))


@pytest.mark.parametrize("text", ["-3", "5k", "1,5"])
def test_no_number_is_offered_where_none_is_known(text):
    (fault,) = faults(f"> budget:\n  request_limit: {text}")
    assert fault.hint == "Write a whole number of at least 0, in digits and without a unit."


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [("int", "12", 12), ("float", "0.25", 0.25), ("bool", "true", True), ("int", "1.5", None)],
)
def test_text_for_a_value_is_offered_that_value(kind, text, value):
    offered = re.search(r"write (`[^`]+`) or", failure(f"[x: {kind}] = {text}").hint)
    assert (offered and run(f"[x: {kind}] = {offered[1]}\n= `x`")) == value


def test_other_hints_with_code_run():
    counting = re.search("`.*`", failure("> loop [n]: `12`:\n  `n`").hint)[0]
    assert run(f"[sum] = `0`\n> loop [n]: {counting}:\n  [sum] := `sum + 1`\n= `sum`") == 12
    bounded = re.search(r"Annotated\[.*\]", faults("[n: Annotated[int, Constraints(ge=1)]] = `0`")[0].hint)[0]
    assert "greater than or equal to 1" in failure(f"[n: {bounded}] = `0`").message


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("age + 1", 42),
        ("-age", -41),
        ("age<age", False),
        ("age > 3 and age < 50", True),
        ("len(names) * 2", 2),
        ("names[age - 41] + '!'", "Ada!"),
        ("f'{age} years'", "41 years"),
        ("age, age", (41, 41)),
        ("[name.upper() for name in names]", ["ADA"]),
        ("max(age, 1)", 41),
        ("age.real", 41),
    ],
)
def test_python_alone_is_not_paid_for_and_its_hint_shows_the_value(session, provider, line, value):
    session.execute("[age] = `41`\n[names] = `['Ada']`")
    assert session.execute(re.search("= `.*`", refusal(session, line))[0]) == value
    assert provider.requests == []


def test_names_from_the_same_cell_count_and_nothing_of_it_runs(session, provider):
    assert "age + 1" in refusal(session, "[poem] << Rhyme.\n`age = 3`\n> if: `True`:\n  age + 1")
    assert provider.requests == []


@pytest.mark.parametrize("line", ["2 + 2", "age or beauty", "sum or max", "Summary: age", "age is [age]", ">> age + 1"])
def test_a_prompt_that_looks_like_python_is_still_sent(session, provider, line):
    session.execute("[age] = `41`")
    assert (cautions(session, line)[1], len(provider.requests)) == ([], 1)


def test_python_in_a_procedure_or_a_file_is_sent_as_before_with_a_caution(session, provider):
    with Watcher() as watcher:
        run("[age] = `41`\nage + 1")
    assert (len(watcher.seen(Caution)), len(provider.requests)) == (1, 1)
    assert "is sent as a prompt" in cautions(session, "@f(age):\n  age + 1\n  = done")[1][0]


def test_a_variables_name_as_a_result_is_still_the_word_with_a_hint(session):
    session.execute("[mood] = glad\n[age] = `41`")
    result, (hint,) = cautions(session, "= mood")
    assert (result, [session.execute(one) for one in re.findall(r"= [<`]mood[>`]", hint)]) == ("mood", ["glad"] * 2)
    result, (hint,) = cautions(session, "= age + 1")
    assert (result, session.execute(re.search("= `.*`", hint)[0])) == ("age + 1", 42)
    assert "> show: <mood>" in cautions(session, "> show: mood")[1][0]
    assert "= <name>" in cautions(session, "@echo(name):\n  = name")[1][0]
    for meant in ("= happy", "= list", "= mood swings", "@f():\n  = mood", "> if: `age > 50`:\n  = age\n= mood"):
        assert cautions(session, meant)[1] == []


def test_the_name_kedi_needs_no_import_and_hides_nothing(session):
    assert run("```\nassert kedi.force(1)\n```\n@f():\n  = `kedi.__name__`\n= <f()>") == "kedi"
    assert run("[kedi] = cat\n= <kedi>") == "cat"
    assert "not defined" in failure("= A <kedi>.").message
    assert session.execute("`n = kedi.force(2)`\n= `n, 'kedi' in globals()`") == (2, False)


def test_the_repl_follows_a_hint_to_the_latest_results(tmp_path):
    typed = f"{HALVES}\n= `half.map([4, 0])`\nkedi.last_map\n"
    done = subprocess.run([sys.executable, "-m", "kedi", "--idle"], input=typed, capture_output=True, text=True)
    assert "kedi.last_map" in done.stderr
    assert done.stdout.split() == ["[3,", "None]"]


def test_a_command_that_has_ended_points_to_no_result(capsys):
    assert main(["-c", f"{HALVES}= `half.map([4, 0])`"]) == 1
    assert "Hint: Running again pays only for the rows that are not done." in capsys.readouterr().err


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_column_is_renamed_as_its_own_library_does_it(session, make):
    session.execute(HALVES)
    half, table = session.execute("= `half`"), make({"amount": [4]})
    with pytest.raises(KeyError) as caught:
        half.map(table)
    assert len(half.map(eval(re.search(r"table\..*", caught.value.hint)[0], {"table": table}))) == 1
