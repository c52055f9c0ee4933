import re
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

import kedi
from kedi.errors import ModelCallError
from tests.support.fake_provider import UseTools
from tests.support.programs import calling, failure, run

SERVER = str(Path(__file__).parents[1] / "support" / "mcp_server.py")
STDIO = f"> mcp:\n  command: {sys.executable}\n  args: `{[SERVER, 'stdio']}`\n  env: {{'HIGH_TIDE': 'dusk'}}\n"
ASK = "[r] << hello\n= <r>"


def test_a_session_keeps_one_server_recovers_from_its_crash_and_leaves_nothing(provider, capfd):
    threads = set(threading.enumerate())
    with kedi.interactive(approval="allow") as session:
        with pytest.raises(ModelCallError, match="cannot connect to the MCP server no-such-command"):
            session.execute("> mcp:\n  command: no-such-command\n" + ASK)
        provider.script = calling(("process_id", {}))
        first, second = (int(session.execute(STDIO + ASK)) for _ in range(2))
        provider.script = calling(("crash", {}))
        with pytest.raises(ModelCallError, match="failed in crash"):
            session.execute(ASK)
        provider.script = calling(("process_id", {}), ("tide", {"port": "Oban"}), ("tide", {}))
        third, tide, refusal = session.execute(ASK).split(" | ")
    assert first == second != int(third) and tide == "Oban at dusk" and "failed" in refusal
    assert not psutil.pid_exists(int(third)) and "chatter" not in capfd.readouterr().err
    assert not {thread for thread in threading.enumerate() if thread.name.startswith("kedi")} - threads


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_a_server_over_the_network_and_the_risk_of_its_tools(provider, transport):
    risks = []

    def handler(request):
        risks.append(request.risk)
        return kedi.ApprovalDecision.allow() if request.risk == "mutating" else kedi.ApprovalDecision.deny()

    provider.script = calling(("tide", {"port": "Oban"}), ("tide", {"port": "config/.env.local"}))
    with subprocess.Popen([sys.executable, SERVER, transport], stdout=subprocess.PIPE, text=True) as server:
        try:
            spec = kedi.McpServerSpec(transport, url=server.stdout.readline().strip(), command="dropped")
            kedi.configure(approval=handler, mcp_servers=[spec])
            assert run(ASK).startswith("Oban at noon | The tool call failed: tide was denied")
        finally:
            server.kill()
    assert risks == ["mutating", "sensitive"]


@pytest.mark.parametrize("body", ["command: `3`", "command: x\n  args: `[1]`", "transport: `'ftp'`\n  url: x"])
def test_a_bad_computed_server_is_refused(body):
    assert "MCP" in failure(f"> mcp:\n  {body}").message


@pytest.mark.parametrize("adapter", ["pydantic", "langchain", "dspy"])
def test_names_that_providers_refuse_get_aliases_that_lead_back(provider, adapter):
    approved = []

    def handler(request):
        approved.append(request.tool_name)
        return kedi.ApprovalDecision.allow()

    def script(request):
        odd = [name for name, tool in request.tools.items() if tool.get("description") == "Says its name."]
        return " ".join(request.tool_results) or UseTools(*((name, {}) for name in odd))

    provider.script = script
    kedi.configure(adapter=adapter, approval=handler)
    names = run(STDIO.replace("HIGH_TIDE", "HAS_ODD_NAMES") + ASK).split()
    assert names == approved == ["tide.low", "tide_low", "tide" * 20, "tide" * 21]
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in provider.requests[0].tools)


def test_a_server_that_never_answers_is_given_up_with_the_time_that_it_had(provider, monkeypatch):
    monkeypatch.setattr("kedi_lang.agents.mcp._SECONDS_TO_CONNECT", 0.2)
    mute = f"> mcp:\n  command: {sys.executable}\n  args: `['-c', 'import sys; sys.stdin.read()']`\n"
    assert "did not answer in 0.2 s" in failure(mute + ASK).message
