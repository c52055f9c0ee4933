import pickle
import traceback

import pytest

from kedi import errors
from tests.support.programs import failure, run


def test_a_trace_runs_from_the_top_level_through_procedures_into_the_users_python():
    error = failure("""
    ```
    import json
    def load(text):
        return json.loads(text)
    ```
    @inner(text) -> Any:
      = ```
      café = 1; parsed = load(text)
      ```
    @outer() -> Any:
      > if: `True`:
        = `[inner(t) for t in ["{"]]`
    = Got <outer()>.
    """)
    assert str(error).splitlines() == [
        '  File "main.kedi", line 13, in <main>',
        "    = Got <outer()>.",
        "          ^^^^^^^^^",
        '  File "main.kedi", line 12, in outer',
        '    = `[inner(t) for t in ["{"]]`',
        "        ^^^^^^^^",
        '  File "main.kedi", line 8, in inner',
        "    café = 1; parsed = load(text)",
        "                       ^^^^^^^^^^",
        '  File "main.kedi", line 4, in load',
        "    return json.loads(text)",
        "           ^^^^^^^^^^^^^^^^",
        f"JSONDecodeError: {error.original}",
    ]
    assert [frame.kind for frame in error.frames] == ["return", "inline Python", "fenced return", "Python function"]
    assert [frame.procedure_name for frame in error.frames[:3]] == [None, "outer", "inner"]
    assert error.python_traces[-1][-1].filename.endswith("decoder.py")


@pytest.mark.parametrize(
    ("code", "kind", "builtin"),
    [
        ("len(1)", errors.KediTypeExecutionError, TypeError),
        ("int('x')", errors.KediValueExecutionError, ValueError),
        ("{}['k']", errors.KediKeyExecutionError, KeyError),
        ("nothing", errors.KediNameError, NameError),
    ],
)
def test_common_errors_stay_catchable_by_their_builtin_class(code, kind, builtin):
    error = failure(f"= `{code}`", kind=kind)
    assert isinstance(error, builtin) and type(error.original) is builtin
    assert str(error) == error.render()


def test_a_python_caller_sees_almost_none_of_the_interpreter():
    divide = run("@divide() -> float:\n  = `1 / 0`\n= `divide`")
    with pytest.raises(errors.KediExecutionError) as caught:
        divide()
    assert "".join(traceback.format_exception(caught.value)).count("kedi_lang/") == 1


def test_control_characters_in_a_message_are_spelled_out():
    assert "\x1b" not in str(failure("```\nraise ValueError('\\x1b[2J')\n```"))


def test_a_long_line_is_cut_around_the_fault():
    shown = str(failure("= " + "word " * 500 + "<missing>" + " word" * 500)).splitlines()
    assert max(map(len, shown)) < 200
    assert shown[1][shown[2].index("^") :].startswith("<missing>")


def test_an_error_pickles_with_its_trace():
    error = failure("= `int('x')`")
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy)) == (type(error), str(error))
