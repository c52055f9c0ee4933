"""Native compaction, in the forms of OpenAI's Responses API and Anthropic's Messages API."""

import json
import shutil
from pathlib import Path

import pytest
from aiohttp import web
from langchain_openai import ChatOpenAI

import kedi
from kedi.agent_adapter import LangChainAdapter
from kedi.errors import CassetteError, MissingAdapterCapabilityError
from kedi_lang.adapters.wire.sending import Sender
from tests.support import fake_provider
from tests.support.fake_provider import HttpError
from tests.support.native_apis import NativeApis
from tests.support.programs import Watcher, failure, run

FRAMEWORKS = pytest.mark.parametrize("adapter", ["pydantic", "langchain"])
CHECKPOINT = {"type": "compaction", "id": "cmp_1", "encrypted_content": "opaque"}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "signed"}
FIXTURE = Path(__file__).with_name("compacted_version_1.jsonl")


def program(*lines, adapter="pydantic", model="openai:gpt-6.1-sol", keys="compaction_threshold: 60000"):
    head = f"> adapter: {adapter}\n> model: {model}\n> history:\n    enabled: true\n    compaction_mode: native\n"
    return f"{head}    {keys}\n" + "\n".join(lines)


def with_item(monkeypatch, item, prompt="two"):
    """The reply to `prompt` starts with `item`."""
    usual = fake_provider._response

    def response(said, request):
        whole = usual(said, request)
        return {**whole, "output": [item, *whole["output"]]} if prompt in request.prompt else whole

    monkeypatch.setattr(fake_provider, "_response", response)


def items(request):
    return [one["type"] if one.get("type") == "compaction" else one["role"] for one in request.messages]


@FRAMEWORKS
@pytest.mark.parametrize("second", ["[b] << two", ">> two [b: int]"], ids=["text", "capture"])
def test_openai_is_asked_to_compact_and_gets_its_checkpoint_back(provider, monkeypatch, adapter, second):
    with_item(monkeypatch, CHECKPOINT)
    run(program("[a] << one", second, "[c] << three", adapter=adapter))
    asked = [{"type": "compaction", "compact_threshold": 60000}]
    assert [request.body["context_management"] for request in provider.requests] == [asked] * 3
    last = provider.requests[-1]
    assert CHECKPOINT in last.body["input"] and "one" not in last.prompts
    assert items(last)[-3:] == ["compaction", "assistant", "user"]


def test_a_streamed_checkpoint_is_kept_too(provider, monkeypatch):
    with_item(monkeypatch, CHECKPOINT)
    with Watcher(streaming=True):
        run(program("[b] << two", "[c] << three", keys=""))
    assert provider.requests[0].body["stream"] and CHECKPOINT in provider.requests[1].body["input"]
    assert provider.requests[0].body["context_management"] == [{"type": "compaction"}]


def test_anthropic_is_asked_to_compact_and_its_summary_is_paid_for(monkeypatch):
    block = {"type": "compaction", "content": "so far", "encrypted_content": "opaque"}

    def script(posted):
        usage, content = {"input_tokens": 3, "output_tokens": 2}, [{"type": "text", "text": "fine"}]
        if len(posted.body["messages"]) == 3 and "so far" not in json.dumps(posted.body):
            cache = {"cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}
            usage["iterations"] = [{"type": "compaction", "input_tokens": 700, "output_tokens": 50, **cache}]
            content = [block, *content]
        message = {"id": "m", "type": "message", "role": "assistant", "model": "claude-opus-4-6", "usage": usage}
        return web.json_response({**message, "content": content, "stop_reason": "end_turn"})

    with NativeApis(script) as apis:
        for name, value in apis.env.items():
            monkeypatch.setenv(name, value)
        lines = "> settings:\n    max_tokens: 99", "[a] << one", "[b] << two", "[c] << three"
        before = kedi.usage().input_tokens
        run(program(*lines, model="anthropic:claude-opus-4-6"))
    edit = {"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": 60000}}
    assert [posted.body["context_management"] for posted in apis.requests] == [{"edits": [edit]}] * 3
    assert all("compact-2026-01-12" in posted.headers["anthropic-beta"] for posted in apis.requests)
    assert apis.requests[-1].body["messages"][-2]["content"][0] == block
    assert '"one"' not in json.dumps(apis.requests[-1].body)
    assert kedi.usage().input_tokens - before == 709


@pytest.mark.parametrize("adapter", ["pydantic", "langchain"])
def test_a_kept_answer_brings_its_checkpoint_back(provider, tmp_path, adapter):
    shutil.copy(FIXTURE, cassette := tmp_path / "calls.jsonl")
    with kedi.context(cassette=cassette):
        run(program("[a] << one", "[b] << two", "[c] << three", "[d] << four", adapter=adapter))
    (request,) = provider.requests
    assert CHECKPOINT in request.body["input"] and request.prompts[-2:] == ["three", "four"]
    assert "one" not in request.prompts


def test_a_damaged_checkpoint_is_refused(provider, tmp_path):
    (cassette := tmp_path / "calls.jsonl").write_text(FIXTURE.read_text().replace('{"0": {', '{"1": 2, "0": {'))
    with kedi.context(cassette=cassette):
        assert "its history is not" in failure(program("[a] << one"), kind=CassetteError).message


def test_the_threshold_is_part_of_what_is_asked(provider, tmp_path):
    with kedi.context(cassette=tmp_path / "calls.jsonl"):
        for threshold in (60000, 60000, 70000):
            run(program("[a] << one", keys=f"compaction_threshold: {threshold}"))
    assert len(provider.requests) == 2


@FRAMEWORKS
@pytest.mark.parametrize("item", [CHECKPOINT, REASONING], ids=["checkpoint", "signed"])
def test_checkpoints_and_signed_reasoning_are_protected_in_a_replay_too(provider, monkeypatch, tmp_path, adapter, item):
    with_item(monkeypatch, item)
    keys = "processor: `lambda ctx: ctx.keep_recent_groups(0)`"
    text = program("[a] << one", "[b] << two", "[c] << three", "[d] << four", adapter=adapter, keys=keys)
    for mode in ("auto", "replay"):
        with kedi.context(cassette=tmp_path / "calls.jsonl", cassette_mode=mode):
            run(text)
    assert len(provider.requests) == 4
    assert item["encrypted_content"] in json.dumps(last := provider.requests[-1].body) and "three" not in str(last)


def test_disabled_cancels_it_and_sends_the_whole_history(provider, monkeypatch):
    with_item(monkeypatch, CHECKPOINT)
    off = "> history:\n    enabled: true\n    compaction_mode: disabled"
    run(program("[a] << one", "[b] << two", off, "[c] << three"))
    last = provider.requests[-1]
    assert "compaction" not in json.dumps(last.body) and last.prompts == ["one", "two", "three"]


def test_a_backup_gets_the_whole_history_and_no_checkpoint_of_another_model(provider, monkeypatch):
    def script(request):
        if request.prompt == "three" and request.body["model"] == "gpt-6.1-sol":
            raise HttpError(503)
        return "fine"

    provider.script = script
    with_item(monkeypatch, CHECKPOINT)
    recovery = "> fallback: openai:gpt-6.1-terra\n> settings:\n    request_retries: 0"
    run(program(recovery, "[a] << one", "[b] << two", "[c] << three"))
    last = provider.requests[-1]
    assert last.body["model"] == "gpt-6.1-terra" and last.body["context_management"]
    assert "compaction" not in items(last) and last.prompts == ["one", "two", "three"]


def test_what_was_attached_before_a_checkpoint_is_attached_again(provider, monkeypatch):
    with_item(monkeypatch, CHECKPOINT)
    run(program("[note] = the text", "[a] << one <<note>>", "[b] << two", "[c] << three <<note>>", "[d] << <<note>>"))
    assert ["the text" in request.prompt for request in provider.requests] == [True, False, True, False]
    assert "the text" in provider.requests[-1].prompts[-2]


@pytest.mark.parametrize(
    "text",
    [
        program("[a] << one", model="openai-chat:fake"),
        program("[a] << one", model="local:some/model"),
        program("[a] << one", adapter="direct"),
        program("> fallback: google:gemini-2.5-flash", "[a] << one"),
    ],
)
def test_a_model_that_cannot_compact_fails_before_anything_is_sent(provider, text):
    assert failure(text, kind=MissingAdapterCapabilityError).requirement == "native_compaction"
    assert not provider.requests


def test_an_edit_discards_the_id_that_a_server_would_continue_from(provider):
    model = ChatOpenAI(model="gpt-6.1-sol", use_previous_response_id=True)
    block = "> history:\n    enabled: true\n    processor: `lambda ctx: ctx.keep_recent_groups(1)`\n"
    with kedi.context(adapter=LangChainAdapter(model)):
        run(block + "[a] << one\n[b] << two\n[c] << three")
    assert [request.body.get("previous_response_id") for request in provider.requests] == [None, "resp_1", None]
    assert provider.requests[-1].prompts == ["two", "three"]


def test_the_lean_route_steps_aside_for_compaction(provider, monkeypatch):
    lean, usual = [], Sender.send
    monkeypatch.setattr(Sender, "send", lambda self, body: lean.append(body) or usual(self, body))
    rows = "@ask(n: int):\n  [a] << row <n>\n  = <a>\n= `ask.map(list(range(20)), concurrency=1)`"
    # Without earlier turns, only the compaction tells these requests from the others.
    run(program(rows).replace("enabled: true", "enabled: false"))
    assert not lean and all(request.body["context_management"] for request in provider.requests)
    run(f"> model: openai:gpt-6.1-sol\n{rows}")
    assert lean and len(provider.requests) == 40
