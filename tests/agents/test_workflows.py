import asyncio
import cProfile
import json
import shutil
import stat
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

import kedi
from kedi.errors import KediExecutionError, KediParseError
from kedi_lang.api.sessions import open_session
from kedi_lang.model.events import Waiting
from kedi_lang.model.source import Source
from kedi_lang.runtime.saved_runs import SavedRuns
from tests.agents.test_subagents import ASK, delegate, hang, scripted, team
from tests.agents.test_task_groups import said, until
from tests.support.fake_provider import HttpError, UseTools
from tests.support.leading import as_lead
from tests.support.programs import Watcher, failure, run

RUN = {"run_id": "scout-1"}
RELEASED = ["delegate_task", "continue_subagent", "wait_subagent", "subagent_status", "cancel_subagent"]
ALL = "  > workflow:\n    > mode: delegate\n"
DYNAMIC = team(lead="  > workflow: dynamic\n")
HERE = Path(__file__).parent


def listing(*tools):
    return "  > workflow:\n    > tools:\n" + "".join(f"      {tool}\n" for tool in tools)


def results(program):
    return [json.loads(text) if text[0] in "{[" else text for text in run(program + ASK).split(" | ")]


def children_asked(provider):
    return sorted(request.prompt for request in provider.requests if request.system == "Scout.")


def picky(request):
    if request.prompt == "bad":
        raise HttpError(400, "no way")
    return {"n": 3} if request.schema else request.prompt.upper()


@pytest.mark.parametrize(
    ("workflow", "tools", "has_background"),
    [
        ("", RELEASED, True),
        ("  > workflow: delegate\n", RELEASED, True),
        (ALL, [*RELEASED, "send_subagent_input"], True),
        ("  > workflow:\n    > tools: all\n", [*RELEASED, "send_subagent_input"], True),
        ("  > workflow: blocking\n", ["delegate_task"], False),
        ("  > workflow:\n    > mode: blocking\n", ["delegate_task"], False),
        ("  > workflow:\n    > tools: continue_subagent\n", ["delegate_task", "continue_subagent"], False),
        (listing("cancel_subagent", "wait_subagent"), ["delegate_task", "wait_subagent", "cancel_subagent"], True),
    ],
)
def test_the_workflow_chooses_the_tools(provider, workflow, tools, has_background):
    scripted(provider, said, delegate())
    run(team(lead=workflow) + ASK)
    parent, child, _ = provider.requests
    assert list(parent.tools) == tools
    assert ("background" in json.dumps(parent.tools)) == has_background
    assert list(child.tools) == ["send_parent_message"] * ("send_subagent_input" in tools)


def test_the_first_releases_cassette_of_a_delegating_profile_replays(provider):
    with kedi.context(cassette=HERE / "delegating_daa44c8.jsonl", cassette_mode="replay", model="openai-chat:boss"):
        assert json.loads(run(team() + ASK))["task_summary"] == "look"
    assert provider.requests == []


@pytest.mark.parametrize(
    ("workflow", "words"),
    [
        ("  > workflow: eager\n", "does not take eager"),
        ("  > workflow:\n", "has no body"),
        ("  > workflow:\n    > mode: `'dynamic'`\n", "literal"),
        ("  > workflow:\n    > model: x\n", "> model"),
        ("  > workflow:\n    mode: dynamic\n", "mode"),
        ("  > workflow:\n    > mode: blocking\n    > tools: all\n", "has no control tools"),
        ("  > workflow:\n    > tools: cancel_subagent\n", "needs wait_subagent"),
        (listing("wait_subagent", "delegate_task"), "not a control tool"),
    ],
)
def test_a_bad_workflow_is_refused_before_anything_runs(workflow, words):
    assert words in failure(team(lead=workflow), kind=KediParseError).message


def test_a_dynamic_workflow_needs_a_child(provider):
    assert "no subagent" in failure("> profile: p:\n  > workflow: dynamic\n", kind=KediParseError).message
    assert (
        "no subagent"
        in failure("@f():\n  = x\n> profile: p:\n  > use: f\n  > workflow: dynamic\n> use: p\n" + ASK).message
    )


def test_under_a_block_only_waiting_settles_a_run(provider):
    steps = [delegate(background=True), ("cancel_subagent", RUN), ("cancel_subagent", RUN)]
    scripted(provider, hang, *steps)
    assert "without waiting" in failure(team(lead=ALL) + ASK).message
    scripted(provider, hang, *steps, ("wait_subagent", RUN))
    _, first, again, waited = results(team(lead=ALL))
    assert (first["cancel_requested"], again["cancel_requested"], waited["status"]) == (True, False, "cancelled")


def test_a_child_asks_its_parent_which_answers_by_an_interrupt(provider):
    async def child(request):
        if not request.tool_results:
            return UseTools(("send_parent_message", {"message": "Which way?"}))
        return request.prompt if request.prompt == "Left." else await hang(request)

    def answer(task_id="scout-1"):
        return "send_subagent_input", {"task_id": task_id, "message": "Left.", "interrupt": True}

    wait = "wait_subagent", RUN
    scripted(provider, child, delegate(background=True), wait, answer("scout-9"), answer(), wait, answer())
    script, is_waiting = provider.script, asyncio.Event()

    async def in_step(request):
        if request.system != "Scout." and len(request.tool_results) == 1:
            is_waiting.set()
        elif request.system == "Scout.":
            await is_waiting.wait()
        return await reply if asyncio.iscoroutine(reply := script(request)) else reply

    provider.script = in_step
    _, early, stranger, receipt, result, late = results(team(lead=ALL))
    assert early["input_available"] and early["status"] == "running"
    assert provider.requests[-1].prompts == ["hello", "A message from your subagent run scout-1:\nWhich way?"]
    assert (receipt["status"], receipt["revision"], result["task_summary"]) == ("interrupt_requested", 1, "Left.")
    assert (stranger["reason"], late["reason"]) == ("not_authorized", "task_finished")


def workflow(code):
    return "run_workflow", {"code": code}


@pytest.mark.parametrize("in_a_cell", [False, True])
def test_a_script_gathers_more_children_than_may_run_at_once(provider, session, in_a_cell):
    code = "import asyncio\nfound = await asyncio.gather(*[scout(task=t) for t in 'abcdef'])\n"
    code += "typed = await scout(task='g', final_schema={'type': 'object', 'properties': {'n': {'type': 'integer'}}})\n"
    scripted(provider, picky, workflow(code + "[one['task_summary'] for one in found] + [typed['final_result']]"))
    assert json.loads((session.execute if in_a_cell else run)(DYNAMIC + ASK)) == [*"ABCDEF", {"n": 3}]
    assert list(provider.requests[0].tools) == ["run_workflow"] and provider.peak <= 4


def test_a_script_is_checked_first_and_a_corrected_one_reuses_its_calls(provider):
    start = "await scout(task='a')\nawait scout(task='a')\n"
    caught = start + "try:\n    await scout(task='bad')\nexcept RuntimeError as error:\n    print(error)\n7"
    scripts = start + "await ghost(task='b')", start + "await scout(task='bad')", caught, "await scout(task='a')"
    scripted(provider, picky, *map(workflow, scripts))
    unchecked, failed, corrected, _ = results(DYNAMIC)
    assert "ghost" in unchecked and "RuntimeError: the subagent scout failed" in failed
    assert corrected["result"] == 7 and "no way" in corrected["output"]
    assert children_asked(provider) == ["a", "a", "a", "bad", "bad"]


def test_a_script_cannot_catch_a_spent_budget_or_start_another_workflow(provider):
    scripted(
        provider,
        picky,
        workflow("for t in 'abc':\n    try:\n        await scout(task=t)\n    except Exception:\n        pass"),
    )
    failure(DYNAMIC + "> budget:\n  request_limit: 2\n" + ASK, kind=kedi.errors.RunBudgetExceeded)
    assert children_asked(provider) == ["a"]
    nested = (
        team("  > subagent: mole\n  > workflow: dynamic\n", "  > workflow: dynamic\n")
        + "> profile: mole:\n  > system: Dig.\n"
    )
    assert "inside another" in failure(nested + ASK).message


def test_cancelling_a_call_ends_its_script_and_the_children(provider):
    def working():
        return [one for one in threading.enumerate() if one.name == "kedi-work" and one not in before]

    async def tasks():
        return len(asyncio.all_tasks())

    class Impatient(Watcher):
        def notify(self, event):
            if provider.in_flight == 4 and isinstance(event, Waiting):
                raise KeyboardInterrupt

    before = set(threading.enumerate())
    scripted(provider, hang, workflow("import asyncio\nawait asyncio.gather(*[scout(task=t) for t in 'abcdef'])"))
    with closing(open_session()) as session:
        with pytest.raises(KeyboardInterrupt), Impatient():
            session.execute(Source(DYNAMIC + ASK))
        until(lambda: not working() and session.engine.loop.submit(tasks()).result() == 1)
    assert children_asked(provider) == [*"abcd"]


def test_a_later_process_continues_a_kept_run(provider, tmp_path):
    kedi.configure(subagent_state_path=(path := tmp_path / "kept" / "runs.json"))
    scripted(provider, said, delegate(task="look sk-dummy-0123456789abcdef"))
    run(team() + ASK)
    assert "sk-dummy" not in path.read_text() and (
        sys.platform == "win32" or stat.S_IMODE(path.stat().st_mode) == 0o600
    )
    again = "continue_subagent", {**RUN, "task": "more"}
    scripted(provider, said, again)
    assert results(team())[0] == {
        "run_id": "scout-2",
        "subagent": "scout",
        "task_summary": "look [redacted]+more",
        "final_result": None,
    }
    scripted(provider, said, again, ("continue_subagent", {"run_id": "scout-2", "task": "last"}))
    refused, continued = results(team())
    assert "only the latest" in refused and continued["task_summary"].endswith("+more+last")


def test_the_first_format_of_kept_runs_opens(provider, tmp_path):
    kedi.configure(subagent_state_path=shutil.copy(HERE / "runs_version_1.json", tmp_path))
    unfinished = {"run_id": "scout-2"}
    scripted(
        provider,
        said,
        ("wait_subagent", RUN),
        ("subagent_status", unfinished),
        ("continue_subagent", {**RUN, "task": "more"}),
    )
    kept, status, continued = results(team())
    assert (kept["task_summary"], status["status"], continued["task_summary"]) == ("look", "failed", "look+more")
    scripted(provider, said, ("wait_subagent", unfinished))
    assert "InterruptedError" in failure(team() + ASK).message
    assert "no subagent run" in run(team().replace("scout", "other") + ASK)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"kedi_subagent_runs": 1, "sta', "not JSON"),
        ("[1]", "something other"),
        ('{"kedi_subagent_runs": 2}', "version 2"),
        ('{"kedi_subagent_runs": 1, "started": 1, "runs": [{"run_id": 1}]}', "damaged at runs.0.run_id"),
    ],
)
def test_a_damaged_file_of_runs_is_refused_and_left_alone(provider, tmp_path, text, words):
    (path := tmp_path / "runs.json").write_text(text)
    kedi.configure(subagent_state_path=path)
    scripted(provider, said, delegate())
    assert words in failure(team() + ASK).message and path.read_text() == text


def from_python(use, program=None, **limits):
    return as_lead(program or team() + ASK, use, **limits)


def test_python_starts_hears_and_interrupts_a_child(provider):
    async def child(request):
        if not request.tool_results:
            return UseTools(("send_parent_message", {"message": "Which way?"}))
        return request.prompt if request.prompt == "Left." else await hang(request)

    async def use(agents):
        job = await agents.start("scout", task="look")
        (heard,) = await agents.receive_messages()
        assert (heard.sender_id, heard.message, job.task_id) == (job.run_id, "Which way?", "scout-1")
        assert await agents.receive_messages(timeout=0.01) == []
        with pytest.raises(KediExecutionError, match="running already"):
            await agents.start("scout", task="too many")
        assert (await job.send("x" * 40_000)).reason == "input_too_large"
        assert (await job.send("Left.", interrupt=True)).status == "interrupt_requested"
        result = await job.wait()
        return result.task_summary, (await job.send("late")).reason, await agents.receive_messages()

    provider.script = child
    assert from_python(use, subagent_max_concurrency=1) == ("Left.", "task_finished", [])
    assert all(request.system == "Scout." for request in provider.requests)


def test_python_must_wait_for_each_job_and_hears_of_a_failure_once(provider):
    async def catch(agents):
        with pytest.raises(KediExecutionError, match="no way"):
            await (await agents.start("scout", task="bad")).wait()

    provider.script = picky
    from_python(catch)
    with pytest.raises(KediExecutionError, match="never awaited"):
        from_python(lambda agents: agents.start("scout", task="look"))
    with pytest.raises(kedi.errors.ConfigurationError, match="no profile named lead"):
        from_python(catch, "= 1")


def test_a_child_is_busy_until_its_interrupted_tool_has_ended(provider):
    begun, ends = threading.Event(), threading.Event()

    @kedi.tool(risk="read_only")
    def measure():
        begun.set(), ends.wait(20)

    async def use(agents):
        job = await agents.start("scout", task="look")
        await asyncio.to_thread(begun.wait, 20)
        receipts = [await job.send("one", interrupt=True), await job.send("two")]
        ends.set()
        return [(one.status, one.reason) for one in receipts], (await job.wait()).task_summary

    provider.script = lambda request: said(request) if request.tool_results else UseTools(("measure", {}))
    receipts, summary = from_python(use, team("  > use: measure\n"), runtime_globals={"measure": measure})
    assert (receipts, summary) == ([("interrupt_requested", None), ("rejected", "busy")], "look+one")


def test_a_remote_agent_takes_no_message(provider):
    remote = team("  > agent: acp:\n    command: `['no-such-agent']`\n")
    assert (
        "(unsupported)" in failure(remote + "> task [t]: scout:\n  >> look\n> send: t:\n  >> more\n> await: t").message
    )


def test_a_saved_session_keeps_its_workflow_and_the_results_of_tasks(provider, session, tmp_path):
    provider.script = picky
    session.execute(
        team(lead="  > workflow: blocking\n") + "> task [t]: scout:\n  >> [n: int]\n> await [r]: t\n`del t`"
    )
    with kedi.load_session(session.dump(tmp_path / "session.json")) as loaded:
        assert loaded.execute(">> Go.\n= `r.output.n, r.run_id`") == (3, "scout-1")
    assert list(provider.requests[-1].tools) == ["delegate_task"]


def test_a_full_file_drops_its_oldest_run_and_is_written_without_python_code_for_each(tmp_path):
    runs = [{"run_id": f"scout-{number}", "subagent": "scout", "turn": 1} for number in range(1, 1001)]
    (path := tmp_path / "runs.json").write_text(json.dumps({"kedi_subagent_runs": 1, "started": 1000, "runs": runs}))
    with cProfile.Profile() as profile:
        assert (saved := SavedRuns(path)).begin("scout", 1, None) == "scout-1001"
    assert [bool(saved.find(f"scout-{number}")) for number in (1, 2, 1001)] == [False, True, True]
    assert sum(one.callcount for one in profile.getstats()) < 2000
