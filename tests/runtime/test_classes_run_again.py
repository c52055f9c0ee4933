"""A Python class whose cell has run again, while procedures and types still hold the earlier one."""

import pandas as pd
import pytest

from kedi.errors import KediTypeExecutionError

IMPORTS = "import dataclasses, enum, typing, pydantic, kedi\n"
FLAG = "class Flag(enum.Enum):\n  RED = 'red'\n"
FIELDS = "  masts: int\n  flag: Flag\n  crew: int = 2\n  def hail(self):\n    return 'ahoy'\n"
HEADS = [
    "class Ship(pydantic.BaseModel):\n",
    "@dataclasses.dataclass(frozen=True, slots=True)\nclass Ship:\n",
    "@pydantic.dataclasses.dataclass\nclass Ship:\n",
    "@kedi.type(inject=False)\nclass Ship:\n",
    "class Ship(typing.NamedTuple):\n",
]
USERS = """
~Fleet(ships: list[Ship], flag: Flag | None)
@sighted(report) -> Ship:
  >> <report> is about [ship: Ship].
  = `ship`
@masts_of(ships: Annotated[list[Ship], `kedi.Constraints(min_length=1)`], flag: Literal[Flag.RED]) -> int:
  = `ships[0].masts`
"""


@pytest.fixture
def define(session, provider):
    """Runs Python as a cell does, in the session's own names."""
    provider.script = lambda request: {"ship": {"masts": 3, "flag": "red"}}

    def define(code):
        made = {"__name__": "__main__"}
        exec(IMPORTS + code, made)
        for name in ("Ship", "Flag", "kedi"):
            cell[name] = made[name]
            session.execute(f"[{name}] = `cell[{name!r}]`")

    cell = session.execute("[cell] = `{}`\n= `cell`")
    return define


@pytest.mark.parametrize("head", HEADS)
def test_unchanged_it_works_with_all_that_hold_it(session, define, head):
    define(FLAG + head + FIELDS)
    session.execute(USERS + "[earlier] = `sighted('a')`")
    define("\n\n" + FLAG + head + FIELDS)
    assert session.execute("= `type(sighted('b')) is Ship`")
    assert session.execute("= `[ship.masts for ship in sighted.map(['c'])]`") == [3]
    assert session.execute("= `masts_of([sighted('d'), earlier], Flag.RED)`") == 3
    assert '"flag":"red"}' in session.execute("= `Fleet([sighted('e')], Flag.RED).model_dump_json()`")
    session.execute(USERS)
    assert session.execute("= `masts_of([earlier], Flag.RED)`") == 3


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("edit", [("masts: int", "masts: str"), ("= 2", "= 3"), ("ahoy", "avast"), ("'red'", "'rot'")])
def test_edited_it_is_refused_before_any_call(session, define, provider, head, edit):
    define(FLAG + head + FIELDS)
    session.execute(USERS)
    define((FLAG + head + FIELDS).replace(*edit))
    with pytest.raises(KediTypeExecutionError, match="Ship has changed since sighted was defined"):
        session.execute("= `sighted('a')`")
    assert provider.requests == []


def test_an_older_enum_member_is_refused_since_it_equals_none_of_the_new(session, define):
    define(FLAG + HEADS[0] + FIELDS)
    session.execute("[earlier] = `Flag.RED`")
    define(FLAG + HEADS[0] + FIELDS)
    with pytest.raises(KediTypeExecutionError, match="must be Flag"):
        session.execute("[flag: Flag] = `earlier`")


def test_a_column_of_its_instances_is_still_a_frame(session, define):
    define(FLAG + HEADS[0] + FIELDS)
    session.execute(USERS)
    define(FLAG + HEADS[0] + FIELDS)
    assert list(session.execute("= `sighted`").map(pd.Series(["a"])).columns) == ["masts", "flag", "crew"]
