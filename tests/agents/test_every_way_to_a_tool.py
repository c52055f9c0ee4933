"""Hooks, approvals and budgets hold however a model reaches a tool."""

import sys
from pathlib import Path

import pytest

import kedi
from kedi import ApprovalDecision, PreToolUseDecision
from kedi.errors import HookExecutionError, RunBudgetExceeded
from tests.support.fake_provider import UseTools

SERVER = str(Path(__file__).parents[1] / "support" / "mcp_server.py")
MCP = f"> mcp:\n  command: {sys.executable}\n  args: `{[SERVER, 'stdio']}`\n"
TEAM = "> profile: pilot:\n  > use: tide\n> profile: office:\n  > subagent: pilot\n%s> use: office\n"
CAPABILITY = "> capability: almanac:\n  %s\n> use: almanac\n"
CODE_MODE = "> codemode:\n  preload_tools: tide\n"
WAYS = {
    "direct": "> use: tide\n",
    "mcp": MCP,
    "subagent": TEAM % "",
    "dynamic workflow": TEAM % "  > workflow: dynamic\n",
    "capability": CAPABILITY % "> use: tide",
    "deferred capability": CAPABILITY % "> use: tide\n  > defer: true",
    "mcp in a capability": CAPABILITY % MCP.replace("\n", "\n  ").rstrip(),
    "code mode": "> use: tide\n" + CODE_MODE,
    "code mode in a subagent": TEAM.replace("tide\n", "tide\n  > codemode:\n    preload_tools: tide\n") % "",
}


def asking_for_the_tide(request):
    """Takes whichever way is offered, once, and answers with what came of it."""
    port, results = request.prompts[0], request.tool_results
    if "load_capability" in request.tools and not results:
        return UseTools(("load_capability", {"name": "almanac"}))
    if len(results) > ("load_capability" in request.tools):
        return results[-1]
    calls = {
        "tide": {"port": port},
        "execute_code": {"code": f"await tide(port={port!r})"},
        "delegate_task": {"subagent": "pilot", "task": port},
        "run_workflow": {"code": f"await pilot(task={port!r})"},
    }
    return UseTools(next(call for call in calls.items() if call[0] in request.tools))


@pytest.mark.parametrize("way", WAYS)
def test_hooks_approvals_and_budgets_hold(provider, way):
    steps = []

    def tide(port: str) -> str:
        return f"{port} at noon"

    def before(event):
        if event.tool_name != "tide":
            return None
        steps.append(("hook", port := event.arguments["port"]))
        assert port != "Broken"
        edited = PreToolUseDecision.edit({"port": port.removeprefix("Port ")})
        return PreToolUseDecision.deny("the hook says no") if port == "Hooked" else edited

    def approve(request):
        steps.append(("approval", port := request.arguments["port"]))
        return ApprovalDecision.deny("the policy says no") if port == "Closed" else ApprovalDecision.allow()

    def after(event):
        steps.extend([("result", event.result)] if event.tool_name == "tide" else [])

    def ask(port, directives=""):
        steps.clear()
        indented = f"{directives}[r] << {port}\n= <r>".replace("\n", "\n  ")
        return session.execute(f"@ask():\n  {indented}\n= `ask()`")

    provider.script = asking_for_the_tide
    with kedi.interactive(
        tools=[tide], approval=approve, hooks={"pre_tool_use": before, "post_tool_use": after}
    ) as session:
        session.execute(WAYS[way])
        assert "Oban at noon" in ask("Port Oban")
        assert steps == [("hook", "Port Oban"), ("approval", "Oban"), ("result", "Oban at noon")]
        assert "the hook says no" in ask("Hooked") and steps == [("hook", "Hooked")]
        assert "the policy says no" in ask("Closed") and steps == [("hook", "Closed"), ("approval", "Closed")]
        # Delegating and loading are tool calls themselves.
        on_the_way = any(word in way for word in ("subagent", "workflow", "deferred"))
        with pytest.raises(RunBudgetExceeded):
            ask("Oban", f"> budget:\n  tool_attempt_limit: {int(on_the_way)}\n")
        assert steps == [("hook", "Oban"), ("approval", "Oban")]
        with pytest.raises(HookExecutionError):
            ask("Broken")
        assert steps == [("hook", "Broken")]
