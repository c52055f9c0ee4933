"""The a2a harness against a plain server from the SDK."""

import _thread
import asyncio
import socket

import httpx2
import pytest
from a2a.helpers import new_data_part, new_text_message
from a2a.types import AgentInterface, Part, SecurityRequirement, StringList, TaskState

import kedi
from kedi.agent_adapter import (
    A2AAdapter,
    A2AAmbiguousSendError,
    A2ATaskError,
    A2ATaskTimeoutError,
    MissingAdapterCapabilityError,
)
from kedi.agent_profile import A2AAuthConfig, A2AConnection
from kedi.errors import ConfigurationError, InvalidReplyError
from kedi_lang.adapters.a2a import structured
from kedi_lang.serving.access import Access
from tests.support.a2a_servers import PlainAgent, cut_after, eventually, hang, repeat
from tests.support.programs import Watcher, failure, lines_of, run

ASK = "[said] << hello\n= `said`"
COUNT = ">> There are [count: int] ships.\n= `count`"


def at(agent, body=ASK, keys=""):
    return f"> agent: a2a:\n    endpoint: {agent.url}\n    poll_interval: 0.01\n    {keys}\n{body}"


@pytest.fixture(scope="module")
def _agents():
    with PlainAgent() as plain, PlainAgent(extensions=[structured.declaration()]) as typed:
        yield plain, typed


def _afresh(agent):
    agent.script, agent.fault, agent.received, agent.cancelled = None, None, [], []
    return agent


@pytest.fixture
def agent(_agents):
    return _afresh(_agents[0])


@pytest.fixture
def typed(_agents):
    return _afresh(_agents[1])


def giving(*parts):
    async def script(task, text):
        await task.add_artifact(list(parts), name=structured.ARTIFACT_NAME)
        await task.complete()

    return script


def test_text_arrives_as_it_is_made_and_only_the_instructions_are_forwarded(agent):
    local = "> model: openai:x\n> effort: high\n> system: Be brief.\n> settings:\n    timeout: 3\n"
    with Watcher(streaming=True) as watcher:
        assert run(at(agent, local + ASK)) == "heard: Be brief.\n\nhello"
    assert watcher.streamed() == "heard: Be brief.\n\nhello"
    assert agent.received[0].metadata == {}


def test_an_agent_that_does_not_stream_is_polled():
    async def slowly(task, text):
        await asyncio.sleep(0.1)
        await task.complete(task.new_agent_message([Part(text="late")]))

    with PlainAgent(streaming=False) as agent:
        agent.script = slowly
        assert run(at(agent)) == "late"


def test_an_agent_may_speak_rest():
    with PlainAgent(binding="HTTP+JSON") as agent:
        assert run(at(agent)) == "heard: hello"


def test_a_bare_message_is_an_answer(agent, monkeypatch):
    async def execute(context, queue):
        await queue.enqueue_event(new_text_message("no task needed"))

    monkeypatch.setattr(agent, "execute", execute)
    assert run(at(agent)) == "no task needed"


def test_history_is_the_context_id_alone(agent):
    run(at(agent, "[a] << alone\n> history: enabled\n[b] << one\n[c] << two"))
    by_text = {context.get_user_input(): context for context in agent.received}
    assert by_text["alone"].context_id != by_text["one"].context_id == by_text["two"].context_id


@pytest.mark.parametrize("body", [COUNT, "> requires: structured_output\n" + ASK])
def test_captures_fail_before_a_task_goes_to_an_agent_without_the_extension(agent, body):
    assert failure(at(agent, body), kind=MissingAdapterCapabilityError).requirement == "structured_output"
    assert not agent.received


@pytest.mark.parametrize("name", ["profile_override", "subagents", "background_subagents", "stateful_history"])
def test_a_capability_that_it_has_can_be_required(agent, name):
    assert run(at(agent, f"> requires: {name}\n{ASK}")) == "heard: hello"


@pytest.mark.parametrize(
    "name",
    "tool_registration mcp model_override effort settings native_approvals native_approval_handler history_replay "  # noqa: SIM905
    "request_budget tool_attempt_budget".split(),
)
def test_a_capability_that_it_lacks_stops_the_call(agent, name):
    assert failure(at(agent, f"> requires: {name}\n{ASK}"), kind=MissingAdapterCapabilityError).requirement == name
    assert not agent.received


def test_a_remote_agent_can_be_a_subagent(agent):
    program = f"""
        > profile: far:
            > agent: a2a:
                endpoint: {agent.url}
        > profile: near:
            > subagent: far
        > use: near
        > task [job]: far:
            >> Count the ships.
        > await [done]: job
        = `done.task_summary`
    """
    assert run(program) == "heard: Count the ships."


def test_a_data_part_gives_an_integer(typed):
    typed.script = giving(new_data_part({"count": 12}))
    assert run(at(typed, COUNT)) == 12
    (sent,) = typed.received
    assert list(sent.message.extensions) == [structured.URI]
    assert list(sent.configuration.accepted_output_modes) == ["application/json"]
    assert sent.metadata["kediStructuredOutput"].keys() == {"version", "resultEncoding", "schemaJson", "schema"}


def test_a_schema_that_doubles_would_change_goes_as_text_only(typed):
    typed.script = giving(Part(raw=b'{"id": 9007199254740993}'))
    assert run(at(typed, ">> It is [id: Literal[9007199254740993]].\n= `id`")) == 2**53 + 1
    assert "schema" not in typed.received[0].metadata["kediStructuredOutput"]


@pytest.mark.parametrize(
    "parts",
    [
        [Part(raw=b'{"count": "many"}')],
        [Part(raw=b'{"count": NaN}')],
        [Part(raw=b"\xff")],
        [Part(raw=b"{"), new_data_part({"count": 1})],
        [new_data_part({"count": 2**53 + 1})],
        [Part(text='{"count": 1}')],
    ],
)
def test_a_bad_result_is_located_and_not_repaired(typed, parts):
    typed.script = giving(*parts)
    assert lines_of(failure(at(typed, COUNT), kind=InvalidReplyError)) == [5]
    assert len(typed.received) == 1


def test_a_broken_stream_falls_back_to_polling(agent):
    agent.fault = cut_after(2)
    assert run(at(agent)) == "heard: hello"
    assert len(agent.received) == 1


def test_a_quiet_stream_outlasts_the_request_timeout(agent):
    async def slowly(task, text):
        await asyncio.sleep(1.3)
        await repeat(task, text)

    agent.script = slowly
    assert run(at(agent, keys="request_timeout: 1")) == "heard: hello"


def test_a_send_without_a_task_id_is_not_repeated_and_the_next_call_works(agent, session):
    agent.fault = cut_after(0)
    with pytest.raises(A2AAmbiguousSendError) as caught:
        session.execute(at(agent))
    assert (lines_of(caught.value), caught.value.task_id, len(agent.received)) == ([5], None, 1)
    assert session.execute(ASK) == "heard: hello"


def test_an_agent_that_dies_gives_a_located_error_and_the_next_call_works(agent, session):
    async def die(task, text):
        await task.failed(task.new_agent_message([Part(text="out of ink")]))

    agent.script = die
    with pytest.raises(A2ATaskError, match="failed: out of ink") as caught:
        session.execute(at(agent))
    assert lines_of(caught.value) == [5]
    agent.script = None
    assert session.execute(ASK) == "heard: hello"


def test_a_server_that_is_gone_is_given_up_after_two_polls(monkeypatch):
    agent, refusals, send = PlainAgent(streaming=False).__enter__(), [], httpx2.AsyncClient.send

    async def stopping_it_at_the_first_poll(client, request, **options):
        if b"GetTask" in request.content:
            if not refusals:
                await asyncio.to_thread(agent.__exit__, None, None, None)
            refusals.append(request)
        return await send(client, request, **options)

    agent.script = hang
    monkeypatch.setattr(httpx2.AsyncClient, "send", stopping_it_at_the_first_poll)
    error = failure(at(agent), kind=A2ATaskError)
    assert "lost track" in error.message and error.task_id == agent.received[0].task_id
    assert len(refusals) == 2


def test_a_timeout_leaves_the_task_running_until_it_is_cancelled(agent, session):
    agent.script = hang
    with pytest.raises(A2ATaskTimeoutError) as caught:
        session.execute(at(agent, keys="task_timeout: 1"))
    agent.script, error = None, caught.value
    assert (lines_of(error), session.execute(ASK)) == ([5], "heard: hello")
    assert (error.task_id, error.context_id) == (agent.received[0].task_id, agent.received[0].context_id)
    adapter = A2AAdapter(connection=A2AConnection(agent.url))
    assert adapter.get_task_sync(error.task_id).status.state == TaskState.TASK_STATE_WORKING
    assert asyncio.run(adapter.cancel_task(error.task_id)).status.state == TaskState.TASK_STATE_CANCELED


def test_an_interrupt_cancels_the_remote_task(agent):
    class Impatient(Watcher):
        def notify(self, event):
            if getattr(event, "text", "") == "thinking\n":
                _thread.interrupt_main()

    async def think(task, text):
        await task.start_work(task.new_agent_message([Part(text="thinking")]))
        await hang(task, text)

    agent.script = think
    with Impatient(streaming=True), pytest.raises(KeyboardInterrupt):
        run(at(agent))
    assert eventually(lambda: agent.cancelled) == [agent.received[0].task_id]


def test_a_task_that_needs_input_can_be_continued(agent):
    async def ask(task, text):
        await task.requires_input(task.new_agent_message([Part(text="Which port?")]))

    agent.script, adapter = ask, A2AAdapter(connection=A2AConnection(agent.url))
    with pytest.raises(A2ATaskError, match="input required: Which port") as caught:
        adapter.invoke_sync(prompt="When is high tide?")
    agent.script = None
    task = adapter.continue_task_sync(caught.value.task_id, "Dover")
    assert task.status.state == TaskState.TASK_STATE_COMPLETED
    assert [part.text for part in task.artifacts[0].parts] == ["heard: ", "Dover"]


def test_a_connection_can_be_configured_from_python(agent):
    kedi.configure(agent="a2a", connection=A2AConnection(agent.url))
    assert run(ASK) == "heard: hello"


def test_a_card_cannot_send_the_call_to_another_origin(agent):
    elsewhere = AgentInterface(url=agent.url + "/", protocol_binding="JSONRPC", protocol_version="1.0")
    with PlainAgent(supported_interfaces=[elsewhere]) as pointing:
        assert "another origin" in failure(at(pointing)).message
    assert not agent.received


def test_the_cards_auth_must_match(monkeypatch):
    monkeypatch.setenv("PARROT", "dummy-parrot-secret")
    schemes = Access("api_key", ["dummy-parrot-secret"], header="X-Bird").declaration()
    needed = [SecurityRequirement(schemes={"api_key": StringList()})]
    with PlainAgent(security_schemes=schemes, security_requirements=needed) as agent:
        assert "there is no auth" in failure(at(agent)).message
        auth = "auth:\n        scheme: api_key\n        credential_env: PARROT"
        assert "takes api_key in the header x-bird" in failure(at(agent, keys=auth)).message
        assert not agent.received
        assert run(at(agent, keys=auth + "\n        header: X-Bird")) == "heard: hello"


def test_an_agent_that_is_not_there_is_named():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening.getsockname()[1]}"
        error = failure(f"> agent: a2a:\n    endpoint: {url}\n{ASK}")
    assert url in error.message
    assert lines_of(error) == [3]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: A2AConnection("http://agent.invalid"), "must use https"),
        (lambda: A2AConnection("https://ann:pw@agent.invalid"), "cannot hold a user"),
        (lambda: A2AConnection("https://agent.invalid?x=1"), "a query"),
        (lambda: A2AConnection("https://agent.invalid", task_timeout=0), "task_timeout cannot be 0"),
        (lambda: A2AAuthConfig("bearer"), "exactly one source"),
        (lambda: A2AAuthConfig("basic", secret_env="X"), "needs a username"),
        (lambda: A2AAuthConfig("bearer", secret_env="NOT_SET_ANYWHERE").headers(), "no secret in NOT_SET_ANYWHERE"),
        (lambda: A2AAuthConfig.from_entries({"scheme": "bearer", "password_env": "X"}), "does not fit"),
        (lambda: A2AAdapter(), "needs one connection"),
    ],
)
def test_a_bad_connection_is_refused_without_any_request(make, words):
    with pytest.raises(ConfigurationError, match=words):
        make()
