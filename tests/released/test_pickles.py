"""What a released version pickled still loads, and works."""

import pickle
import subprocess
import sys
from inspect import signature

import pandas as pd
import pytest

import kedi
from kedi import agent_adapter, errors
from kedi.lang import compile_program, parse_program
from tests.released.pickled import FRAMEWORKS, HARNESSES, facts_of, settings_to_pickle
from tests.released.programs import RELEASES, counting, expected_of, stored


def can_load(path):
    """Bytecode belongs to one minor version of Python."""
    return b"CodeType" not in path.read_bytes() or expected_of(path.parents[1])["python"] == [*sys.version_info[:2]]


def loaded(release, name):
    if not can_load(path := release / "pickles" / f"{name}.pickle"):
        pytest.skip("this pickle holds another Python's bytecode")
    return pickle.loads(path.read_bytes())


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture
def load(release, provider):
    provider.script = counting("new")
    return lambda name: loaded(release, name)


def test_a_process_that_has_not_imported_kedi_loads_them(release):
    script = (
        "import pathlib, pickle, sys; print(len([pickle.loads(pathlib.Path(p).read_bytes()) for p in sys.argv[1:]]))"
    )
    # The adapters' SDKs take seconds to import.
    paths = [path for path in sorted(release.glob("pickles/*")) if can_load(path) and not path.stem.endswith("Adapter")]
    done = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True)
    assert done.stdout == f"{len(paths)}\n", done.stderr


def test_a_procedure_keeps_its_type_directives_tool_and_helper(load, provider):
    ticket = load("procedure")
    assert (ticket.__name__, ticket.__doc__, [*signature(ticket).parameters]) == (
        "ticket",
        "Books a seat.",
        ["town", "miles"],
    )
    assert ticket("Oban").model_dump() == {"seat": "new 2", "pence": 5, "tags": []}
    last = provider.requests[-1]
    assert (last.body["model"], last.body["seed"], last.tool_results) == ("clerk", 7, ["101"])
    assert "You sell tickets." in last.system and "A free seat to Oban" in last.prompt


def test_a_procedure_maps_over_a_table(load):
    found = load("procedure").map(pd.DataFrame({"town": ["Ely", "Rye"], "miles": [2, 4]}), concurrency=1)
    assert (found["seat"].tolist(), found["pence"].tolist()) == (["new 2", "new 4"], [6, 12])


def test_a_procedure_recurses_checks_its_arguments_and_can_be_pickled_again(load):
    countdown = load("procedure_without_bytecode")
    assert countdown.map([0, 2]) == ["go", "2 1 go"]
    assert pickle.loads(pickle.dumps(countdown))(1, "stop") == "1 stop"
    with pytest.raises(errors.KediTypeExecutionError, match="word"):
        countdown(1, "wait")


def test_a_procedure_keeps_its_profile_history_and_overrides(load, provider):
    assert load("procedure_with_overrides")("Oban") == "new 2"
    last = provider.requests[-1]
    assert (last.body["model"], last.body["seed"], last.body["reasoning_effort"]) == ("rival", 9, "low")
    assert (last.system, len(last.prompts), last.prompt) == ("Be brief.", 2, "A slogan for Oban.")


def test_a_record_and_its_type(load):
    record, ticket_type = load("record"), load("record_type")
    assert record.model_dump() == {"seat": "12A", "pence": 450, "tags": ["window"]}
    assert isinstance(record, ticket_type) and record == ticket_type("12A", 450, ["window"])
    with pytest.raises(ValueError, match="pence"):
        ticket_type("12A", -1)


def test_a_query_keeps_its_type_tool_and_options(load, provider):
    dose_on = load("query")
    drug, form = dose_on("Aspirin")
    assert (drug, form.name) == ("new 2", "TABLET")
    last = provider.requests[-1]
    assert "Copy the label." in last.system and '"Aspirin" from Boots' in last.prompt and last.tool_results == ["201"]
    assert [drug for drug, _ in dose_on.map(["Zinc", "Iron"], concurrency=1)] == ["new 4", "new 6"]


def test_a_parsed_program_runs(load):
    ticket, count = compile_program(load("program"), runtime_globals={"town": "Oban"}).run_main()
    assert (ticket.seat, ticket.pence, count) == ("new 2", 5, "1 go")


@pytest.mark.parametrize(("made_by", "name", "facts"), stored("errors"))
def test_an_error_keeps_its_classes_and_facts_and_renders(made_by, name, facts):
    error = loaded(made_by, name)
    assert all(isinstance(error, getattr(errors, kind)) for kind in name.split("+"))
    assert facts_of(error) == facts
    shown = [facts["message"], facts["hint"] or "", *facts["lines"]]
    assert [part for part in shown if part not in error.render() or part not in str(error)] == []
    assert "\x1b[" in error.render(use_color=True)
    assert pickle.loads(pickle.dumps(error)).render() == error.render()


def test_errors_keep_what_they_hold(load):
    ((position, failure),) = load("BatchError").errors.items()
    assert position == 1 and isinstance(failure.original, ZeroDivisionError)
    assert isinstance(failure.frames[-1], errors.KediTraceFrame)
    fault = load("KediParseError")
    assert fault.diagnostics[0].message == fault.message and "@broken(:" in fault.render()


def test_an_estimate(load):
    estimate = load("estimate")
    assert (estimate.rows, estimate.sampled, estimate.failed, estimate.calls, estimate.tokens) == (100, 4, 0, 100, 2500)
    assert estimate.cost == pytest.approx(0.0006) and estimate.seconds > 0
    assert "100 calls, 2,500 tokens, $0.0006" in repr(estimate)


def test_a_usage_report(load, release):
    report, expected = load("usage"), expected_of(release)["usage"]
    assert {model: [used.calls, used.total_tokens] for model, used in report.by_model.items()} == expected
    assert report.calls == sum(calls for calls, _ in expected.values())
    assert all(model in repr(report) for model in expected)


def test_an_evals_result(load):
    result = load("last_eval")
    assert (result.score, result.rows, result.scores) == (0.5, [(10, 1), (50, 2)], [1, 0])
    assert result.feedback == ["wanted 1", "wanted 2"] and "trays::exact: 0.5000" in str(result)


@pytest.mark.parametrize("name", settings_to_pickle())
def test_a_setting_equals_one_that_is_made_today(load, name):
    made = settings_to_pickle()[name]
    assert (load(name), repr(load(name))) == (made, repr(made))


def test_a_budget_and_constraints_are_enforced(load):
    with kedi.interactive(budget=load("run_budget"), env={"stars": load("constraints")}) as session:
        with pytest.raises(kedi.RunBudgetExceeded):
            session.execute("[r] << Hello.")
        assert session.execute("[n: Annotated[int, `stars`]] = `5`\n= `n`") == 5
        with pytest.raises(errors.KediExecutionError, match="5"):
            session.execute("[m: Annotated[int, `stars`]] = `6`")


def test_an_approval_policy_lets_a_tool_run(load, provider):
    with kedi.interactive(approval=load("approval_policy")) as session:
        session.execute("@on_shelf(shelf: int):\n  = emptied <shelf>\n> use: on_shelf\n[r] << Empty one.")
    assert provider.requests[-1].tool_results == ["emptied 1"]


def test_an_agent_profile_sets_up_a_program(load, provider):
    program = parse_program("[r] << Hello.\n= <r>")
    assert compile_program(program, default_agent_profile=load("agent_profile")).run_main() == "new 1"
    (request,) = provider.requests
    assert (request.body["model"], request.body["seed"], request.system) == ("profiled", 3, "Be exact.")


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_an_adapter_answers_alone_and_in_a_session(load, provider, monkeypatch, name):
    monkeypatch.delenv("KEDI_ADAPTER_MODEL")
    assert load(name).invoke_sync(prompt="Hello.") == "new 1"
    with kedi.interactive(adapter=load(name)) as session:
        assert session.execute("[r] << Hello.\n= <r>") == "new 2"
    assert [request.body["model"] for request in provider.requests] == ["held", "held"]


@pytest.mark.parametrize("name", HARNESSES)
def test_a_harness_adapter_keeps_its_model(load, name):
    adapter = load(name)
    assert isinstance(adapter, getattr(agent_adapter, name))
    assert (adapter.kind, adapter.default_model()) == ("agent-harness", "held")


def test_capabilities_a_tool_spec_and_cache_counts(load):
    capabilities, tool, counts = load("capabilities"), load("tool_spec"), load("cache_info")
    assert (
        capabilities.supports_structured_output and not capabilities.supports_mcp and capabilities.settings == {"seed"}
    )
    assert (tool.name, tool.risk, tool.fn(shelf=1)) == ("record", "read_only", {"shelf": 1})
    assert (counts.parse_entries, counts.response_entries) == (2, 1)
