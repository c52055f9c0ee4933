"""Tools and approvals."""

import pytest

import kedi
from kedi import ApprovalDecision
from kedi.errors import KediExecutionError, ModelCallError, ToolApprovalDenied
from tests.support.fake_provider import UseTools
from tests.support.programs import Watcher, calling, failure, lines_of, run

ASK = "\n[r] << hello\n= <r>"


@pytest.fixture
def ran():
    """The texts that the configured tool `note` has been run with."""
    texts = []

    def note(text: str) -> str:
        texts.append(text)
        return "noted"

    kedi.configure(tools=[note])
    return texts


def test_the_schema_comes_from_the_signature_and_arguments_arrive_typed(provider):
    provider.script = calling(("book", {"berth": {"pier": 2}, "day": "2030-01-02"}))
    result = run("""
    ~Berth(pier: int)
    @reserve(berth: Berth, day: date, nights: int = `1`) -> Berth:
      ###
      Books a berth.
      ###
      > tool:
        name: book
        risk: read_only
      = `Berth(berth.pier + day.day + nights)`
    > use: reserve
    [r] << hello
    = <r>
    """)
    tool = provider.requests[0].tools["book"]
    assert (result, tool["description"], tool["parameters"]["required"]) == (
        '{"pier":5}',
        "Books a berth.",
        ["berth", "day"],
    )


def test_a_tool_may_call_the_model_while_its_own_call_holds_the_only_slot(provider):
    provider.script = lambda request: "inner" if request.prompt == "deep" else calling(("dig", {}))(request)
    kedi.configure(max_workers=1, approval="allow")
    assert run("@dig():\n  [d] << deep\n  = <d>\n> use: dig" + ASK) == "inner"


@pytest.mark.parametrize(
    ("name", "arguments"), [("note", {"text": 1}), ("note", {"txet": "a"}), ("note", "{"), ("nope", {})]
)
def test_a_bad_call_goes_back_to_the_model_three_times(provider, ran, name, arguments):
    provider.script = lambda request: UseTools((name, arguments))
    assert "failed 4 times" in failure("> approval: allow\n> use: note" + ASK, kind=ModelCallError).message
    assert (ran, len(provider.requests)) == ([], 4)


def test_a_value_error_is_told_to_the_model_and_any_other_fails_the_call(provider):
    program = "@risky(code) -> int:\n  = `eval(code)`\n> approval: allow\n> use: risky" + ASK
    provider.script = calling(("risky", {"code": "int('x')"}))
    assert "ValueError: invalid literal" in run(program)
    provider.script = calling(("risky", {"code": "1 / 0"}))
    assert lines_of(failure(program))[:2] == [5, 2]


@pytest.mark.parametrize(("retry_on", "attempts"), [(None, 3), ([KeyError], 3), ([OSError], 1), ((), 1)])
def test_retries_are_for_the_named_failures_of_the_body(provider, retry_on, attempts):
    entered = []

    @kedi.tool(retries=2, retry_on=retry_on, risk="read_only")
    async def flaky():
        entered.append(1)
        raise KeyError("gone")

    provider.script = calling(("flaky", {}))
    kedi.configure(tools=[flaky])
    assert "KeyError" in run("> use: flaky" + ASK)
    assert len(entered) == attempts


def test_each_attempt_of_a_procedure_debits_the_tool_budget(provider):
    provider.script = calling(("flaky", {}))
    block = "  > tool:\n    risk: read_only\n    retries: 5\n    retry_on:\n      ZeroDivisionError\n"
    program = f"@flaky():\n{block}  = `1 / 0`\n"
    error = failure(program + "> budget:\n  tool_attempt_limit: 2\n> use: flaky" + ASK, kind=kedi.RunBudgetExceeded)
    assert (error.dimension, error.consumed) == ("tool_attempt", 2)


@pytest.mark.parametrize("options", [{"retries": -1}, {"retry_on": [KeyboardInterrupt]}, {"risk": "mild"}])
def test_bad_tool_options_are_refused(options):
    with pytest.raises(ValueError):
        kedi.tool(**options)


@pytest.mark.parametrize("policy", ["", "> approval: deny\n", "> approval: `lambda _: no`\n"])
def test_a_denied_tool_never_runs(provider, ran, policy):
    provider.script = lambda request: UseTools(("note", {"text": "a"}))
    with kedi.context(env={"no": ApprovalDecision.deny("not today")}):
        failure(policy + "> use: note" + ASK, kind=ToolApprovalDenied)
    assert ran == [] and "was denied" in provider.requests[1].tool_results[0]


def test_the_user_is_asked_when_there_is_no_policy(provider, ran):
    provider.script = calling(*[("note", {"text": text}) for text in "abcde"])
    with Watcher(replies=[None, "Y", "no", "a"]) as watcher:
        run("> use: note" + ASK)
    assert ran == ["b", "d", "e"] and '"note": {"text": "a"}' in watcher.questions[0]


def test_a_handler_sees_a_frozen_request_and_its_edit_is_validated(provider, ran):
    seen = []

    @kedi.approval
    async def handler(request):
        seen.append(request)
        return ApprovalDecision.edit({"text": 1 if request.arguments["text"] == "a" else "edited"})

    provider.script = calling(("note", {"text": "a"}), ("note", {"text": "b"}))
    assert "do not fit" in run("> use: note" + ASK)
    assert (ran, seen[0].risk, seen[0].adapter_shortname) == (["edited"], "mutating", "pydantic")
    with pytest.raises(TypeError):
        seen[0].arguments["text"] = "x"


def test_a_handler_must_give_a_decision(provider, ran):
    provider.script = calling(("note", {"text": "a"}))
    assert "ApprovalDecision" in failure("> approval: `lambda _: True`\n> use: note" + ASK).message
    assert ran == []


@pytest.mark.parametrize("verdict", [True, False])
def test_llm_approval_asks_the_active_model(provider, ran, verdict):
    provider.script = lambda request: verdict if request.schema else calling(("note", {"text": "a"}))(request)
    run("> import: helpers\n> model: openai-chat:active\n> approval: `llm_approval`\n> use: note" + ASK)
    assert (ran, provider.requests[1].body["model"], provider.requests[1].tools) == (["a"] * verdict, "active", {})


def test_calls_that_can_change_things_run_in_order_and_are_never_replayed(provider, ran, tmp_path):
    provider.latency = 0.02
    with kedi.context(cassette=tmp_path / "calls.jsonl"):
        run("> use: note\n[a] << one\n[b] << two")
    assert provider.peak == 1 and not (tmp_path / "calls.jsonl").exists()
    with kedi.context(cassette=tmp_path / "calls.jsonl", cassette_mode="replay"):
        assert "can change things" in failure("> use: note" + ASK).message


def test_a_call_with_read_only_tools_replays(provider, tmp_path):
    provider.script = calling(("look", {}))
    kedi.configure(cassette=tmp_path / "calls.jsonl")
    program = "@look():\n  > tool:\n    risk: read_only\n  = seen\n> use: look" + ASK
    assert run(program) == run(program) == "seen" and len(provider.requests) == 2


@pytest.mark.parametrize("use", ["> use: nothing", "> use: n", "> use:\n  p"])
def test_what_is_no_tool_is_refused_at_its_line(use):
    assert lines_of(failure(f"[n] = 1\n> profile: p:\n  > effort: low\n{use}", kind=KediExecutionError)) == [4]


def test_a_tool_sees_the_values_from_before_its_own_call(provider):
    provider.script = calling(("peek", {}))
    tool = "@peek():\n  > tool:\n    risk: read_only\n  = <r> `'later' in globals()`\n> use: peek\n"
    assert run(tool + "[r] = old\n[r] << hello\n[later] << <r>\n= <r>") == "old False"


def test_a_table_from_a_tool_reaches_the_model_whole(provider):
    provider.script = calling(("depths", {}))
    program = """
        @depths() -> Any:
          = `__import__("pandas").DataFrame({"metres": range(1000, 1100)})`
        > approval: allow
        > use: depths
        [said] << How deep?
        = <said>
    """
    said = run(program)
    assert all(str(metres) in said for metres in range(1000, 1100))


def test_a_result_that_json_cannot_hold_reaches_the_model_as_python_prints_it(provider):
    provider.script = calling(("raw", {}))
    assert run("@raw() -> bytes:\n  = `bytes([255])`\n> approval: allow\n> use: raw" + ASK) == r"b'\xff'"
