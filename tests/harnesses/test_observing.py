"""Progress events and spans of the agents that run their own loop."""

import pytest

import kedi
from tests.support import fake_agent_apis
from tests.support.fake_agent_apis import Use
from tests.support.harnesses import ACP
from tests.support.programs import in_turn, run
from tests.support.telemetry import Telemetry, told

LOOK = "@look():\n  > tool:\n      risk: read_only\n  = found\n> use: look\n"


def with_comment(events_of):
    """The model says something before it calls a tool."""

    def events(answer, heard, number):
        opening, *rest = events_of(answer, heard, number)
        if isinstance(answer, Use):
            comment = list(events_of("Let me look.", heard, -number))[1 : -2 if heard.is_claude else -1]
            rest = comment + [{**event, "index": 1} if "index" in event else event for event in rest]
        return opening, *rest

    return events


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_coding_agent_comments_and_its_tools_stay_in_the_tree(api, monkeypatch, agent):
    for name in ("_message_events", "_response_events"):
        monkeypatch.setattr(fake_agent_apis, name, with_comment(getattr(fake_agent_apis, name)))
    api.script = in_turn(Use("look", {}), "Done.")
    with Telemetry(runtime_detail="off") as telemetry, kedi.observe_agent_events((events := []).append):
        run(f"> agent: {agent}\n> requires: stream_events\n{LOOK}[a] << Go.")
    assert told(events) == ["started", "commentary: Let me look.", "final: Done.", "completed"]
    chat = f"agent default > chat {agent}"
    assert set(telemetry.paths()) == {"agent default", chat, f"{chat} > call look"}


def test_an_acp_agent_comments(api):
    with kedi.observe_agent_events((events := []).append):
        run(f"{ACP}[a] << Ponder.")
    assert told(events) == ["started", "commentary: First this.", "final: First this.Ponder.", "completed"]
