from pathlib import Path

import pytest

import kedi
from kedi_lang.api.configuration import current_configuration
from kedi_lang.api.explaining import explain_program
from kedi_lang.cli import main
from kedi_lang.model.backends import BACKENDS, HARNESS
from kedi_lang.model.question import EMBEDDED_MODEL
from kedi_lang.model.source import Source
from kedi_lang.syntax.parser import parse_or_raise


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def explained(text):
    return explain_program(parse_or_raise(Source(text, "main.kedi")), current_configuration())


def choices(report):
    return [(call.adapter.value, call.model.value) for call in report.calls]


def statuses(call):
    return {one.name: one.status for one in call.requirements}


def test_the_command_lists_calls_without_prompts_and_runs_nothing(capsys):
    Path("port.kedi").write_text("`open('ran', 'w')`\n> profile: clerk:\n    > model: openai:clerk\n> export: *")
    Path("main.kedi").write_text(
        "> import: port\n`open('ran', 'w')`\n>> A secret is [x].\n> use: clerk\n[y] << A secret"
    )
    assert main(["explain", "main.kedi", "--adapter", "direct", "--adapter-model", "openai:given"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "main.kedi:3: template backend direct (default) model openai:given (default)" in printed
    assert "main.kedi:5: raw invoke backend direct (default) model openai:clerk requires" in printed
    assert "secret" not in printed and not Path("ran").exists()


def test_only_a_requirement_known_to_be_unmet_fails(capsys):
    Path("main.kedi").write_text("> requires: mcp\n[y] << Hello")
    assert [main(["explain", "main.kedi", "--adapter", name]) for name in ("pydantic", "direct")] == [0, 1]
    assert "main.kedi:2: error: direct lacks the capability mcp" in capsys.readouterr().out
    report = explained("> adapter: `args.backend`\n> requires: mcp\n[y] << Hello")
    assert choices(report) == [("unresolved", "unresolved")] and statuses(report.calls[0]) == {"mcp": "unresolved"}
    assert not report.has_errors and explained("> import: nowhere").has_errors


SCOPES = """\
> model: openai:outer
> profile: clerk:
    ###
    Answers.
    ###
    > model: openai:clerk
> profile: desk:
    > subagent: clerk
@tide(port) -> str:
  > tool:
      risk: read_only
  = high
@inner():
  > model: openai:inner
  > use: tide
  [a] << One
  = <a>
[z] = <inner()>
> if: `True`:
  > use: clerk
  [b] << Two
  `b`
> if: Three
  `1`
> use: desk
> task [job]: clerk:
  >> Four [c]
> await: job
"""


def test_it_names_the_models_and_tools_that_a_run_then_uses(provider, session):
    report = explained(SCOPES)
    session.execute(SCOPES)
    assert [call.model.value for call in report.calls] == [f"openai:{one.body['model']}" for one in provider.requests]
    assert [list(call.tools) for call in report.calls] == [list(one.tools) for one in provider.requests]
    assert [(call.kind, call.procedure) for call in report.calls][::3] == [("raw invoke", "inner"), ("task", None)]


@pytest.mark.parametrize("backend", BACKENDS)
def test_requirements_follow_each_backends_capabilities(backend):
    kedi.configure(**{"agent" if BACKENDS[backend].kind == HARNESS else "adapter": backend})
    (call,) = explained("> history: enabled\n> history: disabled\n> requires: mcp\n>> [x: int]").calls
    has = BACKENDS[backend].capabilities
    assert statuses(call) == {
        name: "satisfied" if name in has else "unsatisfied" for name in ("mcp", "structured_output")
    }


def test_what_only_a_run_can_tell_is_unresolved():
    assert choices(explained("[a] << Hi")) == [("pydantic", EMBEDDED_MODEL)]
    assert choices(explained("> model: `args.model`\n[a] << Hi")) == [("pydantic", "unresolved")]
    assert choices(explained("`kedi.configure(model='x')`\n[a] << Hi")) == [("unresolved", "unresolved")]
    assert choices(explained("@p():\n  [a] << Hi\n> model: openai:lent")) == [("pydantic", "unresolved")]
    assert choices(explained("> profile: p:\n    > use: p\n> use: p\n[a] << Hi")) == [("unresolved", "unresolved")]


def tide(port: str) -> str:
    return "high"


@kedi.query(model="openai:own", tools=[tide], requires=["mcp"])
def team_for(ticket: str) -> str:
    """kedi
    > use: tide
    >> <ticket> is for [team].
    = `team`
    """


def test_a_query_is_explained_with_its_options_and_the_configuration():
    (call,) = kedi.explain(team_for).calls
    assert (call.adapter.value, call.model.value, call.tools) == ("pydantic", "openai:own", ("tide",))
    assert ">> <ticket>" in Path(call.source_location.path).read_text().split("\n")[call.source_location.line - 1]
    with kedi.context(adapter="direct"):
        report = kedi.explain(team_for.using(model="openai:other").with_votes(3))
    assert choices(report) == [("direct", "openai:other")] and len(report.diagnostics) == 2
    assert statuses(report.calls[0])["tool_registration"] == statuses(report.calls[0])["mcp"] == "unsatisfied"


def test_a_bound_function_and_a_procedure_are_explained_too(session, tmp_path):
    (tmp_path / "main.kedi").write_text("> profile: p:\n    > model: openai:filed\n> use: p\n[a] << Hi")

    @kedi.bind(file=tmp_path / "main.kedi")
    def bound() -> str: ...

    assert choices(kedi.explain(bound)) == [("pydantic", "openai:filed")]
    text = "> adapter: direct\n> profile: p:\n    > model: openai:live\n@ask():\n  > use: p\n  [a] << Hi\n= `ask`"
    assert choices(kedi.explain(session.execute(text))) == [("direct", "openai:live")]
    with pytest.raises(kedi.errors.ConfigurationError, match="cannot be explained"):
        kedi.explain(tide)


def test_capabilities_and_conditions_in_profiles(session):
    text = "@tide():\n  = high\n> capability: sea:\n    > use: tide\n> profile: p:\n    > if: `args.big`:\n"
    (call,) = explained(text + "        > model: openai:big\n> adapter: direct\n> use: sea\n> use: p\n[a] << Hi").calls
    assert (call.model.value, call.tools, statuses(call)["capabilities"]) == ("unresolved", ("tide",), "unsatisfied")
    session.execute("`sea = kedi.Capability(name='sea', tools=[kedi.tool(name='tide')(lambda: 'high')])`")
    (call,) = kedi.explain(session.execute("@ask():\n  > use: sea\n  [a] << Hi\n= `ask`")).calls
    assert (call.tools, statuses(call)["capabilities"]) == (("tide",), "satisfied")


def test_the_calls_of_imported_modules_are_listed_once():
    Path("deep.kedi").write_text("> model: openai:deep\n[motto] << Say one.\n> export: *")
    Path("port.kedi").write_text(
        "> import: deep\n@greet():\n  > adapter: direct\n  > requires: mcp\n  [x] << Hi\n> export: *"
    )
    report = explained("> model: openai:main\n> import: port\n> import: deep\n> import: filesystem\n[y] << Hello")
    assert [(Path(call.source_location.path).name, call.model.value) for call in report.calls] == [
        ("main.kedi", "openai:main"),
        ("port.kedi", "unresolved"),
        ("deep.kedi", "openai:deep"),
    ]
    assert report.has_errors
