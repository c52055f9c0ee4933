"""The capability table, cell by cell, for every framework: a "yes" works and a "no" fails before any request."""

import json
import sys
from pathlib import Path

import psutil
import pytest

import kedi
from kedi.agent_adapter import MissingAdapterCapabilityError
from kedi.errors import MissingExtraError
from kedi_lang.model.backends import BACKENDS, CAPABILITY_NAMES, FRAMEWORK, backend_names
from tests.support.fake_provider import HttpError, UseTools
from tests.support.programs import calling, failure, run

SERVER = Path(__file__).parents[1] / "support" / "mcp_server.py"
MCP = f"> approval: allow\n> mcp:\n  command: {sys.executable}\n  args: `{[str(SERVER), 'stdio']}`\n"
ADD = "@add(a: int, b: int = `1`) -> int:\n  = `a + b`\n> use: add\n"
TEAM = "> profile: child:\n  > system: Child.\n> profile: lead:\n  > subagent: child\n> use: lead\n"
ASK = "[r] << hello\n= <r>"


def delegating(background):
    def script(request):
        if request.system == "Child.":
            return "from the child"
        delegate = ("delegate_task", {"subagent": "child", "task": "work", "background": background})
        return calling(delegate, *[("wait_subagent", {"run_id": "child-1"})] * background)(request)

    return script


def only_the_spare(request):
    if request.body["model"] != "spare":
        raise HttpError(503)
    return "from the spare"


def echo(key):
    return lambda request: str(request.body[key])


HOOK = "```\nimport kedi\n```\n> hooks:\n  %s: `lambda _: kedi.%sDecision.edit(%s)`\n"
OBSERVED = """@inner():
  [said] << hi
  = <said>
[seen] = ```
import kedi, queue
events = queue.Queue()
with kedi.observe_agent_events(events.put):
    inner()
return events.get(timeout=20).state
```
"""
# For each capability: a program that needs it, the provider's script, and what the result must hold.
USES = {
    "structured_output": (">> Count [n: int].\n= <`n + 1`>", lambda request: {"n": 4}, "5"),
    "tool_registration": (ADD + "> approval: allow\n>> Sum [r].\n= <r>", calling(("add", {"a": 2})), "3"),
    "mcp": (MCP + ASK, calling(("tide", {"port": "Oban"})), "Oban at noon"),
    "profile_override": ("> profile: p:\n  > system: Aye.\n> use: p\n" + ASK, lambda request: request.system, "Aye."),
    "model_override": ("> model: openai-chat:other\n" + ASK, echo("model"), "other"),
    "fallback": (
        "> settings:\n  request_retries: 0\n> fallback: openai-chat:spare\n" + ASK,
        only_the_spare,
        "from the spare",
    ),
    "effort": ("> effort: low\n" + ASK, echo("reasoning_effort"), "low"),
    "settings": ("> settings:\n  temperature: 0.25\n" + ASK, echo("temperature"), "0.25"),
    "native_approvals": (ADD + "> approval: deny\n" + ASK, calling(("add", {"a": 2})), "denied"),
    "native_approval_handler": (
        "```\nfrom kedi import ApprovalDecision\n```\n"
        + ADD
        + "> approval: `lambda _: ApprovalDecision.edit({'a': 6})`\n"
        + ASK,
        calling(("add", {"a": 2})),
        "7",
    ),
    "hooks": (
        HOOK % ("user_prompt_submit", "UserPromptSubmit", "'edited'") + ASK,
        lambda asked: asked.prompt,
        "edited",
    ),
    "tool_hooks": (
        HOOK % ("pre_tool_use", "PreToolUse", "{'a': 6}") + ADD + "> approval: allow\n" + ASK,
        calling(("add", {"a": 2})),
        "7",
    ),
    "capabilities": ("> capability: c:\n  > instructions: Aye.\n> use: c\n" + ASK, lambda asked: asked.system, "Aye."),
    "deferred_tools": (
        ADD.replace("> use: add", "> capability: c:\n  > defer: true\n  > use: add\n  > approval: allow\n> use: c")
        + ASK,
        calling(("load_capability", {"name": "c"}), ("add", {"a": 2})),
        "3",
    ),
    "codemode": (ADD + "> codemode: enabled\n" + ASK, lambda asked: " ".join(asked.tools), "execute_code"),
    "artifacts": (ADD + "> artifacts: enabled\n" + ASK, lambda asked: " ".join(asked.tools), "read_artifact"),
    "history_processing": (
        "> history:\n  enabled: true\n  processor: `lambda given: given.keep_recent_groups(0)`\n[a] << first\n" + ASK,
        lambda asked: f"{len(asked.prompts)} prompt",
        "1 prompt",
    ),
    "native_compaction": (
        "> model: openai:fake\n> history:\n  enabled: true\n  compaction_mode: native\n" + ASK,
        echo("context_management"),
        "compaction",
    ),
    "stream_events": (OBSERVED + "> system: <seen>\n" + ASK, lambda asked: asked.system or "none", "started"),
    "subagents": (TEAM + ASK, delegating(background=False), "from the child"),
    "background_subagents": (TEAM + ASK, delegating(background=True), "from the child"),
    "stateful_history": ("> history: enabled\n[a] << first\n" + ASK, lambda request: request.prompts[0], "first"),
    "history_replay": ("> history: enabled\n[a] << first\n" + ASK, lambda request: str(len(request.messages)), "3"),
    "request_budget": ("> budget:\n  request_limit: 1\n" + ASK, lambda request: "within", "within"),
    "tool_attempt_budget": (
        ADD + "> approval: allow\n> budget:\n  tool_attempt_limit: 1\n" + ASK,
        calling(("add", {"a": 2})),
        "3",
    ),
}
IMPLIED = {"tool_registration", "mcp", "subagents", "stateful_history", "tool_attempt_budget"}
"""Using these fails without any `> requires:`."""


@pytest.fixture(params=backend_names(FRAMEWORK))
def adapter(request):
    kedi.configure(adapter=request.param)
    return request.param


@pytest.mark.parametrize("capability", sorted(USES))
def test_each_cell_of_the_table(provider, adapter, capability):
    program, provider.script, expected = USES[capability]
    required = program.replace(ASK, f"> requires: {capability}\n{ASK}")
    if capability in BACKENDS[adapter].capabilities:
        assert expected in run(required)
        assert not [child for child in psutil.Process().children() if str(SERVER) in child.cmdline()]
        return
    for source in [required, program] if capability in IMPLIED else [required]:
        assert adapter in failure(source, kind=MissingAdapterCapabilityError).message
    assert provider.requests == []


def test_the_table_has_no_row_without_a_test():
    assert set(USES) == {name for facts in BACKENDS.values() for name in facts.capabilities}


def test_a_capability_that_nothing_has_fails_everywhere(provider, adapter):
    for name in CAPABILITY_NAMES - set(USES):
        assert failure(f"> requires: {name}\n{ASK}", kind=MissingAdapterCapabilityError).requirement == name


def test_cassettes_and_map_work_through_the_shared_path(provider, adapter, tmp_path):
    with kedi.interactive(cassette=tmp_path / "calls.jsonl") as session:
        name = session.execute("@name(n: int):\n  >> Name <n>: [name].\n  = <name>\n= `name`")
        assert name.map(range(3)) == name.map(range(3))
    assert len(provider.requests) == 3


@pytest.mark.parametrize("name", ["pydantic", "langchain"])
def test_tool_turns_of_history_go_back_with_their_ids(provider, name):
    provider.script = lambda request: "done" if request.tool_results else UseTools(("add", {"a": 1}))
    run(f"> adapter: {name}\n{ADD}> approval: allow\n> history: enabled\n[a] << first\n{ASK}")
    _, asked, told, *_ = provider.requests[-1].messages
    assert (asked["tool_calls"][0]["id"], json.loads(told["content"])) == (told["tool_call_id"], 2)


@pytest.mark.parametrize(("name", "package"), [("dspy", "dspy"), ("langchain", "langchain.chat_models")])
def test_a_missing_extra_names_its_install_command(monkeypatch, name, package):
    monkeypatch.delitem(sys.modules, f"kedi_lang.adapters.{name}", raising=False)
    monkeypatch.setitem(sys.modules, package, None)
    error = failure(f"> adapter: {name}\n> model: openai:x\n{ASK}", kind=MissingExtraError)
    assert f'pip install ".[{name}]"' in error.hint
