"""A session with every kind of value that the portable format holds. `version_1.json` is a dump of it."""

from types import SimpleNamespace

import kedi
from kedi_lang.runtime.children import TaskResult
from kedi_lang.saving import files

VALUES = """\
```
import collections, dataclasses, enum, math, pydantic, re, uuid
import urllib.parse
import datetime as dt
import numpy as np
import pandas as pd
import polars as pl
from decimal import Decimal
from fractions import Fraction
from http import HTTPStatus
from pathlib import Path, PurePosixPath, PureWindowsPath
from zoneinfo import ZoneInfo

numbers = [True, None, 7, 2**80, -0.0, 1.0, math.inf, 1 + 2j, Decimal("1.10"), Fraction(1, 3), range(1, 9, 2), ...]
texts = ("naïve \\ud800\\r\\n", b"\\x00\\xff", bytearray(b"a"), re.compile("a+", re.I), uuid.UUID(int=5), HTTPStatus.OK)
paths = [Path("a/b.csv"), PurePosixPath("a/b"), PureWindowsPath("C:/a")]
times = [
    dt.date(2030, 1, 2), dt.time(3, 4, tzinfo=dt.UTC), dt.timedelta(1, 2, 3),
    dt.datetime(2030, 10, 27, 1, 30, fold=1, tzinfo=ZoneInfo("Europe/London")),
]
containers = {
    (1, 2): {3}, frozenset({4}): collections.OrderedDict(a=1), None: collections.Counter("aab"),
    "queue": collections.deque([1], 3), "groups": collections.defaultdict(list, a=[1]),
}
class Tide(str, enum.Enum):
    HIGH = "high"
    LOW = "low"
class Sailing(pydantic.BaseModel):
    "One crossing."
    tide: Tide = Tide.LOW
    seats: int = pydantic.Field(ge=1, le=9, description="Those left")
    stops: list[str] = pydantic.Field(default_factory=list)
sailings = [Sailing(seats=2), Sailing(tide="high", seats=1, stops=["Hoy"])]
@kedi.type
class Fare:
    pence: int
    extras: list[str] = dataclasses.field(default_factory=list)
fares = [Fare(250, ["bicycle"]), kedi.media.Document, kedi.errors.KediError]
same = [numbers, numbers]
arrays = [np.arange(6, dtype="f4").reshape(2, 3), np.array(["a", "bc"], "U9"), np.int64(3), np.array([{}, None])]
cells = [pd.NA, pd.NaT, pd.Timestamp("2030-01-02", tz="UTC"), pd.Timedelta("1h"), pd.Period("2030-01")]
frame = pd.DataFrame(
    {
        "text": ["a", None], "count": pd.array([1, None], dtype="Int64"), "share": [0.5, math.nan],
        "team": pd.Categorical(["b", None], ["b", "a"], ordered=True), "mixed": [[1], "x"],
        "at": pd.to_datetime(["2030-01-02", None]).tz_localize("Europe/Oslo"), "band": pd.cut([1, 5], [0, 2, 9]),
    },
    index=pd.MultiIndex.from_tuples([("x", 1), ("x", 1)], names=["k", None]),
)
daily = pd.Series([1, 2], pd.date_range("2030-01-01", periods=2), name="n")
nothing = pd.DataFrame()
polar = pl.DataFrame({"a": [1, None], "b": [{"c": "d"}, None], "e": pl.Series(["x", "y"], dtype=pl.Enum(["x", "y"]))})
```
"""
DECLARATIONS = """\
```
TEAMS = {"billing": "Money", "harbour": "Berths and boats"}

@kedi.tool(risk="read_only")
def tidy(text: str, *, width: int = 40) -> str:
    "Trims a text."
    return re.sub(r"\\s+", " ", text).strip()[:width]

@kedi.query(system="Count in pence.", env={"currency": "sterling"})
def fare_for(port: str, seats: int = 2) -> Fare:
    '''kedi
    >> <seats> seats to <port> cost [fare: Fare] in <currency>.
    = `fare`
    '''

@kedi.query(adapter="langchain", skills=True, mcp_servers=[kedi.McpServerSpec("stdio", command="tides")])
async def equipped() -> str:
    '''kedi
    = unused
    '''
```
@test: triage:
  > case: runs:
    `assert True`
~Part(name: str, parts: list[Part] = `[]`, size: Annotated[int, `kedi.Constraints(ge=1)`, "In cm"] = `1 + 1`)
~Sender(address: Email | None)
[boat: Part] = `Part("boat", [Part("oar")])`
[quoted] = `kedi.Cited(3, "three", 0, 5, "three oars")`
[note] = `kedi.media.Document.from_bytes(b"Tide table", "text/plain", "note")`
> import: filesystem
> model: openai:first
> settings:
    temperature: 0.25
@triage(ticket: str, limit: int = `4 * 5`) -> Literal[`TEAMS`]:
  >> <`tidy(ticket, width=limit)`> is for [team: Literal[`TEAMS`]].
  = `team`
> profile: clerk:
    > system: Answer as the clerk of <boat>.
> model: openai:second
> budget:
    request_limit: 9
> use:
    tidy
> approval: deny
> import: decisions
~Verdict(mood: Annotated[int, `Rubric(["calm", "cross"])`], sea: Annotated[Probability, `BooleanCriteria(true="Up")`])
[Berth] = `Annotated[Literal["a", "b"], ChoiceCriteria({"a": "North"})]`
[piece] = `kedi.chunks("One two three", 7)[1]`
```
def shout(event):
    return kedi.UserPromptSubmitDecision.edit(event.content.upper())
```
> hooks:
    user_prompt_submit: `shout`
    pre_tool_use: `[]`
> hooks: enabled
> capability: charts:
    > system: You know the charts.
> use: charts
> profile: desk:
    > subagent: clerk
    > workflow:
        > mode: delegate
> use: desk
> artifacts:
    threshold: 1mb
> codemode:
    enabled: false
@echo(_n: int) -> Part:
  = `boat`
[careful] = `triage.using(model="openai:third").with_votes(3)`
[escalating] = `triage.with_escalation("openai:third", below=0.5)`
[boats] = `echo.map(pd.Series([1]))`
[parts] = `pd.DataFrame({"n": [1]}).assign(part=[boat])`
"""


def write_fixture(path):
    """Only for a new format version. The file of a released one never changes."""
    limits = kedi.SubagentUsageLimits(request_limit=7)
    options = {"budget": kedi.RunBudget(request_limit=99), "subagent_usage_limits": limits}
    with kedi.interactive(**options) as session:
        session.execute(VALUES)
        session.execute(DECLARATIONS)
        inner = session._session
        inner.top.namespace["report"] = TaskResult(SimpleNamespace(port="Wick"), "Found it.", "run-1", "clerk")
        files.save(inner, path, defaults=inner.configuration())
