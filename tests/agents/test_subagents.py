import asyncio
import dataclasses
import json

import pytest

import kedi
from kedi.errors import KediParseError
from tests.support.fake_provider import HttpError, UseTools
from tests.support.programs import calling, failure, lines_of, run

ASK = "[r] << hello\n= <r>"


def team(child="", lead=""):
    return f"> profile: lead:\n  > subagent: scout\n{lead}> profile: scout:\n  > system: Scout.\n{child}> use: lead\n"


def scripted(provider, child, *calls):
    lead = calling(*calls)
    provider.script = lambda request: (child if (request.system or "").startswith("Scout.") else lead)(request)


def delegate(**more):
    return "delegate_task", {"subagent": "scout", "task": "look", **more}


async def hang(request):
    await asyncio.sleep(60)


def test_a_child_gets_its_profile_and_the_parents_model_and_nothing_else(provider):
    kedi.configure(system="Configured.")
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    scripted(provider, lambda request: {"n": 3}, delegate(final_schema=schema))
    result = json.loads(run(team(lead="  > model: openai-chat:boss\n") + ASK))
    child = provider.requests[1]
    assert result == {"run_id": "scout-1", "subagent": "scout", "task_summary": '{"n": 3}', "final_result": {"n": 3}}
    assert (child.body["model"], child.prompts, child.tools) == ("boss", ["look"], {})


def test_a_schema_that_would_take_years_to_apply_is_given_up(provider, monkeypatch):
    monkeypatch.setattr("kedi_lang.calls.schema_checker._SECONDS_TO_CHECK", 1)
    schema = {"type": "object", "properties": {"n": {"type": "string", "pattern": "^(a+)+$"}}}
    scripted(provider, lambda request: {"n": "a" * 80 + "b"}, delegate(final_schema=schema))
    assert "the schema was not checked within 1 s" in failure(team() + ASK).message


def test_only_the_latest_run_of_a_conversation_continues(provider):
    again = "continue_subagent", {"run_id": "scout-1", "task": "more"}
    scripted(provider, lambda request: "+".join(request.prompts), delegate(), again, again)
    _, continued, refused = run(team() + ASK).split(" | ")
    assert json.loads(continued)["task_summary"] == "look+more" and "only the latest" in refused


def test_a_failed_child_fails_the_parent(provider):
    def refuse(request):
        raise HttpError(400, "no")

    scripted(provider, refuse, delegate())
    assert "the subagent scout failed" in failure(team() + ASK).message


def test_a_background_run_must_be_waited_for_or_cancelled(provider):
    scripted(provider, hang, delegate(background=True))
    assert "without waiting" in failure(team() + ASK).message
    run_id = {"run_id": "scout-1"}
    scripted(
        provider,
        hang,
        delegate(background=True),
        ("wait_subagent", {**run_id, "timeout": 0.05}),
        ("cancel_subagent", run_id),
    )
    assert json.loads(run(team() + ASK).split(" | ")[-1])["status"] == "cancelled"


def test_max_agents_and_the_deadline_hold(provider):
    scripted(provider, lambda request: "ok", delegate(), delegate())
    assert "max_agents is 1" in run(team(lead="  > max_agents: 1\n") + ASK)
    scripted(provider, hang, delegate())
    kedi.configure(subagent_timeout_seconds=0.05)
    assert "did not finish" in failure(team() + ASK).message


def test_a_child_cannot_widen_its_parents_approval(provider):
    scripted(provider, calling(("erase", {})), delegate())
    program = "@erase():\n  = erased\n" + team("  > approval: allow\n  > use: erase\n", "  > approval: {}\n") + ASK
    assert "erased" in run(program.format("allow")) and "was denied" in run(program.format("deny"))


def test_a_child_cannot_widen_its_parents_sandbox(provider):
    program = team("  > settings:\n    sandbox: danger-full-access\n") + "> task [t]: scout:\n  >> look\n> await: t"
    assert "wider sandbox" in failure(program).message


@pytest.mark.parametrize(
    ("parent", "child", "words"),
    [
        ("cwd: .", "cwd: `'~'`", "cwd outside"),
        ("cwd: work", "cwd: `None`", "cwd outside"),
        ("sandbox: read-only", "sandbox: `None`", "wider sandbox"),
        ("sandbox: open", "sandbox: read-only", "sandbox cannot be 'open'"),
    ],
)
def test_a_childs_settings_are_read_as_a_harness_reads_them(provider, tmp_path, monkeypatch, parent, child, words):
    monkeypatch.chdir(tmp_path)
    program = team(f"  > settings:\n    {child}\n", f"  > settings:\n    {parent}\n")
    assert words in failure(program + "> task [t]: scout:\n  >> look\n> await: t").message
    assert provider.requests == []


def test_a_task_gives_captures_or_its_output_type(provider):
    provider.script = lambda request: {"n": 3}
    task = "> task [t]: scout:\n  >> Count {}\n> await [a]: t\n> await [b]: t\n= `a.output.n + b.output.n, a.subagent`"
    assert run(team() + task.format("[n: int]")) == (6, "scout")
    assert run("~Tally(n: int)\n" + team("  > output: Tally\n") + task.format("them")) == (6, "scout")
    assert len(provider.requests) == 2


def test_an_unawaited_task_fails_its_owner(provider):
    provider.script = hang
    error = failure(team() + "> task [t]: scout:\n  >> look")
    assert ("never awaited" in error.message, lines_of(error)) == (True, [6])


@pytest.mark.parametrize(("child", "mention"), [("  > subagent: lead\n", "circle"), ("  > subagent: ghost\n", "ghost")])
def test_the_graph_is_checked_before_anything_runs(provider, child, mention):
    assert mention in failure("[r] << early\n" + team(child), kind=KediParseError).message
    assert provider.requests == []


def test_a_task_beyond_the_limit_waits_for_a_slot(provider):
    provider.latency = 0.05
    tasks = "".join(f"> task [job{n}]: scout:\n  >> Look at {n}.\n" for n in range(9))
    run(team() + tasks + "".join(f"> await: job{n}\n" for n in range(9)))
    assert len(provider.requests) == 9
    assert provider.peak <= 4


@pytest.mark.parametrize("limit", [one.name for one in dataclasses.fields(kedi.SubagentUsageLimits)])
def test_a_spent_usage_limit_is_named_as_its_option_names_it(provider, limit):
    kedi.configure(subagent_usage_limits=kedi.SubagentUsageLimits(**{limit: 2}))
    scripted(provider, lambda request: UseTools(("look", {})), delegate())
    look = "@look():\n  > tool:\n    risk: read_only\n  = seen\n"
    error = failure(look + team().replace("Scout.\n", "Scout.\n  > use: look\n") + ASK)
    assert f"scout has reached its {limit} of 2" in error.message and f"SubagentUsageLimits({limit}=" in error.hint
