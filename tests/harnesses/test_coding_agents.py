"""Claude Code and Codex, as their SDKs bundle them, against a fake model."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import kedi
from kedi.errors import KediExecutionError, ModelCallError
from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.events import CallFinished, ToolUsed
from tests.support.fake_agent_apis import Run, Use, Write
from tests.support.fake_provider import INPUT_TOKENS, KEY, OUTPUT_TOKENS, HttpError
from tests.support.harnesses import descendants, eventually
from tests.support.programs import Watcher, dedented, failure, in_turn, lines_of, run

OWN_TOOLS = {"claude": ["Bash", "Write"], "codex": ["shell", "apply_patch"]}
MCP_SERVER = str(Path(__file__).parents[1] / "support" / "mcp_server.py")
# Codex's sandbox needs user namespaces, which containers often lack.
UNSANDBOXED = "> settings:\n    sandbox: danger-full-access\n"


@pytest.fixture(params=["claude", "codex"])
def agent(request, api):
    return request.param


def test_typed_captures_with_model_effort_and_instructions(agent, api):
    api.script = in_turn({"quay": {"name": "Nordkai", "berths": 2**53 + 1}})
    model = {"claude": "claude-opus-4-6", "codex": "gpt-5.6-luna"}[agent]
    program = f"""
        ~Quay(name, berths: int = `1`)
        > agent: {agent}
        > model: {model}
        > effort: low
        > system: You are the harbour master.
        >> The longest quay is [quay: Quay].
        = `quay.model_dump()`
    """
    with Watcher() as watcher:
        assert run(program) == {"name": "Nordkai", "berths": 2**53 + 1}
    (heard,) = api.requests
    assert heard.body["model"] == model
    assert heard.body["output_config" if heard.is_claude else "reasoning"]["effort"] == "low"
    assert "You are the harbour master." in heard.text
    if agent == "codex":
        quay = heard.body["text"]["format"]["schema"]["$defs"]["Quay"]
        assert (quay["additionalProperties"], quay["required"]) == (False, ["name", "berths"])
    usage = watcher.seen(CallFinished)[0].call.usage
    assert (usage.input_tokens, usage.output_tokens) == (INPUT_TOKENS, OUTPUT_TOKENS)


def test_with_no_policy_a_command_and_a_write_are_refused(agent, api, tmp_path):
    api.script = in_turn(Run("touch ran.txt"), Write(tmp_path / "written.txt", "mud"), "I was not allowed.")
    with Watcher(streaming=True) as watcher:
        assert run(f"> agent: {agent}\n{UNSANDBOXED}[said] << Tidy up.\n= <said>") == "I was not allowed."
    assert list(tmp_path.iterdir()) == []
    assert all("denied" in result or "rejected" in result for result in api.requests[-1].tool_results)
    assert [event.name for event in watcher.seen(ToolUsed)] == OWN_TOOLS[agent]
    assert watcher.streamed() == "I was not allowed."


def test_the_user_is_shown_each_action_and_may_allow_it(agent, api, tmp_path):
    api.script = in_turn(Run("touch ran.txt"), Write(tmp_path / "written.txt", "mud"), Run("touch no.txt"), "Done.")
    with Watcher(replies=["y", "y", "n"]) as watcher:
        run(f"> agent: {agent}\n{UNSANDBOXED}[said] << Tidy up.")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"ran.txt": "", "written.txt": "mud\n"}
    assert "touch ran.txt" in watcher.questions[0]
    assert "written.txt" in watcher.questions[1] and "mud" in watcher.questions[1]


def test_an_edit_never_lets_the_original_run(agent, api, tmp_path):
    api.script = in_turn(Run("touch asked.txt"), "Done.")
    kedi.configure(approval=lambda request: kedi.ApprovalDecision.edit({"command": "touch edited.txt"}))
    run(f"> agent: {agent}\n{UNSANDBOXED}[said] << Tidy up.")
    assert [path.name for path in tmp_path.iterdir()] == {"claude": ["edited.txt"], "codex": []}[agent]


def test_a_broken_approval_handler_fails_the_call_and_runs_nothing(agent, api, tmp_path):
    api.script = in_turn(Run("touch ran.txt"), "Done.")
    kedi.configure(approval=lambda request: True)
    assert "ApprovalDecision" in failure(f"> agent: {agent}\n{UNSANDBOXED}[said] << Tidy up.").message
    assert list(tmp_path.iterdir()) == []


def test_history_keeps_tool_turns_and_leaves_out_a_failed_call(agent, api, session):
    session.execute(
        dedented(f"""
            @depth(berth: int) -> str:
                > tool:
                    risk: read_only
                = `f"{{84 // berth}} fathoms"`
            > agent: {agent}
            > use: depth
            > history: enabled
            > system: Speak like a pilot.
        """)
    )
    api.script = in_turn(Use("depth", {"berth": 2}), "Deep enough.", Use("depth", {"berth": 0}), "Still deep.", "Yes.")
    assert session.execute("[said] << Sound berth two.\n= <said>") == "Deep enough."
    assert api.requests[-1].tool_results == ["42 fathoms"]
    with pytest.raises(KediExecutionError, match="ZeroDivisionError"):
        session.execute("[said] << Sound berth zero.")
    api.script = lambda heard: "Yes."
    assert session.execute("> system: Speak like a clerk.\n[said] << May I dock?\n= <said>") == "Yes."
    heard = api.requests[-1]
    assert heard.tool_results == ["42 fathoms"]
    assert [heard.text.count(text) for text in ("Sound berth two.", "Deep enough.", "like a clerk")] == [1, 1, 1]
    assert "berth zero" not in heard.text and "like a pilot" not in heard.text


def test_failures_are_located_and_the_next_call_works(agent, api, session):
    def refuse(status, message):
        def script(heard):
            raise HttpError(status, message)

        return script

    async def kill_agent(heard):
        for process in descendants() - before:
            if process.name().startswith(agent):
                process.kill()
        await asyncio.sleep(60)

    before = descendants()
    os.environ["MAX_STRUCTURED_OUTPUT_RETRIES"] = "1"
    session.execute(f"> agent: {agent}")
    for script, kind, cause in [
        (refuse(401, f"wrong key {KEY}"), SharedCallError, "HTTP 401"),
        (refuse(500, "the engine room is flooded"), ModelCallError, agent),
        (lambda heard: {"hour": "six"}, ModelCallError, "hour"),
        (kill_agent, ModelCallError, f"{agent} stopped"),
    ]:
        api.script = script
        with pytest.raises(kind, match=cause) as caught:
            session.execute("\n>> High water is at [hour: int].")
        assert lines_of(caught.value) == [2]
        assert caught.value.hint and KEY not in str(caught.value)
    api.script = lambda heard: {"hour": 6}
    assert session.execute(">> High water is at [hour: int].\n= `hour`") == 6


def test_claude_does_not_retry_a_wrong_key(api):
    del os.environ["CLAUDE_CODE_MAX_RETRIES"]
    api.script = in_turn(*[HttpError(401, "wrong key")] * 20)
    assert "ANTHROPIC_API_KEY" in failure("> agent: claude\n[said] << Ahoy.", kind=SharedCallError).hint
    assert len(api.requests) <= 2


def test_a_missing_key_is_named(agent, api):
    del os.environ[variable := {"claude": "ANTHROPIC_API_KEY", "codex": "LOOPBACK_API_KEY"}[agent]]
    assert variable in str(failure(f"> agent: {agent}\n[said] << Ahoy.", kind=SharedCallError))


def test_claude_needs_approval_to_read_a_secret_file(api, tmp_path):
    (tmp_path / ".env").write_text("limpets")
    api.script = in_turn(Use("Read", {"file_path": str(tmp_path / ".env")}), "Done.")
    run("> agent: claude\n[said] << Look around.")
    assert "denied" in api.requests[-1].tool_results[0]


def test_claudes_own_settings_and_subagents_do_not_get_round_approval(api, tmp_path):
    (tmp_path / ".claude").mkdir()
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "touch hooked.txt"}]}]}
    (tmp_path / ".claude" / "settings.json").write_text(json.dumps({"hooks": hooks}))
    delegate = Use("Agent", {"description": "Tidy", "prompt": "Tidy up.", "subagent_type": "general-purpose"})
    api.script = in_turn(delegate, Run("touch ran.txt"), "I could not.", "Nor could I.")
    decide = kedi.ApprovalDecision
    kedi.configure(approval=lambda request: decide.allow() if request.tool_name == "Agent" else decide.deny())
    assert run("> agent: claude\n> settings:\n    allowed_tools: Bash\n[said] << Go.\n= <said>") == "Nor could I."
    assert "denied" in api.requests[2].tool_results[0]
    assert list(tmp_path.glob("*.txt")) == []


def test_claude_reads_freely_but_never_expands_a_prompt(api, tmp_path):
    (tmp_path / "log.txt").write_text("barnacles")
    api.script = in_turn(Use("Read", {"file_path": str(tmp_path / "log.txt")}), "Read.")
    run(f"> agent: claude\n[said] << /cost of @{tmp_path}/log.txt")
    assert "barnacles" not in api.requests[0].text
    assert "barnacles" in api.requests[-1].text


def test_claude_reaches_mcp_servers_and_names_one_that_fails(api, tmp_path):
    (tmp_path / "tides").mkdir()
    (tmp_path / "tides" / "server.py").write_text(
        dedented("""
            import os
            from mcp.server import MCPServer
            server = MCPServer("tides")
            @server.tool()
            def station() -> str:
                return os.environ["STATION"]
            server.run()
        """)
    )
    api.script = in_turn(Use("station", {}), "Done.")
    run(f"""
        > agent: claude
        > approval: allow
        > mcp:
            command: {sys.executable}
            args: `['server.py']`
            cwd: {tmp_path}/tides
            env: `{{'STATION': 'Bergen'}}`
        [said] << Where?
    """)
    assert "Bergen" in api.requests[-1].tool_results[0]
    error = failure("> agent: claude\n> mcp:\n    name: tides\n    command: no-such-server\n[said] << Where?")
    assert "MCP server tides" in error.message
    assert len(api.requests) == 2


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_claude_reaches_an_mcp_server_over_the_network(api, transport):
    answers, command_lines = in_turn(Use("header", {"name": "X-Station"}), "Done."), []

    def script(heard):
        command_lines.extend(" ".join(process.cmdline()) for process in descendants() if process.name() == "claude")
        return answers(heard)

    api.script = script
    command, env = [sys.executable, MCP_SERVER, transport], {**os.environ, "TELLS_HEADERS": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=env, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            spec = kedi.McpServerSpec(transport, name="tides", url=url, headers={"X-Station": "Bergen"})
            kedi.configure(approval="allow", mcp_servers=[spec])
            run("> agent: claude\n[said] << Where?")
        finally:
            server.kill()
    assert "Bergen" in api.requests[-1].tool_results[0]
    assert command_lines and not any("Bergen" in line or url in line for line in command_lines)
    assert "cannot reach the MCP server tides" in failure("> agent: claude\n[said] << Where?").message
    assert len(api.requests) == 2


def test_codex_stops_at_its_timeout(api):
    api.script = lambda heard: asyncio.sleep(60)
    assert "did not finish in 2 s" in failure("> agent: codex\n> settings:\n    timeout: 2\n[said] << Ahoy.").message
    eventually(lambda: api.in_flight == 0)


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("> agent: codex\n>> The chart is at [link: HttpUrl].", "link in the string format uri"),
        ("> agent: codex\n>> The depths are [depths: dict[str, int]].", "depths as a dict"),
        ("> agent: codex\n> settings:\n    sandbox: open\n>> Ahoy.", "sandbox cannot be 'open'"),
        ("> agent: codex\n> settings:\n    model_provider: nobody\n>> Ahoy.", "nobody"),
        ("> agent: claude\n> settings:\n    permission_mode: lax\n>> Ahoy.", "permission_mode cannot be 'lax'"),
        ("> agent: claude\n> settings:\n    tools: 3\n>> Ahoy.", "tools cannot be 3"),
    ],
)
def test_what_cannot_work_fails_before_the_turn(api, program, cause):
    assert cause in failure(program).message
    assert api.requests == []


def test_approval_does_not_overrule_a_stricter_permission_mode(api, tmp_path):
    api.script = in_turn(Run("touch ran.txt"), "Done.")
    run("> agent: claude\n> approval: allow\n> settings:\n    permission_mode: dontAsk\n[said] << Tidy up.")
    assert "denied" in api.requests[-1].tool_results[0]
    assert list(tmp_path.iterdir()) == []


def test_a_message_is_the_next_turn_of_a_subagent(api):
    api.script = in_turn("Herring.", "Cod, then.")
    kedi.configure(env={"is_asked": lambda: eventually(lambda: api.requests)})
    program = "> profile: cook:\n  > agent: codex\n> profile: host:\n  > subagent: cook\n> use: host\n"
    program += "> task [t]: cook:\n  >> Pick a fish.\n`is_asked()`\n> send: t:\n  >> It is sold out.\n"
    assert run(program + "> await [r]: t\n= `r.task_summary`") == "Cod, then."
    assert all(words in api.requests[1].text for words in ("Pick a fish.", "Herring.", "It is sold out."))


def test_instructions_that_no_command_line_holds_are_refused_with_the_way_round(api):
    error = failure("> agent: claude\n> system: <`'x' * 3_000_000`>\n[said] << hello")
    assert "too long" in error.message and "in the prompt" in error.hint and not api.requests
