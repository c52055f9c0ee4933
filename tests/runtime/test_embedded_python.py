import pytest

from kedi.errors import KediNameError, KediTypeExecutionError
from tests.support.programs import failure, lines_of, run


def test_kedi_names_are_globals_and_not_locals():
    assert run("""
    @f(n: int) -> Any:
      = ```
      class Holder:
          value = n
      direct = [n for _ in "x"], (lambda: n)(), globals()["n"], globals().get("n")
      return *direct, "n" in locals(), Holder.value, eval("n")
      ```
    = `f(3)`
    """) == ([3], 3, 3, 3, False, 3, 3)


def test_pandas_query_sees_a_parameter():
    assert (
        run("""
    ```
    import pandas
    table = pandas.DataFrame({"a": [1, 5, 9]})
    ```
    @above(floor: int) -> int:
      = `len(table.query("a > @floor"))`
    = `above(2)`
    """)
        == 2
    )


def test_what_a_module_allows_works_in_a_fence():
    assert run("""
    [n: int] = `1`
    = ```
    from __future__ import annotations
    from math import *
    import os.path
    n: int = floor(2.5)
    def f(x: Undefined): ...
    spare = 1
    del spare
    return n, os.path.basename("a/b"), f.__qualname__
    ```
    """) == (2, "b", "f")


@pytest.mark.parametrize("start", ["", "```\npass\n```\n"])
def test_no_changed_value_is_stored_if_one_fails(start):
    assert run(
        start
        + """
[a: int] = `1`
[b: int] = `2`
@spoil():
  `a, b = 10, "twenty"`
= ```
try:
    spoil()
except TypeError:
    return a, b
```
"""
    ) == (1, 2)


def test_an_assignment_in_a_called_procedure_survives_and_is_seen_at_once():
    assert run("""
    [n: int] = `0`
    [seen] = `None`
    @bump():
      [n] := `n + 1`
    `bump(); seen = n`
    = `n, seen`
    """) == (1, 1)


@pytest.mark.parametrize("code", ["n += 1", "n += 1; m = n"])
def test_a_rebound_parameter_holds_only_inside_the_code(code):
    assert run(f"@f(n: int) -> int:\n  `{code}`\n  = `n`\n= `f(1)`") == 1


@pytest.mark.parametrize("code", ["fresh = 1", "import os as fresh", "(fresh := 1)"])
def test_new_names_vanish(code):
    assert lines_of(failure(f"[a] = b\n`{code}`\n= `fresh`", kind=KediNameError)) == [3]


def test_prelude_names_are_bindings_and_its_functions_see_the_live_top_level():
    assert (
        run("""
    ```
    count = 1
    def report():
        return f"{count} {unit} on {date(2030, 1, 2)}"
    ```
    [unit] = crates
    [count] := `count + 1`
    `count *= 10`
    = <report()>
    """)
        == "20 crates on 2030-01-02"
    )


def test_a_lambda_that_outlives_its_code_reads_the_latest_value():
    assert run("[n] = `1`\n[get] = `lambda: n`\n[n] := `2`\n= `get()`") == 2


def test_a_value_fence_must_return():
    assert "without a value" in failure("[x] = ```\ny = 1\n```").message
    assert run("[x] = ```\nreturn\n```\n= `x`") is None


def test_the_quick_form_checks_types_too():
    assert lines_of(failure("[n: int] = `1`\n> loop [i]: `[1, 0.5]`:\n  `n += i`", kind=KediTypeExecutionError)) == [3]


def test_file_is_the_path_of_the_source(tmp_path):
    assert run("@f():\n  = `__file__`\n= <f()>", tmp_path) == str(tmp_path / "main.kedi")


def test_inspect_finds_the_source_of_a_prelude_function():
    assert (
        run("```\nimport inspect\ndef f():\n    return 1\n```\n= `inspect.getsource(f)`") == "def f():\n    return 1\n"
    )
