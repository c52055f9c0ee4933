"""The errors and values that each release pickles. Add to them freely, but edit none."""

import kedi
from kedi import agent_adapter, errors
from kedi.agent_adapter import AdapterCapabilities, ToolSpec
from kedi.agent_profile import A2AAuthConfig, AgentProfile
from kedi.lang import parse_program
from tests.released.programs import REFUSED_WORD, SHELF_TOOL, TOWNS, asking, fragment

PROCEDURES = """
```
import math

import kedi

RATE = 3

def rounded(miles):
    return math.ceil(miles * RATE)
```
~Ticket(seat, pence: Annotated[int, `kedi.Constraints(ge=0)`], tags: list[str] = `[]`)
@countdown(n: int, word: Literal["go", "stop"] = `"go"`) -> str:
  > if: `n == 0`:
    = <word>
  [parts: list[str]] = `[]`
  > loop [each]: `[n]`:
    `parts.append(str(each))`
  = <`parts[0]`> <countdown(`n - 1`, `word`)>
> profile: brief:
  > system: Be brief.
  > effort: low
@slogan(town) -> str:
  > use: brief
  > adapter: direct
  > history: enabled
  > budget:
    request_limit: 5
  > if: <town> is a town
    [line] << A slogan for <town>.
    = <line>
> model: openai-chat:clerk
> system: You sell tickets.
> settings:
  seed: 7
"""
PROCEDURES += f"""{SHELF_TOOL}
@ticket(town, miles: float = `1.5`) -> Ticket:
  ###
  Books a seat.
  ###
  >> A free seat to <town> is [seat].
  = `Ticket(seat, rounded(miles))`
"""
SCRIPT = '''
import enum

import kedi


@kedi.type
class Form(enum.Enum):
    TABLET = "tablet"
    SYRUP = "syrup"


@kedi.tool(risk="read_only")
def on_shelf(shelf: int) -> int:
    """How many parts lie on a shelf."""
    return 200 + shelf


@kedi.query(system="Copy the label.", env={"shop": "Boots"}, tools=[on_shelf])
def dose_on(label: str) -> tuple[str, Form]:
    """kedi
    > use: on_shelf
    >> The label "<label>" from <shop> names the [drug] and its [form: Form].
    = `drug, form`
    """
'''
FAILING = {
    "KediParseError": "[a] = 1\n@broken(:\n  = 1",
    "KediExecutionError": "@share(n: int):\n  = `1 / n`\n= `share(0)`",
    "KediTypeExecutionError": "[n: int] = seven",
    "KediValueExecutionError": "= `int('seven')`",
    "KediKeyExecutionError": "= `{}['seven']`",
    "KediNameError": "[seven] = 7\n= <sevn>",
    "LoopIterationLimitError": "> loop: `True`:\n  [n] = 1",
    "ModelCallError": f"[r] << Say something {REFUSED_WORD}.",
    "InvalidReplyError": "```\nimport kedi\n```\n>> Count [n: Annotated[int, `kedi.Constraints(le=0)`]].",
    "MissingAdapterCapabilityError": "> requires: mcp\n[r] << Hello.",
    "RunBudgetExceeded": "> budget:\n  request_limit: 0\n[r] << Hello.",
    "BatchError": "@inverse(n: int) -> float:\n  = `1 / n`\n= `inverse.map([1, 0, 4])`",
}
FRAMEWORKS = ["DirectAdapter", "PydanticAdapter", "LangChainAdapter", "DSPyAdapter"]
HARNESSES = ["ClaudeAdapter", "CodexAdapter"]
EVAL = """
@trays(seedlings: int) -> int:
  = `(seedlings + 23) // 24`
@eval: trays:
  > data: sowings:
    = `[(10, 1), (50, 2)]`
  > metric: exact(sowings):
    = `(trays(sowings) == expected, f"wanted {expected}")`
"""


def raised(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except errors.KediError as error:
        return error
    raise AssertionError(f"{arguments} did not fail")


def errors_to_pickle():
    """By the name of their class. Those that are hard to cause, or would name a path, are constructed."""
    with kedi.context(adapter="direct", loop_iteration_limit=2):
        made = {name: raised(fragment(source)) for name, source in FAILING.items()}
    with kedi.interactive(budget=kedi.RunBudget(request_limit=1)) as session:
        quay = session.execute(asking("quay", "The quay of <town> is") + "\n= `quay`")
        made["BatchError+RunBudgetExceeded"] = raised(quay.map, TOWNS, concurrency=1)
    for name in ("A2ATaskError", "A2AAmbiguousSendError", "A2ATaskTimeoutError"):
        made[name] = getattr(errors, name)("no answer came", hint="Ask again.", task_id="task-1", context_id="talk-1")
    for name in ("CassetteError", "CassetteMissError", "KediError", "KediPromiseLeak", "ToolApprovalDenied"):
        made[name] = getattr(errors, name)("that went wrong", hint="Do it otherwise.")
    return made | {
        "ConfigurationError": raised(kedi.RunBudget, request_limit=-1),
        "MissingExtraError": errors.MissingExtraError("the dspy backend", "dspy"),
    }


def facts_of(error):
    """The documented attributes that an error has."""
    names = "message hint path line column dimension limit consumed partial task_id context_id".split()  # noqa: SIM905
    facts = {name: getattr(error, name) for name in names if hasattr(error, name)}
    return facts | {"lines": [frame.source_snippet.strip() for frame in getattr(error, "frames", ())]}


def settings_to_pickle():
    """Values that are compared whole, so that a later version builds them again and must find them equal."""
    server = kedi.McpServerSpec("stdio", "python", ("stores.py",), {"SHELF": "3"}, name="stores")
    auth = A2AAuthConfig("bearer", secret_env="AGENT_SECRET")
    return {
        "run_budget": kedi.RunBudget(request_limit=0, token_limit=500),
        "mcp_server": server,
        "approval_policy": kedi.ApprovalPolicy.allow(),
        "approval_decision": kedi.ApprovalDecision.edit({"count": 5}, "too many"),
        "constraints": kedi.Constraints(ge=1, le=5),
        "agent_profile": AgentProfile("openai-chat:profiled", "low", {"seed": 3}, system="Be exact."),
        "skills_settings": kedi.SkillsSettings(max_skills=3, exclude_paths=("drafts",)),
        "subagent_limits": kedi.SubagentUsageLimits(request_limit=2),
        "a2a_auth": auth,
    }


def values_to_pickle():
    # Run as a script would be, so that its functions travel by value and hold no path.
    exec(compile(SCRIPT, "script.py", "exec"), script := {"__name__": "__main__"})
    with kedi.interactive() as session:
        session.execute(EVAL)
        ward = session.execute(asking("ward", "Ward <town> is called") + "\n= `ward`")
        estimate = ward.using(model="openai-chat:gpt-4o-mini").estimate(map(str, range(100, 200)), sample=4)
    with kedi.interactive() as session:
        ticket, countdown, slogan, ticket_type = session.execute(PROCEDURES + "= `ticket, countdown, slogan, Ticket`")
        # Yielded while their session is open.
        yield from {
            "procedure": ticket,
            "procedure_without_bytecode": countdown,
            "procedure_with_overrides": slogan.using(model="openai-chat:rival", settings={"seed": 9}),
            "record_type": ticket_type,
            "record": ticket_type("12A", 450, ["window"]),
        }.items()
    yield from {
        "query": script["dose_on"],
        "estimate": estimate,
        "usage": kedi.usage(),
        "last_eval": kedi.last_eval,
        "cache_info": kedi.CacheInfo(2, 1),
        **{name: getattr(agent_adapter, name)("openai-chat:held") for name in FRAMEWORKS},
        **{name: getattr(agent_adapter, name)(model="held") for name in HARNESSES},
        "capabilities": AdapterCapabilities(supports_structured_output=True, settings=["seed"]),
        "tool_spec": ToolSpec("record", "Keeps its arguments.", {"type": "object"}, dict, risk="read_only"),
        "program": parse_program(PROCEDURES + "= `ticket(town), countdown(1)`"),
        **settings_to_pickle(),
    }.items()
