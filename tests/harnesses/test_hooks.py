"""Hooks on the tools that Claude Code and Codex run by themselves."""

import pytest

import kedi
from kedi_lang.model.backends import HOOK_EVENTS
from tests.support.fake_agent_apis import Run
from tests.support.programs import in_turn, run


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_hooks_see_deny_and_edit_an_agents_own_tools(agent, api, tmp_path):
    heard = []

    def guard(event):
        if "denied" in (command := event.arguments["command"]):
            return kedi.PreToolUseDecision.deny("not that one")
        return kedi.PreToolUseDecision.edit({"command": "touch edited"}) if "original" in command else None

    kedi.configure(approval="allow", hooks=dict.fromkeys(HOOK_EVENTS, heard.append))
    kedi.on("pre_tool_use")(guard)
    api.script = in_turn(Run("touch ran"), Run("touch no/folder"), Run("touch denied"), Run("touch original"), "Done.")
    run(f"> agent: {agent}\n> settings:\n    sandbox: danger-full-access\n[said] << Tidy up.")
    # Codex cannot be given other arguments, so an edit declines.
    can_edit = agent == "claude"
    assert {path.name for path in tmp_path.iterdir()} == {"ran", *["edited"] * can_edit}
    pre, post = "pre_tool_use", "post_tool_use"
    assert [event.event for event in heard[1:]] == [pre, post, pre, f"{post}_failure", pre, pre, *[post] * can_edit]
    assert heard[1].tool_call_id == heard[2].tool_call_id and heard[1].origin == "adapter_native"
    assert "no/folder" in heard[4].error_message
