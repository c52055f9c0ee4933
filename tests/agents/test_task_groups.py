import asyncio
import random
import textwrap
import threading
import time
from contextlib import closing

import pytest

import kedi
from kedi.errors import KediExecutionError, KediParseError
from kedi_lang.api.sessions import open_session
from kedi_lang.model.events import Caution, GroupChanged
from kedi_lang.model.source import Source
from tests.support.fake_provider import HttpError, UseTools
from tests.support.programs import Watcher, failure, lines_of, run

TEAM = "> profile: scout:\n  > system: Scout.\n{}> profile: lead:\n  > subagent: scout\n> use: lead\n"
PLAIN = TEAM.format("")
WITH_TOOL = TEAM.format("  > use: measure\n")
RESULT = "> await [r]: t\n= `r.task_summary`"

RIDGE_AND_GULLY = """\
[depth] = 30
> task [north]: scout:
    >> The north ridge takes [hours: int] hours.
> task [south]: scout:
    >> The south gully takes [hours: int] hours.
> send: north:
    >> It snowed <depth> cm overnight.
> interrupt: south:
    >> The gully is closed. Time the lake path.
> task_group:
    > await [n]: north
    > process:
        > show: North: <`n.output.hours`>
    > await: south
"""


def task(name, text=None):
    return f"> task [{name}]: scout:\n  >> {text or name}\n"


def arm(name, *lines):
    return f"  > await [r]: {name}\n" + "  > process:\n" * bool(lines) + "".join(f"    {line}\n" for line in lines)


def said(request):
    return "+".join(request.prompts)


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Gates(dict):
    """A script that holds each request until the gate named by its last prompt is open, if there is such a gate."""

    def __init__(self, provider, *names):
        super().__init__({name: threading.Event() for name in names})
        provider.script = self.script
        kedi.configure(env={"gates": self, "sent": lambda count: until(lambda: len(provider.requests) >= count)})

    async def script(self, request):
        while request.prompt in self and not self[request.prompt].is_set():
            await asyncio.sleep(0.005)
        if request.prompt == "bad":
            raise HttpError(400, "no way")
        return said(request)


@pytest.mark.parametrize("in_a_cell", [False, True])
def test_the_ridge_and_the_gully(provider, session, capsys, in_a_cell):
    provider.script = lambda request: {"hours": 9 if "snowed 30 cm" in request.prompt else 4}
    (session.execute if in_a_cell else run)(PLAIN + RIDGE_AND_GULLY)
    assert capsys.readouterr().out == "North: 9\n"
    assert any("lake path" in request.prompt for request in provider.requests)


@pytest.mark.parametrize("parallel", [True, False])
def test_bodies_start_as_their_tasks_finish_and_overlap(provider, parallel):
    Gates(provider, "a", "done")
    with kedi.context(parallel=parallel):
        group = arm("a", "`order.append('a'), gates['done'].set()`")
        group += arm("b", "`order.append('b'), gates['a'].set(), gates['done'].wait(20), order.append('b again')`")
        assert run(f"{PLAIN}[order] = `[]`\n{task('a')}{task('b')}> task_group:\n{group}= `order`") == [
            "b",
            "a",
            "b again",
        ]


@pytest.mark.parametrize("name", ["r", "value", "Kind", "helper"])
def test_an_arms_names_end_with_it(provider, name):
    body = arm("a", "[value] = 1", "~Kind(n)", "@helper():", "  = fine", "[kept] := <helper()>")
    program = f"{PLAIN}[kept] = no\n{task('a')}> task_group:\n{body}"
    assert run(program + "= <kept>") == "fine"
    assert f"'{name}' is not defined" in failure(program + f"= `{name}`").message


def test_a_body_holds_tasks_and_groups_under_the_parents_limits(provider):
    provider.script = said
    inner = [
        *task("b", "<`r.task_summary`> again").splitlines(),
        "> task_group:",
        *arm("b", "[x] := <`r.run_id`>").splitlines(),
    ]
    program = f"[x] = no\n{task('a')}> task_group:\n{arm('a', *inner)}= <x>"
    assert run(PLAIN + program) == "scout-2" and provider.requests[1].prompt == "a again"
    assert "max_agents is 1" in failure(PLAIN.replace("> use", "  > max_agents: 1\n> use") + program).message
    assert "request_limit is 1" in failure(PLAIN + "> budget:\n  request_limit: 1\n" + program).message
    assert "never awaited" in failure(f"{PLAIN}{task('a')}> task_group:\n{arm('a', *inner[:2])}").message


def test_a_failure_cancels_the_other_tasks_and_waits_for_running_bodies(provider, caplog):
    gates = Gates(provider, "slow", "bad", "finished")
    body = "`gates['bad'].set(), until(lambda: 'cancelled' in repr(slow)), gates['finished'].set()`"
    with kedi.context(env={"until": until}):
        group = arm("slow", "`gates['slow'].set()`") + arm("bad") + arm("a", body)
        error = failure(f"{PLAIN}{task('slow')}{task('bad')}{task('a')}> task_group:\n{group}")
    assert "no way" in error.message and lines_of(error) == [8]
    assert gates["finished"].is_set() and not gates["slow"].is_set() and not caplog.records


def test_a_failure_is_not_hidden_by_the_tasks_that_it_left_unawaited(provider):
    Gates(provider, "slow")
    assert "no way" in failure(f"{PLAIN}{task('slow')}{task('bad')}> await: bad\n> await: slow").message


def test_a_group_reports_each_change_and_then_its_end(provider):
    Gates(provider, "b")
    group = arm("a", "`until(lambda: 'processing' in repr(seen()))`", "> interrupt: b:", "  >> hurry") + arm("b")
    with Watcher() as watcher, kedi.context(env={"until": until, "seen": lambda: watcher.seen(GroupChanged)}):
        run(f"{PLAIN}{task('a')}{task('b')}> task_group:\n{group}")
    *changes, last = [{one.task: one.status for one in event.arms} for event in watcher.seen(GroupChanged)]
    assert {"a": "processing", "b": "running"} in changes and last == {}


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("> task_group:\n", "has no body"),
        ("> task_group:\n  > show: x\n", "cannot stand in a task group"),
        ("> task_group:\n  [x] = 1\n", "cannot stand in a task group"),
        ("> task_group:\n  > process:\n    > show: x\n", "no > await directly above"),
        ("> task_group:\n" + arm("a", "> show: x") + "  > process:\n    > show: y\n", "no > await directly above"),
        ("> await: a\n> process:\n  > show: x\n", "cannot stand at the top level"),
        ("@f():\n > task_group:\n" + arm("a", "> if: `True`:", "  = x"), "= cannot stand in a > process: body"),
        ("> send: a:\n  >> Say [x].\n", "cannot have a capture"),
        ("> interrupt: a:\n  >> See <<x>>.\n", "cannot attach"),
        ("> send: a:\n  > model: x\n", "cannot stand in a task, a message"),
        ("> send: a:\n  >> One.\n  >> Two.\n", "a second statement"),
    ],
)
def test_faults_are_found_before_anything_runs(source, words):
    assert words in failure(source, kind=KediParseError).message


def test_a_message_stops_nothing_and_is_read_before_the_child_finishes(provider):
    Gates(provider, "t")
    assert run(f"{PLAIN}{task('t')}`sent(1)`\n> send: t:\n  >> more\n`gates['t'].set()`\n{RESULT}") == "t+more"
    assert [one["content"] for one in provider.requests[1].messages[1:]] == ["t", "t", "more"]


def test_a_message_reaches_a_task_until_it_is_awaited(provider):
    provider.script = said
    kedi.configure(env={"until": until})
    late = f"{PLAIN}{task('t')}`until(lambda: 'completed' in repr(t))`\n> send: t:\n  >> more\n"
    assert run(late + RESULT) == "t+more"
    with Watcher() as watcher:
        assert run(f"{PLAIN}{task('t')}> await: t\n> send: t:\n  >> more\n{RESULT}") == "t"
    assert "did not get its message" in watcher.seen(Caution)[0].text


def test_a_message_passes_the_hooks_of_prompts(provider):
    def censor(event):
        return (
            kedi.UserPromptSubmitDecision.deny("rude")
            if "oaf" in event.content
            else kedi.UserPromptSubmitDecision.edit(event.content.upper())
        )

    provider.script = said
    kedi.configure(env={"censor": censor})
    program = f"{PLAIN}> hooks:\n  user_prompt_submit: `censor`\n{task('t')}> send: t:\n  >> {{}}\n{RESULT}"
    assert run(program.format("more")) == "T+MORE"
    assert "denied the message: rude" in failure(program.format("oaf")).message
    assert not any("oaf" in str(request.body).lower() for request in provider.requests)


def test_rows_hold_groups_and_can_be_estimated(provider, session):
    provider.script = said
    keep = arm("t", "[x] := <`r.task_summary`>")
    body = f"[x] = no\n{task('t', '<text>')}> send: t:\n  >> more\n> task_group:\n{keep}= <x>"
    walk = session.execute(f"{PLAIN}@walk(text):\n{textwrap.indent(body, '  ')}\n= `walk`")
    walk.estimate(["a", "b"])
    assert walk.map(["a", "b"]) == ["a+more", "b+more"]


@pytest.fixture
def measuring(provider):
    """The child calls `measure` twice in one turn. The first call waits for `ends`."""
    begun, ends, calls = threading.Event(), threading.Event(), []

    @kedi.tool(risk="read_only")
    def measure(what: str):
        calls.append(what), begun.set(), ends.wait(20)
        return f"{what} measured"

    twice = UseTools(("measure", {"what": "snow"}), ("measure", {"what": "ice"}))
    provider.script = lambda request: (
        " | ".join([*request.tool_results, request.prompt]) if request.tool_results else twice
    )
    kedi.configure(tools=[measure], env={"begun": begun, "ends": ends})
    yield calls
    ends.set()


@pytest.mark.parametrize(
    ("directive", "second"),
    [("send", "ice measured"), ("interrupt", "The tool call was interrupted, and gave no result.")],
)
def test_a_running_tool_keeps_its_result(measuring, directive, second):
    program = f"{WITH_TOOL}{task('t')}`begun.wait(20)`\n> {directive}: t:\n  >> more\n`ends.set()`\n{RESULT}"
    assert run(program) == f"snow measured | {second} | more"
    assert measuring.count("snow") == 1


def test_a_tool_that_does_not_stop_fails_the_interrupted_task(measuring, monkeypatch):
    monkeypatch.setattr("kedi_lang.calls.mail._SECONDS_TO_STOP", 0.05)
    program = f"{WITH_TOOL}{task('t')}`begun.wait(20)`\n> interrupt: t:\n  >> more\n{RESULT}"
    assert "its tool measure did not stop" in failure(program).message


def test_an_interrupt_keeps_the_deadline_and_the_count_of_agents(provider):
    Gates(provider, "t", "never")
    one = PLAIN.replace("> use", "  > max_agents: 1\n> use") + task("t")
    assert run(f"{one}`sent(1)`\n> interrupt: t:\n  >> one\n> interrupt: t:\n  >> two\n{RESULT}") == "t+one+two"
    with kedi.context(subagent_timeout_seconds=0.1):
        assert "did not finish" in failure(f"{one}> interrupt: t:\n  >> never\n{RESULT}").message


def test_an_interrupt_cancels_the_childs_own_children(provider):
    async def script(request):
        if request.system == "Dig.":
            await asyncio.sleep(60)
        return (
            request.prompt if request.tool_results else UseTools(("delegate_task", {"subagent": "mole", "task": "x"}))
        )

    Gates(provider)
    provider.script = script
    team = "> profile: mole:\n  > system: Dig.\n" + TEAM.format("  > subagent: mole\n")
    assert run(f"{team}{task('t')}`sent(2)`\n> interrupt: t:\n  >> enough\n{RESULT}") == "enough"


@pytest.mark.parametrize(
    ("size", "count", "reason"), [(40_000, 1, "input_too_large"), (1, 33, "queue_full"), (30_000, 5, "queue_full")]
)
def test_a_rejected_message_is_an_error(provider, size, count, reason):
    Gates(provider, "t")
    sending = f"> loop [n]: `range({count})`:\n  > send: t:\n    >> <`'x' * {size}`>\n"
    error = failure(f"{PLAIN}{task('t')}`sent(1)`\n{sending}{RESULT}")
    assert reason in error.message and lines_of(error) == [10]


@pytest.mark.parametrize("directive", ["send", "interrupt"])
@pytest.mark.parametrize("pause", ["", "`until(lambda: 'pending' not in repr(t))`\n"])
def test_a_cassette_replays_a_message_whenever_it_arrives(provider, tmp_path, directive, pause):
    Gates(provider, "t")
    message = f"> {directive}: t:\n  >> {{}}\n`gates['t'].set()`\n{RESULT}"
    with kedi.context(cassette=tmp_path / "calls.jsonl"):
        assert run(f"{PLAIN}{task('t')}`sent(1)`\n{message.format('more')}") == "t+more"
    paid = len(provider.requests)
    with kedi.context(cassette=tmp_path / "calls.jsonl", cassette_mode="replay", env={"until": until}):
        assert run(f"{PLAIN}{task('t')}{pause}{message.format('more')}") == "t+more"
        failure(f"{PLAIN}{task('t')}{pause}{message.format('other')}", kind=kedi.errors.CassetteMissError)
    assert len(provider.requests) == paid


def test_a_cassette_replays_an_interrupt_from_another_arm(provider, tmp_path):
    Gates(provider, "b")
    group = arm("a", "`sent(2)`", "> interrupt: b:", "  >> hurry") + arm("b", "[x] := <`r.task_summary`>")
    for mode in ("auto", "replay"):
        with kedi.context(cassette=tmp_path / "calls.jsonl", cassette_mode=mode):
            assert run(f"{PLAIN}[x] = no\n{task('a')}{task('b')}> task_group:\n{group}= <x>") == "b+hurry"


@pytest.mark.parametrize("mode", ["auto", "replay"])
def test_a_cassette_replays_the_arms_in_the_order_of_the_recording(provider, tmp_path, mode):
    Gates(provider, "a", "b")
    group = arm("a", "`order.append('a'), gates['b'].set()`") + arm("b", "`order.append('b')`")
    group += arm("c", "`gates['a'].set()`", "[x] << one", "[y] << <x>", "`order.append(y)`")
    program = f"{PLAIN}[order] = `[]`\n{task('a')}{task('b')}{task('c')}> task_group:\n{group}= `order`"
    for given in ("auto", mode, mode):
        with kedi.context(cassette=tmp_path / "calls.jsonl", cassette_mode=given):
            assert run(program) == ["one", "a", "b"]
    assert len(provider.requests) == 5


def test_a_replayed_arm_does_not_wait_for_a_task_that_went_to_the_model(provider, tmp_path):
    Gates(provider, "b")
    with kedi.context(cassette=tmp_path / "calls.jsonl"):
        run(f"{PLAIN}{task('a')}> await: a")
        group = arm("b") + arm("a", "`gates['b'].set()`")
        assert run(f"{PLAIN}{task('a')}{task('b')}> task_group:\n{group}= done") == "done"


@pytest.mark.parametrize("waiting", ["> await: t", "> task_group:\n" + arm("t")])
def test_a_task_that_ended_with_an_earlier_cell_is_an_error_to_await(provider, session, waiting):
    Gates(provider, "t")
    with pytest.raises(KediExecutionError, match="never awaited"):
        session.execute(PLAIN + task("t"))
    with pytest.raises(KediExecutionError, match="the task t was cancelled"):
        session.execute(waiting)


@pytest.mark.parametrize(("later", "expected"), [("snow", ["snow"]), ("ice", ["snow", "ice"])])
def test_a_resumed_row_repeats_the_tools_of_an_interrupted_task_only_under_other_hooks(provider, later, expected):
    measured, wanted, broken = [], ["snow"], [True]

    def measure(what: str):
        measured.append(what)

    async def script(request):
        if request.prompt == "more" and broken:
            raise HttpError(400)
        if request.tool_results and request.prompt == "t":
            await asyncio.sleep(60)
        return "done" if request.tool_results else UseTools(("measure", {"what": "it"}))

    provider.script = script
    hooks = {"pre_tool_use": lambda event: kedi.PreToolUseDecision.edit({"what": wanted[0]})}
    env = {"measure": measure, "sent": lambda: until(lambda: len(provider.requests) >= 2)}
    body = f"{task('t', '<text>')}`sent()`\n> interrupt: t:\n  >> more\n{RESULT}"
    with kedi.interactive(env=env, approval="allow", hooks=hooks) as session:
        with pytest.raises(kedi.BatchError):
            session.execute(f"{WITH_TOOL}@walk(text):\n{textwrap.indent(body, '  ')}\n= `walk.map(['t'])`")
        broken.clear()
        wanted[0] = later
        assert (session.execute("= `walk.map(['t'])`"), measured) == (["done"], expected)


def random_group(chance, names, depth=0):
    """Tasks, messages to them, and a group whose bodies ask, write, fail, interrupt the cell or hold another group."""
    own = [f"t{next(names)}" for _ in range(chance.randint(1, 3))]
    lines = []
    for name in own:
        lines += task(name, chance.choices(["quick", "slow", "tool", "hang", "bad"], [6, 6, 4, 1, 1])[0]).splitlines()

    def message():
        return [
            f"> {chance.choice(['send', 'interrupt'])}: {chance.choice(own)}:",
            f"  >> {chance.choice(['quick', 'slow', 'tool'])}",
        ]

    lines += [line for _ in range(chance.randint(0, 3)) for line in message()]
    lines.append("> task_group:")
    for name in own:
        bodies = [[], ["[x] << slow"], message(), ["`1 / 0`"], ["`stop()`", "[x] << hang"], None]
        body = chance.choices(bodies, [3, 4, 6, 1, 1, 3 * (depth < 2)])[0]
        lines += arm(name, *(random_group(chance, names, depth + 1) if body is None else body)).splitlines()
    return lines


class Interrupter(Watcher):
    """Raises what Ctrl-C would, on the cell's thread while it waits, once a body has asked for that."""

    is_asked = False

    def notify(self, event):
        if self.is_asked and type(event).__name__ == "Waiting":
            self.is_asked = False
            raise KeyboardInterrupt


def test_random_groups_leave_no_thread_or_task_behind(provider):
    async def script(request):
        await asyncio.sleep({"slow": 0.01, "hang": 60}.get(request.prompt, 0))
        if request.prompt == "bad":
            raise HttpError(400, "no way")
        return (
            UseTools(("measure", {})) if request.prompt == "tool" and request.messages[-1]["role"] == "user" else "ok"
        )

    @kedi.tool(risk="read_only")
    def measure():
        time.sleep(0.005)

    async def other_tasks():
        return len(asyncio.all_tasks()) - 1

    def threads():
        return {one for one in threading.enumerate() if not one.name.startswith(("kedi-io", "asyncio", "AnyIO"))}

    provider.script, endings = script, set()
    kedi.configure(tools=[measure], subagent_timeout_seconds=0.5, env={"stop": lambda: setattr(user, "is_asked", True)})
    with closing(open_session()) as session:
        session.execute(Source(WITH_TOOL))
        with kedi.context(subagent_timeout_seconds=None):
            session.execute(Source(task("t", "tool") + "> await: t"))
        before, loop = threads(), session.engine.loop
        for seed in range(25):
            try:
                with Interrupter() as user:
                    session.execute(Source("\n".join(random_group(random.Random(seed), iter(range(99))))))
                endings.add("ok")
            except KeyboardInterrupt:
                endings.add("interrupt")
            except KediExecutionError as error:
                known = [words for words in ("no way", "division by zero", "did not finish") if words in error.message]
                assert known, (seed, error)
                endings.update(known)
            until(lambda: threads() <= before and loop.submit(other_tasks()).result() == 0)
    assert endings >= {"ok", "interrupt", "no way", "division by zero"}
