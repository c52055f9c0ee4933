"""History processors: what they are shown, what they may return, and what the model is then sent."""

import json
import threading

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from pydantic_ai.messages import ModelRequest, ModelResponse, ToolCallPart

import kedi
from kedi.agent_adapter import LangChainAdapter, PydanticAdapter
from kedi.errors import (
    CassetteMissError,
    HistoryProcessingError,
    HistoryProcessingValidationError,
    KediExecutionError,
    KediParseError,
    MissingAdapterCapabilityError,
)
from tests.support.fake_provider import UseTools
from tests.support.programs import dedented, failure, run

FRAMEWORKS = pytest.mark.parametrize("adapter", ["pydantic", "langchain"])
LAST_TWO = """
    @last_two(ctx: Any) -> list[Any]:
      = `ctx.keep_recent_groups(2)`
    > history:
        enabled: true
        processor: `last_two`
    [a] << one
    [b] << two
    [c] << three
    [d] << four
    [e] << five
    = <e>
"""


def looking_up(request):
    if "look" in request.tools and request.prompt.startswith("look") and request.messages[-1]["role"] != "tool":
        return UseTools(("look", {}))
    return f"re: {request.prompt}"


@pytest.fixture(autouse=True)
def _echo(provider):
    provider.script = looking_up


@pytest.fixture
def talk(session):
    """Runs the prompts as one fragment under a processor."""

    def talk(processor, *prompts, head="", keys="", condition=None):
        look = kedi.tool(risk="read_only", name="look")(lambda: "found")
        session._session.top.namespace.update(edit=processor, when=condition, look=look)
        keys += "    processor_condition: `when`\n" * (condition is not None)
        block = f"{head}\n> history:\n    enabled: true\n    processor: `edit`\n{keys}"
        return session.execute(block + "".join(f"[x] << {prompt}\n" for prompt in prompts))

    return talk


def sent(provider):
    return [request.prompts for request in provider.requests]


@FRAMEWORKS
def test_only_the_last_groups_are_sent(provider, adapter):
    assert run(f"    > adapter: {adapter}{LAST_TWO}") == "re: five"
    assert sent(provider)[2:] == [["one", "two", "three"], ["two", "three", "four"], ["three", "four", "five"]]
    assert [one["content"] for one in provider.requests[-1].messages[:2]] == ["three", "re: three"]


def test_it_works_from_cell_to_cell_and_when_a_cell_is_run_again(provider, session):
    for _ in range(2):
        assert session.execute(dedented(LAST_TWO)) == "re: five"
    assert sent(provider)[5] == ["four", "five", "one"]


@FRAMEWORKS
def test_what_a_processor_and_its_condition_are_shown(provider, talk, adapter):
    shown, asked = [], []

    def record(ctx):
        shown.append(ctx)
        return ctx.keep_recent_groups(1)

    head = f"> adapter: {adapter}\n> system: Be brief.\n> use: look"
    talk(record, "one", "look two", "three", head=head, condition=lambda ctx: asked.append(ctx) is None)
    assert [(one.request_index, one.cache_epoch) for one in shown] == [(1, 0), (1, 0), (2, 0), (1, 0)]
    talk(record, "four")
    assert shown[-1].cache_epoch == 1
    last = shown[3]
    assert (last.adapter_shortname, last.model_id) == (adapter, "openai-chat:fake")
    assert last.estimated_tokens == asked[3].estimated_tokens > asked[0].estimated_tokens
    assert len({one.history_version for one in asked}) == 4
    *system, first, second, current = last.groups
    assert [group.protected_reasons for group in system] == [("system",)] * (adapter == "langchain")
    assert [(one.closed, one.protected) for one in (first, second, current)] == [(True, False)] * 2 + [(False, True)]
    assert (second.entry_end - second.entry_start, current.entry_end) == (4, len(last.messages))
    assert [(one.kind, one.tool_name) for one in second.origins] == [
        ("user", None),
        ("tool_call", "look"),
        ("tool_result", "look"),
        ("assistant", None),
    ]
    assert {one.source_location for one in second.origins} == {"<interactive:1>:9"}
    assert len({first.origins[0].run_id, second.origins[0].run_id, current.origins[0].run_id} - {None}) == 3
    assert isinstance(last.messages[-1], ModelRequest if adapter == "pydantic" else HumanMessage)
    assert provider.requests[3].system == "Be brief."


def test_a_false_condition_skips_it_and_a_new_processor_drops_the_condition(provider, talk):
    talk(lambda ctx: ctx.keep_recent_groups(0), "one", "two", condition=lambda ctx: False)
    talk(lambda ctx: ctx.keep_recent_groups(0), "three")
    assert sent(provider) == [["one"], ["one", "two"], ["three"]]


def test_it_is_inherited_runs_without_history_and_is_cleared_by_none(provider, session, talk):
    sizes = []
    talk(lambda ctx: sizes.append(len(ctx.groups)) or ctx.messages, "one")
    session.execute("> history: disabled\n[x] << two\n> history: enabled\n[y] << three")
    session.execute("> history:\n    enabled: true\n    processor: `None`\n[x] << four")
    assert sizes == [1, 1, 2]


@pytest.mark.parametrize(
    ("adapter", "summary"),
    [("pydantic", ModelRequest.user_text_prompt), ("langchain", HumanMessage), ("langchain", SystemMessage)],
)
def test_groups_may_be_reordered_and_replaced_by_text(provider, talk, adapter, summary):
    async def edit(ctx):
        if len(ctx.groups) != 4 or ctx.cache_epoch:
            return tuple(ctx.messages)
        return [summary("so far"), *ctx.messages[4:6], *ctx.messages[2:4], ctx.messages[-1]]

    talk(edit, "one", "two", "three", "four", "five", head=f"> adapter: {adapter}")
    assert sent(provider)[3:] == [["so far", "three", "two", "four"], ["so far", "three", "two", "four", "five"]]


def changed(messages, at):
    messages[at].parts[0].content = "another text"
    return messages


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        (lambda messages: None, "returned a NoneType"),
        (lambda messages: [], "returned no messages"),
        (lambda messages: "text", "returned a str"),
        (lambda messages: [HumanMessage("x"), *messages], "returned a HumanMessage among"),
        (lambda messages: messages[:-1], "did not end with the current request"),
        (lambda messages: changed(messages, -1), "did not end with the current request"),
        (lambda messages: messages[1:], "split, changed or repeated group 0"),
        (lambda messages: changed(messages, 0), "split, changed or repeated group 0"),
        (lambda messages: messages[:2] + messages, "split, changed or repeated group 0"),
        (lambda messages: [ModelResponse([ToolCallPart("look", "{}", "1")]), *messages], "more than text"),
    ],
)
def test_a_bad_edit_sends_nothing_and_changes_nothing(provider, talk, edit, fault):
    talk(lambda ctx: ctx.messages, "one")
    with pytest.raises(HistoryProcessingValidationError, match=fault) as caught:
        talk(lambda ctx: edit(ctx.messages), "two")
    assert caught.value.hint and caught.value.frames[0].source_snippet == "[x] << two"
    talk(lambda ctx: ctx.messages, "three")
    assert sent(provider) == [["one"], ["one", "three"]]


def test_a_protected_group_must_stay(talk):
    with pytest.raises(HistoryProcessingValidationError, match=r"group 0, which is protected \(system\)"):
        talk(lambda ctx: [AIMessage("x"), *ctx.messages[1:]], "one", head="> adapter: langchain\n> system: Be brief.")


def test_exceptions_and_wrong_values_are_reported_with_their_cause(provider, talk):
    with pytest.raises(HistoryProcessingError, match="processor raised ZeroDivisionError") as caught:
        talk(lambda ctx: 1 / 0, "one")
    assert isinstance(caught.value.original, ZeroDivisionError) and "1 / 0" in str(caught.value)
    with pytest.raises(HistoryProcessingError, match="cannot keep True"):
        talk(lambda ctx: ctx.keep_recent_groups(True), "one")
    with pytest.raises(HistoryProcessingValidationError, match="processor_condition returned 1"):
        talk(lambda ctx: ctx.messages, "one", condition=lambda ctx: 1)
    assert not provider.requests


def test_an_edit_is_stored_only_when_the_call_succeeds(provider, talk):
    talk(lambda ctx: ctx.messages, "one")
    with pytest.raises(KediExecutionError):
        talk(lambda ctx: ctx.keep_recent_groups(0), "two", head="> budget:\n    request_limit: 0")
    talk(lambda ctx: ctx.messages, "three", head="> budget:\n    request_limit: 5")
    assert sent(provider)[-1] == ["one", "three"]


@pytest.mark.parametrize(
    ("keys", "kind", "fault"),
    [
        ("processor: last_two", KediParseError, "must be a function"),
        ("processor: `3`", KediExecutionError, "processor cannot be 3"),
        ("processor_condition: `bool`", KediExecutionError, "has no processor"),
        ("compaction_threshold: 0", KediParseError, "at least 1"),
        ("compaction_threshold: `True`", KediExecutionError, "cannot be True"),
        ("compaction_threshold: 9", KediExecutionError, "compaction is off"),
        ("compaction_mode: disabled\n    compaction_threshold: 9", KediParseError, "compaction is off"),
        ("compaction_mode: `'auto'`", KediExecutionError, "cannot be 'auto'"),
    ],
)
def test_bad_keys(provider, keys, kind, fault):
    assert fault in failure(f"> history:\n    enabled: true\n    {keys}\n[x] << one", kind=kind).message
    assert not provider.requests


@pytest.mark.parametrize("backend", ["> adapter: direct", "> adapter: dspy", "> agent: claude"])
def test_other_backends_fail_before_anything_is_sent(provider, backend):
    text = f"{backend}\n> history:\n    enabled: false\n    processor: `len`\n[x] << one"
    assert failure(text, kind=MissingAdapterCapabilityError).requirement == "history_processing"


def test_a_processor_that_blocks_holds_up_no_other_row(provider, session):
    everyone = threading.Barrier(4, timeout=20)
    session._session.top.namespace["edit"] = lambda ctx: (everyone.wait(), ctx.messages)[1]
    session.execute("> history:\n    enabled: true\n    processor: `edit`\n@ask(n: int):\n  [x] << row <n>\n  = <x>")
    assert session.execute("= `ask.map([0, 1, 2, 3])`") == [f"re: row {n}" for n in range(4)]


SUMMARIZING = """
    ```
    from pydantic_ai.messages import ModelRequest
    ```
    @summary(text: str):
      [short] << sum up <text>
      = <short>
    @edit(ctx: Any) -> list[Any]:
      = `[ModelRequest.user_text_prompt(summary(str(len(ctx.groups)))), *ctx.keep_recent_groups(0)]`
    > history:
        enabled: true
        processor: `edit`
        processor_condition: `lambda ctx: ctx.estimated_tokens > 5`
    [a] << one
    [b] << two
    [c] << three
    = <c>
"""


def test_a_processor_may_ask_a_model_and_replays(provider, session, tmp_path):
    with kedi.context(cassette=tmp_path / "calls.jsonl"):
        assert run(SUMMARIZING) == "re: three"
    assert sent(provider)[2:] == [["sum up 3"], ["re: sum up 3", "three"]]
    with kedi.context(cassette=tmp_path / "calls.jsonl", cassette_mode="replay"):
        assert run(SUMMARIZING) == "re: three"
    assert len(provider.requests) == 4
    # The second time, `summary` is defined below the directive.
    assert [session.execute(dedented(SUMMARIZING)) for _ in range(2)] == ["re: three"] * 2


@pytest.mark.parametrize("kind", [PydanticAdapter, LangChainAdapter])
def test_an_adapter_takes_a_processor_but_must_not_be_entered_again(provider, kind):
    adapter = kind("openai-chat:fake", history_processor=lambda ctx: ctx.keep_recent_groups(0))
    with kedi.context(adapter=adapter):
        run("> history: enabled\n[a] << one\n[b] << two")
    assert sent(provider) == [["one"], ["two"]]
    adapter = kind("openai-chat:fake", history_processor=lambda ctx: adapter.invoke_sync(prompt="again"))
    with pytest.raises(HistoryProcessingError, match="called the adapter that it serves"):
        adapter.invoke_sync(prompt="one")


def test_a_call_is_known_by_the_history_that_was_sent(provider, tmp_path):
    cassette = tmp_path / "calls.jsonl"
    with kedi.context(cassette=cassette):
        run(LAST_TWO)
        # The first prompt is out of sight for the last call, which is therefore the same call.
        run(LAST_TWO.replace("<< one", "<< first"))
    assert [prompts[-1] for prompts in sent(provider)[5:]] == ["first", "two", "three"]
    last = json.loads(cassette.read_text().splitlines()[4])["request"]
    assert [turn["text"] for turn in last["history"]] == ["three", "re: three", "four", "re: four"]
    with kedi.context(cassette=cassette, cassette_mode="replay"):
        assert "history" in failure(LAST_TWO.replace("groups(2)", "groups(1)"), kind=CassetteMissError).message


AFTER_TOOLS = """
    @look():
      > tool:
          risk: read_only
      = found
    @chat(n: int):
      > use: look
      > history:
          enabled: true
          processor: `lambda ctx: ctx.keep_recent_groups(KEPT if ctx.request_index > 1 else 9)`
      [a] << one
      [b] << look two
      [c] << three
      = <c>
    = `CALL`
"""


@pytest.mark.parametrize("call", ["chat(1)", "chat.map([1])"], ids=["cassette", "store"])
def test_an_edit_after_a_tool_turn_counts_too(provider, tmp_path, call):
    def chat(kept, **options):
        before = len(provider.requests)
        with kedi.context(**({} if "map" in call else {"cassette": tmp_path / "calls.jsonl"}), **options):
            run(AFTER_TOOLS.replace("KEPT", str(kept)).replace("CALL", call).replace("<c>", ending))
        return sent(provider)[before:]

    # A job that has finished would run its tools again.
    ending = "<`c + missing`>" if "map" in call else "<c>"
    call = call.replace("[1]", '[1], errors="keep"')
    assert chat(0) == [["one"], ["one", "look two"], ["look two"], ["look two", "three"]]
    assert chat(0) == []
    if "map" not in call:
        with pytest.raises(CassetteMissError, match="another history after its tool turns"):
            chat(9, cassette_mode="replay")
    assert chat(9) == [["one", "look two"], ["one", "look two"], ["one", "look two", "three"]]


def test_what_a_dropped_turn_attached_is_attached_again(provider, talk):
    talk(lambda ctx: ctx.keep_recent_groups(0), "read <<note>>", "again <<note>>", head="[note] = the text")
    assert ["the text" in request.prompt for request in provider.requests] == [True, True]
