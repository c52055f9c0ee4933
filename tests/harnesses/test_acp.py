"""The acp harness against a real agent process."""

import os
import shlex

import pytest

import kedi
from kedi.agent_adapter import ACPAdapter
from kedi.errors import ConfigurationError, ModelCallError
from kedi_lang.model.events import ToolUsed
from tests.support.harnesses import ACP, ACP_COMMAND, descendants
from tests.support.programs import Watcher, failure, lines_of, run

pytestmark = pytest.mark.usefixtures("api")


def ask(session, prompt):
    return session.execute(f"[said] << {prompt}\n= <said>")


def test_one_process_serves_a_session_for_each_call(session):
    session.execute(f"> agent: acp:\n    command: {shlex.join(ACP_COMMAND)}\n> system: Mind the tide.")
    with Watcher(streaming=True) as watcher:
        assert ask(session, "When is low water?") == "Mind the tide.\n\nWhen is low water?"
    assert watcher.streamed() == "Mind the tide.\n\nWhen is low water?"
    assert ask(session, "Report.").split()[1:] == ["initialize", "new", "close", "new"]


def test_calls_at_once_keep_their_answers_apart():
    program = f"{ACP}@echo(word):\n    [said] << Say <word>\n    = <said>\n= `echo.map(list('abcdef'))`"
    assert run(program) == [f"Say {letter}" for letter in "abcdef"]


def test_env_lies_over_the_hosts_and_cwd_holds(session, tmp_path):
    (tmp_path / "dock").mkdir()
    session.execute(ACP + "> settings:\n    cwd: dock\n    env: `{'BERTH': 'north'}`")
    assert ask(session, "Show BERTH") == f"north in {tmp_path / 'dock'}"
    assert ask(session, "Show NO_PROXY").startswith("127.0.0.1")


def test_the_agents_own_requests_are_refused(tmp_path):
    with Watcher() as watcher:
        assert run(f"{ACP}> approval: allow\n[said] << Meddle.\n= <said>") == "cancelled -32601"
    assert [event.name for event in watcher.seen(ToolUsed)] == ["Dredge"]
    assert not (tmp_path / "silt.txt").exists()


def test_an_agent_that_floods_refuses_or_dies_spoils_no_later_call(session):
    os.environ["TIDE_KEY"] = "tide-0123456789"
    session.execute(ACP)
    assert ask(session, "Flood.") == "Flood."
    with pytest.raises(ModelCallError, match="stopped with the reason refusal"):
        ask(session, "Refuse.")
    with pytest.raises(ModelCallError, match="exit status 3") as caught:
        ask(session, "Die.")
    assert caught.value.message.splitlines()[1:] == [f"  line {number} [redacted]" for number in range(60, 100)]
    assert lines_of(caught.value) == [1]
    assert ask(session, "Again.") == "Again."


def test_a_timeout_cancels_and_only_a_deaf_agent_is_replaced(session, monkeypatch):
    monkeypatch.setattr("kedi_lang.adapters.acp.session._SILENCE_AFTER_CANCEL", 1.0)
    session.execute(ACP)
    first = ask(session, "Report.").split()[0]
    session.execute("> settings:\n    timeout: 0.7")
    with pytest.raises(ModelCallError, match=r"did not finish in 0\.7 s"):
        ask(session, "Dawdle.")
    pid, *log = ask(session, "Report.").split()
    assert (pid, log[-3:]) == (first, ["cancel", "close", "new"])
    frozen = descendants()
    with pytest.raises(ModelCallError, match="did not finish"):
        ask(session, "Freeze.")
    assert ask(session, "Report.").split()[0] != first
    assert int(first) in {process.pid for process in frozen - descendants()}


def test_an_adapter_object_answers_and_gives_up_on_a_mute_agent():
    adapter = ACPAdapter(command=ACP_COMMAND)
    assert adapter.invoke_sync(prompt="Ahoy.") == "Ahoy."
    mute = ACPAdapter(["sleep", "600"], request_timeout=0.2)
    with kedi.interactive(agent=mute) as session, pytest.raises(ModelCallError, match="did not answer initialize"):
        ask(session, "Ahoy.")


def test_without_a_timeout_silence_ends_the_call():
    with pytest.raises(ModelCallError, match="was silent for 4 s"):
        ACPAdapter(ACP_COMMAND, request_timeout=4).invoke_sync(prompt="Dawdle.")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("command: no-such-agent --stdio", "cannot run no-such-agent"),
        ("command: agent 'open", "cannot be split"),
        ("command: `[1]`", "command"),
        ("command: agent\n> settings:\n    timeout: `0`", "timeout cannot be 0"),
        ("command: agent\n> settings:\n    cwd: nowhere", "cwd cannot be 'nowhere'"),
    ],
)
def test_a_bad_set_up_is_named(body, cause):
    assert cause in failure(f"> agent: acp:\n    {body}\n[said] << Ahoy.").message


def test_a_command_is_required():
    with pytest.raises(ConfigurationError, match="no command"):
        ACPAdapter()


def test_captures_are_not_implemented():
    assert "structured_output" in failure(f"{ACP}>> High water is at [hour: int].", kind=NotImplementedError).message
