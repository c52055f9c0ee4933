"""Native and rendered values, bindings and scopes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest

from kedi.errors import KediNameError, KediTypeExecutionError, KediValueExecutionError
from kedi_lang.runtime.arguments import ProgramArguments
from kedi_lang.runtime.rendering import render
from tests.support.programs import failure, lines_of, run


@pytest.mark.parametrize(
    ("right_side", "value"),
    [("`5`", 5), ("<five()>", 5), ("<n>", "5"), ("<`n`>", "5"), ("5", "5"), ("`n` `n`", "5 5"), ("<five()>!", "5!")],
)
def test_a_right_side_is_native_only_as_a_bare_expression_or_a_call(right_side, value):
    assert run(f"@five() -> int:\n  = `5`\n[n] = `5`\n[x] = {right_side}\n= `x`") == value


@pytest.mark.parametrize("receiver", ["[x: str] = <five()>", "[x: str] = a\n[x] := <five()>", "[x] = <text()>"])
def test_a_call_is_rendered_for_a_plain_str(receiver):
    assert run(f"@five() -> int:\n  = `5`\n@text():\n  = <five()>\n{receiver}\n= `x`") == "5"


def test_a_whole_argument_is_native_and_any_python_callable_works():
    assert run("[n] = `5`\n= <repr(<n>)> <repr(<`n`>)> <repr(n<n>)> <max(`1`, <n>)>") == "5 5 'n5' 5"


def test_a_substituted_value_is_never_parsed():
    assert run('[a] = `"<b> [c] # d"`\n[b] = no\n= <a>') == "<b> [c] # d"


@pytest.mark.parametrize("name", ["input", "date", "type"])
def test_a_builtin_is_not_rendered_in_place_of_a_forgotten_variable(name):
    assert name in failure(f"= Classify <{name}>", kind=KediNameError).message


def test_an_unknown_name_suggests_a_near_one():
    error = failure("[weight] = 3\n= <wieght>", kind=KediNameError)
    assert (lines_of(error), error.hint) == ([2], "Did you mean weight?")


def test_assignment_reaches_the_nearest_binding_and_keeps_its_type():
    program = """
    [n: int] = `1`
    > if: `True`:
      [n: str] = inner
      [n] := still inner
    > loop [i]: `range(3)`:
      [n] := `n + i`
    """
    assert run(program + "= `n`") == 4
    assert lines_of(failure(program + "[n] := four", kind=KediTypeExecutionError)) == [7]


def test_a_parameter_can_be_redeclared_but_not_assigned():
    assert run("@f(a):\n  [a] = <a>1\n  [a] := <a>2\n  = <a>\n= <f(x)>") == "x12"
    assert "is a parameter" in failure("@f(a):\n  [a] := b\n= <f(x)>").message


def test_a_closure_made_in_a_loop_keeps_its_own_iteration():
    assert run("""
    [made] = `[]`
    > loop [i]: `range(3)`:
      @get() -> int:
        = `i`
      `made.append(get)`
    = `[f() for f in made], get()`
    """) == ([0, 1, 2], 2)


def test_python_cannot_rebind_args():
    assert "args" in failure("[a] = b\n`args = 1`").message
    assert "args" in failure("```\nargs = 1\n```").message


def test_program_arguments():
    args = ProgramArguments(["stray", "--top-k", "3", "--dry", "--shift", "-2", "--top-k", "4", "--name=a=b", "--last"])
    assert (args.top_k, args.dry, args.shift, args.name, args.last, args.other) == ("3", True, "-2", "a=b", True, None)


@dataclass(frozen=True)
class Tagged:
    tags: set


def test_sets_render_sorted_at_any_depth():
    letters, shown = set("qwertyuiop"), "{'e', 'i', 'o', 'p', 'q', 'r', 't', 'u', 'w', 'y'}"
    assert render(letters) == shown
    assert render({"k": [(letters,)]}) == f"{{'k': [({shown},)]}}"
    assert render(Tagged(letters)) == f"Tagged(tags={shown})"
    assert render(frozenset({10, 9, 800})) == "frozenset({9, 10, 800})"
    assert render({1, "a", None}) == "{'a', 1, None}"
    assert run('~Box(tags: set[str])\n= <`Box(set("qwertyuiop"))`>') == f"tags={shown}"


def test_a_value_that_holds_itself_renders_as_python_prints_it():
    loop = [set()]
    loop.append(loop)
    assert render(loop) == str(loop)


@pytest.mark.parametrize(
    "table",
    [
        lambda texts: pd.DataFrame({f"c{n}": texts for n in range(30)}),
        lambda texts: pd.Series(texts),
        lambda texts: [pd.Series([texts])],
        lambda texts: pl.DataFrame({f"c{n}": texts for n in range(30)}),
        lambda texts: pl.Series(texts),
        lambda texts: np.array(texts * 10),
    ],
)
def test_tables_render_whole(table):
    texts = [f"{n:03} " + "long " * 20 + "end" for n in range(120)]
    shown = render(table(texts))
    assert all(text in shown for text in texts)
    assert "..." not in shown and "…" not in shown


def test_a_table_past_the_prompt_limit_is_refused_without_printing_it():
    with pytest.raises(KediValueExecutionError, match="limit of 20 MB"):
        render(pd.DataFrame({"text": ["x" * 100] * 1_000_000}))


def test_sets_are_sorted_inside_deques_namespaces_and_dict_views():
    held = "[deque([{8, 1}], 2), SimpleNamespace(a={8, 1}), {0: {8, 1}}.values(), {0: {8, 1}}.items()]"
    assert run(f"```\nfrom collections import deque\nfrom types import SimpleNamespace\n```\n= <`{held}`>") == (
        "[deque([{1, 8}], maxlen=2), namespace(a={1, 8}), dict_values([{1, 8}]), dict_items([(0, {1, 8})])]"
    )


@pytest.mark.parametrize("keeper", ["lambda: i", "(i for _ in [0]).__next__"])
def test_python_that_outlives_an_iteration_keeps_that_iteration(keeper):
    source = f"[made] = `[]`\n> loop [i]: `range(3)`:\n  `made.append({keeper})`\n= `[f() for f in made]`"
    assert run(source) == [0, 1, 2]
