"""The lexical scope of directives, seen from the endpoint."""

import pytest

import kedi
from tests.support.programs import failure, lines_of, run, write


def sent(provider, key):
    """For each prompt, one member of the request's body."""
    return {request.prompt: request.body.get(key) for request in provider.requests}


def test_a_directive_ends_with_its_branch_iteration_or_call(provider):
    run("""
    @inner():
      > model: openai-chat:procedure
      [r] << in a procedure
      `1 / 0`
    > if: `True`:
      > model: openai-chat:branch
      [r] << in a branch
    > loop [i]: `range(2)`:
      [r] << before <i>
      > model: `f"openai-chat:turn{i}"`
    > map:
      [r] << in map <i>
    ```
    try:
        inner()
    except Exception:
        pass
    ```
    [r] << after
    """)
    assert sent(provider, "model") == {
        "in a branch": "branch",
        "before 0": "fake",
        "before 1": "fake",
        "in map 0": "turn0",
        "in map 1": "turn1",
        "in a procedure": "procedure",
        "after": "fake",
    }


def test_a_procedure_keeps_the_state_of_its_definition(provider):
    run("> system: Early.\n> effort: low\n@f():\n  [r] << one\n> system: Late.\n> effort: `None`\n`f()`\n[r] << two")
    assert [request.system for request in provider.requests] == ["Early.", "Late."]
    assert sent(provider, "reasoning_effort") == {"one": "low", "two": None}


def test_only_a_procedure_with_no_model_at_all_borrows_its_callers(provider, monkeypatch):
    program = "@f(t):\n  [r] << <t>\n@g(t):\n  = <f(<t>)>\n> model: openai-chat:lent\n= <g({})>"
    run(program.format("configured"))
    monkeypatch.delenv("KEDI_ADAPTER_MODEL")
    run(program.format("none"))
    assert sent(provider, "model") == {"configured": "fake", "none": "lent"}


def test_a_cleared_model_gives_way_to_the_default(provider):
    kedi.configure(model="openai-chat:configured")
    run("> model: openai-chat:other\n> model: `None`\n[r] << hello")
    assert sent(provider, "model") == {"hello": "configured"}


def test_settings_merge_by_key_over_the_configuration(provider):
    kedi.configure(settings={"seed": 1, "top_p": 0.5})
    run("> settings:\n  seed: 2\n  sandbox: other-backend\n> settings:\n  temperature: `1 / 4`\n[r] << hello")
    body = provider.requests[0].body
    assert (body["seed"], body["top_p"], body["temperature"], "sandbox" in body) == (2, 0.5, 0.25, False)


def test_a_module_neither_gets_nor_gives_directives(provider, tmp_path):
    write(tmp_path, {"lib.kedi": "@ask():\n  [r] << from the module\n> system: Module.\n> export: *"})
    run("> system: Main.\n> import: lib\n`ask()`\n[r] << from main", tmp_path)
    assert [request.system or None for request in provider.requests] == [None, "Main."]


def test_using_replaces_the_model_for_a_procedure_and_those_it_calls(provider):
    with kedi.interactive() as session:
        session.execute("> model: openai-chat:own\n@inner(t):\n  [r] << <t>\n@outer(t):\n  = <inner(<t>)>")
        outer = session.execute("= `outer`")
        outer.using(model="openai-chat:rival", system="Be brief.")("copy")
        outer("original")
    assert sent(provider, "model") == {"copy": "rival", "original": "own"}
    assert provider.requests[0].system == "Be brief."


@pytest.mark.parametrize("directive", ["model: `3`", "effort: `'vast'`", "adapter: `'codex'`", "adapter: `None`"])
def test_a_bad_computed_value_fails_at_its_directive(directive):
    assert lines_of(failure(f"[a] = b\n> {directive}")) == [2]


def test_profiles_that_use_each_other_are_named():
    error = failure("> profile: day:\n  > use: night\n> profile: night:\n  > use: day\n> use: day")
    assert error.message == "profiles use each other: day -> night -> day"


def test_instructions_that_are_none_are_cleared_and_not_sent_as_a_word(provider):
    run("> system: `[1]`\n[a] << One.\n> system: `None`\n[b] << Two, after <a>.")
    assert [request.system for request in provider.requests] == ["[1]", None]
