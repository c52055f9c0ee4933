"""Hooks on prompts and tool calls, and the reasons that a model gives for its calls."""

import _thread
import asyncio
import threading
from contextlib import suppress
from queue import Queue

import pytest

import kedi
from kedi import ApprovalDecision, PreToolUseDecision, UserPromptSubmitDecision
from kedi.agent_adapter import PydanticAdapter
from kedi.errors import (
    ConfigurationError,
    HookExecutionError,
    KediExecutionError,
    MissingAdapterCapabilityError,
    PromptDenied,
    RunBudgetExceeded,
    ToolHookDenied,
)
from kedi_lang.calls.submitting import reworded
from kedi_lang.model.backends import HOOK_EVENTS
from kedi_lang.model.events import Caution
from kedi_lang.model.question import CallKind, Hole, Question
from tests.support.fake_provider import UseTools
from tests.support.harnesses import ACP
from tests.support.programs import Watcher, calling, failure, run

ASK = "\n[r] << hello\n= <r>"
ORDER = "> use: order\n> approval: allow"
CAP = """```
from kedi import PreToolUseDecision
def cap(e):
    if e.tool_name == "order" and e.arguments["crates"] > 9:
        return PreToolUseDecision.deny("nine crates at most")
```
> hooks:
    pre_tool_use: `cap`
"""


@pytest.fixture
def ordered():
    crates_so_far = []

    def order(crates: int) -> str:
        """Order crates."""
        crates_so_far.append(crates)
        if crates < 0:
            raise ValueError("too few")
        return f"ordered {crates}"

    kedi.configure(tools=[order])
    return crates_so_far


@pytest.fixture
def heard(ordered):
    events = []
    kedi.on(HOOK_EVENTS)(events.append)
    return events


def adding(word):
    return lambda event: UserPromptSubmitDecision.edit(f"{event.content} {word}")


def echo(request):
    return request.prompt


@pytest.mark.parametrize("in_a_cell", [False, True])
def test_a_denied_tool_is_reported_to_the_model(provider, ordered, in_a_cell):
    provider.script = calling(("order", {"crates": 12}), ("order", {"crates": 9}))
    with kedi.interactive() as session:
        result = (session.execute if in_a_cell else run)(CAP + ORDER + ASK)
    assert (result, ordered) == ("The tool call failed: order was denied: nine crates at most | ordered 9", [9])


def test_a_model_that_keeps_asking_fails_the_call(provider, ordered):
    provider.script = lambda request: UseTools(("order", {"crates": 12}))
    assert "nine crates" in failure(CAP + ORDER + ASK, kind=ToolHookDenied).message


def test_the_events_of_a_call(provider, heard):
    provider.script = calling(("order", {"crates": "2"}), ("order", {"crates": -1}), ("order", {"crates": "x"}))
    run("> profile: buyer:\n  > use: order\n  > approval: allow\n> use: buyer" + ASK)
    prompt, pre, post, _, failed = heard
    assert [event.sequence for event in heard] == [1, 2, 3, 4, 5] and len({event.run_id for event in heard}) == 1
    assert (prompt.event, prompt.content, prompt.media) == ("user_prompt_submit", "hello", ())
    assert (prompt.adapter_shortname, prompt.profile_name, prompt.parent_run_id) == ("pydantic", "buyer", None)
    assert (pre.tool_name, pre.description, pre.origin, pre.arguments) == (
        "order",
        "Order crates.",
        "kedi",
        {"crates": 2},
    )
    assert pre.tool_call_id == post.tool_call_id == provider.requests[1].messages[-1]["tool_call_id"]
    assert (post.event, post.result) == ("post_tool_use", "ordered 2")
    assert (failed.error_type, failed.error_message, failed.interrupted) == ("ValueError", "too few", False)
    with pytest.raises(TypeError):
        pre.arguments["crates"] = 3


def test_edited_arguments_are_validated_and_approved_anew(provider, ordered, heard):
    approved = []

    async def halve(event):
        return PreToolUseDecision.edit({"crates": event.arguments["crates"] / 2})

    provider.script = calling(("order", {"crates": 8}), ("order", {"crates": 3}))
    approval = lambda request: approved.append(request.arguments["crates"]) or ApprovalDecision.allow()  # noqa: E731
    with kedi.context(hooks={"pre_tool_use": [halve, halve]}, approval=approval):
        result = run("> use: order" + ASK)
    assert result.startswith("ordered 2 | The tool call failed: the arguments that a hook gave do not fit")
    assert approved == ordered == [2] and heard[2].arguments == {"crates": 2}


def test_neither_a_denial_nor_a_spent_budget_is_a_failure_of_the_body(provider, heard):
    provider.script = calling(("order", {"crates": 1}))
    run("> use: order\n> approval: deny" + ASK)
    failure(ORDER + "\n> budget:\n  tool_attempt_limit: 0" + ASK, kind=RunBudgetExceeded)
    assert [event.event for event in heard] == ["user_prompt_submit", "pre_tool_use"] * 2


def test_a_failure_after_the_body_is_told_and_not_retried(provider):
    ran, lost = [], []

    class Unprintable:
        def __str__(self):
            raise RuntimeError("no words")

        __repr__ = __str__

    @kedi.tool(retries=2, risk="read_only")
    def fetch():
        ran.append(1)
        return Unprintable() if len(ran) > 1 else "fetched"

    provider.script = calling(("fetch", {}))
    kedi.configure(tools=[fetch], hooks={"post_tool_result_failure": lambda event: lost.append(event.tool_call)})
    error = failure("> use: fetch\n> hooks:\n  post_tool_use: `lambda e: int('x')`" + ASK, kind=HookExecutionError)
    assert isinstance(error.original, ValueError) and "post_tool_use hook" in error.message
    assert (lost[0].failure_stage, lost[0].output, lost[0].attempt, ran) == ("post_hook", "fetched", 1, [1])
    failure("> use: fetch" + ASK)
    assert [call.failure_stage for call in lost] == ["post_hook", "delivery"] and ran == [1, 1]


def test_a_result_that_cannot_be_stored_is_told(provider, heard):
    provider.script = calling(("order", {"crates": 10**9}))
    with suppress(KediExecutionError):
        run(ORDER + "\n> artifacts:\n  threshold: 8\n  session_quota: 10" + ASK)
    assert (heard[-1].event, heard[-1].tool_call.failure_stage) == ("post_tool_result_failure", "storage")


def test_an_interrupted_body_is_told(provider):
    told = Queue()

    async def interrupting(request):
        if request.prompt == "deep":
            _thread.interrupt_main()
            await asyncio.sleep(30)
        return UseTools(("dig", {}))

    provider.script = interrupting
    kedi.configure(approval="allow", hooks={"post_tool_use_failure": told.put})
    with pytest.raises(KeyboardInterrupt):
        run("@dig():\n  [d] << deep\n  = <d>\n> use: dig" + ASK)
    assert told.get(timeout=20).interrupted


def test_a_procedure_is_a_hook_and_shares_its_run_id_with_progress_events(provider):
    ids, progress = [], Queue()
    kedi.configure(env={"ids": ids})
    with kedi.observe_agent_events(progress.put):
        run("@note(event: Any) -> None:\n  = `ids.append(event.run_id)`\n> hooks:\n  user_prompt_submit: `note`" + ASK)
    assert ids == [progress.get(timeout=20).run_id]


def test_a_cached_query_notices_a_new_hook_of_its_adapter(provider):
    provider.script, adapter = echo, PydanticAdapter("openai-chat:fake")

    @kedi.query(adapter=adapter, cache=True)
    def ask() -> str:
        """kedi
        [r] << hello
        = <r>
        """

    assert ask() == "hello"
    adapter.on("user_prompt_submit")(adding("again"))
    assert ask() == "hello again"


def test_the_order_of_hooks_and_what_switches_them(provider):
    provider.script = echo
    adapter = PydanticAdapter("openai-chat:fake", hook_handler=adding("handler"))
    adapter.on("user_prompt_submit")(adding("on"))
    kedi.configure(adapter=adapter, hooks={"user_prompt_submit": adding("python")}, env={"adding": adding})
    add = "> hooks:\n  user_prompt_submit: `adding('%s')`\n"
    assert run(add % "a" + add % "b" + ASK) == "hello handler on python a b"
    assert run("> hooks: disabled\n" + add % "a" + ASK) == "hello handler on a"
    assert run(add % "a" + "> hooks: disabled\n> hooks: enabled" + ASK) == "hello handler on python a"
    assert run(add % "a" + "> hooks:\n  user_prompt_submit: `[]`" + ASK) == "hello handler on"
    assert run("> if: `True`:\n  > hooks: disabled" + ASK) == "hello handler on python"
    assert adapter.invoke_sync(prompt="alone") == "alone handler on"


def test_on_ends_with_its_context_and_a_query_takes_hooks(provider):
    provider.script = echo

    @kedi.query(hooks={"user_prompt_submit": adding("query")})
    def ask() -> str:
        """kedi
        [r] << hello
        = <r>
        """

    with kedi.context():
        kedi.on("user_prompt_submit")(adding("on"))
        assert ask() == "hello on query"
    assert ask() == "hello query"


def test_running_a_cell_again_replaces_its_hooks(provider, session):
    provider.script = echo
    cell = "```\nimport kedi\ndef sign(e):\n  return kedi.UserPromptSubmitDecision.edit(e.content + ' %s')\n```\n"
    hooks = "> hooks:\n  user_prompt_submit: `[sign, lambda e: kedi.UserPromptSubmitDecision.edit(e.content + '!')]`"
    assert [session.execute(cell % name + hooks + ASK) for name in ("Ann", "Bo")] == ["hello Ann!", "hello Bo!"]


def test_a_cell_names_the_procedures_that_its_hooks_do_not_reach(session):
    say, hooks = "@say():\n  [r] << hi\n  = <r>\n@plain():\n  = x\n", "> hooks:\n  user_prompt_submit: `print`\n"
    with Watcher() as watcher:
        session.execute(hooks + say)
        assert watcher.seen(Caution) == []
        session.execute(hooks.replace("print", "len"))
    assert "defined before them: say." in watcher.seen(Caution)[0].text


def test_a_misspelt_denial_does_not_let_the_tool_run(provider, ordered):
    provider.script = calling(("order", {"crates": 1}))
    with kedi.context(hooks={"pre_tool_use": lambda event: PreToolUseDecision("block")}):
        assert "cannot be 'block'" in failure(ORDER + ASK, kind=HookExecutionError).message
    assert ordered == []


def test_history_and_captures_follow_the_edited_prompt(provider):
    hide = lambda event: UserPromptSubmitDecision.edit(event.content.replace("Ann", "X"))  # noqa: E731
    kedi.configure(hooks={"user_prompt_submit": hide})
    assert (
        run("> history: enabled\n[who] = Ann\n>> <who> is [age: int] years old.\n[r] << And Ann?\n= `type(age)`") is int
    )
    first, second = provider.requests[-1].prompts
    assert first.startswith("X is [age] years old.\n\nFill in [age]") and second == "And X?"


@pytest.mark.parametrize(
    ("text", "kind", "quotable"),
    [
        ("Note: say [x] of Ann, Bo in [y].", CallKind.TEMPLATE, ["Ann, Bo"]),
        ("Say [x] of X, Bo in [y].", CallKind.TEMPLATE, ["X, Bo"]),
        ("Say [x] of Ann, Bo in [y]. Briefly.", CallKind.TEMPLATE, ["Ann, Bo"]),
        ("Say [y] and [x]", CallKind.QUESTION, ["[y] and "]),
        ("Something else", CallKind.QUESTION, ["Something else"]),
    ],
)
def test_an_edited_prompt_is_sent_as_it_is_and_its_values_can_still_be_cited(text, kind, quotable):
    parts = ("Say ", Hole("x"), " of ", "Ann, Bo", " in ", Hole("y"), ".")
    edited = reworded(Question(CallKind.TEMPLATE, parts, substituted=(3,)), text)
    assert (edited.text, edited.kind, edited.quotable) == (text, kind, quotable)


def test_a_denied_prompt_is_not_sent_and_ends_the_chain(provider, heard):
    refuse = lambda event: UserPromptSubmitDecision.deny(f"holds {event.attachments['note']}")  # noqa: E731
    kedi.configure(hooks={"user_prompt_submit": [refuse, heard.append]})
    assert "holds a secret" in failure("[note] = a secret\n[r] << Read <<note>>", kind=PromptDenied).message
    assert provider.requests == heard == []


def test_a_hook_that_fails_is_blamed_at_its_line(provider):
    program = "```\ndef broken(e):\n  return {}['x']\n```\n> hooks:\n  user_prompt_submit: `%s`" + ASK
    error = failure(program % "broken", kind=HookExecutionError)
    assert [frame.span.line for frame in error.frames] == [7, 3] and "broken raised KeyError" in error.message
    assert "returned 'yes'" in failure(program % "lambda e: 'yes'", kind=HookExecutionError).message
    assert provider.requests == []


@pytest.mark.parametrize("hooks", [{"pre_tool": print}, {"pre_tool_use": "print"}, {"pre_tool_use": None}, [print]])
def test_bad_hooks_are_refused_at_once(hooks):
    with pytest.raises(ConfigurationError):
        kedi.configure(hooks=hooks)


def test_calls_inside_a_hook_trigger_no_hooks(provider, session):
    provider.script, events = echo, []
    shout = session.execute("@shout(text):\n  [r] << <text>!\n  = <r>\n= `shout`")

    @kedi.on("user_prompt_submit")
    def reword(event):
        events.append(event.content)
        return UserPromptSubmitDecision.edit(shout.map([event.content])[0])

    assert (run(ASK), events) == ("hello!", ["hello"])


TEAM = """> profile: clerk:
  > use: order
  > hooks: disabled
> profile: office:
  > subagent: clerk
  > approval: allow
  > hooks:
    pre_tool_use: `own.append`
> use: office
> hooks:
  pre_tool_use: `direct.append`
"""


def delegating(request):
    is_parent = "delegate_task" in request.tools
    call = ("delegate_task", {"subagent": "clerk", "task": "buy"}) if is_parent else ("order", {"crates": 1})
    return calling(call)(request)


def test_direct_hooks_bind_subagents_and_those_of_a_profile_do_not(provider, heard):
    provider.script, lists = delegating, {"own": [], "direct": []}
    with kedi.context(env=lists):
        run(TEAM + ASK)
        assert [event.tool_name for event in lists["own"]] == ["delegate_task"]
        parent, child = lists["direct"]
        assert (child.tool_name, child.agent_name, child.parent_run_id) == ("order", "clerk", parent.run_id)
        assert [event.content for event in heard if event.event == "user_prompt_submit"] == ["hello", "buy"]
        run(TEAM + "> task [job]: clerk:\n  >> buy\n> await: job")
        assert [event.tool_name for event in lists["direct"][2:]] == ["order"]
        failure(TEAM + "> hooks:\n  pre_tool_use: `lambda e: e.agent_name and 1 / 0`" + ASK, kind=HookExecutionError)


def test_rows_never_run_a_hook_on_the_event_loop(provider, session):
    provider.script, both, threads = echo, threading.Barrier(2, timeout=20), set()

    def meet(event):
        threads.add(threading.current_thread().name)
        both.wait()
        return UserPromptSubmitDecision.deny("odd") if event.content == "b" else None

    with kedi.interactive(hooks={"user_prompt_submit": meet}) as session:
        say = session.execute("@say(text):\n  [r] << <text>\n  = <r>\n= `say`")
        kept, denied = say.map(["a", "b"], errors="keep")
    assert (kept, type(denied), threads) == ("a", PromptDenied, {"kedi-work"})


def test_a_backend_without_tool_events_refuses_hooks_on_them():
    error = failure(ACP + "> hooks:\n  pre_tool_use: `print`" + ASK, kind=MissingAdapterCapabilityError)
    assert error.requirement == "tool_hooks"


REASONS = "> settings:\n  tool_reason: enabled\n"


def test_the_reason_goes_to_the_approval_and_not_to_the_tool(provider, ordered, heard):
    requests = []
    provider.script = calling(("order", {"crates": 1, "reason": "we are out"}), ("order", {"crates": 2}))
    with kedi.context(approval=lambda request: requests.append(request) or ApprovalDecision.edit({"crates": 5})):
        run(REASONS + "@look():\n  > tool:\n    risk: read_only\n  = x\n> use: look\n> use: order" + ASK)
    tools = {name: tool["parameters"] for name, tool in provider.requests[0].tools.items()}
    assert "reason" in tools["order"]["properties"] and "reason" not in tools["look"].get("properties", {})
    assert tools["order"]["required"] == ["crates"] and "tool_reason" not in provider.requests[0].body
    assert [(one.reason, one.tool_reason_enabled) for one in requests] == [("we are out", True), (None, True)]
    assert ordered == [5, 5] and requests[0].arguments == heard[1].arguments == {"crates": 1}


def test_the_user_is_shown_the_reason_and_an_adapter_can_ask_for_it(provider, ordered):
    provider.script = calling(("order", {"crates": 1, "reason": "out\nof stock"}))
    with kedi.context(adapter=PydanticAdapter(tool_reason=True)), Watcher(replies=["y"]) as watcher:
        run("> use: order" + ASK)
        assert "do not fit" in run("> settings:\n  tool_reason: `False`\n> use: order" + ASK)
    assert 'The model says: "out\\nof stock".' in watcher.questions[0] and ordered == [1]


def test_a_tool_with_its_own_reason_is_refused_before_any_request(provider):
    error = failure(REASONS + "@refund(reason):\n  = ok\n> use: refund" + ASK)
    assert "parameter named reason" in error.message and error.frames and provider.requests == []
