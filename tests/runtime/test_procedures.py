"""Procedures and control flow."""

import inspect

import pytest

import kedi
from kedi.errors import KediTypeExecutionError, LoopIterationLimitError
from tests.support.programs import failure, lines_of, run

COUNTDOWN = """
@down(n: int) -> int:
  > if: `n > 1`:
    > loop [_]: `[0]`:
      = ```
      return 1 + [down(n - 1) for _ in "x"][0]
      ```
  = `1`
"""


def test_a_procedure_is_a_python_callable():
    toll = run("@toll(axles: int, road = `None`) -> float:\n  ###\n  Euros.\n  ###\n  = `axles * 1.5`\n= `toll`")
    assert (toll(2), toll(road="A1", axles=4), sorted([3, 1], key=toll)) == (3, 6, [1, 3])
    assert (toll.__name__, toll.__doc__) == ("toll", "Euros.")
    assert str(inspect.signature(toll)) == "(axles: int, road: str = None) -> float"


@pytest.mark.parametrize("call", ["f()", "f(1, 2)", "f('1')", "f(m=1)", "f(1, n=1)"])
def test_a_bad_call_is_a_type_error_at_the_call(call):
    assert lines_of(failure(f"@f(n: int):\n  = a\n= `{call}`", kind=KediTypeExecutionError)) == [3]


def test_ending_without_a_result():
    assert run("@a():\n  [x] = 1\n@b() -> None:\n  [x] = 1\n= `a(), b()`") == ("", None)
    assert lines_of(failure("@c() -> int:\n  [x] = 1\n= <c()>", kind=KediTypeExecutionError)) == [3, 1]


def test_two_hundred_nested_calls_work_and_one_more_is_refused():
    assert run(COUNTDOWN + "= `down(200)`") == 200
    error = failure(COUNTDOWN + "= `down(201)`")
    assert "limit of 200" in error.message
    assert len(str(error).splitlines()) < 30


def test_runaway_recursion_in_python_is_an_ordinary_error():
    assert isinstance(failure("```\ndef f():\n    return f()\n```\n= `f()`").original, RecursionError)


def test_the_loop_limit_can_be_changed_and_counts_each_run_alone():
    program = "@spin(k: int) -> int:\n  [n] = `0`\n  > loop: `n < k`:\n    `n += 1`\n  = `n`\n"
    kedi.configure(loop_iteration_limit=3)
    assert run(program + "= `spin(3) + spin(3)`") == 6
    assert lines_of(failure(program + "= `spin(4)`", kind=LoopIterationLimitError)) == [6, 3]


@pytest.mark.parametrize("body", ["= early", "`1 / 0`", "[x] = a"])
def test_an_iterator_is_closed_however_the_loop_ends(body):
    assert run(f"""
    ```
    closed = []
    def items():
        try:
            yield from range(3)
        finally:
            closed.append(True)
    kept = items()
    ```
    @walk():
      > loop [i]: `kept`:
        {body}
    = ```
    try:
        walk()
    except Exception:
        pass
    return list(closed)
    ```
    """) == [True]


@pytest.mark.parametrize("header", ["> if: `1`:", "> loop: `'yes'`:", "> loop [x]: `3`:"])
def test_a_bad_header_value_points_at_the_header(header):
    assert lines_of(failure(f"[a] = b\n{header}\n  [c] = d", kind=KediTypeExecutionError)) == [2]


def test_every_map_body_runs_before_the_first_failure_is_raised(capsys, caplog):
    error = failure("""
    > loop [i]: `[1, 0, 2, "x"]`:
      [half] = `i`
    > map:
      > show: <`2 // half`>
    > show: not reached
    """)
    assert isinstance(error.original, ZeroDivisionError)
    assert capsys.readouterr().out == "2\n1\n"
    assert "unsupported operand" in caplog.text
