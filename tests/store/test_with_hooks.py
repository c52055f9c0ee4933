"""A kept answer is served only if the hooks of today would have let it come about."""

import json
from pathlib import Path

import pytest

import kedi
from kedi import PreToolUseDecision, UserPromptSubmitDecision
from kedi.errors import CassetteError, CassetteMissError
from kedi_lang.model.events import Caution
from tests.support.fake_provider import HttpError, UseTools
from tests.support.jobs import SAY, cell
from tests.support.programs import Watcher, calling, in_turn, run

ASK = "\n[r] << hello\n= <r>"
LOOK = "@look(shelf: int):\n  > tool:\n    risk: read_only\n  = shelf <shelf>\n"
DIRECT = LOOK + "> use: look" + ASK
DELEGATED = LOOK + "> profile: clerk:\n  > use: look\n> profile: office:\n  > subagent: clerk\n> use: office" + ASK


def looking(request):
    is_parent = "delegate_task" in request.tools
    call = ("delegate_task", {"subagent": "clerk", "task": "look"}) if is_parent else ("look", {"shelf": 1})
    return calling(call)(request)


def test_the_store_and_an_estimate_see_the_edited_prompt(provider):
    def signing(name):
        return eval(f"lambda e: kedi.UserPromptSubmitDecision.edit(e.content + ' {name}')")

    def in_session(name, work):
        hooks = {"user_prompt_submit": signing(name)} if name else None
        with kedi.interactive(hooks=hooks, settings={"temperature": 0}) as session:
            return cell(work)(session.execute(SAY))

    rows = list("abcdefgh")
    first = in_session("Ann", lambda say: say.map(rows))
    assert in_session("Ann", lambda say: say.map(rows)) == first and len(provider.requests) == 8
    assert in_session("Ann", lambda say: say.estimate(rows, sample=2)).new_calls == 0
    assert in_session("Bo", lambda say: say.estimate(rows, sample=2)).new_calls == 6
    assert all(" Bo" in answer for answer in in_session("Bo", lambda say: say.map(rows)))
    assert not any("Ann" in answer or "Bo" in answer for answer in in_session(None, lambda say: say.map(rows)))


@pytest.mark.parametrize("program", [DIRECT, DELEGATED], ids=["direct", "subagent"])
def test_a_cassette_asks_the_tool_hooks_again(provider, tmp_path, program):
    provider.script, decision, replays = looking, [PreToolUseDecision.edit({"shelf": 2})], []

    def steer(event):
        replays.append(event.is_replay)
        return decision[0] if event.tool_name == "look" else None

    def answer(mode, hook=steer):
        with kedi.context(cassette=tmp_path / "calls.jsonl", cassette_mode=mode, hooks={"pre_tool_use": hook or []}):
            return run(program)

    assert "shelf 2" in answer("auto") and not any(replays)
    paid, replays[:] = len(provider.requests), []
    assert "shelf 2" in answer("replay") and set(replays) == {True} and len(provider.requests) == paid
    for hook, decision[0] in [(None, None), (steer, None), (steer, PreToolUseDecision.deny("no"))]:
        with pytest.raises(CassetteMissError, match="decided otherwise"):
            answer("replay", hook)
    with Watcher() as watcher:
        assert "was denied" in answer("auto")
    assert "other hooks" in watcher.seen(Caution)[0].text and "was denied" in answer("replay")


def test_a_parent_is_kept_with_the_rulings_of_a_child_that_was_itself_replayed(provider, tmp_path):
    provider.script, shelf, reworded = looking, [2], DELEGATED.replace("hello", "good day")
    steer = lambda event: PreToolUseDecision.edit({"shelf": shelf[0]}) if event.tool_name == "look" else None  # noqa: E731
    kedi.configure(cassette=tmp_path / "calls.jsonl", hooks={"pre_tool_use": steer})
    assert "shelf 2" in run(DELEGATED) and "shelf 2" in run(reworded) and len(provider.requests) == 6
    assert "shelf 2" in run(reworded) and len(provider.requests) == 6
    shelf[0] = 3
    assert "shelf 3" in run(reworded)


def test_a_changed_prompt_hook_reaches_the_subagent_of_a_recorded_call(provider, tmp_path):
    provider.script, task = looking, ["look high"]
    reword = lambda event: event.agent_name and UserPromptSubmitDecision.edit(task[0])  # noqa: E731
    kedi.configure(cassette=tmp_path / "calls.jsonl", hooks={"user_prompt_submit": reword})
    run(DELEGATED)
    run(DELEGATED)
    assert len(provider.requests) == 4
    task[0] = "look low"
    run(DELEGATED)
    assert "look low" in [request.prompt for request in provider.requests]


def test_an_answer_from_before_the_hook_stands_if_the_hook_lets_its_calls_pass(provider, tmp_path):
    provider.script, path, seen = calling(("look", {"shelf": "x"}), ("look", {"shelf": "1"})), tmp_path / "c.jsonl", []
    kedi.configure(cassette=path)
    recorded = run(DIRECT)
    with kedi.context(cassette=path, cassette_mode="replay", hooks={"pre_tool_use": seen.append}):
        assert run(DIRECT) == recorded
        assert [(one.tool_name, one.arguments, one.is_replay) for one in seen] == [("look", {"shelf": 1}, True)]
        with pytest.raises(CassetteMissError, match="without hooks"):
            run("> hooks:\n  pre_tool_use: `lambda e: kedi.PreToolUseDecision.deny('no')`\n" + DIRECT)


def test_a_hook_that_is_added_before_a_job_resumes_runs_no_tool_again(provider):
    ordered = []

    def order(crates: int) -> int:
        ordered.append(crates)
        return crates

    provider.script = in_turn(UseTools(("order", {"crates": 1})), HttpError(400), "done")
    program = "> use: order\n" + SAY.replace("direct", "pydantic")
    with kedi.interactive(env={"order": order, "ordered": ordered}, approval="allow") as session:
        with pytest.raises(kedi.BatchError):
            cell(session.execute(program).map)(["ink"])
        buy = cell(session.execute("> hooks:\n  pre_tool_use: `lambda e: ordered.append('seen')`\n" + program).map)
        assert (buy(["ink"]), ordered) == (["done"], [1, "seen"])


def test_a_subagents_calls_from_before_the_hook_are_not_trusted_and_a_watcher_changes_nothing(provider, tmp_path):
    provider.script, path = looking, tmp_path / "calls.jsonl"
    kedi.configure(cassette=path)
    recorded = run(DELEGATED)
    with kedi.context(cassette=path, cassette_mode="replay"):
        assert run("> hooks:\n  post_tool_use: `print`\n" + DELEGATED) == recorded
        with pytest.raises(CassetteMissError, match="without hooks"):
            run("> hooks:\n  pre_tool_use: `lambda e: None`\n" + DELEGATED)


def test_the_rulings_of_the_first_format_are_still_checked(provider):
    shelf, path = [2], Path(__file__).with_name("rulings_version_1.jsonl")
    steer = lambda event: PreToolUseDecision.edit({"shelf": shelf[0]}) if event.tool_name == "look" else None  # noqa: E731
    kedi.configure(cassette=path, cassette_mode="replay", hooks={"pre_tool_use": steer})
    assert "shelf 2" in run(DELEGATED) and provider.requests == []
    shelf[0] = 3
    with pytest.raises(CassetteMissError, match="decided otherwise"):
        run(DELEGATED)


def test_damaged_rulings_are_refused(provider, tmp_path):
    provider.script, path = looking, tmp_path / "calls.jsonl"
    kedi.configure(cassette=path, hooks={"pre_tool_use": lambda event: None})
    run(DIRECT)
    line = json.loads(path.read_text().splitlines()[-1])
    del line["rulings"][0]["arguments"]
    path.write_text(json.dumps(line) + "\n")
    with pytest.raises(CassetteError, match="rulings"):
        run(DIRECT)


@pytest.mark.parametrize(("later", "expected"), [(2, [2]), (3, [2, 3])])
def test_a_stopped_row_goes_on_only_if_its_hooks_still_agree(provider, later, expected):
    ordered, crates = [], [2]

    def order(crates: int) -> int:
        ordered.append(crates)
        return crates

    def failing_after_the_tool(request):
        if request.tool_results:
            raise HttpError(400)
        return calling(("order", {"crates": 1}))(request)

    hooks = {"pre_tool_use": lambda event: PreToolUseDecision.edit({"crates": crates[0]})}
    with kedi.interactive(env={"order": order}, approval="allow", hooks=hooks) as session:
        buy = cell(session.execute("> use: order\n" + SAY.replace("direct", "pydantic")).map)
        provider.script = failing_after_the_tool
        with pytest.raises(kedi.BatchError):
            buy(["ink"])
        provider.script, crates[0] = calling(("order", {"crates": 1})), later
        assert (buy(["ink"]), ordered) == ([str(later)], expected)
