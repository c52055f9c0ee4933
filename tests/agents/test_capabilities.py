"""Capabilities, and the guards of profiles and capabilities."""

import json
import pickle

import pytest

import kedi
from kedi import ApprovalPolicy
from kedi.agent_profile import AgentProfile
from kedi.errors import ConfigurationError, KediParseError, MissingAdapterCapabilityError
from kedi_lang.analysis.assistant import Assistant
from kedi_lang.analysis.findings import findings
from kedi_lang.analysis.library import Library
from kedi_lang.model.source import Source
from kedi_lang.suites.export import export
from kedi_lang.syntax.parser import parse
from tests.support.fake_provider import HttpError
from tests.support.jobs import cell
from tests.support.programs import calling, failure, lines_of, run, write

ASK = "[r] << hello\n= <r>"
TIDE = "@tide_table(port):\n  = <port> at noon\n"
ALMANAC = (
    TIDE
    + """> capability: almanac:
    ###
    Sunrise and tide times.
    ###
    > defer: true
    > instructions: Look times up; never estimate them.
    > use: tide_table
    > approval: allow
"""
)
AT_ONCE = ALMANAC.replace("defer: true", "defer: false")
LOAD, LOOK = ("load_capability", {"name": "almanac"}), ("tide_table", {"port": "Oban"})
TEXT = "Look times up; never estimate them."


@pytest.mark.parametrize("in_a_cell", [False, True])
def test_a_deferred_capability_is_hidden_until_it_is_loaded_and_for_one_call(provider, session, in_a_cell):
    provider.script = calling(LOOK, LOAD, LOOK)
    result = (session.execute if in_a_cell else run)(ALMANAC + "> use: almanac\n[first] << hello\n" + ASK)
    early, loaded, looked = result.split(" | ")
    assert "must be loaded" in early and json.loads(loaded) == {"loaded": "almanac", "instructions": TEXT}
    assert looked == "Oban at noon"
    assert [sorted(one.tools) for one in provider.requests] == (
        [["load_capability"]] * 2 + [["load_capability", "tide_table"]] * 2
    ) * 2
    assert (
        "- almanac: Sunrise and tide times." in provider.requests[0].system and TEXT not in provider.requests[0].system
    )


@pytest.mark.parametrize(
    ("lines", "system"),
    [
        ("> system: Be brief.\n> use: almanac\n> use: outer\n> use: almanac", f"Be brief.\n\n{TEXT}\n\nOuter."),
        ("> use: outer\n> system: Be brief.", "Be brief."),
        ("> use: outer\n> use: terse", "Be terse."),
        ("> use: outer\n> system: Be brief.\n> use:\n  almanac", f"Be brief.\n\n{TEXT}"),
        ("> system: Be brief.\n> use: equipped", f"Be terse.\n\n{TEXT}"),
    ],
)
def test_its_text_is_added_once_and_later_instructions_erase_only_the_text(provider, lines, system):
    others = (
        "> capability: outer:\n  > use: almanac\n  > instructions: Outer.\n> profile: terse:\n  > system: Be terse.\n"
    )
    run(f"{AT_ONCE}{others}> profile: equipped:\n  > use: terse\n  > use: almanac\n{lines}\n{ASK}")
    assert (provider.requests[0].system, list(provider.requests[0].tools)) == (system, ["tide_table"])


def test_its_approval_and_hooks_cover_only_its_own_tools(provider):
    heard = []
    provider.script = calling(LOOK, ("sink", {}))
    kedi.configure(env={"hear": heard.append})
    run(
        AT_ONCE
        + "    > hooks:\n        pre_tool_use: `hear`\n"
        + "@sink():\n  = sunk\n> use: sink\n> use: almanac\n> approval: deny\n"
        + ASK
    )
    assert provider.requests[-1].tool_results == [
        "Oban at noon",
        "The tool call failed: sink was denied: the policy is to deny",
    ]
    assert [(event.tool_name, event.metadata["capability"]) for event in heard] == [("tide_table", "almanac")]


def delegating(request):
    if request.prompts[0] == "hello":
        return calling(LOAD, ("delegate_task", {"subagent": "pilot", "task": "look"}))(request)
    return calling(LOOK)(request)


CREWED = (
    TIDE
    + """> profile: pilot:
  ###
  Knows the coast.
  ###
  > use: tide_table
> capability: almanac:
  > defer: true
  > subagent: pilot
  > approval: allow
  > hooks:
    post_tool_use: `hear`
> use: almanac
"""
)


def test_its_subagents_get_its_approval_and_hooks_once_it_is_loaded(provider):
    provider.script, heard = delegating, []
    kedi.configure(env={"hear": heard.append}, approval="deny")
    assert "Oban at noon" in run(CREWED + ASK)
    first, second = provider.requests[:2]
    assert list(first.tools) == ["load_capability"] and "pilot" not in json.dumps(first.body)
    assert "delegate_task" in second.tools and "Knows the coast." in second.tool_results[0]
    assert [(event.agent_name, event.tool_name) for event in heard] == [("pilot", "tide_table")]
    task = "> task [job]: pilot:\n  >> look\n> await [done]: job\n= `done.task_summary`"
    assert "must be loaded" in failure(CREWED + task).message
    assert run(CREWED.replace("defer: true", "defer: false") + task) == "Oban at noon"


def test_a_capability_cannot_widen_the_policy_of_an_agent_above(provider):
    provider.script = calling(LOOK)
    team = "> profile: pilot:\n  > use: almanac\n> profile: office:\n  > subagent: pilot\n"
    team += "  > approval: deny\n> use: office\n"
    assert "denied" in run(
        AT_ONCE + team + "> task [job]: pilot:\n  >> look\n> await [done]: job\n= `done.task_summary`"
    )


def test_a_nested_deferred_one_is_listed_after_its_parent_has_loaded(provider):
    provider.script = calling(LOAD, ("load_capability", {"name": "shelf"}), LOAD, LOOK)
    result = run(ALMANAC + "> capability: shelf:\n  > defer: `1 < 2`\n  > use: almanac\n> use: shelf\n" + ASK)
    early, shelf, _, looked = result.split(" | ")
    assert "these can: shelf" in early and "almanac" not in provider.requests[0].system and looked == "Oban at noon"
    assert json.loads(shelf)["further_capabilities"] == {"almanac": "Sunrise and tide times."}


def test_code_mode_finds_a_deferred_tool_only_after_the_load(provider):
    search = ("search_tools", {})
    load = ("execute_code", {"code": "await load_capability(name='almanac')"})
    provider.script = calling(search, ("get_tool_schema", {"tool_names": ["load_capability"]}), load, search)
    run(ALMANAC + "> use: almanac\n> codemode: enabled\n" + ASK)
    before, *_, after = provider.requests[-1].tool_results
    assert "tide_table" not in before and "tide_table" in after


def test_a_stopped_row_goes_on_with_what_it_had_loaded(provider, session):
    def failing_after_the_load(request):
        if request.tool_results:
            raise HttpError(400)
        return calling(LOAD)(request)

    ask = cell(session.execute(ALMANAC + "> use: almanac\n@ask(text):\n  [r] << <text>\n  = <r>\n= `ask`").map)
    provider.script = failing_after_the_load
    with pytest.raises(kedi.BatchError):
        ask(["hello"])
    provider.script, paid = calling(LOAD, LOOK), len(provider.requests)
    assert ask(["hello"])[0].endswith("Oban at noon") and "tide_table" in provider.requests[paid].tools
    assert len(provider.requests) == paid + 2


def test_a_deferred_text_is_part_of_what_a_cassette_knows_a_call_by(provider, tmp_path):
    provider.script = calling(LOAD)
    kedi.configure(cassette=tmp_path / "calls.jsonl")
    program = "> capability: almanac:\n  > defer: true\n  > instructions: %s\n> use: almanac\n" + ASK
    assert ["Old" in run(program % text) for text in ("Old", "Old", "New")] == [True, True, False]
    assert len(provider.requests) == 4


@pytest.mark.parametrize(
    ("other", "is_refused"),
    [
        ("> use: tide_table", True),
        ("> capability: other:\n  > use: tide_table\n> use: other", True),
        ("> capability: other:\n  > use: almanac\n> use: other", False),
    ],
)
def test_two_owners_of_a_tool_are_refused_at_the_line(provider, other, is_refused):
    program = f"{AT_ONCE}> use: almanac\n{other}"
    if is_refused:
        error = failure(program)
        assert "both have a tool named tide_table" in error.message and lines_of(error) == [program.count("\n") + 1]
    else:
        run(program)


GUARDED = """> profile: writer:
  > if: `reads.append(1) or formal`:
    > system: Be formal.
    > if: `False`:
      > model: nowhere:none
  > else:
    > system: Be easy.
  > use: signed
> capability: signed:
  > if: `formal`:
    > instructions: Sign it.
> use: writer
"""


@pytest.mark.parametrize(("formal", "system"), [(True, "Be formal.\n\nSign it."), (False, "Be easy.")])
def test_a_guard_is_read_once_for_each_use(provider, formal, system):
    reads = []
    kedi.configure(env={"formal": formal, "reads": reads})
    run(GUARDED + "[first] << hi\n" + ASK)
    assert (provider.requests[-1].system, reads) == (system, [1])


@pytest.mark.parametrize("member", ["> if: `1`:\n    > instructions: a", "> defer: `1`", "> use: imported"])
def test_a_computed_member_of_the_wrong_kind_is_blamed(member, tmp_path):
    write(tmp_path, {"other.kedi": "> profile: imported:\n  > effort: low\n> export: *"})
    assert lines_of(failure(f"> import: other\n> capability: c:\n  {member}\n> use: c", tmp_path))[-1] == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("> capability: c:\n  > model: a", "> model: cannot stand in a capability"),
        ("> capability: c:\n  > if: `True`:\n    > fallback: a", "> fallback: cannot stand in a capability"),
        ("> profile: p:\n  > defer: true", "> defer: cannot stand in a profile"),
        ("> capability: c:\n  > defer: yes", "> defer: does not take yes"),
        ("> capability: c:\n  > defer: true\n  > defer: false", "only one > defer:"),
        ("> capability: c:\n  > hooks:\n    user_prompt_submit: `f`", "cannot have a user_prompt_submit hook"),
        ("> capability: c:\n  > if: it is late\n    > defer: true", "a claim cannot guard"),
        ("> profile: p:\n  > if: `True`:\n    > effort: low\n  > else:\n    > effort: huge", "does not take huge"),
        ("> profile: p:\n  > if: `True`:\n    >> Hello", "this line cannot stand in a profile"),
        ("> profile: p:\n  > output: int\n  > if: `True`:\n    > output: str", "only one > output:"),
        ("> profile: p:\n  > if: `False`:\n    > subagent: nobody", "no profile named nobody"),
        ("> profile: p:\n  > effort: low\n> capability: c:\n  > use: p", "cannot use the profile p"),
        ("> capability: c:\n  > defer: true\n> profile: p:\n  > subagent: c", "cannot be a subagent"),
        ("> capability: c:\n  > subagent: p\n> profile: p:\n  > use: c", "in a circle"),
        ("@f():\n  > capability: c:\n    > defer: true", "cannot stand in a procedure"),
    ],
)
def test_static_faults(text, message):
    assert message in failure(text, kind=KediParseError).message


def test_each_branch_may_select_its_own_backend():
    text = "> profile: p:\n  > if: `True`:\n    > agent: claude\n  > else:\n    > adapter: direct\n> use: p\n>> A [b]."
    assert findings(parse(Source(text)), Library()) == []


def test_a_backend_without_them_refuses_before_any_request(provider):
    text = "> capability: c:\n  > instructions: a\n> adapter: direct\n> use: c\n" + ASK
    assert failure(text, kind=MissingAdapterCapabilityError).requirement == "capabilities" and provider.requests == []
    assert "direct lacks the capability capabilities" in findings(parse(Source(text)), Library())[0].diagnostic.message


def test_one_from_python(provider):
    def tide_table(port: str) -> str:
        return f"{port} at dusk"

    inner = kedi.Capability(name="inner", instructions="Inner.", subagents={"pilot": AgentProfile(system="Steer.")})
    almanac = kedi.Capability(name="almanac", tools=[tide_table], approval=ApprovalPolicy.allow(), capabilities=[inner])
    provider.script = lambda asked: asked.system if asked.prompts[0] == "go" else calling(LOOK, delegate)(asked)
    delegate = ("delegate_task", {"subagent": "pilot", "task": "go"})
    kedi.configure(env={"almanac": almanac})
    result = run("> use: almanac\n" + ASK)
    assert result.startswith("Oban at dusk") and "Steer." in result and provider.requests[0].system == "Inner."
    assert almanac.identity == "python:almanac"


@pytest.mark.parametrize(
    "given",
    [
        {"approval": "allow"},
        {"defer": 1},
        {"tools": print},
        {"tools": [3]},
        {"hooks": {"user_prompt_submit": print}},
        {"requires": ["wings"]},
        {"subagents": ["pilot"]},
        {"capabilities": ["other"]},
        {"name": ""},
    ],
)
def test_a_bad_one_from_python_is_refused_at_once(given):
    with pytest.raises(ConfigurationError):
        kedi.Capability(**{"name": "c"} | given)


def test_it_is_imported_exported_pickled_and_saved(provider, session, tmp_path):
    provider.script = calling(LOAD, LOOK)
    ask = session.execute(ALMANAC + "> use: almanac\n@ask():\n  [r] << hello\n  = <r>\n= `ask`")
    assert pickle.loads(pickle.dumps(ask))().endswith("Oban at noon")
    export(ask.session, tmp_path / "kept.kedi")
    assert run("> import: kept:\n  almanac\n> use: almanac\n" + ASK, tmp_path).endswith("Oban at noon")
    session.dump(tmp_path / "session.json")
    with kedi.load_session(tmp_path / "session.json") as loaded:
        assert loaded.execute("> use: almanac\n= `ask()`").endswith("Oban at noon")


def test_running_its_cell_again_replaces_it(provider, session):
    for text in ("Old.", "New."):
        session.execute(AT_ONCE.replace(TEXT, text) + "> use: almanac\n" + ASK)
    assert provider.requests[-1].system == "New."


def test_completion_knows_capabilities_and_their_members():
    def offered(rest):
        lines = (ALMANAC + "> profile: pilot:\n  > effort: low\n" + rest).split("\n")
        found = Assistant(Source("\n".join(lines)), Library()).complete(len(lines), len(lines[-1]))
        return {symbol.name.strip(": ") for symbol in found.symbols}

    assert offered("> use: ") == {"almanac", "pilot", "tide_table"}
    assert (
        offered("> capability: c:\n  > use: t") == {"tide_table"} and offered("> capability: c:\n  > use: p") == set()
    )
    assert offered("> profile: p:\n  > subagent: ") == {"pilot", "p"}
    members = "instructions system use mcp subagent approval hooks requires defer if else"
    assert offered("> capability: c:\n  > if: `True`:\n    > ") == set(members.split())
