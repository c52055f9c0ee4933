"""`> evolve:` groups, which run as if they were not there."""

import pytest

from kedi.errors import KediParseError
from kedi_lang.analysis.findings import findings
from kedi_lang.analysis.library import Library
from kedi_lang.model.source import Source
from kedi_lang.syntax.parser import parse
from tests.support.programs import failure, lines_of, run

LABEL = """@label(jar):
  > evolve: wording:
    >> A label for <jar> reads [text].
  = <text>
> evolve: wording:
  [jar] = jam
  > loop [n]: `range(2)`:
    [jar] := <jar><n>
= <label(<jar>)>"""


@pytest.mark.parametrize("in_a_cell", [False, True])
def test_a_group_opens_no_scope(provider, session, in_a_cell):
    provider.script = lambda request: {"text": request.prompt.split()[3]}
    assert (session.execute if in_a_cell else run)(LABEL) == "jam01"


def test_the_checks_see_what_a_group_binds_and_errors_keep_their_line():
    assert findings(parse(Source(LABEL)), Library()) == []
    assert lines_of(failure("> evolve: sum:\n  [a] = 1\n  `1 / 0`")) == [3]


@pytest.mark.parametrize(
    ("text", "message", "line"),
    [
        ("@f():\n  > evolve: a:\n    > if: `True`:\n      = 1", "= cannot stand in an > evolve: group", 4),
        ("> evolve: a:\n  @f():\n    > show: 1", "a procedure's definition cannot", 2),
        ("> evolve: a:\n  ~T(a)", "a type's definition cannot", 2),
        ("> evolve: a:\n  > model: x", "> model: cannot", 2),
        ("> evolve: a:\n  > system: x", "> instructions: cannot", 2),
        ("> evolve: a:\n  > evolve: b:\n    [x] = 1", "another group cannot", 2),
        ("@f():\n  > evolve: a:\n    > optimize: b:\n      A [b].", "> optimize: cannot", 3),
        ("@f():\n  > optimize: a:\n    A [b].\n  > evolve: a:\n    [x] = 1", "group a is declared twice in this", 4),
        ("> evolve: a:\n  [x] = 1\n> evolve: a:\n  [y] = 1", "declared twice at the top level", 3),
        ("> evolve: a:", "has no body", 1),
        ("> profile: p:\n  > evolve: a:\n    [x] = 1", "cannot stand in a profile", 2),
    ],
)
def test_static_faults(text, message, line):
    error = failure(text, kind=KediParseError)
    assert message in error.message and error.line == line
